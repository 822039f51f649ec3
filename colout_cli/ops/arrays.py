"""Array types, and the memory layouts that decoded images come in."""

from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Size = tuple[int, int]

FULL_SCALE = {"uint8": 255, "uint16": 65535}
"""The value of white. Other types have none, and are never scaled."""

SMALL_IMAGE = 64 * 64
"""Up to this many pixels, a call into numpy costs more than its work, so images go in stacks."""

MOST_USUAL_BANDS = 16
"""Multispectral cameras and satellites have up to about so many."""


def full_scale(pixels: Array) -> int:
    """The value that stands for 1.0."""
    return (1 << 8 * pixels.itemsize) - 1 if pixels.dtype.char in "BH" else 1


def item_size(dtype: str) -> int:
    return 2 if dtype == "bfloat16" else np.dtype(dtype).itemsize


def is_float(dtype: str) -> bool:
    return "float" in dtype


def has_bands_last(shape: tuple[int, ...]) -> bool:
    """Whether three axes without names are clearly `H×W×C`, and not a stack of narrow images."""
    height, width, bands = shape
    shorter, longer = sorted((height, width))
    are_few = bands < shorter and (bands <= MOST_USUAL_BANDS or 4 * bands <= shorter)
    return are_few and longer / shorter < width / bands


def rgbx_behind(image: Array) -> Array | None:
    """If a `3×H×W` image is a view of RGBX pixels, the `H×W×4` array behind it.

    JPEGs are decoded that way because whole 4-byte pixels move several times as fast as 3 bytes.
    """
    bands, height, width = image.shape
    if image.strides == (1, 4 * width, 4) and bands == 3:
        base = image.base
        if isinstance(base, np.ndarray) and base.nbytes == height * width * 4:
            memory = base.ravel("K")  # After a resize, the base has its channels first.
            if memory.ctypes.data == image.ctypes.data:
                return memory.view(image.dtype).reshape(height, width, 4)
    return None


def as_rgbx_view(image: Array) -> Array:
    """A `3×H×W` image of bytes as a view of RGBX pixels."""
    if rgbx_behind(image) is not None:
        return image
    pixels = np.full((*image.shape[1:], 4), 255, np.uint8)
    return interleave_into(pixels, image).transpose(2, 0, 1)[:3]


def interleaved(image: Array) -> Array:
    """A `C×H×W` image as a contiguous `H×W×C` array."""
    pixels = image.transpose(1, 2, 0)
    if pixels.flags.c_contiguous:
        return pixels.ravel().reshape(pixels.shape)  # Encoders check the stride of an axis of 1.
    return interleave_into(np.empty(pixels.shape, pixels.dtype), image)


def interleave_into(result: Array, image: Array) -> Array:
    for band, plane in enumerate(image):  # One copy with a short inner axis is far slower.
        result[..., band] = plane
    return result
