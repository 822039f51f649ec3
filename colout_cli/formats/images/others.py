"""WebP, BMP, GIF, AVIF and PNM, through Pillow where it keeps every bit."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
lazy from PIL import Image
lazy from PIL.ImageFile import ImageFile

from colout_cli.formats.images.header import Header, exif_orientation, stretched, upright
from colout_cli.ops.arrays import Array

_WEBP_ANIMATION = 2
_DEEP_MODES = {"I": "uint16", "I;16": "uint16", "F": "float32"}
_PLUGINS = {"png": "Png", "bmp": "Bmp", "gif": "Gif", "pnm": "Ppm", "jpeg2000": "Jpeg2K"}
_IMPLIED_PALETTES: dict[tuple[str | None, str], bytes] = {
    ("GIF", "L"): bytes(level for level in range(256) for _ in "RGB"),
    ("BMP", "1"): b"\0\0\0\xff\xff\xff",
}


@dataclass(frozen=True)
class PillowCodec:
    """One Pillow plugin, called directly so that no other one ever sees the file."""

    format: str
    plugin: str

    def open(self, file: BinaryIO) -> ImageFile:
        module = import_module(f"PIL.{self.plugin}ImagePlugin")
        image: ImageFile = getattr(module, f"{self.plugin}ImageFile")(file)
        return image

    def header(self, file: BinaryIO) -> Header:
        return self._describe(self.open(file))

    def decode(self, file: BinaryIO) -> Array:
        image = self.open(file)
        facts = self._describe(image)
        return upright(self._pixels(image, facts, file), facts.orientation)

    def _describe(self, image: ImageFile) -> Header:
        return Header(
            self.format,
            (image.height, image.width),
            bands=1 if image.mode in ("1", "L", "LA", *_DEEP_MODES) else 3,
            alpha=image.has_transparency_data,
            dtype=_DEEP_MODES.get(image.mode, "uint8"),
            orientation=exif_orientation(image.info.get("exif")),
            more_frames=getattr(image, "is_animated", False),
            indexed=image.mode in ("1", "P"),
            palette=_palette_of(image),
        )

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        mode = ("L" if facts.bands == 1 else "RGB") + "A" * facts.alpha
        as_is = image.mode == mode or image.mode in _DEEP_MODES
        return np.asarray(image if as_is else image.convert(mode), facts.dtype)


class PnmCodec(PillowCodec):
    """Pillow cuts colour of over 8 bits down to 8, so those samples are read as they lie."""

    def _describe(self, image: ImageFile) -> Header:
        facts = super()._describe(image)
        arguments: Any = image.tile[0].args
        has_top = isinstance(arguments, tuple) and image.mode in ("L", "I", "RGB")
        facts = facts._replace(top_level=int(arguments[-1])) if has_top else facts
        return facts._replace(dtype="uint16") if (facts.top_level or 0) > 255 else facts

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        if (white := facts.top_level or 0) <= 255 or image.mode != "RGB":
            return super()._pixels(image, facts, file)
        file.seek(image.tile[0].offset)
        data, count = file.read(), image.height * image.width * 3
        plain = image.tile[0].codec_name == "ppm_plain"
        values = np.array(data.split()[:count], int) if plain else np.frombuffer(data, ">u2", count)
        return stretched(values, white).reshape(*facts.stored_size, 3)


class AvifCodec(PillowCodec):
    """Pillow cuts 10 and 12 bits down to 8, so imagecodecs decodes those, and they become 16."""

    def _describe(self, image: ImageFile) -> Header:
        start = _first_bytes(image)
        flags = start[start.index(b"av1C") + 6]
        facts = super()._describe(image)._replace(lossy=True)  # No header says if it is not.
        deep = facts._replace(dtype="uint16", top_level=4095 if flags & 0x20 else 1023)
        return deep if flags & 0x40 else facts

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        if not facts.top_level:
            return super()._pixels(image, facts, file)
        file.seek(0)
        stored = np.atleast_3d(imagecodecs.avif_decode(file.read(), index=0))
        if stored.shape[2] < facts.bands:  # Pillow calls grey with alpha RGBA.
            stored = stored[..., [0, 0, 0, 1]]
        return stretched(stored, facts.top_level)


class WebpCodec(PillowCodec):
    def header(self, file: BinaryIO) -> Header:
        facts = super().header(file)
        file.seek(0)
        return facts._replace(lossy=is_lossy_webp(file))

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        """Pillow decodes every file as an animation, which takes a fifth longer."""
        file.seek(0)
        data = file.read()
        if facts.alpha or (data[12:16] == b"VP8X" and data[20] & _WEBP_ANIMATION):
            return super()._pixels(image, facts, file)
        return imagecodecs.webp_decode(data, hasalpha=False)


def is_lossy_webp(file: BinaryIO) -> bool:
    """For a WebP that starts where the file stands. Lossless pixels are in a `VP8L` chunk."""
    file.seek(12, 1)
    while (tag := file.read(4)) not in (b"VP8L", b"VP8 ", b"ANMF", b""):
        length = int.from_bytes(file.read(4), "little")
        file.seek(length + length % 2, 1)
    return tag != b"VP8L"


def _palette_of(image: ImageFile) -> bytes:
    """Pillow calls a palette of rising greys, or of black and white, no palette."""
    if image.mode == "P" and image.palette:
        colours = Image.new("P", (1, 1))  # Asking `image` itself would decode its pixels.
        colours.putpalette(image.palette)
        return bytes(colours.getpalette() or ())
    return _IMPLIED_PALETTES.get((image.format, image.mode), b"")


def _first_bytes(image: ImageFile) -> bytes:
    assert image.fp is not None
    image.fp.seek(0)
    return image.fp.read(1 << 20)


def palette_indices(file: BinaryIO, facts: Header) -> Array:
    image = PillowCodec(facts.format, _PLUGINS[facts.format]).open(file)
    return upright(np.asarray(image).astype(np.uint8), facts.orientation)
