"""What a user can say about how a source is read."""

import re
from dataclasses import dataclass
from pathlib import Path

from colout_cli.errors import UsageError

LAYOUTS = ("NCHW", "NHWC", "NHW", "CHW", "HWC", "HW")
MAX_IMAGE_PIXELS = 250_000_000


@dataclass(frozen=True)
class ReadOptions:
    labels: Path | None = None
    masks: Path | None = None
    tensor: str | None = None
    layout: str | None = None
    max_image_pixels: int = MAX_IMAGE_PIXELS

    def __post_init__(self) -> None:
        layout = self.layout
        if (
            layout
            and layout.upper() not in LAYOUTS
            and not re.fullmatch(r"(?i)([1-9]\d*x){1,2}[1-9]\d*", layout)
        ):
            raise UsageError(
                f"--layout {layout} is not a layout.",
                f"Give one of {', '.join(LAYOUTS)}, or the shape of a flattened row, like 1x28x28.",
            )
