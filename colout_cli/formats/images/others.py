"""WebP, BMP, GIF, AVIF, PNM and JPEG 2000, through Pillow where it keeps every bit."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, BinaryIO

import imagecodecs
import numpy as np

from colout_cli.formats.images.header import Header, exif_orientation, upright
from colout_cli.ops.arrays import Array

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

_DEEP_MODES = {"I": "uint16", "I;16": "uint16", "F": "float32"}
_PLUGINS = {"png": "Png", "tiff": "Tiff", "bmp": "Bmp", "gif": "Gif", "pnm": "Ppm"}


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
        return np.asarray(np.rint(values * (65535 / white)), np.uint16).reshape(
            *facts.stored_size, 3
        )


class AvifCodec(PillowCodec):
    """Pillow cuts 10 and 12 bits down to 8, so imagecodecs decodes those, and they become 16."""

    def _describe(self, image: ImageFile) -> Header:
        start = _first_bytes(image)
        flags = start[start.index(b"av1C") + 6]
        facts = super()._describe(image)
        deep = facts._replace(dtype="uint16", top_level=4095 if flags & 0x20 else 1023)
        return deep if flags & 0x40 else facts

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        if not facts.top_level:
            return super()._pixels(image, facts, file)
        file.seek(0)
        stored = np.atleast_3d(imagecodecs.avif_decode(file.read(), index=0))
        if stored.shape[2] < facts.bands:  # Older Pillows call grey files RGB.
            stored = stored[..., [0, 0, 0, *range(1, stored.shape[2])]]
        return np.asarray(np.rint(stored * (65535 / facts.top_level)), np.uint16)


class Jpeg2000Codec(PillowCodec):
    """Pillow cuts colour of over 8 bits down to 8, so imagecodecs decodes deep files."""

    def _describe(self, image: ImageFile) -> Header:
        start = _first_bytes(image)
        depth = start[start.index(b"\xff\x4f\xff\x51") + 42]  # The first component's Ssiz.
        signed, bits = depth >> 7, (depth & 127) + 1
        width = 8 if bits <= 8 else 16 if bits <= 16 else 32
        return super()._describe(image)._replace(dtype=f"{'' if signed else 'u'}int{width}")

    def _pixels(self, image: ImageFile, facts: Header, file: BinaryIO) -> Array:
        if facts.dtype == "uint8":
            return super()._pixels(image, facts, file)
        file.seek(0)
        return imagecodecs.jpeg2k_decode(file.read())


def _first_bytes(image: ImageFile) -> bytes:
    assert image.fp is not None
    image.fp.seek(0)
    return image.fp.read(1 << 20)


def palette_indices(file: BinaryIO, facts: Header) -> Array:
    image = PillowCodec(facts.format, _PLUGINS.get(facts.format, "Jpeg2K")).open(file)
    ids = np.asarray(image).astype(np.uint8)
    return ids if facts.format == "tiff" else upright(ids, facts.orientation)  # Pillow turns it.
