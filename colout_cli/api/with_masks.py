"""Applying a user's transform to an image that has a mask, so that the two stay aligned."""

import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from inspect import getattr_static
from itertools import islice
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch

from colout_cli.api.colout import ColOutTransform, size_of

_MOVES_PIXELS = re.compile(
    r"\w*Random\w*(Flip|Rotation|Affine|Perspective|Crop)|\w*Elastic\w*"
    r"|(Auto|Rand|Trivial)Augment\w*|AugMix"
)
"""The classes of torchvision, and of its imitators, that can move pixels and keep the size."""

MOST_PARTS = 2000
"""The search for such a class ends after so many objects, since a transform may hold data."""


def transform_with_mask(
    transform: Callable[..., Any], image: Any, mask: torch.Tensor
) -> tuple[Any, torch.Tensor]:
    """Transforms that know masks get both. Any other gets the image, and must leave it in place."""
    if isinstance(transform, ColOutTransform):
        return transform(image, mask)  # type: ignore[no-any-return]
    # The user cannot hold one of torchvision's transforms unless it is loaded.
    v1, v2 = (sys.modules.get(f"torchvision.transforms{name}") for name in ("", ".v2"))
    if (v1 and isinstance(transform, v1.Compose)) or (v2 and isinstance(transform, v2.Compose)):
        for step in transform.transforms:
            image, mask = transform_with_mask(step, image, mask)
        return image, mask
    if v2 and isinstance(transform, v2.Transform):
        image, mask = transform(image, sys.modules["torchvision.tv_tensors"].Mask(mask))
        return image, mask.as_subclass(torch.Tensor)
    advice = "mask (torchvision's v2 transforms move the mask alike)"
    return transform_in_place(transform, image, mask.shape, advice), mask


def transform_in_place(
    transform: Callable[..., Any], image: Any, size: tuple[int, ...], companion: str
) -> Any:
    """Apply a transform that must not move pixels, since the `companion` would not follow."""
    names = (kind.__name__ for part in _parts(transform) for kind in type(part).__mro__)
    culprit = next(filter(_MOVES_PIXELS.fullmatch, names), None)
    if culprit is None and size_of(image := transform(image)) in (None, size):
        return image
    raise ValueError(
        f"expected a transform that leaves pixels beside their {companion}, "
        f"got {culprit or repr(transform)}"
    )


def _parts(transform: object) -> Iterator[object]:
    """A transform and the other ones that it holds, also in lists and dicts, the nearest first."""
    found = [transform]
    for part in found:  # The list grows while it is read.
        if callable(part):
            yield part
        found += islice(_held_by(part), MOST_PARTS - len(found))


def _held_by(part: object) -> Iterable[object]:
    if isinstance(part, MethodType):
        if part.__name__ in ("__call__", "forward"):
            return [part.__self__]
        # Any other method counts only with the attributes that its code names.
        names = getattr(getattr(part, "__code__", None), "co_names", ())
        return [getattr_static(part.__self__, name, None) for name in names]
    if isinstance(part, FunctionType | BuiltinFunctionType | type):
        return [getattr(part, "__wrapped__", None)]
    if isinstance(part, dict):
        return part.values()
    if isinstance(part, list | tuple):
        return part
    return gc.get_referents(part) if callable(part) else ()
