"""A loader's place in its epochs, as it is kept in a checkpoint."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from colout_cli.errors import DataError
from colout_cli.formats.record import StoredFingerprint, as_plain
from colout_cli.jobs.fingerprint import Fingerprint

VERSION = 1
_START_ANEW = "Or leave the state out, and choose an epoch with set_epoch."


class Position(NamedTuple):
    """The place in an epoch after `done` of the `batches` that each of `world_size` ranks gets."""

    epoch: int
    done: int = 0
    batches: int = 0
    world_size: int = 0

    @property
    def is_at_end(self) -> bool:
        return 0 < self.done == self.batches

    @property
    def next_start(self) -> Position:
        """Where to go on: here, or at the start of the next epoch if this one is over."""
        return Position(self.epoch + 1) if self.is_at_end else self

    def check_world_size(self, world_size: int) -> None:
        """Between epochs the number of ranks may change. Within one, samples would be lost."""
        if 0 < self.done < self.batches and world_size != self.world_size:
            raise DataError(
                f"The loader's state was saved in the middle of an epoch with "
                f"world_size={self.world_size}, and this run has world_size={world_size}.",
                f"Resume with as many ranks. {_START_ANEW}",
            )


def write_state(position: Position, fingerprint: Fingerprint) -> dict[str, Any]:
    return {"version": VERSION, **position._asdict(), **as_plain(fingerprint.stored)}


def read_state(state: object, fingerprint: Fingerprint) -> Position:
    """The place that `state` holds, if a loader with this fingerprint wrote it."""
    if not isinstance(state, Mapping):
        raise TypeError(f"expected the dict that state_dict() gave, got {type(state).__name__}")
    try:
        position = msgspec.convert([state.get(name) for name in Position._fields], Position)
        stored = msgspec.convert(state, StoredFingerprint)
        is_valid = state.get("version") == VERSION and 0 <= position.done <= position.batches
    except msgspec.ValidationError:
        is_valid = False
    if not is_valid:
        raise DataError(
            "This is not a state of BatchLoader, or a newer colout saved it.",
            f"Give what state_dict() returned. {_START_ANEW}",
        )
    if difference := fingerprint.difference(stored):
        raise DataError(
            f"The loader's state was saved with {difference}.",
            f"Make the loader as it was made then. {_START_ANEW}",
        )
    return position
