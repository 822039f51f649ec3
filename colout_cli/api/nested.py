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
    """Join the arrays at each place in `items`. No items, or only None, give None."""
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
            [np.asarray(item) for item in _all(items, Image.Image, "PIL images")], mode, pad
        )
    if isinstance(first, _NUMBERS):
        numbers = np.array(_all(items, _NUMBERS, "numbers"))
        return mode([np.asarray(number) for number in numbers]) if callable(mode) else numbers
    if isinstance(first, Mapping):
        if odd := [item for item in _all(items, Mapping, "dicts") if item.keys() != first.keys()]:
            raise ValueError(f"expected the keys {list(first)}, got {list(odd[0])}")
        return {key: collate([item[key] for item in items], mode, pad) for key in first}
    if isinstance(first, list | tuple):
        if any(len(item) != len(first) for item in _all(items, (list, tuple), "lists or tuples")):
            return list(items)  # such as token lists: there is no place-by-place reading
        parts = [collate(column, mode, pad) for column in zip(*items, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
    if is_dataclass(first) and not isinstance(first, type):
        result = copy.copy(first)
        for name in (field.name for field in fields(first)):
            column = [
                getattr(item, name) for item in _all(items, type(first), type(first).__name__)
            ]
            object.__setattr__(result, name, collate(column, mode, pad))  # it may be frozen
        return result
    return list(items)


def collate_non_null(items: Sequence[Any], mode: Mode = "stack", pad: Pad = False) -> Any:
    """As `collate`, but raising where that gives None."""
    if (result := collate(items, mode, pad)) is None:
        raise ValueError(f"expected items that are not None, got {len(items)} that are")
    return result


def _all(items: Sequence[Any], kind: Any, name: str) -> Sequence[Any]:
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
    free = int(mode == "concat" and len(shape) > 0)  # the axis that is joined is never padded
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
