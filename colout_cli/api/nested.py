"""Collating nested items: dicts, lists, tuples and dataclasses of arrays."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image

from colout_cli.api.padding import paste, shapes_of, stack_padded

Mode = Literal["stack", "concat"] | Callable[[list[Any]], Any]
Pad = bool | Callable[[list[Any]], list[Any]]
_NUMBERS = (int, float, complex, np.number, np.bool_)


def collate(items: Sequence[Any], mode: Mode = "stack", pad: Pad = False) -> Any:
    """Join items of one structure into one item, whose arrays have a batch axis.

    It goes through dicts, lists, tuples and dataclasses. PIL images and numbers become arrays.
    Strings, and lists of unequal lengths, stay lists. No items, or only None, give None.

    Args:
        items: The items. The arrays or tensors at one place in them must share a dtype.
        mode: "stack" adds a first axis, and "concat" joins along the first axis. A function gets
            the list of arrays, and returns them joined.
        pad: With True, arrays are padded with zeros to the largest shape. A function gets the
            list of arrays, and returns them padded.

    Example:
        >>> items = [{"ids": np.arange(n), "name": f"item {n}"} for n in (2, 3)]
        >>> batch = collate(items, pad=True)
        >>> batch["ids"].tolist(), batch["name"]
        ([[0, 1, 0], [0, 1, 2]], ['item 2', 'item 3'])
    """
    if not callable(mode) and mode not in ("stack", "concat"):
        raise ValueError(f"expected mode to be 'stack', 'concat' or a function, got {mode!r}")
    missing = sum(item is None for item in items)
    if missing == len(items):
        return None
    first = next(item for item in items if item is not None)
    if isinstance(first, str | bytes):
        return list(items)
    if missing:
        raise ValueError(f"expected all items or none to be None, got {missing} of {len(items)}")
    if isinstance(first, np.ndarray | torch.Tensor):
        return _join(list(items), mode, pad)
    if isinstance(first, Image.Image):
        return _join(
            [np.asarray(item) for item in _all_of_kind(items, Image.Image, "PIL images")], mode, pad
        )
    if isinstance(first, _NUMBERS):
        numbers = np.array(_all_of_kind(items, _NUMBERS, "numbers"))
        return mode([np.asarray(number) for number in numbers]) if callable(mode) else numbers
    if isinstance(first, Mapping):
        if odd := [
            item for item in _all_of_kind(items, Mapping, "dicts") if item.keys() != first.keys()
        ]:
            raise ValueError(f"expected the keys {list(first)}, got {list(odd[0])}")
        return {key: collate([item[key] for item in items], mode, pad) for key in first}
    if isinstance(first, list | tuple):
        if any(
            len(item) != len(first)
            for item in _all_of_kind(items, (list, tuple), "lists or tuples")
        ):
            return list(items)  # Their places do not correspond, as in lists of tokens.
        parts = [collate(column, mode, pad) for column in zip(*items, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
    if is_dataclass(first) and not isinstance(first, type):
        result = copy.copy(first)
        for name in (field.name for field in fields(first)):
            column = [
                getattr(item, name)
                for item in _all_of_kind(items, type(first), type(first).__name__)
            ]
            object.__setattr__(result, name, collate(column, mode, pad))  # It may be frozen.
        return result
    return list(items)


def collate_non_null(items: Sequence[Any], mode: Mode = "stack", pad: Pad = False) -> Any:
    """Like `collate`, but it raises `ValueError` where that gives None.

    Args:
        items: The items, of which at least one is not None.
        mode: "stack", "concat" or a function, as for `collate`.
        pad: True, False or a function, as for `collate`.

    Example:
        >>> collate_non_null([np.arange(2), np.arange(3)], mode="concat").tolist()
        [0, 1, 0, 1, 2]
    """
    if (result := collate(items, mode, pad)) is None:
        raise ValueError(f"expected items that are not None, got {len(items)} that are")
    return result


def _all_of_kind(items: Sequence[Any], kind: Any, name: str) -> Sequence[Any]:
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"expected only {name}, got {type(item).__name__}")
    return items


def _join(arrays: list[Any], mode: Mode, pad: Pad) -> Any:
    if callable(pad):
        arrays, pad = pad(arrays) if arrays[0].ndim else arrays, False
    if callable(mode) and not pad:
        return mode(arrays)
    shapes = shapes_of(arrays)
    shape = shapes.max(axis=0).tolist()
    if callable(mode):
        return mode(list(stack_padded(arrays, shapes, shape)))
    free = int(mode == "concat" and len(shape) > 0)  # The axis that is joined is not padded.
    if not pad and (odd := (shapes != shapes[0])[:, free:].any(axis=1)).any():
        found = f"{tuple(arrays[0].shape)} and {tuple(arrays[odd.argmax()].shape)}"
        raise ValueError(f"expected equal shapes, or pad=True, got {found}")
    if not free:
        return stack_padded(arrays, shapes, shape)
    ends = shapes[:, 0].cumsum().tolist()
    places = [
        (slice(end - own[0], end), *map(slice, own[1:]))
        for own, end in zip(shapes.tolist(), ends, strict=True)
    ]
    return paste(arrays, (ends[-1], *shape[1:]), places)
