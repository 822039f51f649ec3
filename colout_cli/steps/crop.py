"""`--crop`: the middle of each image."""

from typing import Self

import numpy as np

from colout_cli.errors import DataError
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.moves import Move, Window
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.steps.step import Incoming, SizedStep


class Crop(SizedStep):
    name = "crop"

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.crop) if settings.crop else None

    def fitted(self, incoming: Incoming) -> Self:
        too_small = np.asarray((incoming.sizes < self.sizes(incoming.sizes)).any(axis=1))
        if key := incoming.samples.first_key(too_small):
            height, width = incoming.sizes[too_small][0]
            raise DataError(
                f"{key} is {height}x{width}, smaller than --crop {self.size}.",
                "Crop less, or enlarge the images first with --resize.",
            )
        return self

    def sizes(self, sizes: Array) -> Array:
        single, height, width = self.lengths
        return np.full_like(sizes, (single or height, single or width))

    def move(self, size: Size, streams: Array) -> Move:
        height, width = self.size_after(size)
        # Python rounds halves to the even side, and so does torchvision's centre crop.
        return Window(round((size[0] - height) / 2), round((size[1] - width) / 2), (height, width))
