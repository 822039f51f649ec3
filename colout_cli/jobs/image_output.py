"""Writing an image folder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from colout_cli.formats.schema import Record
from colout_cli.formats.tables import write_table
from colout_cli.jobs.damage import is_sound_table
from colout_cli.jobs.fingerprint import DEFAULT_QUALITY, Options
from colout_cli.jobs.image_names import choose_encodings, class_folders, destinations, with_mask
from colout_cli.jobs.image_tasks import ImageTask, sound_files, write_images
from colout_cli.jobs.job import Job, Written
from colout_cli.jobs.summary import Summary
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.plan import with_copies
from colout_cli.pipeline.recipe import BANDS, Recipe
from colout_cli.pipeline.record import describe
from colout_cli.sources.masks import require_masks_alike
from colout_cli.sources.samples import NO_LABEL
from colout_cli.sources.splits import augmented_only

TABLE = "metadata.jsonl"
WORK_BYTES_A_VALUE = 8
"""Room for an image as decoded, cut and encoded."""


class ImageOutput:
    def __init__(self, job: Job, recipe: Recipe, encoding: str | None, quality: int | None) -> None:
        if encoding == "jpeg" and recipe.channels is None:
            recipe = replace(recipe, channels="bands")  # JPEG has no alpha
        self.job, self.recipe, self.encoding, self.quality = job, recipe, encoding, quality
        source = job.source
        if not source.paired_folders:  # Otherwise the output keeps the source's folders.
            require_masks_alike(source)
        samples = source.samples.only_readable()
        self.samples = samples = with_copies(samples, recipe.copies, augmented_only(samples.splits))
        self.is_cut = augmented_only(samples.splits)
        sizes = recipe.prepared_sizes(samples.sizes)
        sizes = np.where(self.is_cut[:, None], recipe.cut_sizes(sizes), sizes)
        self.encodings = choose_encodings(samples, sizes, recipe, encoding)
        self.unchanged = self._unchanged(sizes)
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
        options = Options(
            {"format": self.encoding or "images", "quality": self.quality},
            # The usual quality is another setting only where giving it prevents a copy.
            {} if self.unchanged.any() else {"quality": DEFAULT_QUALITY},
        )
        return job.write_folder(
            self.files,
            job.fingerprint(self.recipe, options),
            record,
            lambda: record,
            self._find_sound,
            self._write,
            class_folders(job.source),
        )

    def _unchanged(self, final_sizes: Array) -> Array:
        """Which images keep their pixels and their format."""
        samples, recipe = self.samples, self.recipe
        same = (self.encodings == samples.formats) & (final_sizes == samples.sizes).all(axis=1)
        for step in recipe.geometry:
            same &= (step(samples.sizes) == samples.sizes).all(axis=1)
        if recipe.channels in BANDS:
            same &= samples.bands == BANDS[recipe.channels]
        if recipe.dtype:
            same &= samples.dtypes == recipe.dtype
        return np.asarray(same & (not recipe.invert))

    def _find_sound(self, folder: Path) -> set[str]:
        workers = self.job.workers
        workers.progress.start("Checking", len(self.samples))
        found = workers.map(partial(sound_files, str(folder)), self._tasks(set()), self._task_bytes)
        table = [TABLE] if self.has_table and is_sound_table(folder / TABLE) else []
        return set(chain(*found, table))

    def _write(self, folder: Path, sound: set[str], record: Record) -> Iterator[Written]:
        workers = self.job.workers
        if self.recipe.needs_torch:
            workers.progress.start("Loading torch")
            import torch  # noqa: F401  # once, before any worker is forked
        workers.progress.start("Writing", len(self.samples))
        write = partial(write_images, str(folder), self.job.run.skip_bad)
        absent = set()
        for result in workers.map(write, self._tasks(sound), self._task_bytes):
            absent.update(result.absent)
            yield result
        if self.has_table and TABLE not in sound:
            write_table(folder / TABLE, self._rows(absent))
            yield Written((folder / TABLE).stat().st_size, [], [])

    @property
    def _task_bytes(self) -> int:
        largest = (self.samples.sizes.prod(axis=1) * self.samples.bands).max()
        return int(largest) * WORK_BYTES_A_VALUE

    def _tasks(self, sound: set[str]) -> Iterator[ImageTask]:
        copied, quality = self.unchanged & (self.quality is None), self.quality or DEFAULT_QUALITY
        for is_cut, recipe in ((True, self.recipe), (False, replace(self.recipe, shares=None))):
            positions = (self.is_cut == is_cut).nonzero()[0]
            samples = (
                self.samples if len(positions) == len(self.samples) else self.samples[positions]
            )
            for span in samples.task_spans():
                at, part = positions[span], samples[span]
                paths = self.paths[at]
                files = chain.from_iterable(map(with_mask, paths, part.masks)) if sound else ()
                kept = sound.intersection(files)
                yield ImageTask(part, paths, self.encodings[at], copied[at], recipe, quality, kept)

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
