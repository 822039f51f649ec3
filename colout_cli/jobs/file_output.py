"""An output that is a single file, which holds its own fingerprint."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from colout_cli.errors import DataError
from colout_cli.formats.atomic import TEMPORARY_SUFFIX, clear_temporaries, hidden_prefix
from colout_cli.formats.record import Record
from colout_cli.jobs.damage import is_remnant
from colout_cli.jobs.fingerprint import Fingerprint
from colout_cli.jobs.guards import ELSEWHERE, exclusive
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import Existing, Outcome

_OWN_STARTS = (b"", b"\0\0", b"PK", b"\x89P")
"""How a batch or a preview can start, also after a power cut."""


class FileOutput(NamedTuple):
    job: Job
    fingerprint: Fingerprint
    read_record: Callable[[Path], Record | None]
    """It gives None for a file that has no record, or is too damaged to tell."""
    is_intact: Callable[[Path], bool]

    def existing(self) -> Existing:
        path, record = self.job.output, self._own_record()
        if record and not self.job.run.overwrite and self.is_intact(path):
            return Existing(record, {path.name}, path.stat().st_size)
        return Existing()

    def tidy(self) -> None:
        """Nothing is due, since the folder around a single file is the user's."""

    def write(self, record: Record, fill: Callable[[Path], Outcome]) -> Outcome:
        path = self.job.output
        folder, name = path.parent, path.name
        with exclusive(path, folder / f"{hidden_prefix(name)}colout-lock"):
            clear_temporaries(folder, name)
            self.job.workers.require(folder)
            if self._own_record() or not path.exists():
                return fill(path.absolute())
            # Only the new file can show that the damaged one was ours.
            trial = folder / f"{hidden_prefix(name)}new{TEMPORARY_SUFFIX}"
            try:
                outcome = fill(trial.absolute())
                if not is_remnant(path, trial):
                    raise self._not_ours()
                trial.replace(path)
                return outcome
            finally:
                trial.unlink(missing_ok=True)

    def _own_record(self) -> Record | None:
        """None if there is no file, or a damaged one that may be ours. The user's file raises."""
        path = self.job.output
        if not os.path.lexists(path):
            return None
        if not path.is_file():
            raise self._not_ours()
        if (record := self.read_record(path)) and record.fingerprint:
            if not self.job.run.overwrite:
                self.fingerprint.require(path, record.fingerprint)
            return record
        with path.open("rb") as file:
            if file.read(2) not in _OWN_STARTS or self.is_intact(path):
                raise self._not_ours()
        return None

    def _not_ours(self) -> DataError:
        return DataError(
            f"{self.job.output} exists, and is damaged or not colout's own, so it is never "
            "replaced.",
            ELSEWHERE,
        )
