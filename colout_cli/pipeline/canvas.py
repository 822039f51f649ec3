"""Where the pixels of a batch land."""

import numpy as np
import torch

from colout_cli.errors import Unreadable
from colout_cli.ops.arrays import Array
from colout_cli.ops.normalize import cast, holds
from colout_cli.ops.pad import blank, lead, window
from colout_cli.ops.tensors import from_numpy
from colout_cli.pipeline.cutting import Drawn
from colout_cli.pipeline.device import Stage
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.recipe import BANDS, Recipe
from colout_cli.pipeline.settings import Batching


class Canvas:
    """Threads fill different positions at once. Until its tensors are taken, it is all numpy."""

    def __init__(self, batch: Batch, recipe: Recipe, batching: Batching) -> None:
        self.recipe, self.batching = recipe, batching
        self.size, self.sizes = batch.size, batch.sizes
        self.skipped: list[Unreadable] = []
        self.dtype = recipe.conversion.target
        self.offsets = lead(
            np.subtract(batch.size or batch.sizes, batch.sizes), batching.pad_side or "end"
        )
        self.filled = np.zeros(len(batch), bool)
        self.mask_parts: list[tuple[Array, Array]] = []
        self.stage: Stage | None = None
        self.pixels: Array
        if batch.size is None:
            self.pixels = np.empty(len(batch), object)
        elif recipe.device:
            uncut = recipe.prepared_sizes(batch.samples.sizes).max(axis=0).tolist()
            bands = BANDS.get(recipe.channels or "") or int(batch.samples.bands[0])
            self.stage = Stage(
                recipe.device, (len(batch), bands, *uncut), recipe.conversion.source, batch.size
            )
        else:
            filler = np.array(
                [batching.pad_value or 0], "float32" if self.dtype == "bfloat16" else self.dtype
            )
            filler = cast(filler, self.dtype)
            self.pixels = blank(
                (len(batch), recipe.bands or 1, *batch.size), filler.dtype, filler[0]
            )

    def put(self, positions: Array, drawn: Drawn) -> None:
        if self.batching.truncate:
            height, width = self.sizes[positions[0]].tolist()
            top = lead(drawn.rows.shape[1] - height, self.batching.truncate)
            left = lead(drawn.columns.shape[1] - width, self.batching.truncate)
            drawn = Drawn(
                drawn.block,
                drawn.rows[:, top : top + height],
                drawn.columns[:, left : left + width],
            )
        if self.stage:
            self.stage.put(
                positions, drawn.block.images, drawn.rows, drawn.columns, self.offsets[positions[0]]
            )
        else:
            self._place(self.pixels, positions, drawn.finished(self.recipe))
        if (masks := drawn.masks()) is not None:
            self.mask_parts.append((positions, masks))
        self.filled[positions] = True

    def images(self, kept: Array | slice) -> torch.Tensor | list[torch.Tensor]:
        if self.stage is None:
            return self._tensors(self.pixels[kept], self.dtype)
        images = self.stage.render(self.recipe.conversion, self.batching.pad_value or 0)
        return (
            images
            if isinstance(kept, slice)
            else torch.cat([images[:0], *(images[at : at + 1] for at in kept)])
        )

    def masks(self, kept: Array | slice) -> torch.Tensor | list[torch.Tensor]:
        value = self.batching.mask_filler
        wide = (masks for _, masks in self.mask_parts if masks.dtype != np.uint8)
        fit = all(holds("uint8", end) for masks in wide for end in (masks.min(), masks.max()))
        dtype = np.uint8 if fit and holds("uint8", value) else np.int64
        count = len(self.sizes)
        whole = blank((count, *self.size), dtype, value) if self.size else np.empty(count, object)
        for positions, masks in self.mask_parts:
            self._place(whole, positions, masks.astype(dtype, copy=False))
        return self._tensors(whole[kept])

    def _place(self, whole: Array, positions: Array, parts: Array) -> None:
        if self.size is None:
            for at, part in zip(positions.tolist(), parts, strict=True):
                whole[at] = part.copy()  # its own storage, in the usual order
        else:
            which = positions if len(positions) > 1 else slice(positions[0], positions[0] + 1)
            whole[which, ..., *window(self.offsets[positions[0]].tolist(), parts.shape[-2:])] = (
                parts
            )

    def _tensors(self, whole: Array, dtype: str | None = None) -> torch.Tensor | list[torch.Tensor]:
        return (
            from_numpy(whole, dtype) if self.size else [from_numpy(part, dtype) for part in whole]
        )
