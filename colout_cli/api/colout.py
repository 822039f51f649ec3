"""ColOut on tensors and PIL images, with a fresh draw at each call."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image

from colout_cli.api.keywords import first_argument_also
from colout_cli.ops.arrays import Array
from colout_cli.ops.colout import cut_planes, kept_count, lowest
from colout_cli.ops.tensors import cut_tensor

ResizeTarget = bool | Literal["auto"]
_RAW_MODES = {"RGB": ("RGBX", "RGBX"), "1": ("L", "1;8")}
"""How to get whole bytes, four for RGB, out of Pillow and back in."""


@first_argument_also("sample", "x")
def colout_batch[X](
    input: X,
    p_row: float = 0.15,
    p_col: float = 0.15,
    resize_target: ResizeTarget = "auto",
    *,
    generator: torch.Generator | None = None,
) -> X:
    """Drop the same random rows and columns from every image of `input`.

    The type, the dtype, the device, the PIL mode and gradients are kept.

    Args:
        input: A PIL image, a `…×H×W` tensor, an `(image, target)` pair, or a dict with an image.
        p_row: The share of rows to drop, from 0 to 1. At least one row stays.
        p_col: The share of columns to drop, likewise.
        resize_target: Whether the target is cut like the image. With "auto", it is if it has the
            image's size. The target is returned in any case.
        generator: Where the draw comes from. By default, it is torch's global generator.

    Example:
        >>> images, masks = colout_batch((torch.rand(4, 3, 20, 20), torch.zeros(4, 20, 20)), 0.5)
        >>> images.shape, masks.shape
        (torch.Size([4, 3, 10, 17]), torch.Size([4, 10, 17]))
    """
    _check(p_row, p_col, resize_target)
    image = _leading_image(input)
    height, width = size = size_of(image) or (0, 0)
    if not height or not width:
        raise ValueError(f"expected an image of at least 1×1 pixels, got {_described(image)}")
    if generator is None:
        scores = torch.randperm(height + width, device="cpu").numpy()
    else:
        scores = (
            torch.randperm(height + width, generator=generator, device=generator.device)
            .cpu()
            .numpy()
        )
    rows = lowest(scores[:height], kept_count(height, p_row))
    columns = lowest(scores[height:], kept_count(width, p_col))
    if image is input:
        return _cut(input, rows, columns)  # type: ignore[no-any-return]
    has_met_image = False

    def visit(part: Any) -> Any:
        nonlocal has_met_image
        if isinstance(part, Mapping):
            return {key: visit(value) for key, value in part.items()}
        if isinstance(part, tuple | list):
            parts = [visit(value) for value in part]
            return type(part)(*parts) if hasattr(part, "_fields") else type(part)(parts)
        _refuse_coordinates(part)
        if part is image and not has_met_image:
            has_met_image = True
        elif resize_target is True and size_of(part) not in (None, size):
            raise ValueError(f"expected a target of size {height}×{width}, got {_described(part)}")
        elif not resize_target or size_of(part) != size:
            return part
        return _cut(part, rows, columns)

    return visit(input)  # type: ignore[no-any-return]


@dataclass(eq=False)
class ColOutTransform:
    """`colout_batch` as a transform for torchvision's `Compose`, v1 or v2. It can be pickled.

    Args:
        p_row: The share of rows to drop, from 0 to 1.
        p_col: The share of columns to drop, from 0 to 1.
        resize_target: Whether targets are cut like the image. With "auto", those of its size are.

    Example:
        >>> image, mask = ColOutTransform(0.2, 0.5)(torch.rand(3, 10, 10), torch.zeros(10, 10))
        >>> image.shape, mask.shape
        (torch.Size([3, 8, 5]), torch.Size([8, 5]))
    """

    p_row: float = 0.15
    p_col: float = 0.15
    resize_target: ResizeTarget = "auto"

    def __post_init__(self) -> None:
        _check(self.p_row, self.p_col, self.resize_target)

    def __call__(self, sample: Any, *targets: Any) -> Any:
        if not targets:
            return colout_batch(sample, self.p_row, self.p_col, self.resize_target)
        image, others = self((sample, targets))  # Version 2 passes any number of targets.
        return image, *others


def _check(p_row: float, p_col: float, resize_target: object) -> None:
    if not (0 <= p_row <= 1 and 0 <= p_col <= 1):
        raise ValueError(f"expected p_row and p_col from 0 to 1, got {p_row} and {p_col}")
    if resize_target not in ("auto", True, False):
        raise ValueError(
            f"expected resize_target to be 'auto', True or False, got {resize_target!r}"
        )


def _leading_image(x: object) -> Any:
    """The image in `x` whose size decides the draw."""
    image = x
    if isinstance(x, tuple | list):
        if len(x) not in (1, 2):
            raise ValueError(f"expected an (image, target) pair, got {len(x)} items")
        image = x[0]
    elif isinstance(x, Mapping):
        image = x.get(image_key(x), x)
    if type(image) is not torch.Tensor:
        _refuse_coordinates(image)
        if not isinstance(image, torch.Tensor | Image.Image):
            raise TypeError(f"expected a PIL image or a …×H×W tensor, got {type(image).__name__}")
    return image


def image_key(sample: Mapping[Any, Any]) -> Any:
    """The key of a dict's image: its usual name, or else the first whose value has a size."""
    with_size = (key for key, value in sample.items() if size_of(value))
    return next((name for name in ("image", "img") if name in sample), next(with_size, None))


def size_of(part: object) -> tuple[int, ...] | None:
    if isinstance(part, torch.Tensor | np.ndarray):
        return tuple(shape[-2:]) if len(shape := part.shape) >= 2 else None
    return part.size[::-1] if isinstance(part, Image.Image) else None


def _described(part: Any) -> str:
    return (
        f"size {part.size[::-1]}" if isinstance(part, Image.Image) else f"shape {tuple(part.shape)}"
    )


def _refuse_coordinates(part: object) -> None:
    tv_tensors = sys.modules.get("torchvision.tv_tensors")  # None exist unless it is loaded.
    if tv_tensors and isinstance(part, tv_tensors.BoundingBoxes | tv_tensors.KeyPoints):
        raise TypeError(
            f"expected images and masks, got {type(part).__name__}, which ColOut cannot move"
        )


def _cut(part: Any, rows: Array, columns: Array) -> Any:
    if type(part) is torch.Tensor:
        return cut_tensor(part, rows, columns)
    if isinstance(part, torch.Tensor):
        result = cut_tensor(part.as_subclass(torch.Tensor), rows, columns)
        return result if isinstance(part, torch.nn.Parameter) else result.as_subclass(type(part))
    return (
        cut_planes(part, rows, columns)
        if isinstance(part, np.ndarray)
        else _cut_pil(part, rows, columns)
    )


def _cut_pil(image: Image.Image, rows: Array, columns: Array) -> Image.Image:
    out_mode, in_mode = _RAW_MODES.get(image.mode, (image.mode, image.mode))
    stored = np.frombuffer(image.tobytes("raw", out_mode), np.uint8)
    pixels = (
        stored.reshape(image.height, image.width, -1).take(rows, 0).take(columns, 1, mode="wrap")
    )
    result = Image.frombytes(image.mode, (len(columns), len(rows)), pixels.data, "raw", in_mode)
    if image.mode in ("P", "PA") and image.palette:
        result.putpalette(image.getpalette(None) or [], image.palette.mode)
    result.info = image.info.copy()
    return result
