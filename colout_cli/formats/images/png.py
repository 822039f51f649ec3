"""Reading PNG, through libpng."""

import struct
from typing import BinaryIO

import imagecodecs

from colout_cli.formats.causes import unsupported
from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.formats.images.others import PillowCodec
from colout_cli.ops.arrays import Array

START = b"\x89PNG\r\n\x1a\n"
PREVIEW = "colout preview"
"""The text entry that marks a preview of ours, and the format that its header then gives."""

_PREVIEW_ENTRY = f"{PREVIEW}\0".encode()
_COLOUR, _ALPHA, _PALETTE = 2, 4, 3
LONGEST_FOR_LIBPNG = 1_000_000


def header(file: BinaryIO) -> Header:
    tag, width, height, depth, kind = struct.unpack(">12x4sIIBB7x", file.read(33))
    if tag != b"IHDR":
        raise ValueError("the PNG has no header")
    name, alpha, exif, animated, palette = "png", bool(kind & _ALPHA), None, False, b""
    while len(start := file.read(8)) == 8 and (tag := start[4:]) != b"IEND":
        length = int.from_bytes(start[:4])
        body = file.read(min(length, 1 << 20)) if tag in (b"eXIf", b"tEXt", b"PLTE") else b""
        exif = body if tag == b"eXIf" else exif
        palette = body if tag == b"PLTE" and kind == _PALETTE else palette
        name = PREVIEW if body.startswith(_PREVIEW_ENTRY) else name
        alpha |= tag == b"tRNS" and (kind == _PALETTE or length == (6 if kind & _COLOUR else 2))
        animated |= tag == b"acTL"
        file.seek(length - len(body) + 4, 1)
    bands = 3 if kind & _COLOUR else 1
    dtype = "uint16" if depth == 16 else "uint8"
    indexed = kind == _PALETTE or depth == 1
    orientation, top = exif_orientation(exif), 2**depth - 1 if depth < 8 else None
    size = height, width
    return Header(
        name, size, bands, alpha, dtype, orientation, animated, indexed, top, False, palette
    )


def decode(file: BinaryIO) -> Array:
    data = file.read()
    if max(struct.unpack_from(">II", data, 16)) > LONGEST_FOR_LIBPNG:
        return _decode_long(file)
    pixels = imagecodecs.png_decode(data)
    if b"eXIf" not in data:
        return pixels
    file.seek(0)
    return upright(pixels, header(file).orientation)


def _decode_long(file: BinaryIO) -> Array:
    """Pillow has no limit on a side, but keeps 16 bits only for plain grey."""
    file.seek(0)
    facts = header(file)
    if facts.dtype != "uint8" and facts.bands + facts.alpha > 1:
        kind = f"a 16-bit PNG with several channels and a side over {LONGEST_FOR_LIBPNG:,} pixels"
        raise unsupported(kind, "Convert it to TIFF.")
    file.seek(0)
    return PillowCodec("png", "Png").decode(file)


def has_right_checksums(data: bytes) -> bool:
    """Whether every chunk has its CRC, up to the last one, which decoding does not read."""
    at = len(START)
    while (end := at + 8 + int.from_bytes(data[at : at + 4])) + 4 <= len(data):
        if imagecodecs.deflate_crc32(data[at + 4 : end]) != int.from_bytes(data[end : end + 4]):
            return False
        if data[at + 4 : at + 8] == b"IEND":
            return True
        at = end + 4
    return False
