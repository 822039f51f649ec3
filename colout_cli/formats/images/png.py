"""Reading PNG, through libpng."""

import struct
from collections.abc import Iterator
from typing import Any, BinaryIO

import imagecodecs
from isal.isal_zlib import crc32

from colout_cli.formats.causes import unsupported
from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.formats.images.others import PillowCodec
from colout_cli.ops.arrays import Array

START = b"\x89PNG\r\n\x1a\n"
PREVIEW = "colout preview"
"""The text entry that marks a preview of ours, and the format that its header then gives."""

_PREVIEW_ENTRY = f"{PREVIEW}\0".encode()
_COLOUR, _ALPHA, _PALETTE = 2, 4, 3
_CHANNELS = {0: 1, _COLOUR: 3, _PALETTE: 1, _ALPHA: 2, _COLOUR | _ALPHA: 4}
_WORTH_INFLATING = range(1 << 15, 1 << 26)
"""In bytes of pixels. Above it, the further copies would take too much memory."""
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
    pixels = imagecodecs.png_decode(_inflated(data) or data)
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


def _inflated(data: bytes) -> bytes | None:
    """The same PNG without compression, as libdeflate undoes that twice as fast as libpng.

    None where it would not pay, and for any odd file, which is left for libpng to judge.
    """
    width, height, depth, kind, is_interlaced = struct.unpack_from(">IIBBxxB", data, 16)
    size = height * (1 + -(-width * depth * _CHANNELS.get(kind, 0) // 8))
    if is_interlaced or size not in _WORTH_INFLATING:
        return None
    chunks = list(_intact_chunks(data))
    places = [at for at, (tag, _, _) in enumerate(chunks) if tag == b"IDAT"]
    if not places or chunks[-1][0] != b"IEND" or places[-1] - places[0] >= len(places):
        return None
    spans, whole = [chunks[at][1:] for at in places], memoryview(data)
    try:
        packed = b"".join(whole[start + 8 : end - 4] for start, end in spans)
        rows = imagecodecs.deflate_decode(packed, out=size)
    except imagecodecs.DeflateError:
        return None
    pixels = chunk_parts(b"IDAT", imagecodecs.deflate_encode(rows, 0))
    return b"".join([whole[: spans[0][0]], *pixels, whole[spans[-1][1] :]])


def has_right_checksums(data: bytes) -> bool:
    """Whether every chunk has its CRC, up to the last one, which decoding does not read."""
    return any(tag == b"IEND" for tag, _, _ in _intact_chunks(data))


def _intact_chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The tag, start and end of each chunk, up to the last or to one with a wrong CRC."""
    at, tag, whole = len(START), b"", memoryview(data)
    while tag != b"IEND" and (end := at + 12 + int.from_bytes(data[at : at + 4])) <= len(data):
        if crc32(whole[at + 4 : end - 4]) != int.from_bytes(data[end - 4 : end]):
            return
        yield (tag := data[at + 4 : at + 8]), at, end
        at = end


def chunk_parts(tag: bytes, body: bytes | bytearray | memoryview) -> list[Any]:
    return [len(body).to_bytes(4), tag, body, crc32(body, crc32(tag)).to_bytes(4)]
