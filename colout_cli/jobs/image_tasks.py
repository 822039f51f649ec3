"""What a worker does for an image folder: writing files, and checking those that are there."""

from collections.abc import Buffer, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.fields import geometric_fields_of
from colout_cli.formats.atomic import writing
from colout_cli.formats.images import encode
from colout_cli.formats.record import skipped_entries
from colout_cli.jobs.damage import check_output_file, content, is_damaged_copy
from colout_cli.jobs.image_names import field_path, files_of
from colout_cli.jobs.produce import Written
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.process import prepare_samples
from colout_cli.pipeline.recipe import Recipe
from colout_cli.samples.reader import NO_DATA
from colout_cli.samples.table import Samples


@dataclass(frozen=True)
class ImageTask:
    samples: Samples
    sizes: Array
    """As they are planned, after all steps."""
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
        return files_of(self.samples, self.paths)


class _File(NamedTuple):
    name: str
    data: Buffer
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


def intact_files(folder: str, task: ImageTask) -> set[str]:
    """The task's files that are there and undamaged. A doubtful one is made again, to compare."""
    verdicts = {
        name: check_output_file(f"{folder}/{name}") for names in task.files() for name in names
    }
    doubtful = {name for name, verdict in verdicts.items() if verdict == "doubtful"}
    # Version 0.1.0 encoded the images that are now copied, so both forms are compared.
    for variant in (task, replace(task, may_copy=np.zeros_like(task.may_copy))):
        for name, data, is_copy in _make(variant, set(doubtful), []) if doubtful else ():
            found = content(f"{folder}/{name}")
            if is_damaged_copy(found, bytes(data)):
                verdicts[name] = "damaged"
            if not is_copy or len(found) == memoryview(data).nbytes:
                doubtful.remove(name)
    return {name for name, verdict in verdicts.items() if verdict != "damaged"}


def _make(task: ImageTask, wanted: set[str], skipped: list[Unreadable] | None) -> Iterator[_File]:
    """The content of each `wanted` file whose sample can be read."""
    positions = np.flatnonzero([not wanted.isdisjoint(names) for names in task.files()])
    samples = task.samples[positions]
    file_fields = geometric_fields_of(samples)
    for prepared in prepare_samples(samples, task.recipe, skipped):
        block, images = prepared.block, prepared.converted(task.recipe)
        at_in_task = positions[block.positions].tolist()
        prepared.check_size(task.sizes[at_in_task[0]])
        for field in file_fields:
            values = prepared.values(field)
            for at, value in zip(at_in_task, () if values is None else values, strict=False):
                if value is not None and (name := field_path(field, task.paths[at])) in wanted:
                    size = images.shape[2], images.shape[3]
                    yield _File(name, field.file_content(value, task.samples.keys[at], size))
        no_data = (
            block.fields[NO_DATA].tolist() if NO_DATA in block.fields else [None] * len(images)
        )
        for at, image, value in zip(at_in_task, images, no_data, strict=True):
            if (name := task.paths[at]) not in wanted:
                continue
            if task.may_copy[at] and (original := samples.reader.original_bytes(task.samples, at)):
                yield _File(name, original, is_copy=True)
            else:
                data = encode(image, task.encodings[at], block.alpha, task.quality, value)
                yield _File(name, data)
