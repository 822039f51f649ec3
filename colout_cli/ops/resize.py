"""Resizing, with torchvision's results."""

import numpy as np
lazy import torch

from colout_cli.ops.arrays import Array, Size, rgbx_behind


def resize(images: Array, size: Size) -> Array:
    """Antialiased bilinear resampling at the pixels' own depth."""
    if images.shape[2:] == size:
        return images
    if size[1] == 1:  # At this width, torch fails or gives wrong values.
        return _resize_to_column(images, size[0])
    bands, dtype = images.shape[1], images.dtype
    if len(images) == 1 and (pixels := rgbx_behind(images[0])) is not None:
        images = pixels.transpose(2, 0, 1)[None]
    elif dtype != np.uint8:
        images = images.astype(np.result_type(dtype, np.float32), copy=False)
    resized = _interpolate(images, size, "bilinear")[:, :bands]
    if dtype.kind != "f" and resized.dtype != dtype:
        resized = resized.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return resized.astype(dtype, copy=False)


def _resize_to_column(images: Array, height: int) -> Array:
    """Average across as a row, and resample down as two equal columns."""
    lying = images.swapaxes(2, 3).repeat(2 if images.shape[2] == 1 else 1, axis=3)
    means = resize(lying, (1, lying.shape[3])).swapaxes(2, 3)
    return resize(means.repeat(2, axis=3), (height, 2))[..., :1]


def resize_masks(masks: Array, size: Size) -> Array:
    """`nearest-exact` resampling of `N×H×W` class ids."""
    if masks.shape[1:] == size:
        return masks
    values = masks if masks.dtype == np.uint8 else masks.astype(np.float64)
    return _interpolate(values[:, None], size, "nearest-exact")[:, 0].astype(masks.dtype)


def _interpolate(images: Array, size: Size, mode: str) -> Array:
    if not images.flags.writeable or min(images.strides) < 0:  # Torch takes neither.
        images = images.copy("K")
    resized = torch.nn.functional.interpolate(
        torch.from_numpy(images), size, mode=mode, antialias=mode == "bilinear"
    )
    return resized.numpy()
