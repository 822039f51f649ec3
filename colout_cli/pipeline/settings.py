"""What a user asks for. Everything here can be checked without looking at the data."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, get_args

from colout_cli.errors import UsageError

Channels = Literal["auto", "gray", "rgb", "rgba"]
Preset = Literal["imagenet", "mnist", "auto"]
Dtype = Literal["uint8", "uint16", "float32", "float16", "bfloat16"]
Order = Literal["input", "shuffle", "bucket"]
Per = Literal["sample", "batch"]
Edge = Literal["end", "start", "center"]
Format = Literal["png", "jpeg", "tiff", "pt"]

DEFAULT_P = 0.15
PRESETS = {
    "imagenet": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "mnist": ([0.1307], [0.3081]),
}
LARGEST = 1 << 31


@dataclass(frozen=True)
class Settings:
    """What happens to each sample."""

    p_row: float | None = None
    p_col: float | None = None
    colout: bool | None = None
    """Whether ColOut runs when neither share is given."""
    seed: int = 0
    copies: int = 1
    resize: str | None = None
    max_side: int | None = None
    crop: str | None = None
    channels: Channels | None = None
    invert: bool = False
    normalize: Preset | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    like: Path | None = None
    dtype: Dtype | None = None

    def __post_init__(self) -> None:
        _check_choices(self, channels=Channels, normalize=Preset, dtype=Dtype)
        _check_counts(self, "copies", "max_side")
        for name, p in (("p_row", self.p_row), ("p_col", self.p_col)):
            if p is not None and not 0 <= p <= 1:
                raise UsageError(f"{flag(name)} must be from 0 to 1, got {p}.")
            if p is not None and self.colout is False:
                raise UsageError(f"{flag(name)} and --no-colout contradict each other.")
        if self.resize is not None and not re.fullmatch(r"[1-9]\d{0,8}", self.resize):
            parse_size(self.resize, "resize", "224x224, 64x, x512 or 256")
        if self.crop is not None:
            crop_size(self.crop)
        self._check_normalization()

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

    @property
    def shares(self) -> tuple[float, float] | None:
        """The shares of rows and columns to drop, if ColOut runs."""
        if self.p_row is None and self.p_col is None and not (self.colout and self.like is None):
            return None
        p_row, p_col = (DEFAULT_P if p is None else float(str(p)) for p in (self.p_row, self.p_col))
        return p_row, p_col


@dataclass(frozen=True)
class Batching:
    """How samples go together."""

    batch_size: int | None = None
    max_pixels: int | None = None
    pad: bool = False
    pad_value: float | None = None
    mask_pad_value: int | None = None
    pad_side: Edge | None = None
    pad_multiple: int | None = None
    pad_to: str | None = None
    truncate: Edge | None = None
    pad_mask: bool = False
    order: Order | None = None
    widest_first: bool = False
    drop_last: bool = False
    per: Per = "sample"

    def __post_init__(self) -> None:
        _check_choices(self, pad_side=Edge, truncate=Edge, order=Order, per=Per)
        _check_counts(self, "batch_size", "pad_multiple")
        if self.max_pixels is not None and not 0 < self.max_pixels < LARGEST**2:
            raise UsageError(f"--max-pixels must be at least 1, got {self.max_pixels}.")
        if self.mask_pad_value is not None and abs(self.mask_pad_value) >= LARGEST:
            raise UsageError(f"--mask-pad-value {self.mask_pad_value} is too large for a class id.")
        if any(length % (self.pad_multiple or 1) for length in self.fixed_size):
            raise UsageError(f"--pad-to {self.pad_to} is no multiple of {self.pad_multiple}.")
        if self.truncate and not self.pad_to:
            raise UsageError("--truncate needs --pad-to, the size to cut to.")
        if self.drop_last and (self.max_pixels or not self.batch_size):
            raise UsageError("--drop-last needs batches of one length: --batch-size, alone.")

    @property
    def pads(self) -> bool:
        given = (getattr(self, f.name) for f in fields(self) if f.name.startswith("pad"))
        return any(value is not None and value is not False for value in given)

    @property
    def mask_filler(self) -> int:
        return 255 if self.mask_pad_value is None else self.mask_pad_value

    @property
    def is_single(self) -> bool:
        return self.batch_size is None and self.max_pixels is None

    @property
    def fixed_size(self) -> tuple[int, int]:
        """`--pad-to`, with 0 for a free axis."""
        return (
            (0, 0)
            if self.pad_to is None
            else parse_size(self.pad_to, "pad_to", "64x512, 64x or x512")
        )


def parse_size(text: str, option: str, examples: str) -> tuple[int, int]:
    """`HxW`, with 0 for a side that is left out."""
    match = re.fullmatch(r"([1-9]\d{0,8})?[xX×]([1-9]\d{0,8})?", text)
    if not match or not any(match.groups()):
        raise UsageError(f"{flag(option)} {text} is not a size.", f"Write it like {examples}.")
    return int(match[1] or 0), int(match[2] or 0)


def crop_size(text: str) -> tuple[int, int]:
    size = parse_size(f"{text}x{text}" if text.isdecimal() else text, "crop", "224x224")
    if not all(size):
        raise UsageError(f"--crop {text} lacks a side.", "Write it like 224x224.")
    return size


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _check_choices(settings: object, **choices: object) -> None:
    for name, kind in choices.items():
        if (value := getattr(settings, name)) not in (None, *get_args(kind)):
            raise UsageError(
                f"{flag(name)} must be one of {', '.join(get_args(kind))}, got {value!r}."
            )


def _check_counts(settings: object, *names: str) -> None:
    for name in names:
        value = getattr(settings, name)
        if value is not None and not (hasattr(value, "__index__") and 0 < value < LARGEST):
            raise UsageError(f"{flag(name)} must be a whole number from 1 to 2³¹, got {value!r}.")
