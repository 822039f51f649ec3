"""Scaling, normalizing and casting pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from colout_cli.ops.arrays import FULL_SCALE, Array, is_float, item_size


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

    def __call__(self, images: Array) -> Array:
        """The converted `…×C×H×W` pixels; bfloat16, which numpy lacks, comes as int16 bits."""
        if self.computes:
            images = images.astype(self.work_dtype, order="C")
            if len(self.shift) > images.shape[-3]:
                images = images - self.shift  # Three means turn grey into RGB.
            elif self.mean is not None:
                images -= self.shift
            images /= self.divisor
        return cast(images, self.target)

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
    """`values` as `dtype`; bfloat16 comes as int16 bits."""
    if dtype not in ("float16", "bfloat16") or (values.dtype == np.float16 and dtype == "float16"):
        return values.astype(dtype, copy=False)
    import torch  # Its half-precision casts are vectorized, and numpy's are not.

    halves = torch.from_numpy(np.require(values, requirements=["C", "W"])).to(getattr(torch, dtype))
    return halves.view(torch.int16).numpy() if dtype == "bfloat16" else halves.numpy()
