"""ColOut: how many lines stay, which ones, and cutting the others out."""

from fractions import Fraction
from functools import lru_cache

import numpy as np

from colout_cli.ops.arrays import SMALL_IMAGE, Array, rgbx_behind


@lru_cache(maxsize=1 << 16)
def kept_count(length: int, p: float) -> int:
    """`floor((1 - p) * length)`, at least 1, with `p` read as its shortest decimal."""
    return max(1, int((1 - Fraction(str(p))) * length))


def lowest(scores: Array, count: int) -> Array:
    """The positions, in order, of the `count` lowest scores along the last axis.

    Random scores make this a uniform choice without replacement.
    """
    chosen = scores.argpartition(count - 1)[..., :count]
    chosen.sort()
    return chosen


def cut(images: Array, rows: Array, columns: Array) -> Array:
    """Keep `rows[n]` and `columns[n]` of each image of an `N×C×H×W` array."""
    count, bands, height, width = images.shape
    if count == 1:
        return cut_image(images[0], rows[0], columns[0])[None]
    if height * width > SMALL_IMAGE:
        return np.stack([cut_image(*each) for each in zip(images, rows, columns, strict=True)])
    starts = np.arange(0, images.size, height * width).reshape(count, bands, 1)
    lines = starts + (rows * width)[:, None]
    places: Array = lines[..., None] + columns[:, None, None]
    return images.reshape(-1).take(places, mode="wrap")


def cut_image(image: Array, rows: Array, columns: Array) -> Array:
    """Keep the given lines of a `C×H×W` image, in whichever layout it has."""
    if (down := _as_slice(rows)) and (across := _as_slice(columns)):
        return image[:, down, across]  # A crop or a flip takes no copy.
    bands = len(image)
    if bands == 1 or image.strides[0] != image.itemsize:
        return cut_planes(image, rows, columns)
    pixels = rgbx_behind(image)
    if pixels is None:
        pixels = image.transpose(1, 2, 0)
    return pixels.take(rows, 0).take(columns, 1, mode="wrap").transpose(2, 0, 1)[:bands]


def _as_slice(lines: Array) -> slice | None:
    """Lines that rise or fall, as a slice, if none is missing between them."""
    first, last = int(lines[0]), int(lines[-1])
    if abs(last - first) != len(lines) - 1:
        return None
    return slice(first, last + 1) if first <= last else slice(first, last - 1 if last else None, -1)


def cut_planes(planes: Array, rows: Array, columns: Array) -> Array:
    """Keep the same lines of every plane of a `…×H×W` array."""
    # The mode "wrap" checks the fewest things.
    return planes.take(rows, -2).take(columns, -1, mode="wrap")
