"""`--crop` and `--random-crop`: a part of each image, from its middle or from anywhere."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colout_cli.errors import DataError
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.draws import Draws, random_fractions
from colout_cli.ops.moves import Lines, Move, Window
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.options.values import flag
from colout_cli.samples.table import Samples
from colout_cli.steps.step import Incoming, SizedStep, Step


class _Cropping(SizedStep):
    def fitted(self, incoming: Incoming) -> Self:
        too_small = np.asarray((incoming.sizes < self.sizes(incoming.sizes)).any(axis=1))
        if key := incoming.samples.first_key(too_small):
            height, width = incoming.sizes[too_small][0]
            raise DataError(
                f"{key} is {height}x{width}, smaller than {flag(self.name)} {self.size}.",
                "Crop less, or enlarge the images first with --resize or --fit.",
            )
        return self

    def sizes(self, sizes: Array) -> Array:
        return np.full_like(sizes, self.lengths.both_sides)


class Crop(_Cropping):
    name = "crop"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.crop) if settings.crop else None

    def move(self, size: Size, drawn: Array) -> Move:
        height, width = self.size_after(size)
        # Python rounds halves to the even side, and so does torchvision's centre crop.
        return Window(round((size[0] - height) / 2), round((size[1] - width) / 2), (height, width))


@dataclass(frozen=True)
class RandomCrop(_Cropping):
    name = "random_crop"
    is_random = True
    only_picks_lines = True

    seed: int

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.random_crop, settings.seed) if settings.random_crop else None

    def draw(self, draws: Draws, batch: Samples, sizes: Array) -> Array:
        """The top and the left of each crop."""
        fractions = random_fractions(super().draw(draws, batch, sizes), 2)
        return random_corners(fractions, sizes, self.sizes(sizes))

    def move(self, size: Size, drawn: Array) -> Move:
        return Lines.windows(drawn, self.size_after(size))

    def for_validation(self) -> tuple[Step, ...]:
        return (Crop(self.size),)


def random_corners(fractions: Array, sizes: Array, crops: Array) -> Array:
    """Where `N×2` crops start. Every place at which one fits into its image is equally likely."""
    return np.asarray(fractions * (sizes - crops + 1), int)
