"""From a planned batch to the dict that is saved, or handed to a training loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from colout_cli.errors import Unreadable
from colout_cli.formats.schema import Record
from colout_cli.ops.arrays import Array
from colout_cli.ops.normalize import cast, holds
from colout_cli.ops.pad import blank, lead, padding_mask, window
from colout_cli.ops.tensors import from_numpy
from colout_cli.pipeline.cutting import Drawn, draw_blocks
from colout_cli.pipeline.device import Stage
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.recipe import BANDS, Recipe
from colout_cli.pipeline.record import skipped_entries
from colout_cli.pipeline.settings import Batching
from colout_cli.runtime.workers import Workers
from colout_cli.sources.samples import Samples, Source, runs

PIXELS_A_RUN = 1 << 21


@dataclass(frozen=True)
class Assembler:
    """What all batches of a run share."""

    recipe: Recipe
    batching: Batching
    record: Record
    has_labels: bool
    has_texts: bool
    skip_bad: bool

    @classmethod
    def of(
        cls, source: Source, recipe: Recipe, batching: Batching, record: Record, skip_bad: bool
    ) -> "Assembler":
        return cls(
            recipe, batching, record, bool(source.labelled_by), source.samples.has_texts, skip_bad
        )

    def __call__(self, batch: Batch, threads: Workers | None = None) -> dict[str, Any]:
        """The batch's content, which lacks the samples in its `meta["skipped"]`."""
        canvas = _Canvas(batch, self.recipe, self.batching)
        skipped: list[Unreadable] = []
        shared = (
            self.recipe.draws.per_batch(batch.samples.names())
            if self.recipe.per == "batch"
            else None
        )

        def fill(run: range) -> None:
            samples = batch.samples[run.start : run.stop] if threads else batch.samples
            streams = None if shared is None else shared.repeat(len(run))
            for drawn in draw_blocks(
                samples, self.recipe, skipped if self.skip_bad else None, streams
            ):
                canvas.put(drawn.block.positions + run.start, drawn)

        everything = range(len(batch))
        if threads is None:
            fill(everything)
        else:
            spans = runs(batch.samples.sizes.prod(axis=1), PIXELS_A_RUN, len(batch))
            list(threads.map(fill, (everything[span] for span in spans)))
        return self._content(batch.samples, canvas, skipped)

    def _content(
        self, samples: Samples, canvas: "_Canvas", skipped: list[Unreadable]
    ) -> dict[str, Any]:
        kept = canvas.filled.nonzero()[0] if skipped else slice(None)
        samples, sizes, offsets = samples[kept], canvas.sizes[kept], canvas.offsets[kept]
        content: dict[str, Any] = {
            "images": canvas.images(kept),
            "sizes": torch.tensor(sizes),
            "offsets": torch.tensor(offsets),
            "keys": samples.names(),
        }
        if self.has_labels:
            content["labels"] = torch.tensor(samples.labels)
        if self.has_texts:
            content["texts"] = samples.texts.tolist()
        if canvas.mask_parts:
            content["masks"] = canvas.masks(kept)
        if self.batching.pad_mask and canvas.size:
            content["pad_mask"] = from_numpy(padding_mask(canvas.size, sizes, offsets))
        share = (
            1 - sizes.prod(axis=1).mean() / np.prod(canvas.size)
            if canvas.size and len(sizes)
            else 0
        )
        padding = self.record["padding"] and self.record["padding"] | {"share": float(share)}
        left_out = self.record["skipped"] + skipped_entries(skipped)
        return content | {"meta": self.record | {"padding": padding, "skipped": left_out}}


class _Canvas:
    """Where the samples of a batch land. Threads fill different positions at once."""

    def __init__(self, batch: Batch, recipe: Recipe, batching: Batching) -> None:
        self.recipe, self.batching, self.size, self.sizes = (
            recipe,
            batching,
            batch.size,
            batch.sizes,
        )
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


def to_device(content: dict[str, Any], device: str) -> dict[str, Any]:
    return {k: v.to(device) if isinstance(v, torch.Tensor) else v for k, v in content.items()}
