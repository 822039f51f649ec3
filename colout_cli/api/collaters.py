"""A `collate_fn` that pads by a spec of shapes, and remembers each item's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from colout_cli.api.padding import shapes_of, stack_padded
from colout_cli.ops.arrays import Array

Spec = Sequence[int | None]


class PaddedTensor(NamedTuple):
    data: torch.Tensor
    sizes: torch.Tensor
    """Each item's full shape, a row an item."""

    @property
    def device(self) -> torch.device:
        return self.data.device


def by_descending_width(item: Mapping[str, Any]) -> int:
    """A `sort_key` that puts the widest `item["img"]` first."""
    return -int(item["img"].shape[-1])


class PaddingCollater:
    """`sizes` is like `(1, None, None)`, where None varies; or a dict or a list of such specs."""

    def __init__(self, sizes: Any, sort_key: Callable[[Any], Any] | None = None) -> None:
        self.sizes = sizes
        self.sort_key = sort_key

    def __call__(self, batch: Sequence[Any]) -> Any:
        return self.collate(
            sorted(batch, key=self.sort_key) if self.sort_key else batch, self.sizes
        )

    def collate(self, batch: Sequence[Any], sizes: Any) -> Any:
        if not len(batch):
            raise ValueError("expected at least one item, got an empty batch")
        if isinstance(sizes, Mapping):
            return self._collate_dicts(batch, sizes)
        if not isinstance(sizes, Sequence):
            raise TypeError(f"expected sizes like (1, None, None), got {sizes!r}")
        if any(isinstance(size, Sequence | Mapping) for size in sizes):
            if len(batch) != len(sizes):
                raise ValueError(
                    f"expected {len(sizes)} batches, one for each spec, got {len(batch)}"
                )
            return [self.collate(*pair) for pair in zip(batch, sizes, strict=True)]
        tensors = _tensors(batch)
        shapes = shapes_of(tensors)
        data = stack_padded(tensors, shapes, _largest(shapes, sizes))
        return PaddedTensor(data, torch.from_numpy(shapes)) if None in sizes else data

    def _collate_dicts(self, batch: Sequence[Any], sizes: Mapping[Any, Any]) -> dict[Any, Any]:
        for item in batch:
            if not isinstance(item, Mapping):
                raise TypeError(f"expected dicts, as the sizes are one, got {type(item).__name__}")
            if item.keys() != batch[0].keys():
                raise ValueError(f"expected the keys {list(batch[0])}, got {list(item)}")
        columns = {key: [item[key] for item in batch] for key in batch[0]}
        return {k: self.collate(v, sizes[k]) if k in sizes else v for k, v in columns.items()}

    @staticmethod
    def get_max_sizes(batch: Sequence[Any], sizes: Spec | None = None) -> tuple[int, ...]:
        """`(N, *maxima)`, after checking the lengths that `sizes` fixes."""
        return (len(batch), *_largest(shapes_of(batch), sizes))

    @staticmethod
    def collate_tensors(batch: Sequence[Any], max_sizes: Sequence[int]) -> torch.Tensor:
        """The items in a tensor of shape `max_sizes`, padded with zeros."""
        tensors = _tensors(batch)
        shapes = shapes_of(tensors)
        needed = (len(batch), *_largest(shapes, None))
        fits = len(needed) == len(max_sizes) and np.less_equal(needed, max_sizes).all()
        if not fits or needed[0] != max_sizes[0]:
            raise ValueError(f"expected max_sizes that hold {needed}, got {tuple(max_sizes)}")
        return stack_padded(tensors, shapes, max_sizes[1:])


def _largest(shapes: Array, sizes: Spec | None) -> list[int]:
    """Each axis's greatest length, if all `shapes` have the lengths that `sizes` fixes."""
    low, high = shapes.min(axis=0).tolist(), shapes.max(axis=0).tolist()
    if sizes is not None and (
        len(sizes) != len(high)
        or any(s is not None and not s == a == b for s, a, b in zip(sizes, low, high, strict=True))
    ):
        raise ValueError(f"expected the shape {sizes}, got from {tuple(low)} to {tuple(high)}")
    return list(high)


def _tensors(batch: Sequence[Any]) -> list[torch.Tensor]:
    """Torch takes no read-only or reversed arrays, so those are copied."""
    return [
        torch.from_numpy(np.require(x, requirements=["C", "W"])) if isinstance(x, np.ndarray) else x
        for x in batch
    ]
