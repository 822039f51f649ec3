"""From samples to their pixels after ColOut."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.ops.arrays import Array
from colout_cli.ops.colout import cut, kept_count
from colout_cli.ops.normalize import Conversion
from colout_cli.pipeline.draws import lines
from colout_cli.pipeline.recipe import Recipe
from colout_cli.sources.blocks import Block, read_blocks
from colout_cli.sources.samples import Samples


class Drawn(NamedTuple):
    """A prepared block, and the lines that each of its images keeps."""

    block: Block
    rows: Array
    columns: Array

    @property
    def keeps_all(self) -> bool:
        return self.block.images.shape[2:] == (self.rows.shape[1], self.columns.shape[1])

    def images(self) -> Array:
        images = self.block.images
        return images if self.keeps_all else cut(images, self.rows, self.columns)

    def masks(self) -> Array | None:
        masks = self.block.masks
        if masks is None or self.keeps_all:
            return masks
        return cut(masks[:, None], self.rows, self.columns)[:, 0]

    def finished(self, recipe: Recipe) -> Array:
        """The images cut and converted, on the recipe's device; bfloat16 comes as int16 bits."""
        images = self.block.images
        own = images.dtype.name
        conversion = recipe.conversion if recipe.dtype else Conversion(own, own)
        if recipe.device is None:
            return conversion(self.images())
        import torch

        from colout_cli.pipeline.device import Stage

        size = (self.rows.shape[1], self.columns.shape[1])
        stage = Stage(recipe.device, images.shape, conversion.source, size)
        stage.put(np.arange(len(images)), images, self.rows, self.columns, np.zeros(2, int))
        result = stage.render(conversion).cpu()
        return (result.view(torch.int16) if result.dtype == torch.bfloat16 else result).numpy()


def draw_blocks(
    samples: Samples, recipe: Recipe, skipped: list[Unreadable] | None, streams: Array | None = None
) -> Iterator[Drawn]:
    """Read and prepare the samples, and draw their lines: by their keys, or from `streams`."""
    if recipe.shares and streams is None:
        streams = recipe.draws.per_sample(samples.keys, samples.copies)
    for stored in read_blocks(samples, skipped):
        block = recipe.prepare(stored, samples)
        count, _, *size = block.images.shape
        if recipe.shares and streams is not None:
            kept = map(kept_count, size, recipe.shares)
            yield Drawn(block, *lines(streams[block.positions], tuple(size), kept))
        else:
            yield Drawn(block, *(np.broadcast_to(np.arange(n), (count, n)) for n in size))
