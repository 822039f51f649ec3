"""A `collate_fn` that pads by a spec of shapes, and remembers each item's own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from colout_cli.api.padding import shapes_of, stack_padded
from colout_cli.ops.arrays import Array
from colout_cli.ops.tensors import as_tensor

Spec = Sequence[int | None]


class PaddedTensor(NamedTuple):
    """A padded batch, and the shape that each of its items had.

    Args:
        data: The items, stacked, and padded with zeros at the end of each axis.
        sizes: One row for each item, with the item's whole shape.

    Example:
        >>> data, sizes = PaddingCollater((None,))([torch.ones(1), torch.ones(3)])
        >>> data[0, : sizes[0, 0]]
        tensor([1.])
    """

    data: torch.Tensor
    sizes: torch.Tensor

    @property
    def device(self) -> torch.device:
        return self.data.device


def by_descending_width(item: Mapping[str, Any]) -> int:
    """A `sort_key` for `PaddingCollater` that puts the widest image first.

    Args:
        item: A dict that has a `…×W` image under "img".

    Example:
        >>> items = [{"img": torch.ones(1, 2, width)} for width in (3, 5)]
        >>> [item["img"].shape[-1] for item in sorted(items, key=by_descending_width)]
        [5, 3]
    """
    return -int(item["img"].shape[-1])


class PaddingCollater:
    """A `collate_fn` that pads arrays or tensors with zeros, and stacks them.

    Args:
        sizes: The shape of one item, such as `(1, None, None)`. An axis with None may vary, and
            one with a number is checked. Any None gives a `PaddedTensor`, and otherwise the result
            is a plain tensor. A dict of shapes collates those keys of dict items, and leaves the
            other keys as lists. A list of shapes takes a list of batches.
        sort_key: A function by whose results the items are sorted first.

    Example:
        >>> collater = PaddingCollater({"img": (1, None, None)})
        >>> items = [{"img": torch.ones(1, 2, width), "id": width} for width in (3, 5)]
        >>> batch = collater(items)
        >>> batch["img"].data.shape, batch["img"].sizes.tolist(), batch["id"]
        (torch.Size([2, 1, 2, 5]), [[1, 2, 3], [1, 2, 5]], [3, 5])
    """

    def __init__(self, sizes: Any, sort_key: Callable[[Any], Any] | None = None) -> None:
        self.sizes = sizes
        self.sort_key = sort_key

    def __call__(self, batch: Sequence[Any]) -> Any:
        return self.collate(
            sorted(batch, key=self.sort_key) if self.sort_key else batch, self.sizes
        )

    def collate(self, batch: Sequence[Any], sizes: Any) -> Any:
        """Collate `batch` by these `sizes` in place of the collater's own, without sorting."""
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
        """The shape that holds all of `batch`, after checking the lengths that `sizes` fixes."""
        return (len(batch), *_largest(shapes_of(batch), sizes))

    @staticmethod
    def collate_tensors(batch: Sequence[Any], max_sizes: Sequence[int]) -> torch.Tensor:
        """The items of `batch` in a tensor of shape `max_sizes`, padded with zeros."""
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
    return cast(list[torch.Tensor], list(map(as_tensor, batch)))
