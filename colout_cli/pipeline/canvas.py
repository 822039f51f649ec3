"""Where the pixels of a batch land."""

import numpy as np
import torch

from colout_cli.errors import Unreadable
from colout_cli.fields import geometric_fields_of
from colout_cli.fields.field import Piece, Placement
from colout_cli.ops.arrays import Array
from colout_cli.ops.normalize import cast
from colout_cli.ops.pad import blank, part_before
from colout_cli.ops.tensors import from_numpy
from colout_cli.options.batching import Batching
from colout_cli.pipeline.device import DeviceBatch
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.process import Prepared
from colout_cli.pipeline.recipe import Recipe


class Canvas:
    """Threads fill different positions at once. Until its images are taken, it is all numpy."""

    def __init__(self, batch: Batch, recipe: Recipe, batching: Batching) -> None:
        self.recipe = recipe
        spare = np.subtract(batch.size or batch.sizes, batch.sizes)
        self.placement = Placement(
            batch.size, batch.sizes, part_before(spare, batching.padding_side), batching
        )
        self.skipped: list[Unreadable] = []
        self.filled = np.zeros(len(batch), bool)
        self._followers = geometric_fields_of(batch.samples)
        self.pieces: dict[str, list[Piece]] = {field.name: [] for field in self._followers}
        """The values of the fields that follow geometry, until the fields collate them."""
        self._pad_value = batching.image_padding
        self._pixels = self._blank(batch)

    def put(self, positions: Array, prepared: Prepared) -> None:
        prepared.check_size(self.placement.sizes[positions[0]])
        if isinstance(self._pixels, DeviceBatch):
            offset = self.placement.offsets[positions[0]]
            self._pixels.put(positions, prepared.block.images, prepared.lines, offset)
        else:
            self.placement.paste(self._pixels, positions, prepared.converted(self.recipe))
        for field in self._followers:
            if (values := prepared.values(field)) is not None:
                self.pieces[field.name].append((positions, values))
        self.filled[positions] = True

    def images(self, kept: Array | slice) -> torch.Tensor | list[torch.Tensor]:
        if isinstance(self._pixels, DeviceBatch):
            images = self._pixels.finish(self.recipe.conversion, self._pad_value)
            if isinstance(kept, slice):
                return images
            return torch.cat([images[:0], *(images[at : at + 1] for at in kept)])
        pixels, dtype = self._pixels[kept], self.recipe.dtype
        return (
            from_numpy(pixels, dtype)
            if self.placement.size
            else [from_numpy(p, dtype) for p in pixels]
        )

    def _blank(self, batch: Batch) -> Array | DeviceBatch:
        recipe, conversion = self.recipe, self.recipe.conversion
        if batch.size is None:
            return np.empty(len(batch), object)
        if recipe.device:
            uncut = recipe.prepared_sizes(batch.samples.sizes).max(axis=0).tolist()
            shape = (len(batch), recipe.most_bands(batch.samples), *uncut)
            return DeviceBatch(recipe.device, shape, conversion.source, batch.size)
        dtype = conversion.target
        filler = cast(
            np.array([self._pad_value], "float32" if dtype == "bfloat16" else dtype), dtype
        )
        return blank((len(batch), recipe.bands or 1, *batch.size), filler.dtype, filler[0])
