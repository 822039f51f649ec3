"""What `augment`, `collate` and `download` share: from a source to a finished output folder."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from colout_cli.errors import DataError, counted
from colout_cli.formats.schema import Manifest, Record
from colout_cli.jobs.fingerprint import Fingerprint, fingerprint
from colout_cli.jobs.options import Run
from colout_cli.jobs.outputs import FolderOutput, check_apart, check_disk, lies_in
from colout_cli.jobs.summary import Status, Summary
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import skipped_entries
from colout_cli.pipeline.resolve import resolve
from colout_cli.pipeline.settings import Settings
from colout_cli.runtime.workers import Workers
from colout_cli.sources.opening import open_source
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.samples import NO_LABEL, Samples, Source


class Written(NamedTuple):
    """A task's result."""

    bytes: int
    reused: int
    skipped: list[dict[str, str]]
    absent: list[str]
    """Planned files that were not written, as none of their samples could be read."""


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

    @classmethod
    def open(
        cls, path: Path, output: Path, reading: ReadOptions, settings: Settings, run: Run
    ) -> "Job":
        check_apart(output, path, reading.labels, reading.masks)
        device = None if run.device == "cpu" else run.device
        if device and not run.cluster:
            from colout_cli.pipeline.device import checked_device

            device = checked_device(device)
        workers = start_workers(run)
        source = open_source(path, reading, workers, [output], run.skip_bad)
        return cls(source, output, reading, settings, run, workers, device)

    def recipe(self, uniform: bool | None) -> Recipe:
        recipe = resolve(self.settings, self.source, self.reading.max_image_pixels, uniform)
        return replace(recipe, device=self.device)

    def fingerprint(self, recipe: Recipe, **options: object) -> Fingerprint:
        return fingerprint(self.source, self.reading, self.settings, recipe, **options)

    def begin_summary(self, kind: str, samples: Samples, sizes: Array, recipe: Recipe) -> Summary:
        """The facts that are known from the plan, for the `samples` that it holds."""
        source, areas = self.source, sizes.prod(axis=1)
        self.summary = Summary(
            str(source.path),
            str(self.output),
            kind,
            read=int(source.samples.readable.sum()),
            samples=len(samples),
            sizes=[sizes[areas.argmin()].tolist(), sizes[areas.argmax()].tolist()],
            dtype=recipe.dtype,
            classes=len(source.classes),
            missing_labels=int((samples.labels == NO_LABEL).sum()) if source.labelled_by else 0,
            missing_texts=samples.texts.tolist().count(None) if samples.has_texts else 0,
            skipped=skipped_entries(source.unreadable),
            notes=list(source.notes),
        )
        self._planned = samples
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
        summary.samples = self._readable_count(summary.skipped)
        return summary

    def write_folder(
        self,
        files: list[str],
        fingerprint: Fingerprint,
        planned: Record,
        prepare: Callable[[], Record],
        write: Callable[[Path, Record], Iterable[Written]],
        folders: dict[str, int] | None = None,
    ) -> Summary:
        """Have `write` make `files`, unless they are there.

        `prepare` does what slow work must come first, and gives the final form of `planned`.
        """
        inside = lies_in(self.output, self.source.path)
        output = FolderOutput(self.output, fingerprint, self.run.overwrite, inside)
        if done := output.current(files):
            if not self.run.dry_run:
                output.tidy()
            self.summary.bytes = sum(
                os.path.getsize(f"{self.output}/{name}") for name in done.files
            )
            return self.end_summary(done.record, "up to date")
        check_disk(self.output, self.summary.bytes * output.share_to_write(files))
        if self.run.dry_run:
            return self.end_summary(planned, "dry run")
        record = prepare()
        manifest = Manifest(record, False, files, fingerprint, folders or {}, inside)
        with output.writing(manifest) as folder:
            self.workers.require(folder)
            results = list(write(folder.absolute(), record))
            absent = {name for result in results for name in result.absent}
            manifest.files = [name for name in files if name not in absent]
            manifest.record = self.take_in(results, record)
            self.summary.files -= len(absent)
        return self.end_summary(manifest.record, "written")

    def take_in(self, results: list[Written], record: Record) -> Record:
        """Count what the tasks did, and return the record with all that was skipped."""
        self.summary.bytes = sum(result.bytes for result in results)
        self.summary.reused = sum(result.reused for result in results)
        lists = [self.summary.skipped, *(result.skipped for result in results)]
        by_key = {entry["key"]: entry for entries in lists for entry in entries}
        skipped = [by_key[key] for key in sorted(by_key)]
        if not self._readable_count(skipped):
            raise DataError("No sample can be read. {key}: {cause}.".format(**skipped[0]))
        return record | {"skipped": skipped}

    def _readable_count(self, skipped: list[dict[str, str]]) -> int:
        keys = {entry["key"] for entry in skipped}
        return sum(key not in keys for key in self._planned.keys) if keys else len(self._planned)
