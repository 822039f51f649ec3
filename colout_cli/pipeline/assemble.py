"""From a planned batch to the dict that is saved, or handed to a training loop."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from colout_cli.fields import fields_of
from colout_cli.formats.record import Record, Skipped, as_plain, skipped_entries
from colout_cli.ops.arrays import Array
from colout_cli.ops.pad import padding_mask
from colout_cli.ops.tensors import as_tensor, from_numpy
from colout_cli.options.batching import Batching
from colout_cli.pipeline.canvas import Canvas
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.process import prepare_samples, random_streams
from colout_cli.pipeline.recipe import Recipe
from colout_cli.runtime.workers import Workers
from colout_cli.samples.table import Samples, runs

PIXELS_PER_RUN = 1 << 21


@dataclass(frozen=True)
class Assembler:
    """Makes the batches of one run."""

    recipe: Recipe
    batching: Batching
    meta: dict[str, Any]
    """The run's record in its plain form, which each batch copies."""
    skip_bad: bool

    @classmethod
    def of(cls, recipe: Recipe, batching: Batching, record: Record, skip_bad: bool) -> "Assembler":
        return cls(recipe, batching, as_plain(record), skip_bad)

    def __call__(self, batch: Batch, threads: Workers | None = None) -> dict[str, Any]:
        """The batch's content. It lacks the samples that `skipped_in` finds in it."""
        return self.finish(batch.samples, self.fill(batch, threads))

    def fill(self, batch: Batch, threads: Workers | None = None) -> Canvas:
        """The part of the work that is done on the CPU, an image at a time."""
        recipe, canvas = self.recipe, Canvas(batch, self.recipe, self.batching)
        skipped = canvas.skipped if self.skip_bad else None
        streams = random_streams(recipe, batch.samples)

        def fill_run(run: range) -> None:
            samples = batch.samples[run.start : run.stop] if threads else batch.samples
            own_streams = {name: each[run.start : run.stop] for name, each in streams.items()}
            for prepared in prepare_samples(samples, recipe, skipped, own_streams):
                canvas.put(prepared.block.positions + run.start, prepared)

        everything = range(len(batch))
        if threads is None:
            fill_run(everything)
        else:
            spans = runs(batch.samples.sizes.prod(axis=1), PIXELS_PER_RUN, len(batch))
            list(threads.map(fill_run, (everything[span] for span in spans)))
        return canvas

    def finish(self, samples: Samples, canvas: Canvas) -> dict[str, Any]:
        """The part of the work that makes tensors, and that a device may do."""
        placement = canvas.placement
        kept = canvas.filled.nonzero()[0] if canvas.skipped else slice(None)
        sizes, offsets = placement.sizes[kept], placement.offsets[kept]
        content: dict[str, Any] = {
            "images": canvas.images(kept),
            "sizes": torch.tensor(sizes),
            "offsets": torch.tensor(offsets),
            "keys": samples[kept].output_keys(),
        }
        for field in fields_of(samples):
            entries = field.collate(samples, canvas.pieces.get(field.name, []), placement)
            content |= {key: _for_torch(values[kept]) for key, values in entries.items()}
        if self.batching.pad_mask and placement.size:
            content["pad_mask"] = from_numpy(padding_mask(placement.size, sizes, offsets))
        is_stacked = placement.size and len(sizes)
        share = 1 - sizes.prod(axis=1).mean() / np.prod(placement.size or 1) if is_stacked else 0
        padding = self.meta["padding"] and self.meta["padding"] | {"share": float(share)}
        skipped = self.meta["skipped"] + as_plain(skipped_entries(canvas.skipped))
        return content | {"meta": self.meta | {"padding": padding, "skipped": skipped}}


def skipped_in(content: dict[str, Any]) -> list[Skipped]:
    return [Skipped(**entry) for entry in content["meta"]["skipped"]]


def to_device(content: dict[str, Any], device: str) -> dict[str, Any]:
    def moved(value: Any) -> Any:
        if isinstance(value, list) and value and isinstance(value[0], torch.Tensor):
            return list(map(moved, value))
        return value.to(device) if isinstance(value, torch.Tensor) else value

    return {key: moved(value) for key, value in content.items()}


def _for_torch(values: Array) -> Any:
    """Numbers become one tensor, and a column of objects becomes a list."""
    return list(map(as_tensor, values)) if values.dtype == object else as_tensor(values)
