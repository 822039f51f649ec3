"""Telling folders of images from folders of masks, and pairing their files."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import Enum, auto
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, Unreadable, UsageError, some
from colout_cli.fields.field import Found
from colout_cli.formats.images import is_image_name, split_suffix
from colout_cli.formats.storage import Storage
from colout_cli.layout.splits import is_split
from colout_cli.samples.listing import Listing, Walk, folder_of
from colout_cli.samples.reader import Reader
from colout_cli.samples.table import distinct

IMAGES_FOLDER, MASKS_FOLDER = "images", "masks"


class Role(Enum):
    IMAGES = auto()
    MASKS = auto()
    OTHER = auto()
    """It lies beside an `images/` and a `masks/`, and is not read."""


class FolderRole(NamedTuple):
    """What the files of one folder are."""

    role: Role
    tree: str
    """The folder's name without its `images/`, which is neither a split nor a class."""
    images: str = ""
    """The `images/` folder that it lies in, if any."""
    masks: str | None = None
    """The `masks/` folder beside that one, if any."""

    @property
    def levels(self) -> list[str]:
        return self.tree.split("/")[:-1]


def has_images_role(folders: Collection[str], is_at_top: bool) -> bool:
    """Whether `images/` among these sibling folders, in lower case, only holds the images.

    It does beside `masks/`, and when it stands alone at the top of a source or a split.
    """
    is_alone = is_at_top and len(folders) == 1
    return IMAGES_FOLDER in folders and (MASKS_FOLDER in folders or is_alone)


def folder_roles(files: Iterable[str]) -> dict[str, FolderRole]:
    """The role of each folder that holds one of the `files`."""
    folders = set(map(folder_of, files))
    children: dict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        for parent, name in _along_path(folder):
            children[parent][name.lower()] = f"{parent}{name}/"

    def role_of(folder: str) -> FolderRole:
        for parent, name in [*_along_path(folder), (folder, "")]:
            beside, word = children.get(parent, {}), name.lower()
            is_at_top = not parent or is_split(parent[:-1])
            if has_images_role(beside, is_at_top) and (word or MASKS_FOLDER in beside):
                role = {IMAGES_FOLDER: Role.IMAGES, MASKS_FOLDER: Role.MASKS}.get(word, Role.OTHER)
                tree = parent + folder[len(parent) + len(name) + 1 :]
                return FolderRole(role, tree, beside[IMAGES_FOLDER], beside.get(MASKS_FOLDER))
        return FolderRole(Role.IMAGES, folder)

    return {folder: role_of(folder) for folder in folders}


def pair_masks(
    listing: Listing,
    reader: Reader,
    files: list[str],
    roles: Mapping[str, FolderRole],
    given: Path | None,
) -> tuple[Found | None, bool]:
    """The path of each file's mask, and whether the files lie in `images/` folders with masks."""
    roles = {folder: each for folder, each in roles.items() if each.role is Role.IMAGES}
    inside = sorted(distinct(each.masks for each in roles.values()))
    if not reader.takes_mask_files:
        _refuse_mask_files(listing, given, inside)
        return None, False
    given = given or (None if listing.is_one_file else _masks_beside(listing))
    if not given and not inside:
        return None, False
    masks_in = cache(lambda folder: _MaskFolder(Path(os.path.abspath(folder)), listing.storage))
    column, unusable = np.empty(len(files), object), {}
    for at, name in enumerate(files):
        place = roles[folder := folder_of(name)]
        try:
            if given:
                column[at] = masks_in(given).find(name, place.tree + name[len(folder) :], name)
            elif place.masks:
                masks = masks_in(listing.root / place.masks)
                column[at] = masks.find(name, name[len(place.images) :])
        except Unreadable as error:
            unusable[at] = error
    reason = f"the files of the same name in {os.path.relpath(given) if given else some(inside)}"
    return Found(column, unusable, reason), not given or all(r.images for r in roles.values())


def mask_files_refused(source: Path, beside: str) -> DataError:
    return DataError(
        f"{source} has masks in tensor files of their own, beside {beside}.",
        "Save both in one file, as `images` and `masks`, or name the images alone.",
    )


def _refuse_mask_files(listing: Listing, given: Path | None, inside: list[str]) -> None:
    if given:
        raise UsageError(
            f"--masks pairs image files, and {listing.path} holds tensors.",
            "Store the masks in the tensor file, under the key `masks`.",
        )
    if inside:
        raise mask_files_refused(listing.path, f"{folder_of(inside[0][:-1])}{IMAGES_FOLDER}/")


class _MaskFolder:
    """The masks in a folder, by their name without its suffix."""

    def __init__(self, folder: Path, storage: Storage) -> None:
        if not storage.is_folder(folder):
            raise DataError(f"The mask folder {folder} does not exist.", "Check --masks.")
        self.folder = folder
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        for name in filter(is_image_name, Walk(folder, storage)):
            self.by_stem[split_suffix(name)[0]].append(name)

    def find(self, key: str, *names: str) -> str:
        """The path of the mask for the image `key`, under the first of `names` that has any."""
        name = next((each for each in names if split_suffix(each)[0] in self.by_stem), names[0])
        stem = split_suffix(name)[0]
        found = self.by_stem.get(stem, [])
        if len(found) == 1 or name in found:
            return f"{self.folder}/{name if name in found else found[0]}"
        cause = f"has several masks, {' and '.join(found)}," if found else f"has no mask {stem}.*"
        raise Unreadable(key, f"it {cause} in {self.folder}", "Give each image one mask.")


def _masks_beside(listing: Listing) -> Path | None:
    """For the source `images/` or `images/train/`, the same place under `masks/`."""
    root, storage = listing.root, listing.storage
    for images in (root, root.parent) if is_split(root.name) else (root,):
        if images.name.lower() == IMAGES_FOLDER:
            for name in storage.names_in(images.parent):
                found = images.parent / name / root.relative_to(images)
                if name.lower() == MASKS_FOLDER and storage.is_folder(found):
                    return found
    return None


def _along_path(folder: str) -> list[tuple[str, str]]:
    """`("", "a")` and `("a/", "b")` for `a/b/`: each folder's parent, and its own name."""
    parts = folder.split("/")[:-1]
    return [("".join(f"{each}/" for each in parts[:at]), part) for at, part in enumerate(parts)]
