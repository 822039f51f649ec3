"""TIFF, with every bit and band, through tifffile."""

import io
import math
from typing import BinaryIO

import numpy as np
lazy import tifffile
lazy from PIL import Image
lazy from tifffile import TiffFile, TiffPage

from colout_cli.formats.causes import unsupported
from colout_cli.formats.images.header import Header, stretched, upright
from colout_cli.formats.images.others import is_lossy_webp
from colout_cli.formats.images.tiff_samples import samples_of
from colout_cli.ops.arrays import Array, full_scale, interleaved
from colout_cli.ops.normalize import holds, largest
lazy from colout_cli.formats.images.tiff_pages import MainImage, main_image

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _MASK, _CMYK, _YCBCR = range(7)
_PREMULTIPLIED, _STRAIGHT = 1, 2
_UNCOMPRESSED, _JPEG, _WEBP = 1, (6, 7, 33007, 34892), 50001
_GDAL_NODATA = 42113


def header(file: BinaryIO) -> Header:
    with _open(file) as tiff:
        return _describe(main_image(tiff))


def decode(file: BinaryIO, as_stored: bool = False) -> Array:
    with _open(file) as tiff:
        image = main_image(tiff)
        facts = _describe(image)
        pixels = _samples(image, facts)
        return upright(pixels if as_stored else _visible(pixels, image, facts), facts.orientation)


def encode(image: Array, has_alpha: bool, no_data: float | None = None) -> bytes:
    colours = 3 if len(image) - has_alpha == 3 else 1
    extras = ["unspecified"] * (len(image) - has_alpha - colours) + ["unassalpha"] * has_alpha
    with io.BytesIO() as file:
        tifffile.imwrite(
            file,
            interleaved(image) if len(image) > 1 else image[0],
            photometric="rgb" if colours == 3 else "minisblack",
            planarconfig="contig" if len(image) > 1 else None,
            extrasamples=extras or None,
            metadata=None,
            extratags=[] if no_data is None else [(_GDAL_NODATA, "s", 0, str(no_data), True)],
        )
        return file.getvalue()


def _open(file: BinaryIO) -> TiffFile:
    # An OME-TIFF can name other files. They stay closed, and its own name must not matter.
    return tifffile.TiffFile(file, name="image", _multifile=False)


def _describe(image: MainImage) -> Header:
    page, more_frames, band_pages = image
    kind, extras, bits = _colour_model(image), page.extrasamples, page.bitspersample
    if page.dtype is None or page.dtype.kind == "c" or kind not in range(_YCBCR + 1):
        raise unsupported("a kind of TIFF such as Lab, raw or complex")
    # The JPEG codec gives RGB, unless it gets the planes one by one.
    is_converted = kind == _YCBCR and (page.compression not in _JPEG or page.shaped[0] > 1)
    if is_converted and (bits != 8 or page.samplesperpixel != 3):
        raise unsupported("a YCbCr TIFF with extra bits or bands")
    # Writers call any fourth band alpha, but only unsigned pixels have a level for opaque.
    alpha = (
        len(extras) == 1 and extras[0] in (_PREMULTIPLIED, _STRAIGHT) and page.dtype.char in "BH"
    )
    bands = 3 if kind in (_PALETTE, _CMYK) else page.samplesperpixel - alpha
    size = int(page.imagelength), int(page.imagewidth)
    if band_pages:
        size, bands, alpha = band_pages.size, band_pages.bands, False
    dtype = "uint8" if kind == _PALETTE or page.dtype.kind == "b" else page.dtype.name
    is_shallow = isinstance(bits, int) and bits not in (8, 16) and page.dtype.char in "?BH"
    top_level = 2**bits - 1 if is_shallow else None
    other_colours = is_converted or kind not in (_GREY, _RGB, _YCBCR)
    no_data = None if other_colours else _no_data(page, dtype)
    if no_data is not None and top_level:
        no_data = int(stretched(np.array(no_data), top_level)) if no_data <= top_level else None
    return Header(
        "tiff",
        size,
        bands,
        alpha,
        dtype,
        orientation=int(page.tags.valueof("Orientation", 1)),
        more_frames=more_frames,
        indexed=kind == _PALETTE or bits == 1,
        top_level=top_level,
        other_colours=other_colours,
        palette=_colours(page).tobytes() if kind == _PALETTE else b"",
        lossy=_is_lossy(page),
        no_data=no_data,
        other_pages=bool(band_pages) or page is not page.parent.pages.first,
    )


def _colour_model(image: MainImage) -> int:
    """The palette of a page that is one of several bands only says how a viewer tints it."""
    return _GREY if image.band_pages else image.page.photometric


def _colours(page: TiffPage) -> Array:
    """The palette as `N×3` bytes. It should have 16 bits, but some writers store 8."""
    if page.colormap is None:
        raise ValueError("the TIFF lacks its palette")
    return (page.colormap.T >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8)


def _is_lossy(page: TiffPage) -> bool:
    if page.compression != _WEBP:
        return page.compression in _JPEG
    file = page.parent.filehandle
    file.seek(page.dataoffsets[0])
    return is_lossy_webp(io.BytesIO(file.read(page.databytecounts[0])))


def _no_data(page: TiffPage, dtype: str) -> float | None:
    """GDAL's tag is a text. Tifffile's own reading gives 0 for one that is absent or odd."""
    if _GDAL_NODATA not in page.tags:
        return None
    text = str(page.tags.valueof(_GDAL_NODATA))
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    if np.dtype(dtype).kind != "f":
        whole = int(text) if text.isdecimal() else value  # A float lacks digits for int64.
        return int(whole) if holds(dtype, whole) else None
    if math.isfinite(value):  # The type's lowest value is often written with too few digits.
        value = min(max(value, -largest(dtype)), largest(dtype))
    return float(np.dtype(dtype).type(value))


def _samples(image: MainImage, facts: Header) -> Array:
    """The stored values, as `H×W×C`."""
    page = image.page
    if page.compression != _UNCOMPRESSED and page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise unsupported(f"a TIFF with the compression {name}")
    if facts.no_data is not None and not facts.top_level:
        page.nodata = facts.no_data  # Tifffile fills the tiles that a sparse file omits with it.
    if image.band_pages:
        pixels = image.band_pages.read()
    else:
        pixels = np.moveaxis(samples_of(page)[:, 0], 0, 2).reshape(*facts.stored_size, -1)
    return pixels.astype(np.uint8) if pixels.dtype == bool else pixels


def _visible(pixels: Array, image: MainImage, facts: Header) -> Array:
    """Stored samples as the colours that they stand for."""
    page, kind = image.page, _colour_model(image)
    if kind == _PALETTE:
        shown = _colours(page)[pixels[..., 0].astype(np.intp)]
        return np.dstack([shown, pixels[..., 1]]) if facts.alpha else shown
    if facts.top_level:
        pixels = stretched(pixels, facts.top_level)
    white = full_scale(pixels)
    if kind == _WHITE_IS_ZERO and white > 1:
        pixels[..., 0] = white - pixels[..., 0]
    elif kind == _CMYK:
        light = (white - pixels[..., :3]) * ((white - pixels[..., 3:4]) / white)
        pixels = np.dstack([_like(pixels, light), pixels[..., 4 : 4 + facts.alpha]])
    elif kind == _YCBCR and facts.other_colours:
        stored = Image.frombytes("YCbCr", facts.stored_size[::-1], pixels.tobytes())
        pixels = np.array(stored.convert("RGB"))
    if facts.alpha and page.extrasamples[0] == _PREMULTIPLIED:
        alpha = pixels[..., -1:] / white
        pixels[..., :-1] = _like(pixels, pixels[..., :-1] / np.where(alpha > 0, alpha, 1))
    return pixels


def _like(pixels: Array, values: Array) -> Array:
    white = full_scale(pixels)
    return (values.round().clip(0, white) if white > 1 else values).astype(pixels.dtype)
