"""From a path to a source: list its files, choose their reader, decide the layout, and probe."""

import os
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from colout_cli.errors import DataError, Unreadable
from colout_cli.fields import MASKS
from colout_cli.formats.images import SIGNATURE_BYTES
from colout_cli.formats.manifest import enclosing_output, unfinished_output
from colout_cli.formats.storage import DISK, Storage
from colout_cli.layout.decide import decide_layout
from colout_cli.layout.left_out import (
    folders_left_out,
    look_like_data,
    notes_on_unread_files,
    outside,
)
from colout_cli.options.reading import ReadOptions
from colout_cli.readers import READERS
from colout_cli.runtime.workers import Workers
from colout_cli.samples.blocks import with_skip_advice
from colout_cli.samples.listing import Listing, Walk
from colout_cli.samples.reader import Defect, Reader
from colout_cli.sources.source import Source

NAMES_AT_A_TIME = 4096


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
        raise with_skip_advice(source.unreadable[0], len(source.unreadable) - 1)
    if not len(source.samples):
        raise nothing_in(source)
    return source


def list_source(
    path: Path, options: ReadOptions, workers: Workers, exclude: Collection[Path] = ()
) -> Source:
    """What lies at `path`, without `exclude`. Faults in a folder are recorded, and not raised."""
    for each in filter(None, (path, options.labels, options.masks)):
        if not each.exists():
            raise DataError(f"{each} does not exist.", "Check the path.")
    workers.require(*filter(None, (path, options.masks)))
    workers.progress.start("Listing", unit="files")
    whole = Path(os.path.abspath(path))
    claimant = None if path.is_dir() else _reader_for_file(path)
    storage = claimant.storage_at(whole) if claimant else DISK
    if claimant and not storage.is_folder(whole):
        around = dict(filter(None, [enclosing_output(whole)]))
        listing = Listing(path, whole.parent, storage, True, [whole.name], around)
        reader, names = claimant(storage), [whole.name]
        unread: list[str] = []
        notes: list[str] = []
    else:
        exclude = [*exclude, *filter(None, [options.masks])]
        listing, notes = _list_folder(path, whole, storage, exclude, workers)
        reader, names, unread = _reader_for_folder(listing)

    contents = reader.find_samples(listing, names, options, workers)
    notes += notes_on_unread_files([*unread, *contents.unread_files])
    if contents.takes_labels_option:
        options = replace(options, labels=None)
    layout = decide_layout(listing, contents, options)
    contents = reader.probe(listing, layout.applied_to(contents), options, workers)

    labelling = layout.labelling
    paired = layout.fields.get(MASKS.name, ()) if reader.takes_mask_files else ()
    return Source(
        path=path,
        root=listing.root,
        is_one_file=listing.is_one_file,
        outputs=listing.outputs,
        links=(*listing.links, *filter(None, paired)),
        classes=tuple(labelling.classes if labelling else ()),
        labelled_by=labelling.by if labelling else None,
        class_folders=labelling.folders if labelling else {},
        keys_are_paths=layout.keys_are_paths,
        has_images_folder=layout.has_images_folder,
        reasons=layout.reasons,
        samples=contents.samples,
        record=contents.record,
        records=contents.records,
        stamps=contents.stamps,
        file_bytes=contents.file_bytes,
        tensor_files=tuple(contents.tensor_files),
        unreadable=tuple(contents.unreadable),
        defects=(*_unfinished(listing), *contents.defects),
        notes=(*notes, *contents.notes),
    )


def nothing_in(source: Source) -> DataError:
    return DataError(
        " ".join([f"{source.path} holds no images or tensor files.", *source.notes]),
        "Name a folder of images, a tensor file, or an earlier output.",
    )


def missing_images(source: Source) -> Iterator[Defect]:
    """The files that a finished image folder has lost. Only `inspect` minds them."""
    root, storage = source.root, source.reader.storage
    for folder, manifest in () if source.is_one_file else source.outputs.items():
        if manifest.complete and manifest.record.kind == "images":
            for path in (f"{folder}/{name}" for name in manifest.files):
                if not storage.exists(path) and Path(path).is_relative_to(root):
                    yield Defect.missing(source.path, Path(path).relative_to(root).as_posix())


def _reader_for_file(path: Path) -> type[Reader]:
    if not path.is_file():
        raise Unreadable(str(path), "it is not a regular file", "Save the data to a file first.")
    start = DISK.read(path, SIGNATURE_BYTES)
    return next(reader for reader in READERS if reader.claims(path.name, start))


def _list_folder(
    path: Path, root: Path, storage: Storage, exclude: Collection[Path], workers: Workers
) -> tuple[Listing, list[str]]:
    """The files that belong to the source, and notes on the folders that do not."""
    outputs = dict(filter(None, [enclosing_output(root)]))
    walk = Walk(root, storage, exclude)
    names: list[str] = []
    found = iter(walk)
    while more := list(islice(found, NAMES_AT_A_TIME)):
        names += more
        workers.progress.advance(len(more))
    left_out, notes = folders_left_out(root, storage, names, walk.manifests)
    outputs |= {root / f: walk.manifests[f] for f in outside(left_out, [*walk.manifests])}
    return Listing(path, root, storage, False, outside(left_out, names), outputs, walk.links), notes


def _reader_for_folder(listing: Listing) -> tuple[Reader, list[str], list[str]]:
    """The reader, its files, and the other files that look like data.

    An output goes to the reader of its kind. Any other folder goes to the one with the most files.
    """
    files: dict[type[Reader], list[str]] = {}
    rest: Sequence[str] = listing.names
    for kind in READERS:
        files[kind] = list(filter(kind.is_data_file, rest))
        taken = set(files[kind])
        rest = [name for name in rest if name not in taken]
    manifest = listing.outputs.get(listing.root)
    fitting = [kind for kind in READERS if manifest and manifest.record.kind in kind.output_kinds]
    chosen = max(fitting or READERS, key=lambda kind: len(files[kind]))
    others = [name for kind in READERS if kind is not chosen for name in files[kind]]
    return chosen(listing.storage), files[chosen], [*look_like_data(rest), *others]


def _unfinished(listing: Listing) -> Iterator[Defect]:
    for folder, manifest in () if listing.is_one_file else listing.outputs.items():
        if not manifest.complete:
            shown = listing.path / os.path.relpath(folder, listing.root)
            yield Defect("unfinished", str(shown), unfinished_output(shown))
