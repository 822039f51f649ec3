"""Finding the sample that a table's cell names, however loosely it is written."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from colout_cli.formats.images import split_suffix
from colout_cli.formats.tensors.kinds import has_tensor_name
from colout_cli.layout.tree import Tree
from colout_cli.layout.words import composed, is_split, split_meant_by
from colout_cli.ops.arrays import Array
from colout_cli.samples.listing import Listing, folders_above

EXACT, LOOSE = 1000, 999
"""A path from elsewhere ranks below these, by how many of its further folders agree with ours."""


class Hit(NamedTuple):
    sample: int
    rank: int


class SampleNames:
    """The names that a table can call the samples by. The loose forms are listed when needed."""

    def __init__(self, listing: Listing, names: Sequence[str], tree: Tree, file_of: Array) -> None:
        self.listing, self.names, self.tree = listing, names, tree
        self.splits, self.is_wanted = tree.splits[file_of], tree.is_wanted[file_of]
        self.endings = cache(self._endings)

    @cached_property
    def exact(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self.names)}

    @cached_property
    def folded(self) -> list[str]:
        return list(map(fold, self.names))

    @cached_property
    def shared_folder(self) -> str:
        """The folders that all names start with. Another machine may call them differently."""
        above = folders_above(self.folded[0]) if self.folded else ()
        return next((f for f in above if all(name.startswith(f) for name in self.folded)), "")

    @cached_property
    def whole(self) -> dict[str, list[int]]:
        return _with_and_without_suffix(name[len(self.shared_folder) :] for name in self.folded)

    def _endings(self, levels: int) -> dict[str, list[int]]:
        ends = ("/".join(name.rsplit("/", levels)[-levels:]) for name in self.folded)
        return _with_and_without_suffix(ends)


class Lookup:
    """The samples as one table sees them.

    Its paths count from its own folder. If the user named it, they first count from the source.
    """

    def __init__(self, samples: SampleNames, table: Path, is_given: bool) -> None:
        self._samples, self._root = samples, samples.listing.root
        self._base = Path(os.path.relpath(table.parent, self._root)).as_posix()
        self._is_given, self._is_above = is_given, not is_given and self._base.startswith("..")
        self._inside = posixpath.join(self._root.as_posix(), "")
        self._starts = [self._inside] * is_given + [table.parent.as_posix()]
        self._scope = (
            "" if is_given or self._is_above or self._base == "." else fold(f"{self._base}/")
        )
        """A table in a folder of the source describes only that folder."""
        self._split = split_meant_by(table.stem)
        self._is_folder = cache(lambda path: samples.listing.storage.is_folder(self._root / path))
        self._by_ending = cache(self._only_one_ending_with)

    def exactly(self, cell: str) -> int | None:
        exact = self._samples.exact
        if (self._is_given or self._base == ".") and (found := exact.get(cell)) is not None:
            return found
        return next((exact[path] for path in self._paths(cell) if path in exact), None)

    def find(self, cell: str) -> Hit | None:
        if (found := self.exactly(cell)) is not None:
            hit: Hit | None = Hit(found, EXACT)
        else:
            hit = self._loosely(cell)
        return None if hit is None or self._is_a_siblings(cell, hit) else hit

    def names_a_sample(self, cell: str) -> bool:
        return bool(cell) and self.find(cell) is not None

    def is_elsewhere(self, cell: str) -> bool:
        """Whether a table above the source speaks of a file outside it, such as a sibling's."""
        return self._is_above and os.path.isabs(self._paths(cell)[-1])

    def _paths(self, cell: str) -> list[str]:
        """What the cell can lead to. A path outside the source stays absolute."""
        written = cell if cell in self._samples.exact else cell.replace("\\", "/")
        paths = (posixpath.normpath(posixpath.join(each, written)) for each in self._starts)
        return [path.removeprefix(self._inside) for path in paths]

    def _loosely(self, cell: str) -> Hit | None:
        samples, written = self._samples, posixpath.normpath(fold(cell).replace("\\", "/"))
        if self._scope and (path := self._scope + written).startswith(samples.shared_folder):
            found = self._only(samples.whole.get(path[len(samples.shared_folder) :], ()))
            if found is not None:
                return Hit(found, LOOSE)
        if (found := self._by_ending(written)) is not None:
            return Hit(found, LOOSE)
        parts = written.split("/")
        for start in range(1, len(parts)):
            if (found := self._only(samples.whole.get("/".join(parts[start:]), ()))) is not None:
                return self._from_elsewhere(cell, parts[:start], found)
        return None

    def _only_one_ending_with(self, written: str) -> int | None:
        endings = self._samples.endings(min(written.count("/") + 1, 8))
        return self._only(endings.get(written) or endings.get(_without_zeros(written), ()))

    def _from_elsewhere(self, cell: str, folders: list[str], sample: int) -> Hit | None:
        """A path that ends with the sample's name, after `folders` that we may not have."""
        ours = f"{fold(self._root.as_posix())}/{self._samples.shared_folder}".split("/")[:-1]
        are_equal = map(str.__eq__, reversed(folders), reversed(ours), strict=False)
        agreeing = sum(takewhile(bool, are_equal))
        if agreeing == len(folders):
            return Hit(sample, LOOSE)
        own_split = split_meant_by(
            self._samples.splits[sample] or self._samples.tree.own_split or ""
        )
        named = [split_meant_by(name) for name in folders[-2:] if is_split(name)]
        if own_split and named and named[-1] != own_split:
            return None
        is_relative = not cell.startswith(("/", "\\"))
        if is_relative and any(self._is_folder(posixpath.dirname(p)) for p in self._paths(cell)):
            return None  # The path leads to another folder here, so it means another file.
        return Hit(sample, agreeing)

    def _only(self, found: Sequence[int]) -> int | None:
        """The one sample that is meant. Of namesakes, `train.csv` means the one in `train/`."""
        samples = self._samples
        if self._scope:
            found = [at for at in found if samples.folded[at].startswith(self._scope)]
        if len(found) > 1 and self._split:
            own = [at for at in found if split_meant_by(samples.splits[at] or "") == self._split]
            found = own or found
        if len(found) > 1 and self._is_given:
            found = [at for at in found if samples.is_wanted[at]]
        return found[0] if len(found) == 1 else None

    def _is_a_siblings(self, cell: str, hit: Hit) -> bool:
        """Whether a name that could be meant for another split fits a file there too."""
        if not self._siblings or (hit.rank == EXACT and not self._is_given):
            return False
        name, storage = self._samples.names[hit.sample], self._samples.listing.storage
        says_where = cell.replace("\\", "/").count("/") > name.count("/")
        return not says_where and any(storage.exists(each / name) for each in self._siblings)

    @cached_property
    def _siblings(self) -> Sequence[Path]:
        tree = self._samples.tree
        if self._split:
            is_own = self._split == split_meant_by(tree.own_split or "")
            return (
                []
                if is_own
                else [p for p in tree.siblings if split_meant_by(p.name) == self._split]
            )
        return tree.siblings if self._is_above else []


def fold(name: str) -> str:
    return name.lower() if name.isascii() else composed(name).casefold()


def _with_and_without_suffix(names: Iterable[str]) -> dict[str, list[int]]:
    found = defaultdict(list)
    for at, name in enumerate(names):
        found[name].append(at)
        stem, suffix = split_suffix(name)
        if not suffix and has_tensor_name(name):
            stem, suffix = os.path.splitext(name)
        if suffix:
            found[stem].append(at)
            if stem[:1] == "0" and (number := _without_zeros(stem)) != stem:
                found[number].append(at)
    return found


def _without_zeros(name: str) -> str:
    """A spreadsheet saves the name `007` as `7`, and pandas may save it as `7.0`."""
    name = name.removesuffix(".0") if name[:-2].isdigit() else name
    return (name.lstrip("0") or "0") if name.isdigit() else name
