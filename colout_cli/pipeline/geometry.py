"""The sizes that resizing and cropping give, known before any pixel is read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from colout_cli.ops.arrays import Array
from colout_cli.pipeline.settings import crop_size, parse_size

KINDS = ("resize", "max_side", "crop")


@dataclass(frozen=True)
class Reshape:
    kind: str
    size: str

    @cached_property
    def _lengths(self) -> tuple[int, int]:
        return (
            crop_size(self.size) if self.kind == "crop" else parse_size(self.size, self.kind, "64x")
        )

    def __call__(self, sizes: Array) -> Array:
        """New `N×2` sizes. A free side keeps the aspect and rounds down, as in torchvision."""
        if self.kind == "max_side":
            side = sizes.max(axis=1)
            return _scaled(sizes, np.minimum(side, int(self.size)), side)
        if self.kind == "resize" and self.size.isdecimal():
            return _scaled(sizes, np.array([int(self.size)]), sizes.min(axis=1))
        height, width = self._lengths
        if height and width:
            return np.full_like(sizes, (height, width))
        return _scaled(sizes, np.array([height or width]), sizes[:, 0 if height else 1])


def _scaled(sizes: Array, wanted: Array, present: Array) -> Array:
    return np.asarray(np.maximum(sizes * wanted[:, None] // np.maximum(present, 1)[:, None], 1))
