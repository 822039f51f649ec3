"""Writing shards and batches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.schema import Record, record_in, save_tensors
from colout_cli.formats.tensors import load_tensors
from colout_cli.jobs.fingerprint import Fingerprint
from colout_cli.jobs.job import Job, Written
from colout_cli.jobs.outputs import FileOutput, check_disk
from colout_cli.jobs.summary import Summary
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import Batch, Plan
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import describe
from colout_cli.pipeline.settings import Batching
from colout_cli.runtime.workers import Workers

if TYPE_CHECKING:
    from colout_cli.pipeline.assemble import Assembler

FILE_NAMES = {"shards": "shard-{:05}.pt", "batches": "batch-{:05}.pt"}


@dataclass(frozen=True)
class _Task:
    path: Path
    batch: Batch

    def __len__(self) -> int:
        return len(self.batch)


class TensorOutput:
    """One job's plan as files of `kind`: `shards`, `batches`, or a single `batch`."""

    def __init__(self, job: Job, kind: str, plan: Plan, recipe: Recipe, batching: Batching) -> None:
        self.job, self.kind, self.plan, self.recipe, self.batching = (
            job,
            kind,
            plan,
            recipe,
            batching,
        )
        planned = np.concatenate(plan.groups)
        summary = job.begin_summary(kind, plan.samples[planned], plan.sizes[planned], recipe)
        summary.files, summary.bytes = len(plan), int(plan.bytes.sum())
        bands = np.full(len(plan), recipe.bands)
        summary.shapes = np.column_stack([plan.counts, bands, plan.shapes]).tolist()
        if plan.stacked:
            summary.order, summary.padding, summary.dropped = plan.order, plan.padding, plan.dropped

    def write(self, **options: object) -> Summary:
        fingerprint = self.job.fingerprint(self.recipe, **asdict(self.batching), **options)
        if self.kind == "batch":
            return self._write_file(fingerprint)
        files = list(map(FILE_NAMES[self.kind].format, range(len(self.plan))))
        write = partial(self._write_files, files)
        return self.job.write_folder(files, fingerprint, self._record(), self._measure, write)

    def _record(self) -> Record:
        return describe(self.kind, self.job.source, self.recipe, self.batching)

    def _measure(self) -> Record:
        job = self.job
        job.workers.progress.start("Loading torch")
        import torch  # noqa: F401  # once, before any worker is forked

        self.recipe = measured(self.recipe, job.source.samples, job.workers, job.run.skip_bad)
        return self._record()

    def _assembler(self, record: Record) -> "Assembler":
        from colout_cli.pipeline.assemble import Assembler

        return Assembler.of(
            self.job.source, self.recipe, self.batching, record, self.job.run.skip_bad
        )

    def _write_files(self, files: list[str], folder: Path, record: Record) -> Iterator[Written]:
        workers = self.job.workers
        tasks = (_Task(folder / name, batch) for name, batch in zip(files, self.plan, strict=True))
        workers.progress.start("Writing", self.job.summary.samples)
        write = partial(_write_unless_there, self._assembler(record))
        if workers.is_local and len(files) == 1:
            return iter([write(workers.threads(), next(tasks))])
        spare = workers.count // len(files) if workers.is_local else 1
        write = partial(write, Workers(spare) if spare > 1 else None)
        return workers.map(write, tasks, int(self.plan.bytes.max()))

    def _write_file(self, fingerprint: Fingerprint) -> Summary:
        job, path = self.job, self.job.output
        output = FileOutput(path, fingerprint, job.run.overwrite, _stored_fingerprint)
        if output.is_current():
            job.summary.bytes = path.stat().st_size
            return job.end_summary(_stored_record(path), "up to date")
        check_disk(path, job.summary.bytes)
        if job.run.dry_run:
            return job.end_summary(self._record(), "dry run")
        with output.writing():
            record = self._measure() | {"fingerprint": fingerprint, "skipped": job.summary.skipped}
            job.workers.require(path.parent)
            job.workers.progress.start("Writing", job.summary.samples)
            write, task = (
                partial(_write, self._assembler(record)),
                _Task(path.absolute(), *self.plan),
            )
            if job.workers.is_local:
                result = write(job.workers.threads(), task)
            else:
                [result] = job.workers.map(partial(write, None), [task])
        return job.end_summary(job.take_in([result], record), "written")


def _write_unless_there(assemble: "Assembler", threads: Workers | None, task: _Task) -> Written:
    with suppress(Unreadable):  # absent, or damaged since
        skipped = _stored_record(task.path)["skipped"]
        return Written(task.path.stat().st_size, 1, skipped, [])
    return _write(assemble, threads, task)


def _write(assemble: "Assembler", threads: Workers | None, task: _Task) -> Written:
    from colout_cli.pipeline.assemble import to_device

    content = to_device(assemble(task.batch, threads), "cpu")
    skipped = content["meta"]["skipped"]
    if not content["keys"]:
        return Written(0, 0, skipped, [task.path.name])
    save_tensors(content, task.path)
    return Written(task.path.stat().st_size, 0, skipped, [])


def _stored_record(path: Path) -> Record:
    if (record := record_in(load_tensors(path, keep=False).tree, path)) is None:
        raise Unreadable(str(path), "colout did not write it")
    return record


def _stored_fingerprint(path: Path) -> Fingerprint | None:
    try:
        found = _stored_record(path).get("fingerprint")
    except Unreadable:
        return None
    return found if isinstance(found, dict) else None
