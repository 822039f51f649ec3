"""The values of one page of a TIFF, also where tifffile misreads what GDAL writes."""

import logging
import math
from copy import copy

import imagecodecs
import numpy as np
lazy from tifffile import TiffFrame, TiffPage

from colout_cli.formats.images.quiet import MAY_HAVE_ERRED
from colout_cli.ops.arrays import Array

_JPEG, _LERC = 7, 34887
_GREY, _RGB = 1, 2


def samples_of(page: TiffPage | TiffFrame) -> Array:
    """A page's values, as planes × depth × H × W × samples."""
    tags = page.keyframe
    assert tags is not None
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
    lacks_strips = len(page.dataoffsets) < math.prod(tags.chunked) and not tags.is_contiguous
    if (end := max(ends)) > page.parent.filehandle.size or lacks_strips:
        raise ValueError("the TIFF ends before its pixels do")
    if end == 0:  # A sparse file omits empty strips. Tifffile would read its tags as the only one.
        return np.full(tags.shaped, tags.nodata, tags.dtype)
    if tags.compression == _JPEG and page is tags:
        page = _without_colour_conversion(tags)
    # Looking for short strips costs two more passes, which a silent log makes needless.
    MAY_HAVE_ERRED.set(not logging.getLogger("tifffile").isEnabledFor(logging.ERROR))
    values = page.asarray(squeeze=False, maxworkers=1)
    if MAY_HAVE_ERRED.get():
        _check_lengths(page)
    if tags.compression == _LERC and values.dtype.kind == "f":
        _restore_nan(values, page)
    return values


def _check_lengths(page: TiffPage | TiffFrame) -> None:
    """Tifffile fills up a strip or tile that is too short, which then changes with the filler."""
    passes = (page.segments(maxworkers=1, fillvalue=filler, _fullsize=False) for filler in (0, 1))
    for (one, *_), (other, *_) in zip(*passes, strict=True):
        if one is not None and other is not None and one.tobytes() != other.tobytes():
            raise ValueError("a strip or tile of the TIFF ends before its pixels do")


def _without_colour_conversion(page: TiffPage) -> TiffPage:
    """Tifffile decodes a single plane of RGB as if it were all three, and three bands as YCbCr."""
    planes, *_, samples = page.shaped
    if planes > 1:
        kind = _GREY
    elif samples == 3 and page.photometric == _GREY:
        kind = _RGB
    else:
        return page
    page = copy(page)
    page.photometric, page.extrasamples = kind, ()
    return page


def _restore_nan(values: Array, page: TiffPage | TiffFrame) -> None:
    """LERC keeps NaN in masks beside the values. Tifffile drops them, which leaves zeros."""
    file = page.parent.filehandle
    for index, start in enumerate(page.dataoffsets):
        file.seek(start)
        if not (data := file.read(page.databytecounts[index])):
            continue
        stored, valid = imagecodecs.lerc_decode(data, masks=True)
        if valid is None:
            continue
        if valid.ndim == 3:  # Bands that have masks of their own are stored one after another.
            stored, valid = np.moveaxis(stored, 0, 2), np.moveaxis(valid, 0, 2)
        _, (plane, depth, top, left, _), (_, height, width, _) = page.decode(None, index)
        part = values[plane, depth, top : top + height, left : left + width]
        whole = np.where(np.atleast_3d(valid), np.atleast_3d(stored), np.nan)
        part[:] = whole[: part.shape[0], : part.shape[1]]
