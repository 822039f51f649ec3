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
from colout_cli.formats.record import Record
from colout_cli.formats.storage import DISK, Storage
from colout_cli.layout.decide import decide_layout
from colout_cli.layout.left_out import (
    caches_among,
    folders_left_out,
    look_like_data,
    notes_on_unread_files,
    outside,
)
from colout_cli.options.reading import ReadOptions
from colout_cli.readers import FALLBACK_READER, READERS
from colout_cli.readers.images import ImageReader
from colout_cli.readers.tensors import pickle_folders
from colout_cli.runtime.workers import Workers
from colout_cli.samples.blocks import with_skip_advice
from colout_cli.samples.listing import Listing, Walk
from colout_cli.samples.reader import Defect, Reader
from colout_cli.sources.source import Source

NAMES_AT_A_TIME = 4096
FEW_FILES = 16
"""So few images may be strays in a folder of pickles, which then deserve a note."""


def open_source(
    path: Path,
    options: ReadOptions,
    workers: Workers,
    exclude: Collection[Path] = (),
    skip_bad: bool = False,
    like: Record | None = None,
) -> Source:
    """A source that is fit to be processed: finished, not empty, and readable unless `skip_bad`."""
    source = list_source(path, options, workers, exclude, like)
    if source.defects:
        raise source.defects[0].error
    for kind, error in source.questions:
        if not (skip_bad and kind == "unmasked"):  # Such images also count as unreadable.
            raise error
    if source.unreadable and not (skip_bad and source.samples.readable.any()):
        raise with_skip_advice(source.unreadable[0], len(source.unreadable) - 1)
    if not len(source.samples):
        raise nothing_in(source)
    return source


def list_source(
    path: Path,
    options: ReadOptions,
    workers: Workers,
    exclude: Collection[Path] = (),
    like: Record | None = None,
) -> Source:
    """What lies at `path`, without `exclude`. Faults in a folder are recorded, and not raised.

    `like` is the record of the output that `--like` names, which fixes the type of the labels.
    """
    whole = Path(os.path.abspath(path))
    storage, on_disk = _storage_for(path)
    for each in filter(None, (path, options.labels, options.masks)):
        if not (each.exists() or (storage is not DISK and storage.exists(os.path.abspath(each)))):
            raise DataError(f"{each} does not exist.", "Check the path.")
    workers.require(*filter(None, (on_disk, options.masks)))
    workers.progress.start("Listing", unit="files")
    around = dict(filter(None, [enclosing_output(whole, storage)]))
    if storage.is_folder(whole):
        empty = Listing(path, whole, storage, False, [], around, _is_data_file)
        listing, notes = _with_files(empty, [*exclude, *filter(None, [options.masks])], workers)
        listing, reader, names, unread = _reader_for_folder(listing)
    else:
        listing = Listing(path, whole.parent, storage, True, [whole.name], around, _is_data_file)
        reader, names = _reader_for_file(whole, storage)(storage), [whole.name]
        unread, notes = [], []

    contents = reader.find_samples(listing, names, options, workers)
    notes += notes_on_unread_files([*unread, *contents.unread_files])
    if contents.takes_labels_option:
        options = replace(options, labels=None)
    if contents.unreadable and not len(contents.samples):  # Their errors say more than these would.
        options = replace(options, split=None, label_column=None)
    try:
        layout = decide_layout(listing, contents, options, like)
    except DataError as error:  # A split or a label can be missing because its file is unreadable.
        error.details = [*error.details, *(each.problem for each in contents.unreadable[:1])]
        raise
    contents = reader.probe(listing, layout.contents, options, workers)

    labelling = layout.labelling
    paired = layout.contents.samples.fields.get(MASKS.name, ()) if reader.takes_mask_files else ()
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
        image_folders=layout.image_folders,
        questions=layout.questions,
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
        " ".join(
            [f"{source.path} holds no images or tensor files.", *(f"{n}." for n in source.notes)]
        ),
        "Name a folder of images, a tensor file, or an earlier output. For a file of another kind, "
        "`colout inspect FILE` says how to convert it.",
    )


def missing_images(source: Source) -> Iterator[Defect]:
    """The files that a finished image folder has lost. Only `inspect` minds them."""
    root, storage = source.root, source.reader.storage
    for folder, manifest in () if source.is_one_file else source.outputs.items():
        if manifest.complete and manifest.record.kind == "images":
            for path in (f"{folder}/{name}" for name in manifest.files):
                if not storage.exists(path) and Path(path).is_relative_to(root):
                    yield Defect.missing(source.path, Path(path).relative_to(root).as_posix())


def _is_data_file(name: str) -> bool:
    return any(reader.is_data_file(name) for reader in READERS)


def _storage_for(path: Path) -> tuple[Storage, Path]:
    """The storage that holds a path, which may lie in an archive, and the part on the disk."""
    on_disk = next((each for each in (path, *path.parents) if each.exists()), path)
    if on_disk.is_file():
        return _reader_for_file(on_disk, DISK).storage_at(Path(os.path.abspath(on_disk))), on_disk
    if on_disk == path and path.exists() and not path.is_dir():
        raise Unreadable(str(path), "it is not a regular file", "Save the data to a file first.")
    return DISK, on_disk


def _reader_for_file(path: Path, storage: Storage) -> type[Reader]:
    start = storage.read(path, SIGNATURE_BYTES)
    return next((each for each in READERS if each.claims(path.name, start)), FALLBACK_READER)


def _with_files(
    listing: Listing, exclude: Collection[Path], workers: Workers
) -> tuple[Listing, list[str]]:
    """The listing with the source's files, and notes on the folders that are left out."""
    walk = Walk(listing.root, listing.storage, exclude)
    names: list[str] = []
    found = iter(walk)
    while more := list(islice(found, NAMES_AT_A_TIME)):
        names += more
        workers.progress.advance(len(more))
    left_out, notes = folders_left_out(listing._replace(names=names), walk.manifests)
    inside = {listing.root / f: walk.manifests[f] for f in outside(left_out, [*walk.manifests])}
    kept, outputs = outside(left_out, names), {**listing.outputs, **inside}
    return listing._replace(names=kept, outputs=outputs, links=walk.links), notes


def _reader_for_folder(listing: Listing) -> tuple[Listing, Reader, list[str], list[str]]:
    """The listing with its `other_names`, the reader, its files, and what else looks like data.

    An output goes to the reader of its kind. Any other folder goes to the one with the most files.
    Pickles are read only where there is no other data: beside it, they tend to be caches or models.
    """
    files: dict[type[Reader], list[str]] = {}
    rest: Sequence[str] = listing.names
    for kind in READERS:
        files[kind] = list(filter(kind.is_data_file, rest))
        taken = set(files[kind])
        rest = [name for name in rest if name not in taken]
    data = [name for names in files.values() for name in names]
    has_no_data = all(pickle_folders.is_output_of_pickles(listing, name) for name in data)
    is_worth_looking = has_no_data or len(data) <= FEW_FILES
    pickles = pickle_folders.pickles_among(listing, rest) if is_worth_looking else []
    if pickles and has_no_data:
        rest = sorted(set(rest).difference(pickles))
        unread = [*pickle_folders.unread_beside_pickles(rest), *data]
        return listing._replace(other_names=rest), FALLBACK_READER(listing.storage), pickles, unread
    manifest = listing.outputs.get(listing.root)
    fitting = [kind for kind in READERS if manifest and manifest.record.kind in kind.output_kinds]
    votes = {kind: len(names) for kind, names in files.items()}
    images = files[ImageReader]
    for kind in (kind for kind in READERS if 0 < len(images) < votes[kind]):
        votes[kind] -= caches_among(files[kind], images)
    chosen = max(fitting or READERS, key=votes.__getitem__)
    others = [name for kind in READERS if kind is not chosen for name in files[kind]]
    unread = list(dict.fromkeys([*look_like_data(rest), *pickles, *others]))
    return listing._replace(other_names=rest), chosen(listing.storage), files[chosen], unread


def _unfinished(listing: Listing) -> Iterator[Defect]:
    for folder, manifest in () if listing.is_one_file else listing.outputs.items():
        if not manifest.complete:
            shown = listing.path / os.path.relpath(folder, listing.root)
            yield Defect("unfinished", str(shown), unfinished_output(shown))
