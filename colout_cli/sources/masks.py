"""Pairing images with segmentation masks."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.sources.listing import Listing, is_image_name
from colout_cli.sources.samples import Source, split_suffix
from colout_cli.sources.splits import is_split

IMAGES, MASKS = "images", "masks"


class Place(NamedTuple):
    """What the files of one folder are. Paths are relative, with a final slash."""

    role: str
    """`IMAGES`, `MASKS`, or `other` for what lies beside those two."""
    tree: str
    """The folder's path without its `images/`, which is neither a split nor a class."""
    images: str = ""
    masks: str | None = None


class MaskFolder:
    """Masks by their relative path without its suffix."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise DataError(f"The mask folder {folder} does not exist.", "Check --masks.")
        self.folder = folder
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        for name in filter(is_image_name, Listing(folder)):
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


def require_masks_alike(source: Source) -> None:
    """Refuse a split in which only some samples have a mask."""
    samples = source.samples
    if not samples.has_masks:
        return
    has_mask, readable = np.not_equal(samples.masks, np.array(None)), samples.readable
    for split in dict.fromkeys(samples.splits):
        among = readable & (samples.splits == split)
        if (among & has_mask).any() and (among & ~has_mask).any():
            one, other = (samples.file_name((among & x).argmax()) for x in (has_mask, ~has_mask))
            raise DataError(
                f"In {source.path}, {one} comes with masks and {other} does not.",
                "Give every sample a mask, or keep those without one in another folder.",
            )


def folder_of(name: str) -> str:
    return name[: name.rfind("/") + 1]


def places_of(names: Iterable[str]) -> dict[str, Place]:
    """For each folder of `names`, where it stands to an `images/` and the `masks/` beside it."""
    folders = set(map(folder_of, names))
    below: dict[str, dict[str, str]] = defaultdict(dict)
    for folder in folders:
        for above, part in _steps(folder):
            below[above][part.lower()] = f"{above}{part}/"

    def place(folder: str) -> Place:
        for above, part in [*_steps(folder), (folder, "")]:
            there, role = below.get(above, {}), part.lower()
            is_alone = list(there) == [IMAGES] == [role] and (not above or is_split(above[:-1]))
            if is_alone or (IMAGES in there and MASKS in there):
                tree = above + folder[len(above) + len(part) + 1 :]
                role = role if role in (IMAGES, MASKS) else "other"
                return Place(role, tree, there[IMAGES], there.get(MASKS))
        return Place(IMAGES, folder)

    return {folder: place(folder) for folder in folders}


def masks_beside(folder: Path) -> Path | None:
    """For the source `images/` or `images/train/`, the same place under `masks/`."""
    for images in (folder, *[folder.parent] * is_split(folder.name)):
        if images.name.lower() == IMAGES:
            for masks in (path for path in images.parent.iterdir() if path.name.lower() == MASKS):
                if (found := masks / folder.relative_to(images)).is_dir():
                    return found
    return None


def _steps(folder: str) -> list[tuple[str, str]]:
    """Each folder on a path, after the path to it."""
    parts = folder.split("/")[:-1]
    return [("".join(f"{each}/" for each in parts[:at]), part) for at, part in enumerate(parts)]
