"""`--invert`: light ink on dark."""

from typing import Self

import numpy as np

from colout_cli.errors import DataError
from colout_cli.ops.arrays import FULL_SCALE, Array
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.steps.step import History, Incoming, PixelStep


class Invert(PixelStep):
    name = "invert"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls() if settings.invert else None

    def fitted(self, incoming: Incoming) -> Self:
        samples = incoming.samples
        if key := samples.first_key(~np.isin(samples.dtypes, list(FULL_SCALE))):
            raise DataError(
                f"--invert needs 8- or 16-bit pixels, and {key} has none.", "Leave out --invert."
            )
        return self

    def pixels(self, images: Array, alpha: bool) -> tuple[Array, bool]:
        inverted: Array = ~images
        if alpha:
            inverted[:, -1] = images[:, -1]
        return inverted, alpha

    @classmethod
    def inherited(
        cls, own: Self | None, settings: Settings, reference: History, past: History
    ) -> Self | None:
        """Two inversions undo each other, so only an odd difference calls for one."""
        is_due = (len(reference.of_kind(cls)) - len(past.of_kind(cls))) % 2
        return own or (cls() if is_due else None)
