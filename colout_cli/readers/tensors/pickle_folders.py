"""Folders of plain pickles, whose names have no suffix to go by."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from colout_cli.errors import DataError, NoImages, Unreadable, some
from colout_cli.formats.images import decode_header, is_image_name
from colout_cli.formats.images.png import PREVIEW
from colout_cli.formats.record import record_in
from colout_cli.formats.tensors import load_tensors
from colout_cli.formats.tensors.arrays import is_pickle
from colout_cli.formats.tensors.kinds import has_pickle_name, has_tensor_name
from colout_cli.formats.tensors.tree import Instance, Tensor, walk
from colout_cli.layout.left_out import UNREAD_SUFFIXES
from colout_cli.layout.splits import NO_SPLIT, split_in_name
from colout_cli.layout.words import is_train
from colout_cli.options.reading import ReadOptions
from colout_cli.readers.tensors.foreign import class_names
from colout_cli.readers.tensors.one_file import FileSamples, named_labels
from colout_cli.samples.listing import Listing

_NO_DATA_SUFFIXES = (".html", ".md", ".txt", ".csv", ".tsv", ".jsonl")


def pickles_among(listing: Listing, names: Sequence[str]) -> list[str]:
    """The files that are pickles, and those whose names say that they should be."""
    found = {name for name in names if has_pickle_name(name) or _starts_as_pickle(listing, name)}
    series = set(map(_series_of, found))

    def is_lost(name: str) -> bool:
        """Such as an empty `data_batch_3` or `test_batch`, which must not just be left out."""
        is_split = split_in_name(name) != NO_SPLIT and not PurePosixPath(name).suffix
        return is_split or _series_of(name) in series

    return [name for name in names if name in found or (found and is_lost(name))]


def is_output_of_pickles(listing: Listing, name: str) -> bool:
    """Whether a file is a preview, or a single batch that was made from pickles around it."""
    path = listing.root / name
    with suppress(DataError, OSError):
        if is_image_name(name):
            with listing.storage.open(path) as file:
                return decode_header(file, name).format == PREVIEW
        if has_tensor_name(name):
            record = record_in(load_tensors(path, listing.storage).tree, path)
            return any(
                origin.place and not any(map(listing.is_data_file, origin.files))
                for origin in (record and record.origins) or ()
            )
    return False


def unread_beside_pickles(names: Sequence[str]) -> list[str]:
    """Any of them could be a pickle that was damaged, except for texts and tables."""
    return [name for name in names if not name.lower().endswith(_NO_DATA_SUFFIXES)]


def _starts_as_pickle(listing: Listing, name: str) -> bool:
    with suppress(Unreadable):
        is_other_kind = PurePosixPath(name).suffix.lower() in UNREAD_SUFFIXES
        return not is_other_kind and is_pickle(listing.storage.read(listing.root / name, 256))
    return False


def _series_of(name: str) -> str:
    return re.sub(r"\d+", "#", name)


def settle_pickles(
    listing: Listing, found: dict[str, FileSamples], errors: list[Unreadable], options: ReadOptions
) -> list[str]:
    """Give the files their classes and splits, and return notes. Other folders stay as they are.

    A pickle without arrays only describes the others, so it leaves the `errors`.
    """
    names = [*found, *(error.where for error in errors)]
    if listing.is_one_file or any(map(has_tensor_name, names)):
        return []
    notes, unread, describing = [], [], set()
    for name in (error.where for error in errors if isinstance(error, NoImages)):
        tree = load_tensors(listing.root / name, listing.storage).tree
        kinds = {type(node) for _, node in walk(tree)}
        if Tensor not in kinds and _name_classes(found, tree, options):
            notes.append(f"{name} holds no arrays, and names the classes")
        elif kinds.isdisjoint([Tensor, Instance]):  # An object could be an image.
            unread.append(name)
        else:
            continue
        describing.add(name)
    errors[:] = [error for error in errors if error.where not in describing]
    notes += [f"Pickles without arrays are not read: {some(unread)}"] if unread else []
    splits = {name: split_in_name(name) for name in names}
    named = set(splits.values()) - {NO_SPLIT}
    rest = [n for n in found if splits[n] == NO_SPLIT and not found[n].samples.splits[0]]
    if named and rest and not any(map(is_train, named)):
        for name in rest:
            found[name].samples.splits.fill("train")
        notes.append(f"The files without a split in their name are taken as train: {some(rest)}")
    return notes


def _name_classes(found: dict[str, FileSamples], tree: Any, options: ReadOptions) -> bool:
    """Either all files get the names or none, since they must agree on their classes."""
    classes = class_names(tree, options.label_column)
    if not classes or any(each.labels.classes for each in found.values()):
        return False
    named = {name: named_labels(each.labels.ids, classes) for name, each in found.items()}
    if not all(each.classes for each in named.values()):
        return False
    found.update({name: found[name]._replace(labels=each) for name, each in named.items()})
    return bool(found)
