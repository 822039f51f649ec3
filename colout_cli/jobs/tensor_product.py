"""Writing shards and batches."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.record import OutputKind, Record, record_in, skipped_entries
from colout_cli.formats.tensors import load_tensors
from colout_cli.jobs.damage import is_intact_tensor_file
from colout_cli.jobs.file_output import FileOutput
from colout_cli.jobs.fingerprint import Fingerprint, batching_options
from colout_cli.jobs.folder_output import FolderOutput
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import Destination, Product, Written
from colout_cli.jobs.summary import Planned
from colout_cli.options.batching import Batching
from colout_cli.pipeline.assemble import Assembler
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import Batch, Plan
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import record_for
from colout_cli.runtime.workers import Workers
from colout_cli.sources.origins import origins_of

FILE_NAMES = {"shards": "shard-{:05}.pt", "batches": "batch-{:05}.pt"}


@dataclass(frozen=True)
class _Task:
    path: Path
    batch: Batch
    is_intact: bool

    def __len__(self) -> int:
        return len(self.batch)


class TensorProduct(Product):
    """A plan as files of one `kind`: `shards`, `batches`, or a single `batch`."""

    def __init__(
        self,
        job: Job,
        kind: OutputKind,
        plan: Plan,
        recipe: Recipe,
        batching: Batching,
        options: Mapping[str, object],
    ) -> None:
        """`options` are the command's own, which go into the fingerprint."""
        self.job, self.kind, self.plan = job, kind, plan
        self.recipe, self.batching = recipe, batching
        self._options = batching_options(batching, plan, options)
        positions = np.concatenate(plan.groups)
        bands = np.full(len(plan), recipe.bands)
        self.planned = Planned(
            kind,
            recipe,
            plan.samples[positions],
            plan.sizes[positions],
            files=len(plan),
            bytes=int(plan.bytes.sum()),
            offered=plan.samples,
            shapes=np.column_stack([plan.counts, bands, plan.shapes]).tolist(),
            order=plan.order if plan.stacked else None,
            padding=plan.padding if plan.stacked else None,
            shares_draws=batching.per == "batch",
        )

    def destination(self) -> Destination:
        if self.kind == "batch":
            return FileOutput(self.job, self._fingerprint, _stored_record, is_intact_tensor_file)
        return FolderOutput(self.job, self._fingerprint, self._file_names, self._find_intact)

    def record(self) -> Record:
        return record_for(self.kind, self.job.source, self.recipe, self.batching)

    def prepare(self) -> None:
        job = self.job
        job.load_torch(self.recipe)
        self.recipe = measured(self.recipe, job.source.samples, job.workers, job.run.skip_bad)

    def write(self, path: Path, intact: set[str], record: Record) -> Iterable[Written]:
        job, workers = self.job, self.job.workers
        if self.kind == "batch":  # It has no manifest, so its record holds what that would.
            paths, origins = [path], origins_of(job.source, job.output)
            skipped, fingerprint = skipped_entries(job.source.unreadable), self._fingerprint.stored
            record = replace(record, skipped=skipped, fingerprint=fingerprint, origins=origins)
        else:
            paths = [path / name for name in self._file_names]
        tasks = (
            _Task(p, batch, p.name in intact) for p, batch in zip(paths, self.plan, strict=True)
        )
        workers.progress.start("Writing", len(self.planned.samples))
        write = partial(_write, Assembler.of(self.recipe, self.batching, record, job.run.skip_bad))
        if workers.is_local and len(paths) == 1:
            return [write(workers.threads(), next(tasks))]
        spare = workers.count // len(paths) if workers.is_local else 1
        threads = Workers(spare) if spare > 1 else None
        return workers.map(
            partial(write, threads), tasks, self.recipe.work_bytes(self.planned.samples)
        )

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return self.job.fingerprint(self.planned.recipe, self._options)

    @cached_property
    def _file_names(self) -> list[str]:
        return list(map(FILE_NAMES[self.kind].format, range(len(self.plan))))

    def _find_intact(self, folder: Path) -> set[str]:
        workers, names = self.job.workers, self._file_names
        workers.progress.start("Checking", len(names), "files")
        verdicts = workers.map(_are_intact, ([folder / name] for name in names))
        return {name for name, is_intact in zip(names, verdicts, strict=True) if is_intact}


def _are_intact(paths: list[Path]) -> bool:
    return all(map(is_intact_tensor_file, paths))


def _write(assemble: Assembler, threads: Workers | None, task: _Task) -> Written:
    if task.is_intact:
        record = _stored_record(task.path)
        return Written(0, record.skipped if record else [], [])
    is_saved, skipped = assemble.write(task.batch, task.path, threads)
    if not is_saved:
        return Written(0, skipped, [task.path.name])
    return Written(task.path.stat().st_size, skipped, [])


def _stored_record(path: Path) -> Record | None:
    """None if the file is damaged, or if the user has saved it without our record."""
    with suppress(Unreadable):
        return record_in(load_tensors(path, keep=False).tree, path)
    return None
