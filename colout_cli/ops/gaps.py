"""Pixels that hold a no-data value, as GeoTIFFs have where nothing was measured."""

from typing import NamedTuple

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.resize import resize, resize_nearest
from colout_cli.options.values import Interpolation

_FLOAT32_LIMIT = 3.4e38
"""The usual no-data value of floats. Writers round it in different ways."""


class Gaps(NamedTuple):
    """Where the values of `N×C×H×W` images are missing."""

    where: Array
    values: Array
    """The no-data value of each image."""
    alpha: bool

    @classmethod
    def find(cls, images: Array, values: Array, alpha: bool) -> Gaps:
        where = np.stack([_equal(*each) for each in zip(images, values.tolist(), strict=True)])
        if alpha:
            where[:, -1] = False
        return cls(where, values, alpha)

    def zeroed(self, images: Array) -> Array:
        return np.where(self.where, 0, images)

    def filled(self, images: Array) -> Array:
        """The images with the no-data value in the gaps, and nowhere else."""
        values = self.values.reshape(-1, 1, 1, 1)
        if images.dtype.kind == "f":
            beside = np.nextafter(values, np.where(values > 0, 0, 1).astype(values.dtype))
        else:
            beside = np.where(values > 0, values - 1, values + 1)
        by_chance = images == values
        if self.alpha:
            by_chance[:, -1] = False
        return np.where(self.where, values, np.where(by_chance, beside, images))

    def in_channels(self, count: int, alpha: bool) -> Gaps:
        """The gaps once the channels have changed. A mix of channels has the gaps of them all."""
        colours = self.where[:, :-1] if self.alpha else self.where
        where = np.zeros((len(colours), count, *colours.shape[2:]), bool)
        is_mixed = colours.shape[1] > count - alpha
        where[:, : count - alpha] = colours.any(axis=1, keepdims=True) if is_mixed else colours
        return Gaps(where, self.values, alpha)

    def resize(self, images: Array, size: Size, interpolation: Interpolation) -> Array:
        """Resize the images so that only values that are present are averaged.

        Beside gaps, bicubic weights could add up to nearly 0, so such images get bilinear ones.
        """
        if interpolation == "nearest":
            return resize_nearest(images, size)
        if not self.where.any():
            resized = resize(images, size, interpolation)
            return self._replace(where=np.zeros(resized.shape, bool)).filled(resized)
        where = resize_nearest(self.where.view(np.uint8), size).view(bool)
        work = np.result_type(images.dtype, np.float32)
        sums = resize(self.zeroed(images).astype(work), size)
        means = sums / np.where(where, 1, resize((~self.where).astype(work), size))
        if images.dtype.kind != "f":
            means = means.round().clip(np.iinfo(images.dtype).min, np.iinfo(images.dtype).max)
        return self._replace(where=where).filled(means.astype(images.dtype))


def _equal(image: Array, value: float) -> Array:
    if np.isnan(value):
        return np.asarray(np.isnan(image))
    if image.dtype == np.float32 and _FLOAT32_LIMIT <= abs(value) < np.inf:
        return np.asarray(np.isfinite(image) & (image * int(np.sign(value)) >= _FLOAT32_LIMIT))
    return np.asarray(image == value)
