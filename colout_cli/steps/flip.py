"""`--flip`: mirroring half of the images."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Self

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.draws import Draws, random_numbers
from colout_cli.ops.moves import Lines, Move
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples
from colout_cli.steps.step import GeometricStep, Incoming


@dataclass(frozen=True)
class Flip(GeometricStep):
    name = "flip"
    is_random = True
    only_picks_lines = True

    seed: int
    earlier: int = 0
    """How often the source has been through this step. The same draw again would undo it."""

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.seed) if settings.flip else None

    def fitted(self, incoming: Incoming) -> Self:
        entries = record.steps if (record := incoming.source.record) else []
        return replace(self, earlier=sum(entry["step"] == self.name for entry in entries))

    def draw(self, draws: Draws, batch: Samples, sizes: Array) -> Array:
        """For each image, 1 if it is mirrored."""
        numbers = random_numbers(super().draw(draws, batch, sizes), self.earlier + 1)
        return np.asarray(numbers[:, -1] % 2, int)

    def move(self, size: Size, drawn: Array) -> Move:
        rows, columns = _plain_and_mirrored(size)
        which = drawn if len(drawn) > 1 else (int(drawn[0]), None)  # One image takes no copy.
        return Lines(rows[which], columns[which])

    def in_words(self) -> str:
        return self.name


@lru_cache(64)
def _plain_and_mirrored(size: Size) -> Lines:
    rows, columns = map(np.arange, size)
    return Lines(np.stack([rows, rows]), np.stack([columns, columns[::-1]]))
