"""Folders of plain pickles, whose names have no suffix to go by."""

from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any

from colout_cli.errors import NoImages, Unreadable, some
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


def pickles_in(listing: Listing) -> list[str]:
    """A file with a pickle's suffix counts whatever it holds, so that damage is reported."""
    found = []
    for name in listing.names:
        suffix = PurePosixPath(name).suffix.lower()
        with suppress(Unreadable):
            if has_pickle_name(name) or (
                suffix not in UNREAD_SUFFIXES
                and is_pickle(listing.storage.read(listing.root / name, 256))
            ):
                found.append(name)
    return found


def settle_pickles(
    listing: Listing, found: dict[str, FileSamples], errors: list[Unreadable], options: ReadOptions
) -> list[str]:
    """Give the files their classes and splits, and return notes. Other folders stay as they are.

    A pickle without arrays or objects describes the others, so it leaves the `errors`.
    """
    names = [*found, *(error.where for error in errors)]
    if listing.is_one_file or any(map(has_tensor_name, names)):
        return []
    notes, unread, describing = [], [], set()
    for name in (error.where for error in errors if isinstance(error, NoImages)):
        tree = load_tensors(listing.root / name, listing.storage).tree
        if not any(isinstance(node, Tensor | Instance) for _, node in walk(tree)):
            describing.add(name)
            if _name_classes(found, tree, options):
                notes.append(f"{name} holds no arrays, and names the classes")
            else:
                unread.append(name)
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
