"""What every image format tells of a file, and EXIF orientation."""

import warnings
from typing import BinaryIO, NamedTuple, Protocol

import numpy as np
from PIL import ExifTags, Image

from colout_cli.ops.arrays import Array


class Header(NamedTuple):
    format: str
    stored_size: tuple[int, int]
    bands: int
    """Channels, without alpha."""
    alpha: bool = False
    dtype: str = "uint8"
    orientation: int = 1
    more_frames: bool = False
    indexed: bool = False
    """Whether the file stores palette indices or single bits."""
    top_level: int | None = None
    """The stored value of white, where decoding stretches it to the dtype's."""

    @property
    def size(self) -> tuple[int, int]:
        """Height and width once upright."""
        return self.stored_size[::-1] if 5 <= self.orientation <= 8 else self.stored_size


class Codec(Protocol):
    def header(self, file: BinaryIO) -> Header: ...

    def decode(self, file: BinaryIO) -> Array:
        """Upright `H×W` or `H×W×C` pixels."""


def exif_orientation(data: bytes | None) -> int:
    """The orientation in an EXIF block; 1, as stored, if it is absent or broken."""
    if not data:
        return 1
    try:
        with warnings.catch_warnings(action="ignore"):
            exif = Image.Exif()
            exif.load(data)
            return int(exif.get(ExifTags.Base.Orientation, 1))
    except Exception:  # Pillow raises all kinds on broken EXIF
        return 1


def upright(pixels: Array, orientation: int) -> Array:
    if not 2 <= orientation <= 8:
        return pixels
    if pixels.shape[2:] == (4,) and pixels.itemsize == 1 and pixels.flags.c_contiguous:
        turned = upright(pixels.view(np.uint32)[..., 0], orientation)  # whole pixels move faster
        return turned[..., None].view(pixels.dtype)
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels.copy()
