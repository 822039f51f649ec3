"""PNG, through libpng."""

import struct
from typing import BinaryIO

import imagecodecs

from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.ops.arrays import Array, interleaved

START = b"\x89PNG\r\n\x1a\n"
PREVIEW = "colout preview"
"""The text entry that marks a preview of ours, and the format that its header then gives."""

_COLOUR, _ALPHA, _PALETTE = 2, 4, 3


def header(file: BinaryIO) -> Header:
    tag, width, height, depth, kind = struct.unpack(">12x4sIIBB7x", file.read(33))
    if tag != b"IHDR":
        raise ValueError("the PNG has no header")
    name, alpha, exif, animated = "png", bool(kind & _ALPHA), None, False
    while len(start := file.read(8)) == 8 and (tag := start[4:]) != b"IEND":
        length = int.from_bytes(start[:4])
        body = file.read(min(length, 1 << 20)) if tag in (b"eXIf", b"tEXt") else b""
        exif = body if tag == b"eXIf" else exif
        name = PREVIEW if body.startswith(f"{PREVIEW}\0".encode()) else name
        alpha |= tag == b"tRNS" and (kind == _PALETTE or length == (6 if kind & _COLOUR else 2))
        animated |= tag == b"acTL"
        file.seek(length - len(body) + 4, 1)
    bands = 3 if kind & _COLOUR else 1
    dtype = "uint16" if depth == 16 else "uint8"
    indexed = kind == _PALETTE or depth == 1
    orientation, top = exif_orientation(exif), 2**depth - 1 if depth < 8 else None
    return Header(name, (height, width), bands, alpha, dtype, orientation, animated, indexed, top)


def decode(file: BinaryIO) -> Array:
    data = file.read()
    pixels = imagecodecs.png_decode(data)
    if b"eXIf" not in data:
        return pixels
    file.seek(0)
    return upright(pixels, header(file).orientation)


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


def encode(image: Array) -> bytes | bytearray:
    # Paeth with run lengths comes within a tenth of Pillow's size in a ninth of its time.
    # Icon-sized grey images are smaller unfiltered.
    options = imagecodecs.PNG
    predictor = options.FILTER.NONE if image.size <= 32 * 32 else options.FILTER.PAETH
    return imagecodecs.png_encode(
        interleaved(image), 1, strategy=options.STRATEGY.RLE, filter=predictor
    )
