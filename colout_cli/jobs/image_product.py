"""Writing an image folder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from colout_cli.formats.record import Record
from colout_cli.formats.tables import write_table
from colout_cli.jobs.damage import is_intact_table
from colout_cli.jobs.fingerprint import DEFAULT_QUALITY, OutputOptions
from colout_cli.jobs.folder_output import FolderOutput
from colout_cli.jobs.image_names import choose_encodings, class_folders, files_of, image_paths
from colout_cli.jobs.image_tables import TABLE, ImageTables
from colout_cli.jobs.image_tasks import ImageTask, intact_files, write_images
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import Destination, Product, Written
from colout_cli.jobs.summary import Planned
from colout_cli.layout.splits import NO_SPLIT, is_for_training
from colout_cli.pipeline.plan import with_copies
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import record_for
from colout_cli.pipeline.resolve import notes_on_train_only
from colout_cli.samples.table import distinct
from colout_cli.steps.channels import Channels


class ImageProduct(Product):
    def __init__(self, job: Job, recipe: Recipe, encoding: str | None, quality: int | None) -> None:
        if encoding == "jpeg" and recipe.channels is None:  # JPEG has no alpha.
            recipe = replace(recipe, implied=(*recipe.implied, Channels("bands")))
        self.job, self.recipe, self.encoding, self.quality = job, recipe, encoding, quality
        source = job.source
        source.check_fields()
        samples = source.samples.only_readable()
        self.samples = samples = with_copies(
            samples, recipe.copies, is_for_training(samples.splits)
        )
        self.recipes = list(recipe.by_split(samples))
        sizes, self.unchanged = np.empty_like(samples.sizes), np.empty(len(samples), bool)
        for positions, own_recipe in self.recipes:
            part = samples if len(self.recipes) == 1 else samples[positions]
            sizes[positions] = own_recipe.final_sizes(part.sizes)
            self.unchanged[positions] = own_recipe.leaves_unchanged(part)
        self.encodings = choose_encodings(samples, sizes, recipe, encoding)
        self.unchanged &= self.encodings == samples.formats
        self.paths = image_paths(source, samples, self.encodings)

        self.tables = ImageTables(source, samples, self.paths)
        self.files = list(chain.from_iterable(files_of(samples, self.paths)))
        self.files += self.tables.names

        # Compression cannot be known beforehand, so this goes by the source's own.
        pixels, before = (s.prod(axis=1, dtype=float).sum() for s in (sizes, source.samples.sizes))
        has_other_splits = any(own is not recipe for _, own in self.recipes)
        self.planned = Planned(
            "images",
            recipe,
            samples,
            sizes,
            files=len(self.files),
            bytes=int(source.file_bytes * (pixels / before)),
            notes=notes_on_train_only(recipe.steps, recipe.copies) if has_other_splits else [],
        )

    def destination(self) -> Destination:
        options = OutputOptions(
            {"format": self.encoding or "images", "quality": self.quality},
            # The usual quality is another setting only where giving it prevents a copy.
            {} if self.unchanged.any() else {"quality": DEFAULT_QUALITY},
        )
        job, fingerprint = self.job, self.job.fingerprint(self.recipe, options)
        folders, splits = class_folders(job.source), distinct(self.samples.splits)
        splits = [name for name in splits if name != NO_SPLIT]
        return FolderOutput(job, fingerprint, self.files, self._find_intact, folders, splits)

    def record(self) -> Record:
        record = record_for("images", self.job.source, self.recipe)
        return replace(record, channels=self.recipe.most_bands(self.samples))

    def write(self, path: Path, intact: set[str], record: Record) -> Iterator[Written]:
        workers = self.job.workers
        self.job.load_torch(self.recipe)
        workers.progress.start("Writing", len(self.samples))
        write = partial(write_images, str(path), self.job.run.skip_bad)
        absent = set()
        for result in workers.map(write, self._tasks(intact), self.recipe.work_bytes(self.samples)):
            absent.update(result.absent)
            yield result
        for name, rows in self.tables.rows(absent):
            if name not in intact:
                write_table(path / name, rows)
                yield Written((path / name).stat().st_size, [], [])

    def _find_intact(self, folder: Path) -> set[str]:
        workers = self.job.workers
        workers.progress.start("Checking", len(self.samples))
        found = workers.map(
            partial(intact_files, str(folder)),
            self._tasks(set()),
            self.recipe.work_bytes(self.samples),
        )
        # Format version 1 has one table for all splits.
        tables = {*self.tables.names, TABLE} if self.tables.names else ()
        return set(chain(*found, (name for name in tables if is_intact_table(folder / name))))

    def _tasks(self, intact: set[str]) -> Iterator[ImageTask]:
        copied, quality = self.unchanged & (self.quality is None), self.quality or DEFAULT_QUALITY
        for positions, recipe in self.recipes:
            samples = self.samples if len(self.recipes) == 1 else self.samples[positions]
            for span in samples.task_spans():
                at, part = positions[span], samples[span]
                paths = self.paths[at]
                kept = intact.intersection(chain(*files_of(part, paths)) if intact else ())
                sizes, encodings = self.planned.sizes[at], self.encodings[at]
                yield ImageTask(part, sizes, paths, encodings, copied[at], recipe, quality, kept)
