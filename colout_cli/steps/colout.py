"""ColOut: dropping random rows and columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.colout import kept_count, lowest
from colout_cli.ops.draws import Draws, random_numbers
from colout_cli.ops.moves import Lines, Move
from colout_cli.options.batching import Batching, Per
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples
from colout_cli.steps.step import GeometricStep


@dataclass(frozen=True)
class ColOut(GeometricStep):
    name = "colout"
    is_random = True
    only_picks_lines = True

    p_row: float
    p_col: float
    seed: int
    copies: int
    per: Per

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        if settings.p_row is None or settings.p_col is None:
            return None
        return cls(settings.p_row, settings.p_col, settings.seed, settings.copies, batching.per)

    def sizes(self, sizes: Array) -> Array:
        result = np.empty_like(sizes)
        for axis, p in enumerate((self.p_row, self.p_col)):
            lengths, places = np.unique(sizes[:, axis], return_inverse=True)
            result[:, axis] = np.array([kept_count(n, p) for n in lengths.tolist()], int)[places]
        return result

    def draw(self, draws: Draws, batch: Samples, sizes: Array) -> Array:
        if self.per == "batch":
            return draws.per_batch(batch.unique_keys()).repeat(len(batch))
        return super().draw(draws, batch, sizes)

    def move(self, size: Size, drawn: Array) -> Move:
        """Every line gets a random score, and those with the lowest scores stay."""
        height, width = size
        scores = random_numbers(drawn, height + width)
        return Lines(
            lowest(scores[:, :height], kept_count(height, self.p_row)),
            lowest(scores[:, height:], kept_count(width, self.p_col)),
        )

    def leaves_unchanged(self, samples: Samples) -> Array:
        return self.keeps_size(samples)

    def in_words(self) -> str:
        copies = f", {self.copies} copies" if self.copies != 1 else ""
        per = ", per batch" if self.per == "batch" else ""
        return f"ColOut {self.p_row}×{self.p_col} (seed {self.seed}{copies}{per})"
