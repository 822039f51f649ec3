"""From a path to a source, whatever lies there."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice
from pathlib import Path

from colout_cli.errors import DataError, Unreadable, UsageError, cause_of, counted, some
from colout_cli.formats.images import is_image
from colout_cli.formats.schema import Manifest
from colout_cli.formats.tables import TABLE_NAMES
from colout_cli.formats.tensors import has_tensor_name
from colout_cli.runtime.workers import Workers
from colout_cli.sources.folders import ImageFolder
from colout_cli.sources.listing import (
    UNREAD_SUFFIXES,
    Listing,
    enclosing_output,
    is_image_name,
    unfinished,
)
from colout_cli.sources.masks import folder_of
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.origins import derived_folders, derived_note, folders_above
from colout_cli.sources.probe import probe
from colout_cli.sources.samples import Defect, Source
from colout_cli.sources.splits import are_splits, is_split
from colout_cli.sources.tensor_files import TensorFiles, without_twins


def open_source(
    path: Path,
    options: ReadOptions,
    workers: Workers,
    exclude: Collection[Path] = (),
    skip_bad: bool = False,
) -> Source:
    """A source that is fit to be processed: finished, not empty, and readable unless `skip_bad`."""
    source = list_source(path, options, workers, exclude)
    if source.defects:
        raise source.defects[0].error
    if source.unreadable and not (skip_bad and source.samples.readable.any()):
        raise skippable(source.unreadable[0], len(source.unreadable) - 1)
    if not len(source.samples):
        raise nothing_in(source)
    return source


def list_source(
    path: Path, options: ReadOptions, workers: Workers, exclude: Collection[Path] = ()
) -> Source:
    """What lies at `path`, with what is wrong with it recorded rather than raised."""
    for each in filter(None, (path, options.labels, options.masks)):
        if not each.exists():
            raise DataError(f"{each} does not exist.", "Check the path.")
    workers.require(*filter(None, (path, options.masks)))
    workers.progress.start("Listing", unit="files")
    source, whole = Source(path), Path(os.path.abspath(path))
    source.outputs = outputs = dict(filter(None, [enclosing_output(whole)]))
    if path.is_dir():
        listing = Listing(whole, [*exclude, *filter(None, [options.masks])])
        root, names, found = whole, [], iter(listing)
        while more := list(islice(found, 4096)):
            names += more
            workers.progress.advance(len(more))
        source.links = listing.links
        unread = _unread_folders(source, names, listing.manifests)
        names = _outside(unread, names)
        outputs |= {root / f: listing.manifests[f] for f in _outside(unread, [*listing.manifests])}
        source.defects += [
            unfinished(path / os.path.relpath(f, root))
            for f, m in outputs.items()
            if not m.complete
        ]
        tensors = _sort_out(source, root, names, outputs)
    else:
        root, tensors = whole.parent, [whole.name]
        source.is_images = is_image_file(path)
        names = (
            [whole.name, *filter(_goes_with_images, os.listdir(root))] if source.is_images else []
        )
        names = [name for name in names if name.lower() not in TABLE_NAMES]
    if source.is_images:
        source.record = _common_record(root, outputs)
        ImageFolder(source, root, names, options).fill()
        probe(source, options.max_image_pixels, workers)
    elif options.masks:
        raise UsageError(
            f"--masks pairs image files, and {path} holds tensors.",
            "Store the masks in the tensor file, under the key `masks`.",
        )
    else:
        TensorFiles(source, root, tensors, options).fill(names, workers.progress)
    return source


def is_image_file(path: Path) -> bool:
    if not path.is_file():
        raise Unreadable(str(path), "it is not a regular file", "Save the data to a file first.")
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise Unreadable(str(path), cause_of(error)) from None
    return is_image_name(path.name) or (is_image(start) and start[8:9] != b"{")


def skippable(error: Unreadable, others: int = 0) -> Unreadable:
    more = f" {others:,} more cannot be read; `colout inspect` lists them." if others else ""
    fix = f"{error.fix} --skip-bad leaves out what cannot be read.{more}"
    return Unreadable(error.where, error.cause, fix)


def nothing_in(source: Source) -> DataError:
    return DataError(
        " ".join([f"{source.path} holds no images or tensor files.", *source.notes]),
        "Name a folder of images, a tensor file, or an earlier output.",
    )


def _goes_with_images(name: str) -> bool:
    return name.lower().endswith(".txt")


def _unread_folders(
    source: Source, names: list[str], outputs: dict[str, Manifest]
) -> tuple[str, ...]:
    """`raw/` beside splits, and the outputs that were made from the files that are read."""
    derived = derived_folders(source.root, names, outputs)
    folders = {name.partition("/")[0] for name in names if "/" in name}
    folders -= {folder[:-1] for folder in derived if not is_split(folder[:-1])}
    raw = tuple(f"{folder}/" for folder in folders if folder.lower() == "raw")
    if raw and are_splits([folder for folder in folders if folder.lower() != "raw"]):
        if count := sum(name.startswith(raw) and is_image_name(name) for name in names):
            source.notes.append(f"{counted(count, 'image')} in raw/, beside the splits, not read")
        rest = [name for name in names if not name.startswith(raw)]
        derived = derived_folders(source.root, rest, outputs)
    else:
        raw = ()
    others = [folder for folder in folders if f"{folder}/" not in derived]
    if not raw and any(map(is_split, others)) and not are_splits(others):
        # Without a split that was made from a folder beside it, the others would pass for classes.
        derived = [folder for folder in derived if not is_split(folder[:-1])]
    unread = (*raw, *derived)
    if derived:
        source.notes.append(derived_note(derived))
    source.notes += _notes_on_moved_outputs(outputs, unread)
    return unread


def _notes_on_moved_outputs(outputs: dict[str, Manifest], unread: Collection[str]) -> Iterator[str]:
    """An output that was written inside its source, and is read now, may be a surprise."""
    inside = [f for f, manifest in outputs.items() if f and manifest.inside_source]
    if moved := [f for f in _outside(unread, inside) if not is_split(f[:-1])]:
        what = f"{counted(len(moved), 'output')} read as data"
        yield f"{what}, since the files it was made from are not here: {some(moved)}"


def _outside(folders: Collection[str], names: list[str]) -> list[str]:
    if not folders:
        return names
    left_out = set(folders)
    is_read = cache(lambda folder: left_out.isdisjoint([folder, *folders_above(folder)]))
    return [name for name in names if is_read(folder_of(name))]


def _sort_out(
    source: Source, root: Path, names: list[str], outputs: dict[Path, Manifest]
) -> list[str]:
    """Decide whether a folder is one of images or of tensor files, and return the latter."""
    images = list(filter(is_image_name, names))
    tensors = [name for name in names if not is_image_name(name) and has_tensor_name(name)]
    if manifest := outputs.get(root):
        source.is_images = manifest.record["kind"] == "images"
    else:
        source.is_images = len(images) >= len(tensors)
    unread = [name for name in names if os.path.splitext(name)[1].lower() in UNREAD_SUFFIXES]
    unread = [name for name in unread if not has_tensor_name(name)]
    unread += tensors if source.is_images else images
    if not source.is_images:
        tensors, strays = _as_written(source, root, without_twins(tensors), outputs)
        unread += strays
    if unread:
        kinds = Counter(os.path.splitext(name)[1].lower() or "IDX" for name in unread)
        listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
        source.notes.append(f"{counted(len(unread), 'file')} not read: {listed}")
    return tensors


def _as_written(
    source: Source, root: Path, names: list[str], outputs: dict[Path, Manifest]
) -> tuple[list[str], list[str]]:
    """The files to read and the strays. An output's manifest tells which, and their order."""
    present, listed = set(names), []
    for folder, manifest in outputs.items():
        if folder.is_relative_to(root) and manifest.record["kind"] != "images":
            for name in ((folder / n).relative_to(root).as_posix() for n in manifest.files):
                if name in present:
                    listed.append(name)
                elif manifest.complete:
                    source.defects.append(_missing(source, name))
    others = sorted(present - set(listed), key=lambda name: name.split("/"))
    return (listed, others) if root in outputs else (listed + others, [])


def missing_images(source: Source) -> Iterator[Defect]:
    """The files that a finished image folder has lost. Only `inspect` minds them."""
    root = source.root
    for folder, manifest in source.outputs.items() if source.path.is_dir() else ():
        if manifest.complete and manifest.record["kind"] == "images":
            for path in (f"{folder}/{name}" for name in manifest.files):
                if not os.path.exists(path) and Path(path).is_relative_to(root):
                    yield _missing(source, Path(path).relative_to(root).as_posix())


def _missing(source: Source, name: str) -> Defect:
    fix = "Run the command that made it again, which writes only what is missing."
    return Defect("missing", name, DataError(f"{source.path / name} is missing.", fix))


def _common_record(root: Path, outputs: dict[Path, Manifest]) -> dict[str, object] | None:
    """That of the output around the images, or of the first among splits made one by one."""
    whole = [
        m for folder, m in outputs.items() if root.is_relative_to(folder) or is_split(folder.name)
    ]
    return whole[0].record if whole else None
