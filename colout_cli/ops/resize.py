"""Resizing, with torchvision's results."""

import numpy as np
lazy import torch

from colout_cli.ops.arrays import Array, Size, rgbx_behind
from colout_cli.options.values import Interpolation

_NEAREST = "nearest-exact"
"""It takes the pixel under each new pixel's centre. Torch's plain "nearest" shifts the image."""


def resize(images: Array, size: Size, interpolation: Interpolation = "bilinear") -> Array:
    """Resample `N×C×H×W` pixels at their own depth. Bilinear and bicubic are antialiased."""
    if images.shape[2:] == size:
        return images
    if interpolation == "nearest":
        return resize_nearest(images, size)
    if size[1] == 1:  # At this width, torch fails or gives wrong values.
        return _resize_to_column(images, size[0], interpolation)
    bands, dtype = images.shape[1], images.dtype
    if len(images) == 1 and (pixels := rgbx_behind(images[0])) is not None:
        images = pixels.transpose(2, 0, 1)[None]
    elif dtype != np.uint8:
        images = images.astype(np.result_type(dtype, np.float32), copy=False)
    resized = _interpolate(images, size, interpolation)[:, :bands]
    if dtype.kind != "f" and resized.dtype != dtype:
        resized = resized.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return resized.astype(dtype, copy=False)


def resize_nearest(values: Array, size: Size) -> Array:
    """Resample `…×H×W` values without mixing them, as class ids need it."""
    if values.shape[-2:] == size:
        return values
    planes = values.reshape(-1, 1, *values.shape[-2:])
    planes = planes if values.dtype == np.uint8 else planes.astype(np.float64)
    resized = _interpolate(planes, size, _NEAREST)
    return resized.reshape(*values.shape[:-2], *size).astype(values.dtype, copy=False)


def _resize_to_column(images: Array, height: int, interpolation: Interpolation) -> Array:
    """Average across as a row, and resample down as two equal columns."""
    lying = images.swapaxes(2, 3).repeat(2 if images.shape[2] == 1 else 1, axis=3)
    means = resize(lying, (1, lying.shape[3]), interpolation).swapaxes(2, 3)
    return resize(means.repeat(2, axis=3), (height, 2), interpolation)[..., :1]


def _interpolate(images: Array, size: Size, mode: str) -> Array:
    if not images.flags.writeable or min(images.strides) < 0:  # Torch takes neither.
        images = images.copy("K")
    resized = torch.nn.functional.interpolate(
        torch.from_numpy(images), size, mode=mode, antialias=mode != _NEAREST
    )
    return resized.numpy()
