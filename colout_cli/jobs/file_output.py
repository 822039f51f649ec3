"""An output that is a single file, which holds its own fingerprint."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from colout_cli.errors import DataError
from colout_cli.formats.atomic import TEMPORARY_SUFFIX, clear_temporaries, hidden_prefix
from colout_cli.jobs.damage import is_remnant
from colout_cli.jobs.fingerprint import Fingerprint
from colout_cli.jobs.guards import ELSEWHERE, exclusive

_OWN_STARTS = (b"", b"\0\0", b"PK", b"\x89P")
"""How a batch or a preview can start, also after a power cut."""


@dataclass(frozen=True)
class FileOutput:
    path: Path
    fingerprint: Fingerprint
    overwrite: bool
    read_fingerprint: Callable[[Path], dict[str, Any] | None]
    """That of an existing file; None if it has none, or is too damaged to tell."""
    is_sound: Callable[[Path], bool]

    def is_current(self) -> bool:
        """Whether there is nothing to do; raises if the file may not be replaced."""
        return self._is_known_as_ours() and not self.overwrite and self.is_sound(self.path)

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """The path to write the file to."""
        folder, name = self.path.parent, self.path.name
        with exclusive(self.path, folder / f"{hidden_prefix(name)}colout-lock"):
            clear_temporaries(folder, name)
            if self._is_known_as_ours() or not self.path.exists():
                yield self.path
                return
            # Only the new file can show that the damaged one was ours.
            trial = folder / f"{hidden_prefix(name)}new{TEMPORARY_SUFFIX}"
            try:
                yield trial
                if trial.exists():
                    if not is_remnant(self.path, trial):
                        raise self._not_ours()
                    trial.replace(self.path)
            finally:
                trial.unlink(missing_ok=True)

    def _is_known_as_ours(self) -> bool:
        """False for no file, and for a damaged one that may be ours. Raises for the user's."""
        if not os.path.lexists(self.path):
            return False
        if not self.path.is_file():
            raise self._not_ours()
        if (old := self.read_fingerprint(self.path)) is None:
            with self.path.open("rb") as file:
                if file.read(2) not in _OWN_STARTS or self.is_sound(self.path):
                    raise self._not_ours()
        elif not self.overwrite:
            self.fingerprint.require(self.path, old)
        return old is not None

    def _not_ours(self) -> DataError:
        return DataError(
            f"{self.path} exists, and is damaged or not colout's own, so it is never replaced.",
            ELSEWHERE,
        )
