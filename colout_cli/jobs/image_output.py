"""Writing an image folder."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.atomic import writing
from colout_cli.formats.images import encode
from colout_cli.formats.schema import Record
from colout_cli.formats.tables import write_table
from colout_cli.jobs.image_names import choose_encodings, class_folders, destinations, with_mask
from colout_cli.jobs.job import Job, Written
from colout_cli.jobs.summary import Summary
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.cutting import draw_blocks
from colout_cli.pipeline.plan import with_copies
from colout_cli.pipeline.recipe import BANDS, Recipe
from colout_cli.pipeline.record import describe, skipped_entries
from colout_cli.sources.samples import NO_LABEL, Samples
from colout_cli.sources.splits import augmented_only

TABLE = "metadata.jsonl"
WORK_BYTES_A_VALUE = 8
"""Room for an image as decoded, cut and encoded."""


@dataclass(frozen=True)
class _Task:
    samples: Samples
    paths: Array
    encodings: Array
    recipe: Recipe

    def __len__(self) -> int:
        return len(self.samples)


class ImageOutput:
    def __init__(self, job: Job, recipe: Recipe, encoding: str | None, quality: int) -> None:
        if encoding == "jpeg" and recipe.channels is None:
            recipe = replace(recipe, channels="bands")  # JPEG has no alpha
        self.job, self.recipe, self.encoding, self.quality = job, recipe, encoding, quality
        source = job.source
        samples = source.samples.only_readable()
        self.samples = samples = with_copies(samples, recipe.copies, augmented_only(samples.splits))
        self.is_cut = augmented_only(samples.splits)
        sizes = recipe.prepared_sizes(samples.sizes)
        sizes = np.where(self.is_cut[:, None], recipe.cut_sizes(sizes), sizes)
        self.encodings = choose_encodings(samples, sizes, recipe, encoding)
        self.paths = destinations(source, samples, self.encodings)
        self.table_labels = source.is_images and source.labelled_by in ("names", "ids")
        self.has_table = self.table_labels or samples.has_texts
        self.files = list(chain.from_iterable(map(with_mask, self.paths, samples.masks)))
        self.files += [TABLE] * self.has_table

        summary = job.begin_summary("images", samples, sizes, recipe)
        summary.files = len(self.files)
        # Compression cannot be known beforehand, so this goes by the source's own.
        share = (
            sizes.prod(axis=1, dtype=float).sum()
            / source.samples.sizes.prod(axis=1, dtype=float).sum()
        )
        summary.bytes = int(source.file_bytes * share)
        if recipe.shares and not self.is_cut.all():
            summary.notes.append("ColOut cuts only the train split; the others keep every line")

    def write(self) -> Summary:
        job = self.job
        bands = BANDS.get(self.recipe.channels or "") or int(self.samples.bands.max())
        record = describe("images", job.source, replace(self.recipe, bands=bands))
        fingerprint = job.fingerprint(
            self.recipe, format=self.encoding or "images", quality=self.quality
        )
        folders = class_folders(job.source)
        return job.write_folder(
            self.files, fingerprint, record, lambda: record, self._write, folders
        )

    def _write(self, folder: Path, record: Record) -> Iterator[Written]:
        workers = self.job.workers
        if self.recipe.needs_torch:
            workers.progress.start("Loading torch")
            import torch  # noqa: F401  # once, before any worker is forked
        workers.progress.start("Writing", len(self.samples))
        write = partial(_write_images, str(folder), self.quality, self.job.run.skip_bad)
        largest = (self.samples.sizes.prod(axis=1) * self.samples.bands).max()
        absent = set()
        for result in workers.map(write, self._tasks(), int(largest) * WORK_BYTES_A_VALUE):
            absent.update(result.absent)
            yield result
        if self.has_table:
            write_table(folder / TABLE, self._rows(absent))

    def _tasks(self) -> Iterator[_Task]:
        for is_cut, recipe in ((True, self.recipe), (False, replace(self.recipe, shares=None))):
            positions = (self.is_cut == is_cut).nonzero()[0]
            samples = (
                self.samples if len(positions) == len(self.samples) else self.samples[positions]
            )
            for span in samples.task_spans():
                at = positions[span]
                yield _Task(samples[span], self.paths[at], self.encodings[at], recipe)

    def _rows(self, absent: set[str]) -> Iterator[dict[str, object]]:
        source, has_texts = self.job.source, self.samples.has_texts
        for path, label, text in zip(
            self.paths, self.samples.labels.tolist(), self.samples.texts, strict=True
        ):
            row: dict[str, object] = {"file_name": path}
            if self.table_labels:
                name = source.class_name(label)
                row["label"] = None if label == NO_LABEL else label if name == str(label) else name
            if has_texts:
                row["text"] = text
            if path not in absent:
                yield row


def _write_images(folder: str, quality: int, skip_bad: bool, task: _Task) -> Written:
    def save(name: str, data: bytes | bytearray) -> int:
        with writing(f"{folder}/{name}") as file:
            return file.write(data)

    files = list(map(with_mask, task.paths, task.samples.masks))
    due = np.array([not all(os.access(f"{folder}/{n}", os.F_OK) for n in names) for names in files])
    there = [name for at in (~due).nonzero()[0] for name in files[at]]
    size = sum(os.path.getsize(f"{folder}/{name}") for name in there)
    positions, skipped = due.nonzero()[0], list[Unreadable]()
    for drawn in draw_blocks(task.samples[due], task.recipe, skipped if skip_bad else None):
        images, masks = drawn.finished(task.recipe), drawn.masks()
        for index, at in enumerate(positions[drawn.block.positions].tolist()):
            if masks is not None:
                ids = _as_png_ids(masks[index], task.samples.keys[at])
                size += save(files[at][1], encode(ids[None], "png", False, quality))
            size += save(
                files[at][0], encode(images[index], task.encodings[at], drawn.block.alpha, quality)
            )
            due[at] = False
    absent = [name for at in due.nonzero()[0] for name in files[at]]
    return Written(size, len(there), skipped_entries(skipped), absent)


def _as_png_ids(mask: Array, key: str) -> Array:
    if mask.dtype == np.uint8:
        return mask
    if mask.min() < 0 or mask.max() > 65535:
        raise DataError(
            f"The mask of {key} has ids outside 0..65535, which PNG cannot hold.",
            "Use --format pt.",
        )
    return mask.astype(np.uint8 if mask.max() <= 255 else np.uint16)
