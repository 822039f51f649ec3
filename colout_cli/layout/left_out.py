"""Which folders and files of a source are not read, and the notes that say so."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from colout_cli.errors import counted, some
from colout_cli.fields import FIELDS
from colout_cli.fields.field import GeometricField
from colout_cli.formats.images import is_image_name, split_suffix
from colout_cli.formats.manifest import MANIFEST, Manifest
from colout_cli.formats.tensors.kinds import has_tensor_name
from colout_cli.layout.masks.pairing import cuts
from colout_cli.layout.origins import derived_folders, derived_note
from colout_cli.layout.splits import are_splits
from colout_cli.layout.words import is_split, means_truth
from colout_cli.samples.listing import Listing, folder_of, folders_above

_UNREAD_KINDS = (
    ".heic .heif .jxl .exr .hdr .psd .svg .tga .ico .pdf .eps",
    ".dcm .dicom .nii .nrrd .mha .svs .fits",
    ".raw .dng .cr2 .cr3 .nef .arw .orf .raf .rw2",
    ".mat .h5 .hdf5 .parquet .tfrecord .pkl .ckpt",
    ".zip .tar .gz .mp4 .mov .avi",
    ".json .xml .xlsx .xls",
)
UNREAD_SUFFIXES = frozenset(" ".join(_UNREAD_KINDS).split())
"""Such files look like data, so leaving them out is worth a note."""
MOST_CACHES_OF_AN_IMAGE = 12


def folders_left_out(
    listing: Listing, outputs: Mapping[str, Manifest]
) -> tuple[list[str], list[str]]:
    """`raw/` beside splits and the `outputs` that were made from the other files, and the notes."""
    names = listing.names
    notes = []
    derived = derived_folders(listing, names, outputs)
    folders = {name.partition("/")[0] for name in names if "/" in name}
    folders -= {folder[:-1] for folder in derived if not is_split(folder[:-1])}
    raw = tuple(f"{folder}/" for folder in folders if folder.lower() == "raw")
    if raw and are_splits([folder for folder in folders if folder.lower() != "raw"]):
        if count := sum(name.startswith(raw) and is_image_name(name) for name in names):
            notes.append(f"{counted(count, 'image')} in raw/, beside the splits, not read")
        rest = [name for name in names if not name.startswith(raw)]
        derived = derived_folders(listing, rest, outputs)
    else:
        raw = ()
    others = [folder for folder in folders if f"{folder}/" not in derived]
    if not raw and any(map(is_split, others)) and not are_splits(others):
        # Without a split that was made from a folder beside it, the others would pass for classes.
        derived = [folder for folder in derived if not is_split(folder[:-1])]
    if derived:
        notes.append(derived_note(derived))
    left_out = [*raw, *derived]
    return left_out, [*notes, *_notes_on_moved_outputs(outputs, left_out)]


def outside(folders: Collection[str], names: Sequence[str]) -> Sequence[str]:
    """The names of files or folders that do not lie in any of the `folders`."""
    if not folders:
        return names
    left_out = set(folders)
    is_read = cache(lambda folder: left_out.isdisjoint([folder, *folders_above(folder)]))
    return [name for name in names if is_read(folder_of(name))]


def look_like_data(names: Iterable[str]) -> list[str]:
    """Text files do so only in a folder like `labels/`."""
    suffixes = UNREAD_SUFFIXES - {f.suffix for f in FIELDS if isinstance(f, GeometricField)}
    holds_labels = cache(lambda folder: any(map(means_truth, folder.split("/"))))
    return [
        name
        for name in names
        if (suffix := _suffix(name)) in suffixes
        or (suffix == ".txt" and holds_labels(folder_of(name)))
        if not name.endswith(MANIFEST)
    ]


def caches_among(names: Sequence[str], images: Sequence[str]) -> int:
    """How many files are named after an image in their folder or the one above, as caches are."""
    stems = {split_suffix(name)[0] for name in images}

    def image_of(name: str) -> str | None:
        folder = folder_of(name)
        for start, tail in cuts(os.path.splitext(name[len(folder) :])[0]):
            if not tail[1:].isdigit():  # `cat_7.npy` is one of a series, and no cache of `cat.png`.
                for stem in (folder + start, folder_of(folder[:-1]) + start):
                    if stem in stems:
                        return stem
        return None

    counts = Counter(filter(None, map(image_of, names)))
    return sum(count for count in counts.values() if count <= MOST_CACHES_OF_AN_IMAGE)


def notes_on_unread_files(names: Sequence[str]) -> list[str]:
    kinds = Counter(
        _suffix(name) or ("IDX" if has_tensor_name(name) else "without a suffix") for name in names
    )
    listed = ", ".join(f"{count:,} {kind}" for kind, count in kinds.most_common())
    return [f"{counted(len(names), 'file')} not read: {listed}"] if names else []


def _notes_on_moved_outputs(outputs: Mapping[str, Manifest], left_out: list[str]) -> Iterator[str]:
    """An output that was written inside its source, and is read now, may be a surprise."""
    inside = [folder for folder, manifest in outputs.items() if folder and manifest.inside_source]
    if moved := [folder for folder in outside(left_out, inside) if not is_split(folder[:-1])]:
        what = f"{counted(len(moved), 'output')} read as data"
        yield f"{what}, since the files it was made from are not here: {some(moved)}"


def _suffix(name: str) -> str:
    dot = name.rfind(".")
    return name[dot:].lower() if dot > name.rfind("/") else ""
