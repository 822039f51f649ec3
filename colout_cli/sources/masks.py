"""Pairing images with segmentation masks."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from colout_cli.errors import DataError, Unreadable
from colout_cli.sources.listing import Listing, is_image_name
from colout_cli.sources.samples import split_suffix
from colout_cli.sources.splits import is_split

IMAGES, MASKS = "images", "masks"


class MaskFolder:
    """Masks by their relative path without its suffix."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise DataError(f"The mask folder {folder} does not exist.", "Check --masks.")
        self.folder = folder
        self.by_stem: dict[str, list[str]] = defaultdict(list)
        for name in filter(is_image_name, Listing(folder)):
            self.by_stem[split_suffix(name)[0]].append(name)

    def find(self, name: str, key: str) -> str:
        """The path of the mask for the image `key`, whose path among the images is `name`."""
        stem = split_suffix(name)[0]
        found = self.by_stem.get(stem, [])
        if len(found) == 1 or name in found:
            return f"{self.folder}/{name if name in found else found[0]}"
        cause = f"has several masks, {' and '.join(found)}," if found else f"has no mask {stem}.*"
        raise Unreadable(key, f"it {cause} in {self.folder}", "Give each image one mask.")


def paired_folders(names: Iterable[str]) -> dict[str, str]:
    """Each `images/` and the `masks/` beside it, at the top or in a split, with final slashes."""
    levels: dict[str, dict[str, str]] = defaultdict(dict)
    for *folders, _ in (name.split("/", 2) for name in names):
        above = ""
        for folder in folders:
            levels[above][folder.lower()] = f"{above}{folder}/"
            if not is_split(folder):
                break
            above = f"{folder}/"
    return {at[IMAGES]: at[MASKS] for at in levels.values() if IMAGES in at and MASKS in at}


def masks_beside(folder: Path) -> Path | None:
    """For the source `images/` or `images/train/`, the same place under `masks/`."""
    for images in (folder, *[folder.parent] * is_split(folder.name)):
        if images.name.lower() == IMAGES:
            for masks in (path for path in images.parent.iterdir() if path.name.lower() == MASKS):
                if (found := masks / folder.relative_to(images)).is_dir():
                    return found
    return None
