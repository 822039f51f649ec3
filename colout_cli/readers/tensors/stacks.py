"""The images of one tensor file, and reading rows of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.formats.tensors.tree import Tensor, node_at
from colout_cli.ops.arrays import SMALL_IMAGE, Array
from colout_cli.ops.pad import window
from colout_cli.readers.tensors.axes import as_nchw, infer_axes
from colout_cli.samples.blocks import FULL_BLOCK

VALUES_AT_A_TIME = 1 << 19


@dataclass(frozen=True, eq=False)
class Stack:
    """Where in a file the images lie. It holds no pixels, so it travels to workers cheaply."""

    path: Path
    file_name: str
    """The file's path in its source."""
    name: str
    """The name of the images in the file: a tensor, a list of images, or a list of pairs."""
    axes: str | None
    """Such as `NHWC`. None leaves it to the shape of each image in a list."""
    masks: str | None = None
    """The name of the masks in the file."""
    padded: bool = False
    narrowed: bool = False
    """Whether int64 values stand for 8-bit pixels."""

    def read(self, tree: Any, rows: Array) -> Iterator[tuple[slice, Array, Array | None]]:
        """Runs of `rows` from the file's content, as `N×C×H×W` images and `N×H×W` masks."""
        images = node_at(tree, self.name)
        masks = node_at(tree, self.masks) if self.masks else None
        if isinstance(images, list) or self.padded:
            for at, row in enumerate(rows.tolist()):
                yield slice(at, at + 1), *self._read_one(tree, images, masks, row)
            return
        whole = as_nchw(images.raw, self.axes or "NCHW")
        whole_masks: Any = masks and masks.raw.reshape(len(whole), *whole.shape[2:])
        step = max(1, VALUES_AT_A_TIME // whole[0].size)
        for start in range(0, len(rows), step):
            run = slice(start, start + step)
            which = _index(rows[run], whole[0, 0].size > SMALL_IMAGE)
            yield run, self._pixels(images, whole[which]), masks and _ids(masks, whole_masks[which])

    def item(self, entry: Any) -> tuple[Tensor, Array]:
        """An entry of a list, and its `1×C×H×W` view."""
        tensor = entry[0] if isinstance(entry, list) else entry
        return tensor, as_nchw(tensor.raw, infer_axes(tensor.shape, self.axes, None))

    def _read_one(self, tree: Any, images: Any, masks: Any, row: int) -> tuple[Array, Array | None]:
        if isinstance(images, list):
            tensor, pixels = self.item(images[row])
            mask = masks and _ids(masks[row], masks[row].raw.reshape(1, *pixels.shape[2:]))
            return self._pixels(tensor, pixels), mask
        box = (slice(row, row + 1), ..., *window(tree["offsets"].raw[row], tree["sizes"].raw[row]))
        return self._pixels(images, images.raw[box]), masks and _ids(masks, masks.raw[box])

    def _pixels(self, tensor: Tensor, part: Array) -> Array:
        if tensor.dtype == "bool":
            return part * np.uint8(255)
        return part.astype(np.uint8) if self.narrowed else tensor.numbers(part)

    def dtype(self, tensor: Tensor) -> str:
        """The type of the pixels that `read` gives, although bfloat16 comes as float32."""
        if self.narrowed or tensor.dtype == "bool":
            return "uint8"
        return "float32" if tensor.dtype.startswith(("float8", "q")) else tensor.dtype


def _ids(tensor: Tensor, part: Array) -> Array:
    """The ids as a copy, since masks are held until their batch is whole."""
    return part.astype(np.uint8) if tensor.dtype == "bool" else np.array(tensor.numbers(part))


def _index(rows: Array, large: bool) -> Array | slice:
    """Consecutive rows need no copy, but those that will wait must not keep their file mapped."""
    is_run = (large or len(rows) >= FULL_BLOCK) and (np.diff(rows) == 1).all()
    return slice(rows[0], rows[-1] + 1) if is_run else rows
