"""Tensor files as one source."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.tensors import has_tensor_name
from colout_cli.runtime.progress import Progress
from colout_cli.sources import foreign
from colout_cli.sources.joining import join_tables
from colout_cli.sources.labels import numbered, set_labels
from colout_cli.sources.masks import folder_of, places_of
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.origins import derived_files, derived_note
from colout_cli.sources.parts import Part, read_part
from colout_cli.sources.samples import NO_LABEL, Samples, Source
from colout_cli.sources.splits import NO_SPLIT, split_of_tensor_file


class TensorFiles:
    """Fills a source from the tensor files `names` below `root`."""

    def __init__(self, source: Source, root: Path, names: list[str], options: ReadOptions) -> None:
        self.source, self.root, self.names, self.options = source, root, names, options
        self.is_one_file = source.path.is_file()
        given = options.labels
        self.given_tensor = given if given and has_tensor_name(given.name) else None
        self.files_in = cache(_files_by_words)

    def fill(self, others: list[str], progress: Progress) -> None:
        """`others` names the folder's other files, among which a table may be."""
        source = self.source
        if not self.is_one_file:
            self._refuse_mask_files()
        parts = self._read(progress)
        source.samples = Samples.join([part.samples for part in parts.values()])
        if self.is_one_file or set(source.splits) == {NO_SPLIT}:
            source.samples.splits[:] = None
        _merge_records(source, list(parts.values()))
        _merge_classes(source, list(parts.values()), set(self._sibling_classes(parts)))
        if not source.labelled_by and not source.record:
            _label_by_folders(source, parts)
        keys = source.samples.keys.tolist()
        if len(keys) == len(parts) and not source.record:  # tables name such files without a row
            keys = list(parts)
        join_tables(
            source, self.root, keys, others, None if self.given_tensor else self.options.labels
        )

    def _read(self, progress: Progress) -> dict[str, Part]:
        label_files = {name: self.given_tensor or self._beside(name) for name in self.names}
        taken = {_identity(path) for path in label_files.values() if path}
        parts = {}
        progress.start("Opening files", len(self.names), "files")
        for name, label_file in label_files.items():
            path = self.source.path if self.is_one_file else self.root / name
            try:
                if not taken or _identity(path) not in taken:
                    parts[name] = read_part(path, name, label_file, self.options)
                    parts[name].samples.splits[:] = split_of_tensor_file(name)
            except Unreadable as error:
                if self.is_one_file:
                    raise
                self.source.unreadable.append(type(error)(name, error.cause, error.fix))
            progress.advance(1)
        parts = self._without_own_batches(parts)
        for name in parts:
            self._stamp(name, label_files[name])
        return parts

    def _refuse_mask_files(self) -> None:
        places = places_of(self.names)
        for name in self.names:
            if places[folder_of(name)].masks or self._beside(name, foreign.MASKS):
                raise DataError(
                    f"{self.source.path} has masks in tensor files of their own, beside {name}.",
                    "Save both in one file, as `images` and `masks`, or name the images alone.",
                )

    def _without_own_batches(self, parts: dict[str, Part]) -> dict[str, Part]:
        """Without the single batches that were made from other files here."""
        batches = {
            name: part.record
            for name, part in parts.items()
            if part.record and part.record["kind"] == "batch"
        }
        derived = derived_files(self.source, [*parts], batches) if batches else []
        if not 0 < len(derived) < len(parts):
            return parts
        self.source.notes.append(derived_note(derived))
        left_out = set(derived)
        return {name: part for name, part in parts.items() if name not in left_out}

    def _stamp(self, name: str, label_file: Path | None) -> None:
        self.source.tensor_files.append(self.root / name)
        for status in (each.stat() for each in (self.root / name, label_file) if each):
            self.source.stamps.append(f"{name!a} {status.st_size} {status.st_mtime_ns}".encode())
            self.source.file_bytes += status.st_size

    def _beside(self, name: str, roles: tuple[str, ...] = foreign.LABELS) -> Path | None:
        path = self.root / name
        found = (
            self.files_in(path.parent).get(each) for each in foreign.partner_names(path.name, roles)
        )
        return next(filter(None, found), None)

    def _sibling_classes(self, parts: dict[str, Part]) -> Iterator[str]:
        """For `val.npz` with words as labels, those of `train.npz`, so that their ids agree."""
        for name, part in parts.items() if self.is_one_file else ():
            if part.labels_are_words and split_of_tensor_file(name) != NO_SPLIT:
                for other in (path.name for path in self.files_in(self.root).values()):
                    if has_tensor_name(other) and split_of_tensor_file(other) != NO_SPLIT:
                        with suppress(Unreadable):  # its labels file, say
                            yield from read_part(
                                self.root / other, other, self._beside(other), self.options
                            ).classes


def without_twins(names: list[str]) -> list[str]:
    """An IDX file counts once, whether it is there packed, unpacked or both."""
    first: dict[object, str] = {}
    for name in names:
        is_idx = "idx" in name.rpartition("/")[2].lower() and name.lower().endswith(
            ("ubyte", ".gz")
        )
        first.setdefault(foreign.words(name) if is_idx else name.removesuffix(".gz"), name)
    return list(first.values())


def _files_by_words(folder: Path) -> dict[tuple[str, ...], Path]:
    return {foreign.words(path.name): path for path in sorted(folder.iterdir(), reverse=True)}


def _identity(path: Path) -> object:
    return path.parent.resolve(), foreign.words(path.name)


def _label_by_folders(source: Source, parts: dict[str, Part]) -> None:
    """`cat/1.npy` is of the class `cat`, as an image would be."""
    names: list[str | None] = []
    for name, part in parts.items():
        folders = [each for each in name.split("/")[:-1] if each != part.samples.splits[0]]
        names += [folders[0] if folders else None] * len(part.samples)
    if among := sorted(set(filter(None, names))):
        set_labels(source, names, among, known=among)


def _merge_records(source: Source, parts: list[Part]) -> None:
    def units(part: Part) -> object:
        return (
            part.record
            and part.record.get("mean")
            and (part.record["mean"], part.record.get("std"))
        )

    for part in parts[1:]:
        if (units(part) or None) != (units(parts[0]) or None):
            first, other = (each.samples.files[0].path.name for each in (parts[0], part))
            raise DataError(
                f"{first} and {other} in {source.path} were not normalized alike.",
                "Keep them in separate folders, or make them again with the same settings.",
            )
    source.record = parts[0].record if parts else None


def _merge_classes(source: Source, parts: list[Part], more: set[str]) -> None:
    """Ids stay as they are where the files agree on them; otherwise classes are matched by name."""
    labelled = [part for part in parts if part.classes or part.samples.labels.max() > NO_LABEL]
    if not labelled:
        return
    first = labelled[0].classes
    if all(part.classes == first for part in labelled) and more <= set(first):
        source.classes = first or numbered(int(source.samples.labels.max()))
        source.labelled_by = (
            "ids" if source.classes == numbered(len(source.classes) - 1) else "names"
        )
        return
    names = [
        None if label == NO_LABEL else part.classes[label] if part.classes else str(label)
        for part in parts
        for label in part.samples.labels.tolist()
    ]
    among = {name for part in parts for name in part.classes} | set(filter(None, names))
    set_labels(source, names, among | more)
