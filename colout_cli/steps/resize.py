"""`--resize`, `--max-side` and `--fit`. A side that is free keeps the aspect, and rounds down."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from colout_cli.formats.record import StepEntry
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.moves import Move, Resample
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.options.values import Interpolation, SizeOption, count
from colout_cli.samples.table import Samples
from colout_cli.steps.step import SizedStep, Step

USUAL: Interpolation = "bilinear"


@dataclass(frozen=True)
class Resampling(SizedStep):
    """A step that computes new pixels from their neighbours."""

    needs_torch = True

    interpolation: Interpolation = field(default=USUAL, compare=False)
    """For `--like`, an image that has been resized is done, whichever way that was."""

    def move(self, size: Size, drawn: Array) -> Move:
        return Resample(size, self.size_after(size), self.interpolation)

    def replaces(self, other: Step) -> bool:
        """Only `--resize` and `--max-side` go together. Of any other two, one sets the size."""
        return isinstance(other, Resampling) and {type(self), type(other)} != {Resize, MaxSide}

    def entry(self) -> StepEntry:
        """The usual interpolation is left out, as it is in the records of version 0.1.0."""
        return {key: value for key, value in super().entry().items() if value != USUAL}

    def in_words(self) -> str:
        return super().in_words() + f" {self.interpolation}" * (self.interpolation != USUAL)

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        resizes = options.keys() & {"resize", "max_side", "fit", "random_resized_crop"}
        changes_nothing = options.get("interpolation") == USUAL or not resizes
        return {"interpolation": None} if changes_nothing and "like" not in options else {}


class Resize(Resampling):
    name = "resize"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.resize, settings.interpolation or USUAL) if settings.resize else None

    def sizes(self, sizes: Array) -> Array:
        shorter_side, height, width = self.lengths
        if shorter_side:
            return _scaled(sizes, np.array([shorter_side]), sizes.min(axis=1))
        if height and width:
            return np.full_like(sizes, (height, width))
        return _scaled(sizes, np.array([height or width]), sizes[:, 0 if height else 1])


class Cover(Resampling):
    """The least size that covers a height and a width. Only validation data gets it."""

    name = "cover"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> None:
        return None

    def sizes(self, sizes: Array) -> Array:
        _, height, width = self.lengths
        is_flat = sizes[:, 0] * width <= sizes[:, 1] * height
        binding_sides = np.where(is_flat, sizes[:, 0], sizes[:, 1])
        return _scaled(sizes, np.where(is_flat, height, width), binding_sides)


class _ByLongerSide(Resampling):
    @cached_property
    def lengths(self) -> SizeOption:
        """Its option is a count, which may have more digits than a size."""
        return SizeOption(single=count(self.name, int(self.size)))

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        length = getattr(settings, cls.name)
        return cls(str(length), settings.interpolation or USUAL) if length else None


class MaxSide(_ByLongerSide):
    name = "max_side"
    joins_resampling = True

    def sizes(self, sizes: Array) -> Array:
        longer_sides = sizes.max(axis=1)
        return _scaled(sizes, np.minimum(longer_sides, self.lengths.single), longer_sides)


class Fit(_ByLongerSide):
    name = "fit"

    def sizes(self, sizes: Array) -> Array:
        return _scaled(sizes, np.array([self.lengths.single]), sizes.max(axis=1))


def _scaled(sizes: Array, wanted: Array, present: Array) -> Array:
    """The sizes times `wanted / present`, rounded as torchvision does it."""
    return np.asarray(np.maximum(sizes * wanted[:, None] // np.maximum(present, 1)[:, None], 1))
