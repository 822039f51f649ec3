"""JPEG 2000. imagecodecs gives every bit and band, and Pillow works out 8-bit colours."""

import io
import struct
from collections.abc import Iterator
from typing import BinaryIO

import imagecodecs

from colout_cli.formats.causes import unsupported
from colout_cli.formats.images.header import Header, stretched
from colout_cli.formats.images.others import PillowCodec
from colout_cli.ops.arrays import Array

_PILLOW = PillowCodec("jpeg2000", "Jpeg2K")
_CODESTREAM = b"\xff\x4f\xff\x51"
_CODING_STYLE = b"\xff\x52"
_CMYK, _LAB, _GREY = (number.to_bytes(4) for number in (12, 14, 17))
_OPACITIES = {1, 2}
_MOST_FOR_PILLOW = 4


def header(file: BinaryIO) -> Header:
    return _describe(file)[0]


def decode(file: BinaryIO) -> Array:
    facts, is_for_pillow = _describe(file)
    file.seek(0)
    if is_for_pillow:
        return _PILLOW.decode(file)
    try:
        pixels = imagecodecs.jpeg2k_decode(file.read(), planar=False)
    except NotImplementedError:
        raise unsupported("a JPEG 2000 whose bands differ in size or depth") from None
    return stretched(pixels, facts.top_level) if facts.top_level else pixels


def _describe(file: BinaryIO) -> tuple[Header, bool]:
    """The header, and whether Pillow is to decode the file."""
    boxes = dict(_header_boxes(file))
    sizes = _segment(file)
    right, bottom, left, top, count, depth = struct.unpack_from(">2x4I16xHB", sizes)
    while (marker := file.read(2)) not in (_CODING_STYLE, b""):
        _segment(file)
    lossy = bool(marker) and _segment(file)[9] == 0  # This is the irreversible 9-7 wavelet.
    signed, bits = depth >> 7, (depth & 127) + 1
    # Pillow goes by the count alone, so it would take a satellite's infrared for alpha.
    space, is_even = boxes.get(b"colr", b"")[3:7], count in (2, 4)
    if space == _LAB:
        raise unsupported("a JPEG 2000 in Lab colours")
    alpha = is_even and not signed and _may_have_alpha(boxes)
    has_other_bands = (is_even and not alpha and space != _CMYK) or (count > 2 and space == _GREY)
    has_colours = count <= _MOST_FOR_PILLOW and not has_other_bands
    file.seek(0)
    size = bottom - top, right - left
    facts = _PILLOW.header(file) if has_colours else Header("jpeg2000", size, count - alpha, alpha)
    width = 8 if bits <= 8 else 16 if bits <= 16 else 32
    is_stretched = not signed and bits < width <= 16 and not facts.indexed
    facts = facts._replace(
        dtype=f"{'' if signed else 'u'}int{width}",
        top_level=2**bits - 1 if is_stretched else None,
        lossy=lossy,
    )
    has_one_depth = len(set(sizes[36::3])) == 1
    return facts, has_colours and has_one_depth and facts.dtype == "uint8" and not is_stretched


def _may_have_alpha(boxes: dict[bytes, bytes]) -> bool:
    """A JP2 file declares its alpha. A bare codestream has no boxes to do that in."""
    channels = struct.iter_unpack(">2xH2x", boxes.get(b"cdef", b"")[2:])
    return not boxes or any(kind in _OPACITIES for (kind,) in channels)


def _header_boxes(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The boxes that describe the image. The file is left after the codestream's first markers."""
    while (start := file.read(4)) != _CODESTREAM:
        kind, length = _box(start, file)
        if kind == b"jp2c":
            continue
        if length < 0:
            raise ValueError("the JPEG 2000 has no codestream")
        if kind != b"jp2h":
            file.seek(length, 1)
            continue
        inside = io.BytesIO(file.read(length))
        while start := inside.read(4):
            kind, length = _box(start, inside)
            yield kind, inside.read(max(0, length))


def _box(start: bytes, file: BinaryIO) -> tuple[bytes, int]:
    """The kind of the box whose first four bytes are `start`, and the length of its body."""
    length, kind = struct.unpack(">I4s", start + file.read(4))
    return kind, int.from_bytes(file.read(8)) - 16 if length == 1 else length - 8


def _segment(file: BinaryIO) -> bytes:
    return file.read(max(0, int.from_bytes(file.read(2)) - 2))
