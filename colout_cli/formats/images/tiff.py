"""TIFF, with every bit and band, through tifffile."""

import io
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from colout_cli.formats.images.header import Header, upright
from colout_cli.ops.arrays import Array, full_scale, interleaved

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_PREMULTIPLIED, _STRAIGHT = 1, 2
_JPEG = (6, 7)


def header(file: BinaryIO) -> Header:
    with _open(file) as tiff:
        return _describe(tiff)


def decode(file: BinaryIO) -> Array:
    with _open(file) as tiff:
        facts, page = _describe(tiff), tiff.pages.first
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > tiff.filehandle.size:
            raise ValueError("the TIFF ends before its pixels do")
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # Planes × H × W × samples.
        pixels = np.moveaxis(planes, 0, 2).reshape(*facts.stored_size, -1)
        return upright(_visible(pixels, page, facts), facts.orientation)


def encode(image: Array, has_alpha: bool) -> bytes:
    import tifffile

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
        )
        return file.getvalue()


def _open(file: BinaryIO) -> "TiffFile":
    import tifffile

    return tifffile.TiffFile(file)


def _describe(tiff: "TiffFile") -> Header:
    page = tiff.pages.first
    kind, extras = page.photometric, page.extrasamples
    if page.dtype is None or page.dtype.kind == "c" or kind not in (0, 1, 2, 3, _CMYK, _YCBCR):
        raise NotImplementedError("it is a kind of TIFF, such as Lab or raw, that is not supported")
    # Writers call any fourth band alpha, but only unsigned pixels have a level for opaque.
    alpha = (
        len(extras) == 1 and extras[0] in (_PREMULTIPLIED, _STRAIGHT) and page.dtype.char in "BH"
    )
    bands = 3 if kind in (_PALETTE, _CMYK) else page.samplesperpixel - alpha
    dtype = "uint8" if kind == _PALETTE or page.dtype.kind == "b" else page.dtype.name
    orientation = int(page.tags.valueof("Orientation", 1))
    more_frames = tiff.pages.is_multipage or page.imagedepth > 1
    size = (int(page.imagelength), int(page.imagewidth))
    indexed, bits = kind == _PALETTE or page.bitspersample == 1, page.bitspersample
    top = 2**bits - 1 if isinstance(bits, int) and bits < 8 else None
    other = kind not in (_GREY, _RGB) and not (kind == _YCBCR and page.compression in _JPEG)
    return Header("tiff", size, bands, alpha, dtype, orientation, more_frames, indexed, top, other)


def _visible(pixels: Array, page: "TiffPage", facts: Header) -> Array:
    """Stored samples as the colours that they stand for."""
    kind = page.photometric
    if kind == _PALETTE and page.colormap is not None:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        shown = colours.astype(np.uint8)[pixels[..., 0].astype(np.intp)]
        return np.dstack([shown, pixels[..., 1]]) if facts.alpha else shown
    if isinstance(page.bitspersample, int) and page.bitspersample < 8:
        pixels = (pixels * (255 / (2**page.bitspersample - 1))).round().astype(np.uint8)
    white = full_scale(pixels)
    if kind == _WHITE_IS_ZERO and white > 1:
        pixels[..., 0] = white - pixels[..., 0]
    elif kind == _CMYK:
        light = (white - pixels[..., :3]) * ((white - pixels[..., 3:4]) / white)
        pixels = np.dstack([_like(pixels, light), pixels[..., 4 : 4 + facts.alpha]])
    elif kind == _YCBCR and page.compression not in _JPEG:  # The JPEG codec gives RGB itself.
        from PIL import Image

        stored = Image.frombytes("YCbCr", facts.stored_size[::-1], pixels.tobytes())
        pixels = np.array(stored.convert("RGB"))
    if facts.alpha and page.extrasamples[0] == _PREMULTIPLIED:
        alpha = pixels[..., -1:] / white
        pixels[..., :-1] = _like(pixels, pixels[..., :-1] / np.where(alpha > 0, alpha, 1))
    return pixels


def _like(pixels: Array, values: Array) -> Array:
    white = full_scale(pixels)
    return (values.round().clip(0, white) if white > 1 else values).astype(pixels.dtype)
