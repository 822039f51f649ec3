"""From a planned batch to the dict that is saved, or handed to a training loop."""

from collections import defaultdict
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np

from colout_cli.fields import fields_of
from colout_cli.fields.planes import Placement
from colout_cli.formats.atomic import writing
from colout_cli.formats.record import Record, Skipped, as_plain, skipped_entries
from colout_cli.formats.tensors.pt_writer import PtWriter
from colout_cli.options.batching import Batching
from colout_cli.pipeline.canvas import Canvas
from colout_cli.pipeline.plan import Batch
from colout_cli.pipeline.process import draw_for, prepare_samples
from colout_cli.pipeline.recipe import Recipe
from colout_cli.runtime.batch_memory import BatchMemory
from colout_cli.runtime.workers import Workers
from colout_cli.samples.table import Samples, runs

PIXELS_PER_RUN = 1 << 21
HELD_BYTES = 1 << 25
"""So much of a batch's masks waits in memory, and any more in a file beside the output."""


@dataclass(frozen=True)
class Assembler:
    """Makes the batches of one run."""

    recipe: Recipe
    batching: Batching
    meta: dict[str, Any]
    """The run's record in its plain form, which each batch copies."""
    skip_bad: bool

    @classmethod
    def of(cls, recipe: Recipe, batching: Batching, record: Record, skip_bad: bool) -> Assembler:
        return cls(recipe, batching, as_plain(record), skip_bad)

    def in_memory(self, batch: Batch, memory: BatchMemory) -> Canvas:
        """The part of the work that needs no torch, and that another process can do."""
        return self._filled(Canvas(batch, self.recipe, self.batching, memory=memory), batch, None)

    def write(
        self, batch: Batch, path: Path, threads: Workers | None
    ) -> tuple[bool, list[Skipped]]:
        """Whether the batch was saved, which takes a readable sample, and what was left out."""
        with suppress(_NothingToSave), writing(path) as file, ExitStack() as spools:

            def new_spool() -> IO[bytes]:
                return spools.enter_context(SpooledTemporaryFile(HELD_BYTES, dir=str(path.parent)))

            writer = PtWriter(file)
            canvas = Canvas(batch, self.recipe, self.batching, writer, new_spool)
            content = self.content(batch.samples, self._filled(canvas, batch, threads))
            if not content["keys"]:
                raise _NothingToSave
            writer.finish(content)
        return bool(content["keys"]), skipped_entries(canvas.skipped)

    def _filled(self, canvas: Canvas, batch: Batch, threads: Workers | None) -> Canvas:
        recipe = self.recipe
        skipped = canvas.skipped if self.skip_bad else None
        drawn = draw_for(recipe, batch.samples)

        def fill_run(run: range) -> None:
            samples = batch.samples[run.start : run.stop] if threads else batch.samples
            own_drawn = {name: each[run.start : run.stop] for name, each in drawn.items()}
            for prepared in prepare_samples(samples, recipe, skipped, own_drawn):
                canvas.put(prepared.block.positions + run.start, prepared)

        everything = range(len(batch))
        if threads is None:
            fill_run(everything)
        else:
            spans = runs(batch.samples.sizes.prod(axis=1), PIXELS_PER_RUN, len(batch))
            list(threads.map(fill_run, (everything[span] for span in spans)))
        return canvas

    def content(self, samples: Samples, canvas: Canvas) -> dict[str, Any]:
        """The batch's entries. Its tensors are arrays, lie in the file, or are on a device."""
        fields, placement = fields_of(samples), canvas.placement
        if (kept := canvas.kept) is not None:
            samples, placement = samples[kept], placement.only(kept)
        sizes = placement.sizes
        content: dict[str, Any] = {
            "images": canvas.images(),
            "sizes": sizes.copy(),
            "offsets": placement.offsets.copy(),
            "keys": samples.output_keys(),
        }
        for field in fields:
            entries = field.collate(samples, canvas.take_pieces(field.name), placement)
            for key, value in entries.items():
                is_column = isinstance(value, np.ndarray) and value.dtype == object
                content[key] = value.tolist() if is_column else value
        if self.batching.pad_mask and placement.size:
            content["pad_mask"] = _padding_mask(placement)
        is_stacked = placement.size and len(sizes)
        share = 1 - sizes.prod(axis=1).mean() / np.prod(placement.size or 1) if is_stacked else 0
        padding = self.meta["padding"] and self.meta["padding"] | {"share": float(share)}
        skipped = self.meta["skipped"] + as_plain(skipped_entries(canvas.skipped))
        return content | {"meta": self.meta | {"padding": padding, "skipped": skipped}}


class _NothingToSave(Exception):
    pass


def _padding_mask(placement: Placement) -> Any:
    """True outside each image. Samples of one size have the same place, so they go in together."""
    planes = placement.planes("bool", True)
    by_size = defaultdict(list)
    for at, (height, width) in enumerate(placement.sizes.tolist()):
        by_size[height, width].append(at)
    for size, positions in by_size.items():
        planes.put(np.array(positions), np.broadcast_to(False, (len(positions), *size)))
    return planes.finish()
