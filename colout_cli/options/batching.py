"""The options that say how samples are put together into batches."""

from dataclasses import dataclass
from typing import Annotated, Literal

from colout_cli.errors import UsageError
from colout_cli.options import values
from colout_cli.options.group import BATCHES, COLOUT, PADDING, Flag, OptionGroup
from colout_cli.options.values import LARGEST_COUNT, Side

Order = Literal["input", "shuffle", "bucket"]
Per = Literal["sample", "batch"]

DEFAULT_MASK_PAD_VALUE = 255
PADDING_OPTIONS = ("pad", "pad_value", "pad_side", "pad_multiple", "pad_to", "pad_mask")
"""Giving any of these turns padding on."""


@dataclass(frozen=True)
class Batching(OptionGroup):
    batch_size: Annotated[
        int | None, Flag(BATCHES, "Write a folder of batches of N samples.", "N", values.count)
    ] = None
    max_pixels: Annotated[
        int | None, Flag(BATCHES, "Write batches of at most this padded N·H·W.", "N")
    ] = None
    order: Annotated[
        Order | None, Flag(BATCHES, "Default: input for one batch, bucket for several.")
    ] = None
    widest_first: Annotated[bool, Flag(BATCHES, "Sort each batch by width.")] = False
    drop_last: Annotated[bool, Flag(BATCHES, "Leave out a short last batch.")] = False
    per: Annotated[Per, Flag(COLOUT, "batch: all images of a batch lose the same lines.")] = (
        "sample"
    )
    pad: Annotated[
        bool, Flag(PADDING, "Pad to the batch's largest size. Every --pad-… option implies it.")
    ] = False
    pad_value: Annotated[float | None, Flag(PADDING, "In the output's units. Default: 0.", "X")] = (
        None
    )
    mask_pad_value: Annotated[int | None, Flag(PADDING, "Default: 255.", "ID")] = None
    pad_side: Annotated[Side | None, Flag(PADDING, "Default: end, the bottom and right.")] = None
    pad_multiple: Annotated[
        int | None, Flag(PADDING, "Round the size up to a multiple of N.", "N", values.count)
    ] = None
    pad_to: Annotated[
        str | None,
        Flag(PADDING, "One fixed size; 64x or x512 fix one axis.", "HxW", values.size_by_axis),
    ] = None
    truncate: Annotated[
        Side | None,
        Flag(PADDING, "What to cut from images over --pad-to; center keeps the middle."),
    ] = None
    pad_mask: Annotated[bool, Flag(PADDING, "Also store where the padding is.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_pixels is not None and not 0 < self.max_pixels < LARGEST_COUNT**2:
            raise UsageError(f"--max-pixels must be at least 1, got {self.max_pixels}.")
        if self.mask_pad_value is not None and abs(self.mask_pad_value) >= LARGEST_COUNT:
            raise UsageError(f"--mask-pad-value {self.mask_pad_value} is too large for a class id.")
        if any(length % (self.pad_multiple or 1) for length in self.fixed_size):
            raise UsageError(f"--pad-to {self.pad_to} is no multiple of {self.pad_multiple}.")
        if self.truncate and not self.pad_to:
            raise UsageError("--truncate needs --pad-to, the size to cut to.")
        if self.drop_last and (self.max_pixels or not self.batch_size):
            raise UsageError("--drop-last needs batches of one length: --batch-size, alone.")

    @property
    def pads(self) -> bool:
        given = (getattr(self, name) for name in PADDING_OPTIONS)
        return any(value is not None and value is not False for value in given)

    @property
    def padding_side(self) -> Side:
        return self.pad_side or "end"

    @property
    def image_padding(self) -> float:
        """The value that images are padded with."""
        return self.pad_value or 0.0

    @property
    def mask_padding(self) -> int:
        """The value that masks are padded with."""
        return DEFAULT_MASK_PAD_VALUE if self.mask_pad_value is None else self.mask_pad_value

    @property
    def is_single(self) -> bool:
        """Whether all samples go into one batch."""
        return self.batch_size is None and self.max_pixels is None

    @property
    def fixed_size(self) -> tuple[int, int]:
        """The height and width of `--pad-to`, with 0 for an axis that is free."""
        return (0, 0) if self.pad_to is None else values.parse_size("pad_to", self.pad_to)[1:]
