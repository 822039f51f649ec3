"""What every command that writes starts with: an opened source, an output and workers."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from colout_cli.jobs.fingerprint import Fingerprint, OutputOptions
from colout_cli.jobs.guards import check_apart, check_links
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.options.running import RunOptions
from colout_cli.options.settings import Settings
from colout_cli.pipeline.like import reference_record
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.resolve import resolve
from colout_cli.runtime.progress import Progress
from colout_cli.runtime.start import start_workers
from colout_cli.runtime.workers import Workers
from colout_cli.sources.opening import open_source
from colout_cli.sources.source import Source
lazy from colout_cli.pipeline.device import checked_device, for_any_thread


class Job(NamedTuple):
    source: Source
    output: Path
    reading: ReadOptions
    settings: Settings
    run: RunOptions
    workers: Workers
    device: str | None

    @classmethod
    def open(
        cls,
        path: Path,
        output: Path,
        reading: ReadOptions,
        settings: Settings,
        run: RunOptions,
        progress: Progress,
    ) -> Job:
        check_apart(output, path, reading.labels, reading.masks)
        device = None if run.device == "cpu" else run.device
        if device and not run.cluster:
            device = for_any_thread(checked_device(device))
        workers = start_workers(run, progress)
        like = reference_record(settings.like) if settings.like else None
        source = open_source(path, reading, workers, [output], run.skip_bad, like)
        check_links(output, source)
        return cls(source, output, reading, settings, run, workers, device)

    def resolved(
        self, uniform: bool | None, batching: Batching | None = None
    ) -> tuple[Job, Recipe]:
        """The job with its source as the options have it read, and its recipe. See `resolve`."""
        batching = batching or Batching()
        source, recipe = resolve(self.source, self.settings, batching, self.reading, uniform)
        return self._replace(source=source), replace(recipe, device=self.device)

    def fingerprint(self, recipe: Recipe, options: OutputOptions) -> Fingerprint:
        return Fingerprint.of(self.source, self.reading, self.settings, recipe, options)

    def load_torch(self, recipe: Recipe) -> None:
        """Import it once, before any worker is forked, if the recipe needs it."""
        if recipe.needs_torch(self.source.samples.only_readable()):
            self.workers.progress.start("Loading torch")
            import torch  # noqa: F401
