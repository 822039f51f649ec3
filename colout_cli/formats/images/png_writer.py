"""Writing PNG, within about a tenth of Pillow's size.

Photos take a third of libpng's time with numpy's filters and ISA-L's deflate. Flat images, such as
masks and text, would be half as large again that way, and libpng is quick on them.
"""

import struct
from collections.abc import Callable

import imagecodecs
import numpy as np
from isal import isal_zlib

from colout_cli.formats.images.png import LONGEST_FOR_LIBPNG, START, chunk_parts
from colout_cli.ops.arrays import Array, interleaved

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
"""For each number of channels."""
_ICON = 32 * 32
"""Up to so many values, an image is smaller without a filter."""
_ROWS_TO_TRY = 12
_FLAT_BITS = 0.8
_LONGEST_CHUNK = 1 << 30
_BITS = np.log2(1 + np.abs(np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32)))
"""About what each difference costs, once it is compressed."""

_GUESSES: dict[int, Callable[[Array, Array], Array]] = {
    1: lambda left, above: left,
    2: lambda left, above: above,
    3: lambda left, above: (left & above) + ((left ^ above) >> 1),  # Their mean, within a byte.
}
"""PNG's filters by their number. Paeth's would gain 3% on photos, and double the time."""


def encode(image: Array) -> bytes | bytearray:
    """A `C×H×W` image of 8 or 16 bits."""
    pixels, filters = interleaved(image), imagecodecs.PNG.FILTER
    if pixels.size <= _ICON:
        return _with_libpng(pixels, filters.NONE)
    step = max(1, len(pixels) // _ROWS_TO_TRY)
    neighbours = _with_neighbours(pixels)
    values, left, above = (rows[step // 2 :: step] for rows in neighbours)
    costs = {n: _BITS.take(values - guess(left, above)).mean() for n, guess in _GUESSES.items()}
    best = min(costs, key=costs.__getitem__)
    if costs[best] < _FLAT_BITS and max(pixels.shape) <= LONGEST_FOR_LIBPNG:
        return _with_libpng(pixels, filters.PAETH)
    return _with_isal(pixels, best, *neighbours)


def _with_libpng(pixels: Array, kind: int) -> bytes | bytearray:
    return imagecodecs.png_encode(pixels, 1, strategy=imagecodecs.PNG.STRATEGY.RLE, filter=kind)


def _with_isal(pixels: Array, kind: int, values: Array, left: Array, above: Array) -> bytes:
    height, width, bands = pixels.shape
    rows = np.empty((height, 1 + values.shape[1]), np.uint8)
    rows[:, 0] = kind
    np.subtract(values, _GUESSES[kind](left, above), out=rows[:, 1:])
    packed = memoryview(isal_zlib.compress(rows.data, 2))
    header = struct.pack(">2I2B3x", width, height, 8 * pixels.itemsize, _COLOUR_TYPES[bands])
    parts = [START, *chunk_parts(b"IHDR", header)]
    for at in range(0, len(packed), _LONGEST_CHUNK):
        parts += chunk_parts(b"IDAT", packed[at : at + _LONGEST_CHUNK])
    return b"".join([*parts, *chunk_parts(b"IEND", b"")])


def _with_neighbours(pixels: Array) -> tuple[Array, Array, Array]:
    """The rows as bytes, and the same byte of the pixel to the left and of that above, or 0."""
    height, width, bands = pixels.shape
    framed = np.zeros((height + 1, width + 1, bands), pixels.dtype.newbyteorder(">"))
    framed[1:, 1:] = pixels
    rows, step = framed.reshape(height + 1, -1).view(np.uint8), bands * pixels.itemsize
    return rows[1:, step:], rows[1:, :-step], rows[:-1, step:]
