"""What a worker does for an image folder: writing files, and checking those that are there."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.atomic import writing
from colout_cli.formats.images import encode, read_header
from colout_cli.jobs.damage import check_image, content, is_damaged_copy
from colout_cli.jobs.image_names import with_mask
from colout_cli.jobs.job import Written
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.cutting import draw_blocks
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import skipped_entries
from colout_cli.sources.samples import Samples


@dataclass(frozen=True)
class ImageTask:
    samples: Samples
    paths: Array
    encodings: Array
    may_copy: Array
    """Whether the source's own bytes will do, if they are a plain image."""
    recipe: Recipe
    quality: int
    kept: set[str]
    """Files that are already there, and stay as they are."""

    def __len__(self) -> int:
        return len(self.samples)

    def files(self) -> list[list[str]]:
        """Each sample's image, and then any mask."""
        return list(map(with_mask, self.paths, self.samples.masks))


class _File(NamedTuple):
    name: str
    data: bytes | bytearray
    is_copy: bool = False


def write_images(folder: str, skip_bad: bool, task: ImageTask) -> Written:
    due = {name for names in task.files() for name in names} - task.kept
    skipped: list[Unreadable] = []
    size = copies = 0
    for name, data, is_copy in _make(task, due, skipped if skip_bad else None):
        with writing(f"{folder}/{name}") as file:
            size += file.write(data)
        copies += is_copy
        due.remove(name)
    return Written(size, skipped_entries(skipped), list(due), copies)


def sound_files(folder: str, task: ImageTask) -> set[str]:
    """The task's files that are there and undamaged. A doubtful one is made again, to compare."""
    verdicts = {name: check_image(f"{folder}/{name}") for names in task.files() for name in names}
    doubtful = {name for name, verdict in verdicts.items() if verdict == "doubtful"}
    # Version 0.1.0 encoded the images that are now copied, so both forms are compared.
    for variant in (task, replace(task, may_copy=np.zeros_like(task.may_copy))):
        for name, data, is_copy in _make(variant, set(doubtful), []) if doubtful else ():
            found = content(f"{folder}/{name}")
            if is_damaged_copy(found, bytes(data)):
                verdicts[name] = "damaged"
            if not is_copy or len(found) == len(data):
                doubtful.remove(name)
    return {name for name, verdict in verdicts.items() if verdict != "damaged"}


def _make(task: ImageTask, wanted: set[str], skipped: list[Unreadable] | None) -> Iterator[_File]:
    """The content of each `wanted` file whose sample can be read."""
    files = task.files()
    positions = np.flatnonzero([not wanted.isdisjoint(names) for names in files])
    for drawn in draw_blocks(task.samples[positions], task.recipe, skipped):
        images, masks = drawn.finished(task.recipe), drawn.masks()
        for index, at in enumerate(positions[drawn.block.positions].tolist()):
            name, mask_name, original = files[at][0], files[at][-1], task.samples.files[at]
            if masks is not None and mask_name in wanted:
                ids = _as_png_ids(masks[index], task.samples.keys[at])
                yield _File(mask_name, encode(ids[None], "png", False, task.quality))
            if name not in wanted:
                continue
            if task.may_copy[at] and read_header(original).is_plain:
                yield _File(name, Path(original).read_bytes(), is_copy=True)
            else:
                encoding, has_alpha = task.encodings[at], drawn.block.alpha
                yield _File(name, encode(images[index], encoding, has_alpha, task.quality))


def _as_png_ids(mask: Array, key: str) -> Array:
    if mask.dtype == np.uint8:
        return mask
    if mask.min() < 0 or mask.max() > 65535:
        raise DataError(
            f"The mask of {key} has ids outside 0..65535, which PNG cannot hold.",
            "Use --format pt.",
        )
    return mask.astype(np.uint8 if mask.max() <= 255 else np.uint16)
