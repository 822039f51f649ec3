"""The course of every job: find what is there, stop if it is up to date or a dry run, or write."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Protocol

from colout_cli.errors import DataError
from colout_cli.formats.record import Record, Skipped, skipped_entries
from colout_cli.jobs.guards import check_disk
from colout_cli.jobs.job import Job
from colout_cli.jobs.summary import Planned, Summary, summarize


class Written(NamedTuple):
    """What one task wrote."""

    bytes: int
    skipped: list[Skipped]
    absent: list[str]
    """The planned files that were not written, since none of their samples could be read."""
    unchanged: int = 0
    """How many images were copied byte for byte."""


class Outcome(NamedTuple):
    """What all the tasks wrote."""

    record: Record
    absent: set[str]
    bytes: int
    unchanged: int


class Existing(NamedTuple):
    """What earlier runs have left of an output."""

    finished: Record | None = None
    """The output's record, if there is nothing left to do."""
    intact: Set[str] = frozenset()
    """The files that stay as they are."""
    intact_bytes: int = 0
    damaged: Sequence[str] = ()
    """The files that are there, and are written again."""


class Destination(Protocol):
    """A folder or a single file, and the rules for resuming and replacing it."""

    def existing(self) -> Existing:
        """It raises if the output may not be written."""

    def tidy(self) -> None:
        """Remove what a killed run left beside a finished output."""

    def write(self, record: Record, fill: Callable[[Path], Outcome]) -> Outcome:
        """Lock the output, have `fill` write to the path that it is given, and finish it."""


class Product(ABC):
    """What a command makes: image files, tensor files or a preview."""

    job: Job
    planned: Planned

    @abstractmethod
    def destination(self) -> Destination: ...

    @abstractmethod
    def record(self) -> Record:
        """It lacks a measured mean and std until `prepare` has run."""

    def prepare(self) -> None:
        """Do the slow work that must come before writing, and that a dry run leaves out."""
        return

    @abstractmethod
    def write(self, path: Path, intact: set[str], record: Record) -> Iterable[Written]:
        """Write into the folder or file `path`, and leave the `intact` files as they are."""


def produce(product: Product) -> Summary:
    job, planned, destination = product.job, product.planned, product.destination()
    existing = destination.existing()
    if existing.finished:
        if not job.run.dry_run:
            destination.tidy()
        summary = summarize(job, planned, existing.finished, "up to date")
        return replace(summary, files=len(existing.intact), bytes=existing.intact_bytes)

    check_disk(job.output, planned.bytes * (1 - len(existing.intact) / planned.files))
    if job.run.dry_run:
        summary = summarize(job, planned, product.record(), "dry run")
    else:
        product.prepare()
        record = product.record()
        outcome = destination.write(record, lambda path: _fill(product, path, existing, record))
        summary = replace(
            summarize(job, planned, outcome.record, "written"),
            files=planned.files - len(outcome.absent),
            bytes=existing.intact_bytes + outcome.bytes,
            unchanged=outcome.unchanged,
        )
    return replace(summary, reused=len(existing.intact), mended=list(existing.damaged))


def _fill(product: Product, path: Path, existing: Existing, record: Record) -> Outcome:
    results = list(product.write(path, set(existing.intact), record))
    failures = (entry for result in results for entry in result.skipped)
    skipped = skipped_entries([*product.job.source.unreadable, *failures])
    if skipped and not len(product.planned.samples.without_files(e.key for e in skipped)):
        raise DataError(f"No sample can be read. {skipped[0].key}: {skipped[0].cause}.")
    return Outcome(
        replace(record, skipped=skipped),
        {name for result in results for name in result.absent},
        sum(result.bytes for result in results),
        sum(result.unchanged for result in results),
    )
