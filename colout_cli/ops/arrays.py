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
    """If a `3×H×W` image is a view of RGBX pixels, or of a part of them, those `H×W×4` pixels.

    JPEGs are decoded that way because whole 4-byte pixels move several times as fast as 3 bytes.
    """
    (bands, height, width), (band_step, row_step, column_step) = image.shape, image.strides
    base = image.base
    if bands != 3 or band_step != 1 or abs(column_step) != 4 or image.dtype != np.uint8:
        return None
    if not isinstance(base, np.ndarray) or base.nbytes % 4 or not _is_one_piece(base):
        return None
    start = image.ctypes.data - base.ctypes.data
    if start % 4 or row_step % 4:
        return None
    return np.ndarray(
        (height, width, 4), image.dtype, base.ravel("K"), start, (row_step, column_step, 1)
    )


def _is_one_piece(array: Array) -> bool:
    """Whether it has no gaps in memory. After a resize, its channels come first only in name."""
    return array.flags.c_contiguous or (
        array.ndim == 4 and array.transpose(0, 2, 3, 1).flags.c_contiguous
    )


def as_rgbx_view(image: Array) -> Array:
    """A `3×H×W` image of bytes as a view of RGBX pixels."""
    if rgbx_behind(image) is not None:
        return image
    pixels = np.full((*image.shape[1:], 4), 255, np.uint8)
    return interleave_into(pixels, image).transpose(2, 0, 1)[:3]


def planar(image: Array) -> Array:
    """`…×C×H×W` pixels whose rows are quick to read. Only a view of RGBX pixels is copied."""
    is_one = image.ndim == 3 or (image.ndim == 4 and len(image) == 1)
    if not is_one or (pixels := rgbx_behind(image[0] if image.ndim == 4 else image)) is None:
        return image
    # Numpy is several times as fast at keeping the low byte of each word as at picking every fourth
    # byte. Words that start one or two bytes later give green and blue, and need a spare one.
    height, width, _ = pixels.shape
    words = np.empty(height * width + 1, "<u4")
    words[:-1].reshape(height, width)[...] = pixels.view("<u4")[..., 0]
    by_band: Array = np.ndarray((3, height * width), "<u4", words, 0, (1, 4))
    return by_band.astype(np.uint8, order="C").reshape(image.shape)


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
