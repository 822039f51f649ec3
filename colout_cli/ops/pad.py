"""Putting arrays of unequal sizes into one."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from colout_cli.ops.arrays import Array
from colout_cli.options.values import Side


def part_before[Length: (int, Array)](spare: Length, side: Side) -> Length:
    """How much of `spare` padding, or of an excess to cut, lies before the content."""
    before: Length = spare * {"end": 0, "center": 1, "start": 2}[side] // 2
    return before


def window(start: Sequence[int], shape: Sequence[int]) -> tuple[slice, ...]:
    """The index of a box of `shape` whose first corner is `start`."""
    return tuple(slice(at, at + length) for at, length in zip(start, shape, strict=True))


def blank(shape: Sequence[int], dtype: npt.DTypeLike, value: float | Array = 0) -> Array:
    """An array of padding. Zeros cost nothing until they are overwritten."""
    return np.full(shape, value, dtype) if value else np.zeros(shape, dtype)
