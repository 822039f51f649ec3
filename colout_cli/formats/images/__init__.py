"""Image files, from bytes or from an open file. The content picks the decoder.

Pixels come upright, and at their own depth.
"""

import io
import re
from collections.abc import Buffer, Callable
from typing import BinaryIO

from colout_cli.formats.causes import CONVERT_IMAGE, explained, unknown_format
from colout_cli.formats.images import jpeg, jpeg2000, others, png, png_writer, tiff
from colout_cli.formats.images.header import Codec, Header, unstretched
from colout_cli.formats.images.quiet import IS_READING
from colout_cli.ops.arrays import Array

__all__ = ["ENCODINGS", "Header", "decode_header", "decode_image", "decode_stored", "encode"]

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
    rb"RIFF....WEBP": others.WebpCodec("webp", "WebP"),
    rb"BM.{13}\0\0\0": others.PillowCodec("bmp", "Bmp"),
    rb"GIF8[79]a": others.PillowCodec("gif", "Gif"),
    rb"....ftyp(avi[fs]|m[is]f1.*avi[fs])": others.AvifCodec("avif", "Avif"),
    rb"P[1-6f]\s": others.PnmCodec("pnm", "Ppm"),
    rb"....jP  |\xff\x4f\xff\x51": jpeg2000,
}
_CODECS = [(re.compile(signature, re.DOTALL), codec) for signature, codec in _SIGNATURES.items()]
SIGNATURE_BYTES = 64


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


def decode_stored(data: bytes, name: str) -> tuple[Header, Array]:
    """Like `decode_image`, but with the numbers that the file stores, such as palette indices."""

    def decode(codec: Codec, file: BinaryIO) -> tuple[Header, Array]:
        header = codec.header(file)
        file.seek(0)
        if codec is tiff:
            values = tiff.decode(file, as_stored=True)
        elif header.indexed:
            values = others.palette_indices(file, header)
        else:
            values = codec.decode(file)
            values = unstretched(values, header.top_level) if header.top_level else values
        return header, _channels_first(values)

    with io.BytesIO(data) as file:
        return _with_codec(file, name, decode)


def encode(
    image: Array, encoding: str, has_alpha: bool, quality: int, no_data: float | None = None
) -> Buffer:
    """A `C×H×W` image as a file's content. Only a TIFF can declare a `no_data` value."""
    if encoding == "jpeg":
        return jpeg.encode(image, quality)
    return png_writer.encode(image) if encoding == "png" else tiff.encode(image, has_alpha, no_data)


def _with_codec[T](file: BinaryIO, name: str, use: Callable[[Codec, BinaryIO], T]) -> T:
    """Call `use` with the codec that the file's first bytes ask for."""
    token = IS_READING.set(True)
    try:
        start = file.read(SIGNATURE_BYTES)
        file.seek(0)
        for signature, codec in _CODECS:
            if signature.match(start):
                return use(codec, file)
        cause = "it is not in an image format that colout supports"
        failure = unknown_format(file, name, cause, CONVERT_IMAGE)
    except MemoryError, Warning:  # A caller can have warnings raised, which are no damage.
        raise
    except Exception as error:  # Decoders raise all kinds of errors on damaged input.
        failure = explained(error, name, CONVERT_IMAGE)
    finally:
        IS_READING.reset(token)
    raise failure


def _channels_first(pixels: Array) -> Array:
    return pixels[None] if pixels.ndim == 2 else pixels.transpose(2, 0, 1)
