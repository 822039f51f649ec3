"""Which pages of a TIFF are its image: not a thumbnail, and all the bands of the first frame."""

import math
import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import numpy as np
lazy from tifffile import TIFF, TiffFile, TiffPage, TiffPageSeries

from colout_cli.formats.images.tiff_samples import samples_of
from colout_cli.ops.arrays import Array, Size, has_bands_last

_IMAGE_AXES = "YXCS"
"""Tifffile's letters for height, width, channels and samples. Any other axis counts frames."""
_REDUCED, _TRANSPARENCY_MASK = 1, 4
_THUMBNAIL_RATIO = 4
_NEEDED_TAGS = {258, 270, 320, 338, 339, 347, 42113}
"""Depth, description, palette, alpha, sample type, JPEG tables and the no-data value."""
_SIGNS_OF_A_STACK = re.compile(r'\nimages=(?!1\b)|"truncated"|"axes": "\w*[ZT]')
"""How ImageJ and tifffile say that a file with one page has more frames or bands."""


@dataclass(frozen=True)
class BandPages:
    """An array that spreads the bands of a frame over several pages."""

    series: TiffPageSeries
    lengths: dict[str, int]
    """The axes of a frame, in stored order."""
    numbers: Array
    """Which pages hold the first frame."""
    in_page: dict[str, int]
    """The axes of one page. Three or four frames are often stored as if they were colours."""

    @property
    def size(self) -> Size:
        return self.lengths["Y"], self.lengths["X"]

    @property
    def bands(self) -> int:
        return self.lengths.get("C", 1) * self.lengths.get("S", 1)

    def read(self) -> Array:
        """The first frame, as `H×W×C`."""
        pages = (self._page(n).reshape([*self.in_page.values()]) for n in self.numbers.tolist())
        frame = np.stack([page[_first_frame(self.in_page)] for page in pages])
        order = [[*self.lengths].index(axis) for axis in _IMAGE_AXES if axis in self.lengths]
        return frame.reshape(*self.lengths.values()).transpose(order).reshape(*self.size, -1)

    def _page(self, number: int) -> Array:
        first = self.series.keyframe
        if self.series.is_truncated:  # Only the first page has tags, and the others follow it.
            file, dtype = first.parent.filehandle, first.parent.byteorder + self.series.dtype.char
            file.seek(first.dataoffsets[0] + number * first.nbytes)
            return file.read_array(dtype, first.size)
        if (page := self.series[number]) is None:
            raise ValueError("the TIFF lacks some of its channels")
        return samples_of(page)


class MainImage(NamedTuple):
    page: TiffPage
    more_frames: bool
    band_pages: BandPages | None = None


def main_image(tiff: TiffFile) -> MainImage:
    first = tiff.pages.first
    has_axes = first.is_shaped or first.is_ome or first.is_imagej
    _check_tags(tiff)
    if has_axes:
        _check_last_page(tiff)
    if tiff.pages.is_multipage or first.is_reduced:
        page, *others = _full_pages(tiff)
    elif _SIGNS_OF_A_STACK.search(first.description):
        page, others = first, []
    else:
        return MainImage(first, first.imagedepth > 1)
    series = _series_of(tiff, page) if has_axes else None
    if first.is_imagej and not (series and series.kind == "imagej"):
        _check_imagej_channels(tiff)
    if series is None or (band_pages := _band_pages(series)) is None:
        is_stack = series is not None and series.size > page.size
        return MainImage(page, is_stack or bool(others) or page.imagedepth > 1)
    more_frames = series.size > math.prod(band_pages.lengths.values()) or any(
        other is not series and not other.keyframe.is_reduced for other in tiff.series
    )
    return MainImage(page, more_frames, band_pages)


def _check_last_page(tiff: TiffFile) -> None:
    """Tifffile passes over pages that are cut off, so one band would pass for the whole image."""
    if (position := tiff.pages.next_page_offset) is not None:
        tiff.filehandle.seek(position)
        (link,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
        if link:
            raise ValueError("the TIFF ends before its last page")


def _check_imagej_channels(tiff: TiffFile) -> None:
    """Tifffile ignores a description that claims too much, so one channel would pass for all.

    A lone page that ends the file was only saved with the description of the stack it came from.
    """
    first = tiff.pages.first
    end = first.dataoffsets[-1] + first.databytecounts[-1]
    has_more = tiff.pages.is_multipage or first.offset < end < tiff.filehandle.size
    if has_more and (tiff.imagej_metadata or {}).get("channels", 1) > first.samplesperpixel:
        raise ValueError("the TIFF lacks some of its channels")


def _check_tags(tiff: TiffFile) -> None:
    """The values of tags often come last, and tifffile drops one that is cut off."""
    first, file, sizes = tiff.pages.first, tiff.filehandle, tiff.tiff
    file.seek(first.offset)
    (count,) = struct.unpack(sizes.tagnoformat, file.read(sizes.tagnosize))
    if count > len(first.tags):
        tags = struct.iter_unpack(sizes.tagheaderformat, file.read(count * sizes.tagsize))
        for code, kind, items, place in tags:
            if code in _NEEDED_TAGS and code not in first.tags:
                (start,) = struct.unpack(sizes.offsetformat, place)
                if start + items * struct.calcsize(TIFF.DATA_FORMATS.get(kind, "B")) > file.size:
                    raise ValueError("the TIFF ends before its tags do")


def _full_pages(tiff: TiffFile) -> list[TiffPage]:
    """The main page, and the next frame if there is one. Thumbnails and masks are neither."""
    full = (p for p in _pages(tiff) if not p.subfiletype & (_REDUCED | _TRANSPARENCY_MASK))
    pages = list(islice(full, 3)) or [tiff.pages.first]
    return pages[1:] if len(pages) > 1 and _is_thumbnail(*pages[:2]) else pages[:2]


def _pages(tiff: TiffFile) -> Iterator[TiffPage]:
    yield (first := tiff.pages.first)
    with suppress(Exception):  # A later page that cannot be parsed does not spoil the first.
        if first.is_reduced and first.pages:  # Cameras keep the main image below its thumbnail.
            yield from (page.aspage() for page in first.pages)
        yield from (page.aspage() for page in islice(tiff.pages, 1, None))


def _is_thumbnail(page: TiffPage, other: TiffPage) -> bool:
    """Some writers do not mark a thumbnail. It is far smaller, and has the same proportions."""
    down, across = other.imagelength / page.imagelength, other.imagewidth / page.imagewidth
    return down >= _THUMBNAIL_RATIO and math.isclose(down, across, rel_tol=0.05)


def _series_of(tiff: TiffFile, page: TiffPage) -> TiffPageSeries | None:
    with suppress(Exception):  # The pixels are still good where the metadata makes no sense.
        return next((s for s in tiff.series if s.keyframe.offset == page.offset), None)
    return None


def _band_pages(series: TiffPageSeries) -> BandPages | None:
    """None if the first page, read as usual, is the first frame."""
    long = [(axis, n) for axis, n in zip(series.axes, series.shape, strict=True) if n > 1]
    axes, shape = "".join(axis for axis, _ in long), tuple(n for _, n in long)
    if series.kind == "shaped" and axes == "QYX" and has_bands_last(shape):
        axes = "YXC"  # Tifffile calls an axis Q where the writer gave no names.
    lengths = {axis: n for axis, n in zip(axes, shape, strict=True) if axis in _IMAGE_AXES}
    page_size = series.keyframe.size
    across = next((n for n in range(len(shape)) if math.prod(shape[n:]) == page_size), 0)
    in_page = dict(zip(axes[across:], shape[across:], strict=True))
    has_frames_as_colours = series.keyframe.imagedepth == 1 and not set("ZT").isdisjoint(in_page)
    if set(axes[:across]).isdisjoint("CSY") and not has_frames_as_colours:
        return None
    if series.size // page_size > series.keyframe.parent.filehandle.size:
        raise ValueError("the TIFF claims more pages than it can hold")
    numbers = np.arange(series.size // page_size).reshape(shape[:across])[
        _first_frame(axes[:across])
    ]
    return BandPages(series, _with_sides(lengths), numbers.ravel(), in_page)


def _first_frame(axes: Iterable[str]) -> tuple[slice | int, ...]:
    return tuple(slice(None) if axis in _IMAGE_AXES else 0 for axis in axes)


def _with_sides(lengths: dict[str, int]) -> dict[str, int]:
    """A height or width of 1 was dropped with the other short axes, and can stand anywhere."""
    return lengths | {axis: 1 for axis in "YX" if axis not in lengths}
