"""Padding lists of arrays or tensors, which keep their kind, dtype, device and gradients."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch

from colout_cli.api.keywords import first_argument_also
from colout_cli.ops.arrays import Array, is_float
from colout_cli.ops.normalize import holds
from colout_cli.ops.pad import blank, part_before, window
from colout_cli.ops.tensors import has_numpy_view


@first_argument_also("arrays")
def pad_sequence[A: (Array, torch.Tensor)](
    tensors: Sequence[A],
    dim: int = 0,
    *,
    max_length: int | None = None,
    left_pad: bool = False,
    left_truncate: bool = False,
    pad_value: float = 0,
) -> list[A]:
    """Pad one axis of every array to the length of the longest, and return them as a list.

    Args:
        tensors: Numpy arrays or tensors of one dtype, with equally many axes.
        dim: The axis to pad.
        max_length: No result is longer than this. Longer arrays are cut.
        left_pad: Put the padding before the values, instead of after them.
        left_truncate: Cut from the start, instead of from the end.
        pad_value: What the padding holds.

    Example:
        >>> padded = pad_sequence([np.arange(2), np.arange(4)], max_length=3, left_truncate=True)
        >>> [array.tolist() for array in padded]
        [[0, 1, 0], [1, 2, 3]]
    """
    if not len(tensors):
        return []
    shape = shapes_of(tensors).max(axis=0).tolist()
    if not -len(shape) <= dim < len(shape):
        raise ValueError(f"expected dim to be one of {len(shape)} axes, got {dim}")
    return _fitted(
        tensors, {dim % len(shape): shape[dim]}, max_length, left_pad, left_truncate, pad_value
    )


@first_argument_also("arrays")
def pad_all[A: (Array, torch.Tensor)](
    tensors: Sequence[A],
    *,
    max_length: int | None = None,
    left_pad: bool = False,
    left_truncate: bool = False,
    pad_value: float = 0,
) -> list[A]:
    """Pad every axis of every array to the length of the longest, and return them as a list.

    Args:
        tensors: Numpy arrays or tensors of one dtype, with equally many axes.
        max_length: No result is longer than this. Longer arrays are cut.
        left_pad: Put the padding before the values, instead of after them.
        left_truncate: Cut from the start, instead of from the end.
        pad_value: What the padding holds.

    Example:
        >>> [tensor.shape for tensor in pad_all([torch.ones(2, 5), torch.ones(3, 4)])]
        [torch.Size([3, 5]), torch.Size([3, 5])]
    """
    if not len(tensors):
        return []
    lengths = dict(enumerate(shapes_of(tensors).max(axis=0).tolist()))
    return _fitted(tensors, lengths, max_length, left_pad, left_truncate, pad_value)


def shapes_of(arrays: Sequence[Any]) -> Array:
    """The shapes, one in each row. The arrays must agree in kind, dtype and number of axes."""
    if not len(arrays):
        raise ValueError("expected at least one item, got an empty batch")
    kind = torch.Tensor if isinstance(arrays[0], torch.Tensor) else np.ndarray
    if odd := [array for array in arrays if not isinstance(array, kind)]:
        raise TypeError(f"expected all arrays or all tensors, got {type(odd[0]).__name__}")
    if len(dtypes := {array.dtype for array in arrays}) > 1:
        raise TypeError(f"expected one dtype, got {' and '.join(sorted(map(str, dtypes)))}")
    shapes = [array.shape for array in arrays]
    if len(axes := set(map(len, shapes))) > 1:
        raise ValueError(f"expected one number of axes, got {sorted(axes)}")
    return np.fromiter(chain.from_iterable(shapes), np.int64).reshape(len(shapes), axes.pop())


def paste[A: (Array, torch.Tensor)](
    arrays: Sequence[A], shape: Sequence[int], places: Sequence[Any], value: float = 0
) -> A:
    """A new array of `value`, with each of `arrays` at its index in `places`."""
    first = arrays[0]
    if isinstance(first, np.ndarray):
        whole: Any = blank(shape, first.dtype, value)
    elif all(map(has_numpy_view, arrays)):  # Numpy makes zeros and small copies faster.
        return torch.from_numpy(paste([each.numpy() for each in arrays], shape, places, value))
    else:
        whole = torch.full(tuple(shape), value, dtype=first.dtype, device=first.device)
    for at, place in enumerate(places):
        whole[place] = arrays[at]
    return whole  # type: ignore[no-any-return]


def stack_padded[A: (Array, torch.Tensor)](
    arrays: Sequence[A], shapes: Array, shape: Sequence[int]
) -> A:
    """Arrays of `shapes` along a new first axis, each padded with zeros at its end to `shape`."""
    return paste(arrays, (len(arrays), *shape), _rows(shapes))


def _rows(shapes: Array) -> list[tuple[int | slice, ...]]:
    """Where each array lies in the stack."""
    return [(at, *map(slice, own)) for at, own in enumerate(shapes.tolist())]


def _fitted[A: (Array, torch.Tensor)](
    arrays: Sequence[A],
    lengths: dict[int, int],
    max_length: int | None,
    left_pad: bool,
    left_truncate: bool,
    value: float,
) -> list[A]:
    if max_length is not None:
        if max_length < 0:
            raise ValueError(f"expected a max_length of at least 0, got {max_length}")
        lengths = {axis: min(length, max_length) for axis, length in lengths.items()}
    dtype = str(arrays[0].dtype).removeprefix("torch.")
    takes_any = "complex" in dtype or (is_float(dtype) and not np.isfinite(value))  # Such as -inf.
    if value and not takes_any and not holds(dtype, value):
        raise ValueError(f"expected a pad_value that {dtype} can hold, got {value}")
    results = []
    for array in arrays:
        shape = np.array(
            [lengths.get(axis, length) for axis, length in enumerate(array.shape)], int
        )
        kept = np.minimum(shape, array.shape).tolist()
        if kept != list(array.shape):
            array = array[
                window(
                    part_before(
                        np.subtract(array.shape, kept), "start" if left_truncate else "end"
                    ).tolist(),
                    kept,
                )
            ]
        if kept != shape.tolist():
            place = window(part_before(shape - kept, "start" if left_pad else "end").tolist(), kept)
            array = paste([array], shape.tolist(), [place], value)
        results.append(array)
    return results
