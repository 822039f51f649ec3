"""`--channels`: making images grey, RGB or RGBA."""

from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from colout_cli.errors import DataError
from colout_cli.formats.record import Record
from colout_cli.ops import channels
from colout_cli.ops.arrays import Array
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples
from colout_cli.steps.step import History, Incoming, PixelStep

BANDS = {"gray": 1, "rgb": 3, "rgba": 4}


@dataclass(frozen=True)
class Channels(PixelStep):
    name = "channels"

    to: Literal["gray", "rgb", "rgba", "bands"]
    """With `bands`, which no option asks for, images lose only their alpha."""

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return (
            None
            if settings.channels is None or settings.channels == "auto"
            else cls(settings.channels)
        )

    @classmethod
    def last_choice_in(cls, record: Record | None) -> str | None:
        """The last `--channels` that an output went through."""
        entries = reversed(record.steps if record else [])
        return next((entry.get("to") for entry in entries if entry["step"] == cls.name), None)

    def fitted(self, incoming: Incoming) -> Self:
        source, samples = incoming.source, incoming.samples
        if key := samples.first_key(~np.isin(samples.bands, (1, 3))):
            raise DataError(
                f"{key} has bands that are neither grey nor RGB, so it cannot become {self.to}.",
                "Leave out --channels to keep its bands.",
            )
        changes_count = (samples.bands + samples.alpha != BANDS.get(self.to)).any()
        if changes_count and source.record and source.record.mean:
            raise DataError(
                f"{source.path} is already normalized by channel, so it cannot become {self.to}.",
                "Leave out --channels, or start from the original source.",
            )
        return self

    def pixels(self, images: Array, alpha: bool) -> tuple[Array, bool]:
        if self.to == "rgba":
            return channels.to_rgba(images, alpha), True
        if alpha:
            images = channels.on_white(images)
        if self.to == "gray":
            return channels.to_gray(images), False
        return channels.to_rgb(images) if self.to == "rgb" else images, False

    def leaves_unchanged(self, samples: Samples) -> Array:
        return np.asarray(~samples.alpha & (samples.bands == BANDS.get(self.to, samples.bands)))

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        is_default = options.get("channels") == "auto" and "like" not in options
        return {"channels": None} if is_default else {}

    @classmethod
    def inherited(
        cls, own: Self | None, settings: Settings, reference: History, past: History
    ) -> Self | None:
        """The reference's last choice, or else what gives as many channels as the reference has."""
        if settings.channels or past.is_normalized:
            return own
        count = reference.record and reference.record.channels
        by_count = cls("gray") if count == 1 else cls("rgb") if count == 3 else None
        return next(reversed(reference.of_kind(cls)), by_count)
