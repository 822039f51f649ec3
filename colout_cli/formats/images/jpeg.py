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
from colout_cli.ops.arrays import Array, interleaved, rgbx_behind

_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _SCAN, _ADOBE = 0xC2, 0xDA, 0xEE
_SCAN_OR_END = re.compile(b"\xff[\xda\xd9]")
_HARMLESS = re.compile("extraneous bytes|Invalid SOS|Adobe color|subsampling", re.IGNORECASE)
"""Warnings of libjpeg that mean no lost pixels. Its API gives them no code, only this text."""


def header(file: BinaryIO) -> Header:
    return _describe(list(_segments(file)))


def decode(file: BinaryIO) -> Array:
    segments = list(_segments(file))
    facts, scans = _describe(segments), file.tell()
    file.seek(0)
    data = file.read()
    if frame := dict(segments).get(_PROGRESSIVE):
        _check_scans(data, scans - len(segments[-1][1]) - 4, components=frame[5])
    try:
        pixels = _decode_strictly(data, facts.bands)
    except ValueError:
        pixels = _decode_despite_quirks(segments, data[scans:], facts.bands)
    pixels = upright(pixels, facts.orientation)
    return pixels[..., : facts.bands] if pixels.ndim == 3 else pixels


def encode(image: Array, quality: int) -> bytes | bytearray:
    """It gives the pixels that Pillow would write. Simplejpeg's encoder is less exact."""
    if len(image) == 1:
        return imagecodecs.jpeg8_encode(interleaved(image), quality, optimize=False)
    spaces, pixels = imagecodecs.JPEG8.CS, rgbx_behind(image)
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


def _describe(segments: list[tuple[int, bytes]]) -> Header:
    frame = next((body for marker, body in segments if marker in _FRAMES), b"")
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    if bits != 8:
        raise NotImplementedError(f"it is a {bits}-bit JPEG, which is not supported")
    exif = next((body for _, body in segments if body.startswith(b"Exif\0")), None)
    return Header(
        "jpeg",
        (height, width),
        bands=1 if components == 1 else 3,
        orientation=exif_orientation(exif),
        more_frames=any(body.startswith(b"MPF\0") for _, body in segments),
        other_colours=components not in (1, 3),
    )


def _check_scans(data: bytes, start: int, components: int) -> None:
    """A progressive file that is cut between two scans decodes without a warning, but blurred."""
    finished = 0
    for marker in _SCAN_OR_END.finditer(data, start):
        if marker[0] == b"\xff\xd9":
            break
        count = data[marker.end() + 2]
        first, last, bits = struct.unpack_from("BBB", data, marker.end() + 3 + 2 * count)
        finished += count * (last - first + 1) * (bits & 15 == 0)
    if finished < 64 * components:
        raise ValueError("the progressive JPEG lacks its last scans")


def _decode_despite_quirks(segments: list[tuple[int, bytes]], scans: bytes, bands: int) -> Array:
    """Try again without metadata and stray bytes, whose warnings would hide a real one."""
    needed = [(marker, body) for marker, body in segments if marker < 0xE0 or marker == _ADOBE]
    parts = [struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in needed]
    data = b"".join([b"\xff\xd8", *parts, scans])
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
