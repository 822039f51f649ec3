"""The sizes that resizing and cropping give, known before any pixel is read."""

from dataclasses import dataclass

import numpy as np

from colout_cli.ops.arrays import Array
from colout_cli.pipeline.settings import crop_size, parse_size

KINDS = ("resize", "max_side", "crop")


@dataclass(frozen=True)
class Reshape:
    kind: str
    height: int = 0
    width: int = 0
    side: int = 0
    """The shorter side for `resize`, and the longer for `max_side`. 0 is whatever is not given."""

    @classmethod
    def of(cls, kind: str, size: object) -> "Reshape":
        text = str(size)
        if kind == "crop":
            return cls(kind, *crop_size(text))
        if text.isdecimal() and int(text):
            return cls(kind, side=int(text))
        return cls(kind, *parse_size(text, kind, "224x224, 64x, x512 or 256"))

    @property
    def size(self) -> str:
        return str(self.side or f"{self.height or ''}x{self.width or ''}")

    def __call__(self, sizes: Array) -> Array:
        """New `N×2` sizes. A free side keeps the aspect and rounds down, as in torchvision."""
        if self.kind == "max_side":
            side = sizes.max(axis=1)
            return _scaled(sizes, np.minimum(side, self.side), side)
        if self.side:
            return _scaled(sizes, np.array([self.side]), sizes.min(axis=1))
        height, width = self.height, self.width
        if height and width:
            return np.full_like(sizes, (height, width))
        return _scaled(sizes, np.array([height or width]), sizes[:, 0 if height else 1])


def _scaled(sizes: Array, wanted: Array, present: Array) -> Array:
    return np.asarray(np.maximum(sizes * wanted[:, None] // np.maximum(present, 1)[:, None], 1))
