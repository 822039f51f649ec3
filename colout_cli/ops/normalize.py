"""Scaling, normalizing and casting pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from colout_cli.ops.arrays import FULL_SCALE, Array, is_float, item_size, planar

_HALVES = ("float16", "bfloat16")
_BFLOAT16_NAN = 0x7FC0


@dataclass(frozen=True)
class Conversion:
    """From `source` pixels to `target` ones: `(x - shift) / divisor`, then a cast.

    Scaling to 0..1 is folded into the two constants. The arithmetic is one subtraction and one
    division, which every device rounds alike.
    """

    source: str
    target: str
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None

    @cached_property
    def computes(self) -> bool:
        """Whether any value changes."""
        return self.mean is not None or (is_float(self.target) and self.target != self.source)

    @cached_property
    def work_dtype(self) -> str:
        """The narrowest float that holds every source value."""
        return "float32" if item_size(self.source) <= 2 or self.source == "float32" else "float64"

    @cached_property
    def shift(self) -> Array:
        return self._per_channel(self.mean or [0.0])

    @cached_property
    def divisor(self) -> Array:
        return self._per_channel(self.std or [1.0])

    def _per_channel(self, values: Sequence[float]) -> Array:
        scaled = np.multiply(values, FULL_SCALE.get(self.source, 1))
        with np.errstate(over="ignore"):  # `overflows` reports this.
            return scaled.astype(self.work_dtype).reshape(-1, 1, 1)

    def into(self, result: Array, images: Array) -> None:
        """Convert one block straight into its place, which saves a pass through memory."""
        if not self.computes or self.target != self.work_dtype:
            result[...] = self(planar(images))
            return
        result[...] = planar(images)
        self._normalize(result)

    def __call__(self, images: Array) -> Array:
        """The converted `…×C×H×W` pixels; bfloat16, which numpy lacks, comes as int16 bits."""
        if self.target in _HALVES and self.source in FULL_SCALE:
            return self._looked_up(images)
        return self._computed(planar(images) if self.computes else images)

    def _looked_up(self, images: Array) -> Array:
        """Numpy casts to half precision slowly, so each possible value is converted only once."""
        *front, bands, height, width = images.shape
        tables = self._tables
        result = np.empty((*front, max(bands, len(tables)), height, width), tables.dtype)
        for band in range(result.shape[-3]):
            plane, out = images[..., band % bands, :, :], result[..., band, :, :]
            tables[band % len(tables)].take(plane, out=out, mode="wrap")
        return result

    @cached_property
    def _tables(self) -> Array:
        levels = np.arange(FULL_SCALE[self.source] + 1, dtype=self.source)
        with np.errstate(over="ignore"):
            return self._computed(levels.reshape(1, 1, -1))[:, 0]

    def _computed(self, images: Array) -> Array:
        if self.computes:
            if len(self.shift) > images.shape[-3]:  # Three means turn grey into RGB.
                images = images.repeat(len(self.shift), axis=-3)
            images = images.astype(self.work_dtype, order="C")
            self._normalize(images)
        return cast(images, self.target)

    def _normalize(self, values: Array) -> None:
        if self.mean is not None:
            values -= self.shift
        values /= self.divisor

    def overflows(self, low: Array, high: Array) -> bool:
        """Whether a pixel between `low` and `high` (by channel) leaves the target's range."""
        with np.errstate(all="ignore"):
            ends = np.stack([low, high]).astype(self.work_dtype)[..., None, None]
            return not (np.abs((ends - self.shift) / self.divisor) <= largest(self.target)).all()


def largest(dtype: str) -> float:
    """The largest finite value of a float type."""
    return (2 - 2**-7) * 2.0**127 if dtype == "bfloat16" else float(np.finfo(dtype).max)


def holds(dtype: str, value: float) -> bool:
    """Whether `value` is within the range of `dtype`, and whole if that is an integer type."""
    if dtype == "bool":
        return value in (0, 1)
    if is_float(dtype):
        return abs(value) <= largest(dtype)
    return float(value).is_integer() and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max


def cast(values: Array, dtype: str) -> Array:
    """`values` as `dtype`, rounded as torch does it. Bfloat16 comes as int16 bits."""
    if dtype not in _HALVES or values.dtype.name == dtype:
        return values.astype(dtype, copy=False)
    singles = values.astype(np.float32, copy=False)
    if dtype == "float16":
        return singles.astype(np.float16)
    # Bfloat16 is the upper half of a float32. A tie rounds to the even one.
    rounded = singles.view(np.uint32) >> 16
    rounded &= 1
    rounded += 0x7FFF
    rounded += singles.view(np.uint32)
    rounded >>= 16
    rounded[np.isnan(singles)] = _BFLOAT16_NAN
    return rounded.astype(np.int16)
