"""What `augment`, `collate` and `download` share: from a source to a finished output folder."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, counted
from colout_cli.formats.schema import Manifest, Record
from colout_cli.jobs.fingerprint import Fingerprint, Options
from colout_cli.jobs.folder_output import FolderOutput
from colout_cli.jobs.guards import check_apart, check_disk, check_links
from colout_cli.jobs.options import Run
from colout_cli.jobs.summary import Status, Summary
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import skipped_entries
from colout_cli.pipeline.resolve import resolve
from colout_cli.pipeline.settings import Settings
from colout_cli.runtime.workers import Workers
from colout_cli.sources.listing import lies_in
from colout_cli.sources.opening import open_source
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.origins import origins_of
from colout_cli.sources.samples import NO_LABEL, Samples, Source


class Written(NamedTuple):
    """A task's result."""

    bytes: int
    skipped: list[dict[str, str]]
    absent: list[str]
    """Planned files that were not written, as none of their samples could be read."""
    unchanged: int = 0


def start_workers(run: Run) -> Workers:
    if run.cluster:
        from colout_cli.runtime.cluster import Cluster

        return Cluster(run.cluster, run.progress)
    return Workers(run.workers, run.progress, fork=run.device == "cpu")  # a GPU cannot be forked


@dataclass
class Job:
    source: Source
    output: Path
    reading: ReadOptions
    settings: Settings
    run: Run
    workers: Workers
    device: str | None = None
    summary: Summary = field(init=False)
    _planned: Samples = field(init=False)
    _offered: Samples = field(init=False)
    """The planned samples and those that --drop-last leaves out."""

    @classmethod
    def open(
        cls, path: Path, output: Path, reading: ReadOptions, settings: Settings, run: Run
    ) -> "Job":
        check_apart(output, path, reading.labels, reading.masks)
        device = None if run.device == "cpu" else run.device
        if device and not run.cluster:
            from colout_cli.pipeline.device import checked_device, for_any_thread

            device = for_any_thread(checked_device(device))
        workers = start_workers(run)
        source = open_source(path, reading, workers, [output], run.skip_bad)
        check_links(output, source)
        return cls(source, output, reading, settings, run, workers, device)

    def recipe(self, uniform: bool | None) -> Recipe:
        recipe = resolve(self.settings, self.source, self.reading.max_image_pixels, uniform)
        return replace(recipe, device=self.device)

    def fingerprint(self, recipe: Recipe, options: Options) -> Fingerprint:
        return Fingerprint.of(self.source, self.reading, self.settings, recipe, options)

    def begin_summary(
        self,
        kind: str,
        samples: Samples,
        sizes: Array,
        recipe: Recipe,
        offered: Samples | None = None,
    ) -> Summary:
        """The facts that are known from the plan, which holds `samples` of those `offered`."""
        source, areas = self.source, sizes.prod(axis=1)
        self.summary = Summary(
            str(source.path),
            str(self.output),
            kind,
            samples=len(samples),
            sizes=[sizes[areas.argmin()].tolist(), sizes[areas.argmax()].tolist()],
            dtype=recipe.dtype,
            classes=len(source.classes),
            skipped=skipped_entries(source.unreadable),
            notes=list(source.notes),
        )
        self._planned, self._offered = samples, (offered or samples).only_readable()
        if recipe.channels not in (None, "rgba") and (count := int(samples.alpha.sum())):
            self.summary.notes.append(f"{counted(count, 'image')} with alpha composited on white")
        if recipe.shares is None and (recipe.copies > 1 or recipe.per == "batch"):
            self.summary.notes.append(
                "No ColOut ran, so no samples or copies were cut: give --p-row"
            )
        return self.summary

    def end_summary(self, record: Record, status: Status) -> Summary:
        summary = self.summary
        summary.status = status
        summary.mean, summary.std, summary.steps = record["mean"], record["std"], record["steps"]
        summary.skipped = record["skipped"] or summary.skipped
        found, offered, written = (
            _without(samples, summary.skipped)
            for samples in (self.source.samples.only_readable(), self._offered, self._planned)
        )
        summary.read = len(found) + len(summary.skipped)
        summary.unreadable_files = 0 if self.source.is_images else len(summary.skipped)
        summary.copies = int((offered.copies > 0).sum())
        summary.samples, summary.dropped = len(written), len(offered) - len(written)
        if self.source.labelled_by:
            summary.missing_labels = int((written.labels == NO_LABEL).sum())
        if written.has_texts:
            summary.missing_texts = written.texts.tolist().count(None)
        return summary

    def write_folder(
        self,
        files: list[str],
        fingerprint: Fingerprint,
        planned: Record,
        prepare: Callable[[], Record],
        find_sound: Callable[[Path], set[str]],
        write: Callable[[Path, set[str], Record], Iterable[Written]],
        folders: dict[str, int] | None = None,
    ) -> Summary:
        """Have `write` make `files` in a folder, except for those that `find_sound` finds there.

        `prepare` does what slow work must come first, and gives the final form of `planned`.
        """

        def sound_in(folder: Path) -> set[str]:
            self.workers.require(folder)
            return find_sound(folder.absolute())

        inside = lies_in(self.output, self.source.path)
        output = FolderOutput(self.output, files, fingerprint, self.run.overwrite, inside, sound_in)
        work = output.work()
        if done := work.finished:
            if not self.run.dry_run:
                output.tidy()
            self.summary.files, self.summary.bytes = len(done.files), _size(self.output, done.files)
            return self.end_summary(done.record, "up to date")
        check_disk(self.output, self.summary.bytes * (1 - len(work.sound) / len(files)))
        self.summary.reused, self.summary.mended = len(work.sound), output.damaged(work)
        if self.run.dry_run:
            return self.end_summary(planned, "dry run")
        record = prepare()
        manifest = Manifest(record, False, files, fingerprint.stored, folders or {}, inside)
        manifest.origins = origins_of(self.source, self.output)
        with output.writing(work, manifest):
            self.workers.require(work.folder)
            results = list(write(work.folder.absolute(), work.sound, record))
            absent = {name for result in results for name in result.absent}
            manifest.files = [name for name in files if name not in absent]
            manifest.record = self.take_in(results, record)
            self.summary.files -= len(absent)
            self.summary.bytes += _size(work.folder, work.sound)
        return self.end_summary(manifest.record, "written")

    def take_in(self, results: list[Written], record: Record) -> Record:
        """Count what the tasks did, and return the record with all that was skipped."""
        self.summary.bytes = sum(result.bytes for result in results)
        self.summary.unchanged = sum(result.unchanged for result in results)
        lists = [self.summary.skipped, *(result.skipped for result in results)]
        by_key = {entry["key"]: entry for entries in lists for entry in entries}
        skipped = [by_key[key] for key in sorted(by_key)]
        if not len(_without(self._planned, skipped)):
            raise DataError("No sample can be read. {key}: {cause}.".format(**skipped[0]))
        return record | {"skipped": skipped}


def _without(samples: Samples, skipped: list[dict[str, str]]) -> Samples:
    """What is left out is always a whole file: an image, or a tensor file."""
    if not skipped:
        return samples
    names = {entry["key"] for entry in skipped}
    return samples[
        np.array([samples.file_name(at) not in names for at in range(len(samples))], bool)
    ]


def _size(folder: Path, names: Iterable[str]) -> int:
    return sum(os.path.getsize(f"{folder}/{name}") for name in names)
