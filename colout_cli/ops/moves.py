"""The ways in which a step can move pixels. Images, masks and coordinates all follow one move."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.colout import cut
from colout_cli.ops.resize import resize, resize_nearest
from colout_cli.options.values import Interpolation


class Move(Protocol):
    @property
    def size(self) -> Size:
        """The height and width afterwards."""

    def images(self, images: Array) -> Array:
        """Move `N×C×H×W` pixels."""

    def masks(self, masks: Array) -> Array:
        """Move `N×H×W` class ids, without mixing them."""

    def points(self, index: int, points: Array) -> Array:
        """Move `…×2` pairs of y and x in image `index`. The image's top left corner is 0, 0."""


class Resample(NamedTuple):
    """Stretches images, or a part of each, to another size."""

    before: Size
    size: Size
    interpolation: Interpolation = "bilinear"
    parts: Sequence[Window] = ()
    """For each image, the part that is stretched. By default, that is all of it."""

    def images(self, images: Array) -> Array:
        return self.by_part(lambda part: resize(images[part], self.size, self.interpolation))

    def masks(self, masks: Array) -> Array:
        return self.by_part(lambda part: resize_nearest(masks[part], self.size))

    def points(self, index: int, points: Array) -> Array:
        part = self.parts[index] if self.parts else None
        inside = part.points(index, points) if part else points
        return np.asarray(inside * np.divide(self.size, part.size if part else self.before))

    def by_part(self, resized: Callable[[tuple[Any, ...]], Array]) -> Array:
        """Call `resized` with each part's index in an `N×…×H×W` array, and join the results."""
        if not self.parts:
            return resized((slice(None),))
        results = [
            resized((slice(at, at + 1), ..., part.rows, part.columns))
            for at, part in enumerate(self.parts)
        ]
        return results[0] if len(results) == 1 else np.concatenate(results)


class Window(NamedTuple):
    """Keeps the same rectangle of every image. That takes no copy."""

    top: int
    left: int
    size: Size

    @property
    def rows(self) -> slice:
        return slice(self.top, self.top + self.size[0])

    @property
    def columns(self) -> slice:
        return slice(self.left, self.left + self.size[1])

    def images(self, images: Array) -> Array:
        return images[..., self.rows, self.columns]

    def masks(self, masks: Array) -> Array:
        return self.images(masks)

    def points(self, index: int, points: Array) -> Array:
        return np.asarray((points - (self.top, self.left)).clip(0, self.size))


class Lines(NamedTuple):
    """Keeps some rows and columns of each image, in rising order or, to mirror it, in falling."""

    rows: Array
    """`N×H`, for the new height."""
    columns: Array

    @classmethod
    def all_of(cls, images: Array) -> Lines:
        """The move that changes nothing."""
        count, _, height, width = images.shape
        return cls(*(np.broadcast_to(np.arange(n), (count, n)) for n in (height, width)))

    @classmethod
    def windows(cls, corners: Array, size: Size) -> Lines:
        """A rectangle of `size` for each image, given the `N×2` tops and lefts."""
        return cls(corners[:, :1] + np.arange(size[0]), corners[:, 1:] + np.arange(size[1]))

    @property
    def size(self) -> Size:
        return self.rows.shape[1], self.columns.shape[1]

    def keeps_all(self, images: Array) -> bool:
        """Whether it leaves these images as they are."""
        if self.size != images.shape[2:]:
            return False
        return not any(self.rows[:, 0].tolist() + self.columns[:, 0].tolist())  # None is mirrored.

    def then(self, move: Lines | Window) -> Lines:
        """One move that does this one and then the other, so that pixels are copied only once."""
        if isinstance(move, Window):
            return Lines(self.rows[:, move.rows], self.columns[:, move.columns])
        return Lines(*(np.take_along_axis(*pair, 1) for pair in zip(self, move, strict=True)))

    def images(self, images: Array) -> Array:
        return cut(images, self.rows, self.columns)

    def masks(self, masks: Array) -> Array:
        return self.images(masks[:, None])[:, 0]

    def points(self, index: int, points: Array) -> Array:
        moved = [_along(lines[index], points[..., axis]) for axis, lines in enumerate(self)]
        return np.stack(moved, axis=-1)


def _along(kept: Array, places: Array) -> Array:
    """A place moves to the length of the kept lines that lie before it."""
    is_mirrored = kept[0] > kept[-1]
    rising = kept[::-1] if is_mirrored else kept
    last_begun = (rising.searchsorted(places, "right") - 1).clip(0)
    moved = last_begun + (places - rising[last_begun]).clip(0, 1)
    return np.asarray(len(kept) - moved if is_mirrored else moved)
