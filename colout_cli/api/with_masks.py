"""Applying a user's transform to an image that has a mask, so that the two stay aligned."""

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from colout_cli.api.colout import ColOutTransform, size_of

_MOVES_PIXELS = re.compile(r"Random\w*(Flip|Rotation|Affine|Perspective|Crop)$|Elastic|Augment")
"""The classes of torchvision's v1, and of its imitators, that can move pixels and keep the size."""

_HOLDERS = ("transforms", "lambd", "func", "__self__")
"""Where a transform keeps others: in `RandomApply`, `Lambda`, `partial` and a bound method."""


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
    names = (kind.__name__ for part in _parts(transform, set()) for kind in type(part).__mro__)
    if not any(map(_MOVES_PIXELS.search, names)):
        image = transform(image)
        if size_of(image) in (None, mask.shape):
            return image, mask
    raise ValueError(
        f"expected a transform that leaves pixels beside their mask, got {transform!r}; "
        "torchvision's v2 transforms move the mask alike"
    )


def _parts(transform: object, seen: set[int]) -> Iterator[object]:
    """The transform, and every other one that it holds."""
    if transform is None or id(transform) in seen:
        return
    seen.add(id(transform))
    yield transform
    if isinstance(transform, list | tuple):
        inner = list(transform)
    else:
        inner = [getattr(transform, name, None) for name in _HOLDERS]
        inner += filter(callable, getattr(transform, "__dict__", {}).values())
        inner += transform.children() if isinstance(transform, torch.nn.Module) else ()
    for part in inner:
        yield from _parts(part, seen)
