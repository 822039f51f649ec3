"""Image files, from bytes or from an open file. The content picks the decoder.

Pixels come upright, and at their own depth.
"""

import io
import re
from collections.abc import Callable
from typing import BinaryIO, TypeVar

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.causes import why_unreadable, wrong_kind_of_file
from colout_cli.formats.images import jpeg, others, png, tiff
from colout_cli.formats.images.header import Codec, Header
from colout_cli.formats.images.quiet import IS_READING
from colout_cli.ops.arrays import Array, full_scale

__all__ = ["ENCODINGS", "Header", "decode_header", "decode_image", "decode_mask", "encode"]

SUFFIXES = frozenset(
    [
        ".jpg",
        ".jpeg",
        ".jpe",
        ".jfif",
        ".mpo",
        ".png",
        ".apng",
        ".tif",
        ".tiff",
        ".webp",
        ".bmp",
        ".gif",
        ".avif",
        ".pbm",
        ".pgm",
        ".ppm",
        ".pnm",
        ".jp2",
        ".j2k",
        ".jpx",
        ".jpf",
        ".j2c",
    ]
)
ENCODINGS = {"jpeg": (".jpg", ".jpeg"), "png": (".png",), "tiff": (".tif", ".tiff")}
"""What can be written, and the suffixes that fit it."""

_SIGNATURES: dict[bytes, Codec] = {
    rb"\xff\xd8\xff": jpeg,
    rb"\x89PNG": png,
    rb"II[*+]\x00|MM\x00[*+]": tiff,
    rb"RIFF....WEBP": others.PillowCodec("webp", "WebP"),
    rb"BM": others.PillowCodec("bmp", "Bmp"),
    rb"GIF8[79]a": others.PillowCodec("gif", "Gif"),
    rb"....ftyp(avi[fs]|m[is]f1.*avi[fs])": others.AvifCodec("avif", "Avif"),
    rb"P[1-6f]\s": others.PnmCodec("pnm", "Ppm"),
    rb"....jP  |\xff\x4f\xff\x51": others.Jpeg2000Codec("jpeg2000", "Jpeg2K"),
}
_CODECS = [(re.compile(signature, re.DOTALL), codec) for signature, codec in _SIGNATURES.items()]
SIGNATURE_BYTES = 64
T = TypeVar("T")


def is_image(start: bytes) -> bool:
    return any(signature.match(start) for signature, _ in _CODECS)


def is_image_name(name: str) -> bool:
    return bool(split_suffix(name)[1])


def split_suffix(name: str) -> tuple[str, str]:
    """A name without its image suffix, and that suffix. Other suffixes stay in the name."""
    stem, dot, suffix = name.rpartition(".")
    return (stem, dot + suffix) if dot + suffix.lower() in SUFFIXES else (name, "")


def decode_header(file: BinaryIO, name: str) -> Header:
    """The size, channels and depth that `decode_image` will give. Errors call the file `name`."""
    return _with_codec(file, name, lambda codec, file: codec.header(file))


def decode_image(data: bytes, name: str) -> Array:
    """The first frame as `C×H×W`. Alpha, if there is any, is the last channel."""
    # Closing frees the bytes, which a decoder's reference cycles would keep for long.
    with io.BytesIO(data) as file:
        return _with_codec(file, name, lambda codec, file: _channels_first(codec.decode(file)))


def decode_mask(data: bytes, name: str) -> Array:
    """`H×W` class ids: a palette's indices, or grey values."""

    def decode(codec: Codec, file: BinaryIO) -> Array:
        header = codec.header(file)
        file.seek(0)
        if header.indexed:
            return others.palette_indices(file, header)
        ids: Array = _channels_first(codec.decode(file))[0]
        if header.top_level:
            return np.rint(ids * (header.top_level / full_scale(ids))).astype(ids.dtype)
        if ids.dtype.kind == "f" and not (np.isfinite(ids) & (ids == ids.round())).all():
            raise ValueError("it holds values that are not whole numbers")
        return ids.astype(np.int64) if ids.dtype.kind == "f" else ids

    with io.BytesIO(data) as file:
        return _with_codec(file, name, decode)


def encode(image: Array, encoding: str, has_alpha: bool, quality: int) -> bytes | bytearray:
    """A `C×H×W` image as a file's content."""
    if encoding == "jpeg":
        return jpeg.encode(image, quality)
    return png.encode(image) if encoding == "png" else tiff.encode(image, has_alpha)


def _with_codec(file: BinaryIO, name: str, use: Callable[[Codec, BinaryIO], T]) -> T:
    """Call `use` with the codec that the file's first bytes ask for."""
    token = IS_READING.set(True)
    try:
        start = file.read(SIGNATURE_BYTES)
        file.seek(0)
        for signature, codec in _CODECS:
            if signature.match(start):
                return use(codec, file)
        cause = wrong_kind_of_file(start) or "it is not in an image format that colout reads"
    except (MemoryError, Warning):  # A caller can have warnings raised, which are no damage.
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged input.
        cause = why_unreadable(error)
    finally:
        IS_READING.reset(token)
    raise Unreadable(name, cause)


def _channels_first(pixels: Array) -> Array:
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
