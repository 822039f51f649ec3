"""Writing shards and batches."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.schema import Record, record_in, save_tensors
from colout_cli.formats.tensors import load_tensors
from colout_cli.jobs.damage import is_sound_tensor_file
from colout_cli.jobs.file_output import FileOutput
from colout_cli.jobs.fingerprint import Fingerprint, Options, batching_options
from colout_cli.jobs.guards import check_disk
from colout_cli.jobs.job import Job, Written
from colout_cli.jobs.summary import Summary
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import Batch, Plan
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import describe
from colout_cli.pipeline.settings import Batching
from colout_cli.runtime.workers import Workers
from colout_cli.sources.origins import origins_of

if TYPE_CHECKING:
    from colout_cli.pipeline.assemble import Assembler

FILE_NAMES = {"shards": "shard-{:05}.pt", "batches": "batch-{:05}.pt"}


@dataclass(frozen=True)
class _Task:
    path: Path
    batch: Batch
    is_there: bool = False

    def __len__(self) -> int:
        return len(self.batch)


class TensorOutput:
    """One job's plan as files of `kind`: `shards`, `batches`, or a single `batch`."""

    def __init__(self, job: Job, kind: str, plan: Plan, recipe: Recipe, batching: Batching) -> None:
        self.job, self.kind, self.plan = job, kind, plan
        self.recipe, self.batching = recipe, batching
        planned = np.concatenate(plan.groups)
        summary = job.begin_summary(
            kind, plan.samples[planned], plan.sizes[planned], recipe, plan.samples
        )
        summary.files, summary.bytes = len(plan), int(plan.bytes.sum())
        bands = np.full(len(plan), recipe.bands)
        summary.shapes = np.column_stack([plan.counts, bands, plan.shapes]).tolist()
        if plan.stacked:
            summary.order, summary.padding = plan.order, plan.padding

    def write(self, **more: object) -> Summary:
        """`more` holds the command's own options, for the fingerprint."""
        options = batching_options(self.batching, self.plan)
        fingerprint = self.job.fingerprint(
            self.recipe, Options(options.given | more, options.defaults)
        )
        if self.kind == "batch":
            return self._write_file(fingerprint)
        files = list(map(FILE_NAMES[self.kind].format, range(len(self.plan))))
        find_sound, write = partial(self._find_sound, files), partial(self._write_files, files)
        return self.job.write_folder(
            files, fingerprint, self._record(), self._measure, find_sound, write
        )

    def _find_sound(self, files: list[str], folder: Path) -> set[str]:
        workers = self.job.workers
        workers.progress.start("Checking", len(files), "files")
        verdicts = workers.map(_are_sound, ([folder / name] for name in files))
        return {name for name, is_sound in zip(files, verdicts, strict=True) if is_sound}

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

    def _write_files(
        self, files: list[str], folder: Path, sound: set[str], record: Record
    ) -> Iterator[Written]:
        workers = self.job.workers
        tasks = (
            _Task(folder / name, batch, name in sound)
            for name, batch in zip(files, self.plan, strict=True)
        )
        workers.progress.start("Writing", self.job.summary.samples)
        write = partial(_write_unless_there, self._assembler(record))
        if workers.is_local and len(files) == 1:
            return iter([write(workers.threads(), next(tasks))])
        spare = workers.count // len(files) if workers.is_local else 1
        write = partial(write, Workers(spare) if spare > 1 else None)
        return workers.map(write, tasks, int(self.plan.bytes.max()))

    def _write_file(self, fingerprint: Fingerprint) -> Summary:
        job, path = self.job, self.job.output
        output = FileOutput(
            path, fingerprint, job.run.overwrite, _stored_fingerprint, is_sound_tensor_file
        )
        if output.is_current():
            job.summary.bytes = path.stat().st_size
            return job.end_summary(_stored_record(path), "up to date")
        check_disk(path, job.summary.bytes)
        if job.run.dry_run:
            return job.end_summary(self._record(), "dry run")
        with output.writing() as target:
            record = self._measure() | {
                "fingerprint": fingerprint.stored,
                "origins": origins_of(job.source, path),
                "skipped": job.summary.skipped,
            }
            job.workers.require(path.parent)
            job.workers.progress.start("Writing", job.summary.samples)
            write = partial(_write, self._assembler(record))
            task = _Task(target.absolute(), next(iter(self.plan)))
            if job.workers.is_local:
                result = write(job.workers.threads(), task)
            else:
                [result] = job.workers.map(partial(write, None), [task])
        return job.end_summary(job.take_in([result], record), "written")


def _are_sound(paths: list[Path]) -> bool:
    return all(map(is_sound_tensor_file, paths))


def _write_unless_there(assemble: "Assembler", threads: Workers | None, task: _Task) -> Written:
    if not task.is_there:
        return _write(assemble, threads, task)
    with suppress(Unreadable):  # The user may have saved it without our record.
        return Written(0, _stored_record(task.path)["skipped"], [])
    return Written(0, [], [])


def _write(assemble: "Assembler", threads: Workers | None, task: _Task) -> Written:
    from colout_cli.pipeline.assemble import to_device

    content = to_device(assemble(task.batch, threads), "cpu")
    skipped = content["meta"]["skipped"]
    if not content["keys"]:
        return Written(0, skipped, [task.path.name])
    save_tensors(content, task.path)
    return Written(task.path.stat().st_size, skipped, [])


def _stored_record(path: Path) -> Record:
    if (record := record_in(load_tensors(path, keep=False).tree, path)) is None:
        raise Unreadable(str(path), "colout did not write it")
    return record


def _stored_fingerprint(path: Path) -> dict[str, Any] | None:
    try:
        found = _stored_record(path).get("fingerprint")
    except Unreadable:
        return None
    return found if isinstance(found, dict) else None
