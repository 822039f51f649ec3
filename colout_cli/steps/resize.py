"""`--resize` and `--max-side`. A side that is free keeps the aspect, and rounds down."""

from functools import cached_property
from typing import Self

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.moves import Move, Resample
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.options.values import SizeOption, count
from colout_cli.steps.step import SizedStep


class _Resampling(SizedStep):
    needs_torch = True

    def move(self, size: Size, streams: Array) -> Move:
        return Resample(size, self.size_after(size))


class Resize(_Resampling):
    name = "resize"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.resize) if settings.resize else None

    def sizes(self, sizes: Array) -> Array:
        shorter_side, height, width = self.lengths
        if shorter_side:
            return _scaled(sizes, np.array([shorter_side]), sizes.min(axis=1))
        if height and width:
            return np.full_like(sizes, (height, width))
        return _scaled(sizes, np.array([height or width]), sizes[:, 0 if height else 1])


class MaxSide(_Resampling):
    name = "max_side"
    joins_resampling = True

    @cached_property
    def lengths(self) -> SizeOption:
        """Its option is a count, which may have more digits than a size."""
        return SizeOption(single=count(self.name, int(self.size)))

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(str(settings.max_side)) if settings.max_side else None

    def sizes(self, sizes: Array) -> Array:
        longer_sides = sizes.max(axis=1)
        return _scaled(sizes, np.minimum(longer_sides, self.lengths.single), longer_sides)


def _scaled(sizes: Array, wanted: Array, present: Array) -> Array:
    """The sizes times `wanted / present`, rounded as torchvision does it."""
    return np.asarray(np.maximum(sizes * wanted[:, None] // np.maximum(present, 1)[:, None], 1))
