"""Where the pixels of a batch land."""

from collections.abc import Callable
from typing import IO, Any

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.fields import geometric_fields_of
from colout_cli.fields.pieces import Pieces
from colout_cli.fields.planes import Placement, Planes
from colout_cli.formats.tensors.pt_writer import PtWriter
from colout_cli.ops.arrays import Array
from colout_cli.ops.pad import part_before
from colout_cli.options.batching import Batching
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.process import Prepared
from colout_cli.pipeline.recipe import Recipe
from colout_cli.runtime.batch_memory import BatchMemory
lazy from colout_cli.pipeline.device import DeviceBatch


class Canvas:
    """Threads fill different positions at once. It lies in memory, or in a `file`."""

    def __init__(
        self,
        batch: Batch,
        recipe: Recipe,
        batching: Batching,
        file: PtWriter | None = None,
        new_spool: Callable[[], IO[bytes]] | None = None,
        memory: BatchMemory | None = None,
    ) -> None:
        """`new_spool` opens a temporary file, for the values of a field that follows geometry."""
        self.recipe = recipe
        offsets = part_before(
            np.subtract(batch.size or batch.sizes, batch.sizes), batching.padding_side
        )
        self.placement = Placement(batch.size, batch.sizes, offsets, batching, file, memory)
        self.skipped: list[Unreadable] = []
        self._filled = np.zeros(len(batch), bool)
        self._followers = geometric_fields_of(batch.samples)
        self._pieces = {
            field.name: Pieces(new_spool() if new_spool else None) for field in self._followers
        }
        self._planes: Planes | None = None
        self._on_device: DeviceBatch | None = None
        if recipe.device and not file:  # The batch is to stay there, so it is padded there too.
            self._on_device = self._for_device(batch, recipe.device)
        else:
            dtype, bands = recipe.conversion.target, recipe.bands or 1
            self._planes = self.placement.planes(dtype, batching.image_padding, (bands,))

    def put(self, positions: Array, prepared: Prepared) -> None:
        prepared.check_size(self.placement.sizes[positions[0]])
        if self._on_device:
            offset = self.placement.offsets[positions[0]]
            self._on_device.put(positions, prepared.block.images, prepared.lines, offset)
        elif self._planes and (place := self._planes.place(positions)) is not None:
            self.recipe.conversion.into(place, prepared.images())
        elif self._planes:
            self._planes.put(positions, prepared.converted(self.recipe))
        for field in self._followers:
            if (values := prepared.values(field)) is not None:
                self._pieces[field.name].append(positions, values)
        self._filled[positions] = True

    @property
    def kept(self) -> Array | None:
        """The positions of the samples that could be read, or None if that is all of them."""
        return self._filled.nonzero()[0] if self.skipped else None

    def images(self) -> Any:
        if self._planes:
            return self._planes.finish(self.kept)
        assert self._on_device
        padding = self.placement.batching.image_padding
        return self._on_device.finish(self.recipe.conversion, padding, self.kept)

    def take_pieces(self, name: str) -> Pieces:
        """The values of a field, at the positions that they have among the kept samples."""
        pieces = self._pieces.pop(name, Pieces())
        if self.skipped:
            pieces.renumber(self._filled.cumsum() - 1)
        return pieces

    def _for_device(self, batch: Batch, device: str) -> DeviceBatch:
        assert batch.size is not None
        recipe = self.recipe
        uncut = recipe.prepared_sizes(batch.samples.sizes).max(axis=0).tolist()
        shape = (len(batch), recipe.most_bands(batch.samples), *uncut)
        return DeviceBatch(device, shape, recipe.conversion.source, batch.size)
