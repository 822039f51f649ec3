"""JPEG, through libjpeg-turbo."""

import io
import re
import struct
from collections.abc import Buffer, Iterator
from typing import BinaryIO

import imagecodecs
import numpy as np
import simplejpeg
lazy from PIL.JpegImagePlugin import JpegImageFile

from colout_cli.formats.causes import CONVERT_IMAGE, Unopened, unsupported
from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.ops.arrays import Array, interleaved, rgbx_behind

_PROGRESSIVE, _LOSSLESS = 0xC2, 0xC3
_SUPPORTED = {0xC0, 0xC1, 0xC9, 0xCA, _LOSSLESS, _PROGRESSIVE}
_JPEG_LS, _SCAN, _QUANTIZATION, _ADOBE = 0xF7, 0xDA, 0xDB, 0xEE
_FRAMES = {*range(0xC0, 0xD0), _JPEG_LS} - {0xC4, 0xC8, 0xCC}
_WITH_A_BODY = frozenset(range(0xC0, 0xFF)).difference(range(0xD0, 0xDA))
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
    try:
        pixels = _decode_strictly(data, facts)
    except ValueError:
        pixels = _decode_despite_quirks(segments, data[scans:], facts)
    if _PROGRESSIVE in dict(segments):
        _check_scans(data, scans - len(segments[-1][1]) - 4, facts.bands + facts.other_colours)
    pixels = upright(pixels, facts.orientation)
    return pixels[..., : facts.bands] if pixels.ndim == 3 else pixels


def encode(image: Array, quality: int) -> Buffer:
    """It gives the pixels that Pillow would write. Simplejpeg's encoder is less exact."""
    if len(image) == 1:
        return imagecodecs.jpeg_encode(interleaved(image), quality, optimize=False)
    spaces, pixels = imagecodecs.JPEG.CS, rgbx_behind(image)
    return imagecodecs.jpeg_encode(
        interleaved(image) if pixels is None else np.ascontiguousarray(pixels),
        quality,
        colorspace=spaces.RGB if pixels is None else spaces.EXT_RGBX,
        outcolorspace=spaces.YCbCr,
        subsampling="420",
        optimize=False,
    )


def brightness_step(data: bytes) -> int:
    """The first entry of the first quantization table, which is that of a block's mean."""
    tables = (body for marker, body in _segments(io.BytesIO(data)) if marker == _QUANTIZATION)
    table = next(tables, bytes(2))
    return int.from_bytes(table[1 : 3 if table[0] >> 4 else 2])


def _decode_strictly(data: bytes, facts: Header) -> Array:
    """Raise at the decoder's first warning: nothing else tells of a missing end."""
    if facts.other_colours:
        simplejpeg.decode_jpeg(data, "CMYK")
        return _decode_with_pillow(data, facts.bands)
    return np.asarray(simplejpeg.decode_jpeg(data, "GRAY" if facts.bands == 1 else "RGBX"))


def _describe(segments: list[tuple[int, bytes]]) -> Header:
    process, frame = next((each for each in segments if each[0] in _FRAMES), (0, b""))
    bits, height, width, components = struct.unpack_from(">BHHB", frame)
    if process not in _SUPPORTED:
        raise unsupported("JPEG-LS" if process == _JPEG_LS else "a rare variant of JPEG")
    if bits != 8:
        raise unsupported(f"a {bits}-bit JPEG")
    if components not in (1, 3, 4):
        raise unsupported(f"a JPEG with {components} channels")
    if not height:
        raise unsupported("a JPEG that tells its height only after its pixels")
    exif = next((body for _, body in segments if body.startswith(b"Exif\0")), None)
    return Header(
        "jpeg",
        (height, width),
        bands=1 if components == 1 else 3,
        orientation=exif_orientation(exif),
        more_frames=any(body.startswith(b"MPF\0") for _, body in segments),
        other_colours=components == 4,
        lossy=process != _LOSSLESS,
    )


def _check_scans(data: bytes, start: int, components: int) -> None:
    """A progressive file that is cut between two scans decodes without a warning, but blurred.

    An encoder may leave coefficients out. One that starts on a coefficient usually finishes it.
    """
    unfinished, seen = 0, set[int]()
    for marker in _SCAN_OR_END.finditer(data, start):
        if marker[0] == b"\xff\xd9":
            break
        at = marker.end() + 3
        end = at + 2 * data[at - 1]
        first, last, bits = struct.unpack_from("BBB", data, end)
        starts, finishes = bits >> 4 == 0, bits & 15 == 0
        unfinished += data[at - 1] * (last - first + 1) * (starts - finishes)
        seen.update(data[at:end:2])
    if unfinished > 0 or len(seen) < components:
        raise Unopened(
            "it is a progressive JPEG without its last scans, which is not supported, since it "
            "looks the same as one that is cut off",
            f"If it looks right in a viewer, it only needs another format. {CONVERT_IMAGE}",
        )


def _decode_despite_quirks(segments: list[tuple[int, bytes]], scans: bytes, facts: Header) -> Array:
    """Try again without metadata and stray bytes, whose warnings would hide a real one."""
    needed = [(marker, body) for marker, body in segments if marker < 0xE0 or marker == _ADOBE]
    parts = [struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body for marker, body in needed]
    data = b"".join([b"\xff\xd8", *parts, scans])
    try:
        return _decode_strictly(data, facts)
    except ValueError as error:
        if not _HARMLESS.search(str(error)):
            raise
        return _decode_with_pillow(data, facts.bands)


def _decode_with_pillow(data: bytes, bands: int) -> Array:
    return np.array(JpegImageFile(io.BytesIO(data)).convert("L" if bands == 1 else "RGB"))


def _segments(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Each marker and its body, up to and with the first scan's header."""
    file.seek(2)
    while len(start := file.read(4)) == 4:
        if start[0] == 0xFF and (marker := start[1]) in _WITH_A_BODY:
            yield marker, file.read(max(0, (start[2] << 8 | start[3]) - 2))
            if marker == _SCAN:
                return
        else:  # Stray bytes can stand between the segments.
            file.seek(-3, io.SEEK_CUR)
    raise ValueError("the JPEG ends before its pixels")
