"""From a planned batch to the dict that is saved, or handed to a training loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from colout_cli.formats.schema import Record
from colout_cli.ops.pad import padding_mask
from colout_cli.ops.tensors import from_numpy
from colout_cli.pipeline.canvas import Canvas
from colout_cli.pipeline.cutting import draw_blocks
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.recipe import Recipe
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
        return self.finish(batch.samples, self.fill(batch, threads))

    def fill(self, batch: Batch, threads: Workers | None = None) -> Canvas:
        """The part of the work that is done on the CPU, an image at a time."""
        recipe, canvas = self.recipe, Canvas(batch, self.recipe, self.batching)
        skipped = canvas.skipped if self.skip_bad else None
        shared = recipe.draws.per_batch(batch.samples.names()) if recipe.per == "batch" else None

        def fill_run(run: range) -> None:
            samples = batch.samples[run.start : run.stop] if threads else batch.samples
            streams = None if shared is None else shared.repeat(len(run))
            for drawn in draw_blocks(samples, recipe, skipped, streams):
                canvas.put(drawn.block.positions + run.start, drawn)

        everything = range(len(batch))
        if threads is None:
            fill_run(everything)
        else:
            spans = runs(batch.samples.sizes.prod(axis=1), PIXELS_A_RUN, len(batch))
            list(threads.map(fill_run, (everything[span] for span in spans)))
        return canvas

    def finish(self, samples: Samples, canvas: Canvas) -> dict[str, Any]:
        kept = canvas.filled.nonzero()[0] if canvas.skipped else slice(None)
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
        left_out = self.record["skipped"] + skipped_entries(canvas.skipped)
        return content | {"meta": self.record | {"padding": padding, "skipped": left_out}}


def to_device(content: dict[str, Any], device: str) -> dict[str, Any]:
    return {k: v.to(device) if isinstance(v, torch.Tensor) else v for k, v in content.items()}
