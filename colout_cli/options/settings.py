"""The options that say what happens to each sample."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from colout_cli.errors import UsageError
from colout_cli.options import values
from colout_cli.options.group import COLOUT, PIXELS, RANDOM, VALUES, Flag, OptionGroup
from colout_cli.options.values import Interpolation

ChannelChoice = Literal["auto", "gray", "rgb", "rgba"]
Preset = Literal["imagenet", "clip", "mnist", "auto"]
DtypeName = Literal["uint8", "uint16", "float32", "float16", "bfloat16"]
Format = Literal["png", "jpeg", "tiff", "pt"]

DEFAULT_P = 0.15


def _preset(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise UsageError(f'expected normalize="imagenet", or mean= and std=, got {value!r}')
    return value


@dataclass(frozen=True)
class Settings(OptionGroup):
    """A new option must default to None or False, or earlier outputs would no longer match."""

    p_row: Annotated[
        float | None,
        Flag(
            COLOUT, "Share of rows to drop, 0 to 1; 0.15 whenever ColOut runs.", "P", values.share
        ),
    ] = None
    p_col: Annotated[
        float | None, Flag(COLOUT, "Share of columns to drop, likewise.", "P", values.share)
    ] = None
    seed: Annotated[int, Flag(COLOUT, "With a sample's key, it fixes every draw.", "N")] = 0
    copies: Annotated[
        int, Flag(COLOUT, "Differently cut copies of each sample.", "N", values.count)
    ] = 1
    no_colout: Annotated[bool, Flag(COLOUT, "Drop nothing.")] = False
    random_resized_crop: Annotated[
        str | None,
        Flag(RANDOM, "Take a random part, and resize it to this.", "HxW", values.whole_size),
    ] = None
    crop_scale: Annotated[
        list[float] | None,
        Flag(RANDOM, "That part's share of the area. Default: 0.08,1.", "A,B", values.share_range),
    ] = None
    random_crop: Annotated[
        str | None, Flag(RANDOM, "Crop at a random place.", "HxW", values.whole_size)
    ] = None
    flip: Annotated[bool, Flag(RANDOM, "Mirror half of the images, left to right.")] = False
    resize: Annotated[
        str | None,
        Flag(
            PIXELS,
            "224x224: exact. 64x: height. x512: width. 256: shorter side.",
            "SIZE",
            values.any_size,
        ),
    ] = None
    max_side: Annotated[
        int | None, Flag(PIXELS, "Shrink images whose longer side exceeds N.", "N", values.count)
    ] = None
    fit: Annotated[
        int | None,
        Flag(PIXELS, "Shrink or enlarge until the longer side is N.", "N", values.count),
    ] = None
    interpolation: Annotated[
        Interpolation | None, Flag(PIXELS, "How images are resized. Default: bilinear.")
    ] = None
    crop: Annotated[
        str | None, Flag(PIXELS, "Centre crop, after resizing.", "HxW", values.whole_size)
    ] = None
    channels: Annotated[
        ChannelChoice | None,
        Flag(PIXELS, "auto, the default, gives tensors 1 channel if all images are grey, else 3."),
    ] = None
    invert: Annotated[bool, Flag(PIXELS, "Light ink on dark, for text lines.")] = False
    like: Annotated[
        Path | None,
        Flag(
            PIXELS,
            "Reuse an earlier output's classes, size, channels and values, but nothing random.",
            "OUTPUT",
        ),
    ] = None
    normalize: Annotated[
        Preset | None, Flag(VALUES, "A preset's mean and std, or the source's own.", None, _preset)
    ] = None
    mean: Annotated[
        list[float] | None,
        Flag(VALUES, "One value, or one a channel.", "M,M,M", values.number_list),
    ] = None
    std: Annotated[
        list[float] | None, Flag(VALUES, "Goes with --mean.", "S,S,S", values.number_list)
    ] = None
    dtype: Annotated[
        DtypeName | None,
        Flag(
            VALUES,
            "uint8, uint16, float32, float16 or bfloat16. "
            "Default: the source's, or float32 once normalized.",
            "TYPE",
            values.dtype_name,
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._complete_shares()
        self._check_normalization()
        if self.crop_scale and not self.random_resized_crop:
            raise UsageError("--crop-scale needs --random-resized-crop, the size to resize to.")
        if self.fit and (self.resize or self.max_side):
            other = "--resize" if self.resize else "--max-side"
            raise UsageError(f"--fit and {other} both set the size.", "Give one of them.")

    def _complete_shares(self) -> None:
        """If one share is given, the other gets its default."""
        for name, other in (("p_row", "p_col"), ("p_col", "p_row")):
            if getattr(self, name) is not None:
                if self.no_colout:
                    raise UsageError(f"{values.flag(name)} and --no-colout contradict each other.")
                if getattr(self, other) is None:
                    object.__setattr__(self, other, DEFAULT_P)

    def _check_normalization(self) -> None:
        mean, std = self.mean, self.std
        if (mean is None) != (std is None):
            raise UsageError("--mean and --std go together.", "Give both, or use --normalize.")
        if mean is not None and std is not None:
            if self.normalize:
                raise UsageError("Give --normalize, or --mean and --std, but not both.")
            if not mean or not std or (len(mean) != len(std) and min(len(mean), len(std)) != 1):
                raise UsageError(f"--mean has {len(mean)} values and --std has {len(std)}.")
            if not all(map(math.isfinite, [*mean, *std])) or min(std) <= 0:
                raise UsageError("--mean and --std must be finite, and --std above 0.")
        if (mean or self.normalize) and self.dtype in ("uint8", "uint16"):
            raise UsageError(
                f"Normalized values do not fit {self.dtype}.", "Choose a float --dtype."
            )
