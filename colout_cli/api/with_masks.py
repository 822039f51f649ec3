"""Applying a user's transform to an image that has a mask, so that the two stay aligned."""

import gc
import re
import sys
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import torch

from colout_cli.api.colout import ColOutTransform, size_of

_MOVES_PIXELS = re.compile(
    r"Random\w*(Flip|Rotation|Affine|Perspective|Crop)|\w*Elastic\w*"
    r"|(Auto|Rand|Trivial)Augment\w*|AugMix"
)
"""The classes of torchvision, and of its imitators, that can move pixels and keep the size."""

MOST_PARTS = 1000
"""A longer list holds data, and is not searched for transforms."""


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
    return transform_in_place(transform, image, advice), mask


def transform_in_place(transform: Callable[..., Any], image: Any, companion: str) -> Any:
    """Apply a transform that must not move pixels, since the image's `companion` would stay."""
    names = (kind.__name__ for part in _parts(transform, set()) for kind in type(part).__mro__)
    culprit = next(filter(_MOVES_PIXELS.fullmatch, names), None)
    if culprit is None:
        size, image = size_of(image), transform(image)
        if size is None or size_of(image) in (None, size):
            return image
    raise ValueError(
        f"expected a transform that leaves pixels beside their {companion}, "
        f"got {culprit or repr(transform)}"
    )


def _parts(holder: object, seen: set[int]) -> Iterator[object]:
    """A transform, and every other one that it holds, directly or in lists and dicts."""
    is_container = isinstance(holder, list | tuple | dict) and len(holder) <= MOST_PARTS
    if id(holder) in seen or not (is_container or callable(holder)):
        return
    seen.add(id(holder))
    yield holder
    if isinstance(holder, MethodType):
        # An object's other transforms need not be used by this one method.
        inner = [holder.__self__] if holder.__name__ in ("__call__", "forward") else []
    elif isinstance(holder, FunctionType | BuiltinFunctionType | type):
        inner = []  # What these refer to is a whole module.
    else:
        inner = gc.get_referents(holder)
    for part in inner:
        yield from _parts(part, seen)
