"""What the names of tensor files tell: which of them to read, and which go together."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from colout_cli.formats.storage import Storage
from colout_cli.readers.tensors import foreign
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import Defect


class Partners:
    """Finds the file that goes with a file of images, such as `y_train.npy` for `x_train.npy`."""

    def __init__(self, storage: Storage) -> None:
        @cache
        def files_by_words(folder: Path) -> dict[tuple[str, ...], str]:
            return {foreign.words(name): name for name in reversed(storage.names_in(folder))}

        self._files_by_words = files_by_words

    def find(self, path: Path, roles: Iterable[str]) -> Path | None:
        """The file beside `path` that has one of the `roles` in its name, in place of `images`."""
        for words in foreign.partner_names(path.name, roles):
            if name := self._files_by_words(path.parent).get(words):
                return path.parent / name
        return None

    @staticmethod
    def identity(path: Path) -> object:
        """It is equal for a file and its gzipped twin."""
        return path.parent.resolve(), foreign.words(path.name)


def in_reading_order(
    listing: Listing, names: list[str]
) -> tuple[list[str], list[str], list[Defect]]:
    """The files to read, the strays in an output, and the files that an output has lost.

    An output's manifest tells which files belong to it, and their order.
    """
    if listing.is_one_file:
        return names, [], []
    present, listed, lost = set(_without_twins(names)), [], []
    outputs = listing.outputs_inside()
    for folder, manifest in outputs.items():
        for name in manifest.files if manifest.record.kind != "images" else ():
            if folder + name in present:
                listed.append(folder + name)
            elif manifest.complete:
                lost.append(Defect.missing(listing.path, folder + name))
    others = sorted(present - set(listed), key=lambda name: name.split("/"))
    return (listed, others, lost) if "" in outputs else (listed + others, [], lost)


def _without_twins(names: list[str]) -> list[str]:
    """An IDX file counts once, whether it is there packed, unpacked or both."""
    first: dict[object, str] = {}
    for name in names:
        base = name.rpartition("/")[2].lower()
        is_idx = "idx" in base and base.endswith(("ubyte", ".gz"))
        first.setdefault(foreign.words(name) if is_idx else name.removesuffix(".gz"), name)
    return list(first.values())
