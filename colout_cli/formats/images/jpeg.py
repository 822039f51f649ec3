"""JPEG, through libjpeg-turbo."""

import io
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
import simplejpeg

from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.ops.arrays import Array, interleaved, with_filler

_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _EXIF, _MULTI_PICTURE, _ADOBE = 0xDA, 0xE1, 0xE2, 0xEE
_HARMLESS = re.compile("extraneous bytes|Invalid SOS|Adobe color|subsampling", re.IGNORECASE)


def header(file: BinaryIO) -> Header:
    frame, exif, more_frames = None, None, False
    for marker, body in _segments(file):
        if marker in _FRAMES:
            frame = struct.unpack_from(">BHHB", body)
        elif marker == _EXIF and body.startswith(b"Exif\0"):
            exif = exif or body
        elif marker == _MULTI_PICTURE and body.startswith(b"MPF\0"):
            more_frames = True
    if frame is None or frame[0] != 8:
        raise ValueError("no 8-bit picture in the JPEG")
    _, height, width, components = frame
    bands = 1 if components == 1 else 3
    return Header(
        "jpeg", (height, width), bands, False, "uint8", exif_orientation(exif), more_frames
    )


def decode(file: BinaryIO) -> Array:
    facts = header(file)
    file.seek(0)
    data = file.read()
    try:
        pixels = _decode_strictly(data, facts.bands)
    except ValueError:
        pixels = _decode_despite_quirks(data, facts.bands)
    pixels = upright(pixels, facts.orientation)
    return pixels[..., : facts.bands] if pixels.ndim == 3 else pixels


def encode(image: Array, quality: int) -> bytes | bytearray:
    """With the pixels that Pillow would write. simplejpeg's encoder takes a less exact DCT."""
    if len(image) == 1:
        return imagecodecs.jpeg8_encode(interleaved(image), quality, optimize=False)
    spaces, pixels = imagecodecs.JPEG8.CS, with_filler(image)
    return imagecodecs.jpeg8_encode(
        interleaved(image) if pixels is None else pixels,
        quality,
        colorspace=spaces.RGB if pixels is None else spaces.EXT_RGBX,
        outcolorspace=spaces.YCbCr,
        subsampling="420",
        optimize=False,
    )


def _decode_strictly(data: bytes, bands: int) -> Array:
    """Raise at the decoder's first warning: nothing else tells of a missing end."""
    if bands == 3 and simplejpeg.decode_jpeg_header(data)[2] in ("CMYK", "YCCK"):
        simplejpeg.decode_jpeg(data, "CMYK")
        return _decode_with_pillow(data, bands)
    return np.asarray(simplejpeg.decode_jpeg(data, "GRAY" if bands == 1 else "RGBX"))


def _decode_despite_quirks(data: bytes, bands: int) -> Array:
    """Try again without metadata and stray bytes, whose warnings would hide a real one."""
    file, parts = io.BytesIO(data), [data[:2]]
    for marker, body in _segments(file):
        if marker < 0xE0 or marker == _ADOBE:
            parts.append(struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body)
    data = b"".join([*parts, file.read()])
    try:
        return _decode_strictly(data, bands)
    except ValueError as error:
        if not _HARMLESS.search(str(error)):
            raise
        return _decode_with_pillow(data, bands)


def _decode_with_pillow(data: bytes, bands: int) -> Array:
    from PIL.JpegImagePlugin import JpegImageFile

    return np.array(JpegImageFile(io.BytesIO(data)).convert("L" if bands == 1 else "RGB"))


def _segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each marker and its body, up to and with the first scan's header."""
    file.seek(2)
    previous = b""
    while byte := file.read(1):
        if previous == b"\xff" and 0xC0 <= byte[0] < 0xFF and not 0xD0 <= byte[0] <= 0xD9:
            yield byte[0], file.read(max(0, int.from_bytes(file.read(2)) - 2))
            if byte[0] == _SCAN:
                return
        previous = byte
    raise ValueError("the JPEG ends before its pixels")
