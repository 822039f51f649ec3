"""`--random-resized-crop`: a random part of each image, stretched to one size."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.draws import Draws, random_fractions
from colout_cli.ops.moves import Move, Resample, Window
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples
from colout_cli.steps.crop import Crop, random_corners
from colout_cli.steps.resize import USUAL, Cover, Resampling, Resize
from colout_cli.steps.step import Step

USUAL_SCALE = [0.08, 1.0]
MOST_ASPECT = 4 / 3
"""A part is at most this much wider than it is high, or higher than it is wide."""
ATTEMPTS = 10
VALIDATION_SHARE = 0.875
"""Validation images are resized so that their centre crop has this share of each side."""


@dataclass(frozen=True, kw_only=True)
class RandomResizedCrop(Resampling):
    name = "random_resized_crop"
    is_random = True

    scale: list[float]
    seed: int

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        if not settings.random_resized_crop:
            return None
        return cls(
            settings.random_resized_crop,
            settings.interpolation or USUAL,
            scale=settings.crop_scale or USUAL_SCALE,
            seed=settings.seed,
        )

    def sizes(self, sizes: Array) -> Array:
        return np.full_like(sizes, self.lengths.both_sides)

    def draw(self, draws: Draws, batch: Samples, sizes: Array) -> Array:
        """The top, left, height and width of each part, distributed as torchvision's are.

        The first attempt that fits into the image counts. If none does, the part is the middle.
        """
        fractions = random_fractions(super().draw(draws, batch, sizes), 2 * ATTEMPTS + 2)
        for_area, for_aspect, for_corner = np.split(fractions, [ATTEMPTS, 2 * ATTEMPTS], axis=1)
        least, most = self.scale
        areas = sizes.prod(axis=1, keepdims=True) * (least + for_area * (most - least))
        aspects = MOST_ASPECT ** (2 * for_aspect - 1)
        attempts = np.sqrt(np.dstack([areas / aspects, areas * aspects])).round().astype(int)
        fit = ((attempts > 0) & (attempts <= sizes[:, None])).all(axis=2)
        crops = attempts[np.arange(len(sizes)), fit.argmax(axis=1)]
        found = np.hstack([random_corners(for_corner, sizes, crops), crops])
        middles = np.minimum(sizes, (sizes[:, ::-1] * MOST_ASPECT).round().astype(int))
        return np.where(
            fit.any(axis=1)[:, None], found, np.hstack([(sizes - middles) // 2, middles])
        )

    def move(self, size: Size, drawn: Array) -> Move:
        parts = [Window(top, left, (height, width)) for top, left, height, width in drawn.tolist()]
        return Resample(size, self.lengths.both_sides, self.interpolation, parts)

    def for_validation(self) -> tuple[Step, ...]:
        height, width = (int(length / VALIDATION_SHARE) for length in self.lengths.both_sides)
        if height == width:
            return Resize(str(height), self.interpolation), Crop(self.size)
        return Cover(f"{height}x{width}", self.interpolation), Crop(self.size)

    def in_words(self) -> str:
        return "{} ({:g} to {:g} of the area)".format(super().in_words(), *self.scale)

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        return {"crop_scale": None} if options.get("crop_scale") == USUAL_SCALE else {}
