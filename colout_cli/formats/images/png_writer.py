"""Writing PNG, within about a tenth of Pillow's size.

Photos take a third of libpng's time with numpy's filters and ISA-L's deflate. Flat images, such as
masks and text, would be half as large again that way, and libpng is quick on them.
"""

import struct
from collections.abc import Buffer, Callable

import imagecodecs
import numpy as np
from isal import isal_zlib

from colout_cli.formats.images.png import LONGEST_FOR_LIBPNG, START, chunk_parts
from colout_cli.ops.arrays import Array, interleave_into, interleaved

_COLOUR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}
"""For each number of channels."""
_ICON = 32 * 32
"""Up to so many values, an image is smaller without a filter."""
_ROWS_TO_TRY = 8
_FLAT_BITS = 0.4
_LEVEL = 1
"""A photo repeats little, so the next level would gain under 1% in size."""
_STRIP_BYTES = 1 << 18
_BITS = np.log2(1 + np.abs(np.arange(256, dtype=np.uint8).view(np.int8).astype(np.float32)))
"""About what each difference costs, once it is compressed."""

_GUESSES: dict[int, Callable[[Array, Array], Array]] = {
    1: lambda left, above: left,
    2: lambda left, above: above,
    3: lambda left, above: (left & above) + ((left ^ above) >> 1),  # Their mean, within a byte.
}
"""PNG's filters by their number. Paeth's would gain 3% on photos, and double the time."""


def encode(image: Array) -> Buffer:
    """A `C×H×W` image of 8 or 16 bits."""
    filters = imagecodecs.PNG.FILTER
    if image.size <= _ICON:
        return _with_libpng(image, filters.NONE)
    height = image.shape[1]
    tried = np.arange(height // _ROWS_TO_TRY // 2, height, -(-height // _ROWS_TO_TRY))
    pairs = image[:, np.column_stack([tried - 1, tried]).ravel()]
    values, left, above = (rows[1::2] for rows in _with_neighbours(pairs))
    costs = {n: _BITS.take(values - guess(left, above)).mean() for n, guess in _GUESSES.items()}
    best = min(costs, key=costs.__getitem__)
    if costs[best] < _FLAT_BITS and max(image.shape) <= LONGEST_FOR_LIBPNG:
        return _with_libpng(image, filters.PAETH)
    return _with_isal(image, best)


def _with_libpng(image: Array, kind: int) -> Buffer:
    strategy = imagecodecs.PNG.STRATEGY.RLE
    return imagecodecs.png_encode(interleaved(image), 1, strategy=strategy, filter=kind)


def _with_isal(image: Array, kind: int) -> bytes:
    """It goes through the image in strips, which stay in the processor's cache."""
    bands, height, width = image.shape
    header = struct.pack(">2I2B3x", width, height, 8 * image.itemsize, _COLOUR_TYPES[bands])
    parts = [START, *chunk_parts(b"IHDR", header)]
    compressor = isal_zlib.compressobj(_LEVEL)
    step = max(1, _STRIP_BYTES // image[:, 0].nbytes)
    for start in range(0, height, step):
        earlier = min(start, 1)  # The first row of a strip needs the last one of the strip before.
        strip = _with_neighbours(image[:, start - earlier : start + step])
        values, left, above = (rows[earlier:] for rows in strip)
        rows = np.empty((len(values), 1 + values.shape[1]), np.uint8)
        rows[:, 0] = kind
        np.subtract(values, _GUESSES[kind](left, above), out=rows[:, 1:])
        if packed := compressor.compress(rows.data):
            parts += chunk_parts(b"IDAT", packed)
    return b"".join([*parts, *chunk_parts(b"IDAT", compressor.flush()), *chunk_parts(b"IEND", b"")])


def _with_neighbours(image: Array) -> tuple[Array, Array, Array]:
    """The rows as bytes, and the same byte of the pixel to the left and of that above, or 0."""
    bands, height, width = image.shape
    framed = np.zeros((height + 1, width + 1, bands), image.dtype.newbyteorder(">"))
    interleave_into(framed[1:, 1:], image)
    rows, step = framed.reshape(height + 1, -1).view(np.uint8), bands * image.itemsize
    return rows[1:, step:], rows[1:, :-step], rows[:-1, step:]
