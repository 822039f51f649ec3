"""The options that say how a source is read."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from colout_cli.errors import UsageError
from colout_cli.options.group import READING, Flag, OptionGroup

AXIS_ORDERS = ("NCHW", "NHWC", "NHW", "CHW", "HWC", "HW")
MAX_IMAGE_PIXELS = 250_000_000


def _axes(name: str, value: Any) -> str:
    """An order of axes in capitals, or the shape of a flattened image with a small `x`."""
    text = str(value)
    if not text or text.upper() in AXIS_ORDERS:
        return text.upper()
    if re.fullmatch(r"([1-9]\d*x){1,2}[1-9]\d*", text.lower()):
        return text.lower()
    raise UsageError(
        f"--layout {text} is not a layout.",
        f"Give one of {', '.join(AXIS_ORDERS)}, or the shape of a flattened row, like 1x28x28.",
    )


@dataclass(frozen=True)
class ReadOptions(OptionGroup):
    labels: Annotated[
        Path | None, Flag(READING, "A CSV or JSONL table of file_name and label or text.", "FILE")
    ] = None
    masks: Annotated[
        Path | None, Flag(READING, "Segmentation masks, named like the images.", "DIR")
    ] = None
    tensor: Annotated[str | None, Flag(READING, "The part of a tensor file to use.", "NAME")] = None
    layout: Annotated[
        str | None,
        Flag(
            READING,
            "NCHW, NHWC, NHW, CHW, HWC, HW, or a flat row's shape, like 1x28x28.",
            "AXES",
            _axes,
        ),
    ] = None
    max_image_pixels: Annotated[int, Flag(READING, "Refuse larger images.", "N", least=1)] = (
        MAX_IMAGE_PIXELS
    )
