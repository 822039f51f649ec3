"""`colout preview`."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngImageFile, PngInfo

from colout_cli.errors import Unreadable, UsageError
from colout_cli.formats.atomic import writing
from colout_cli.formats.images.png import PREVIEW
from colout_cli.formats.record import Record, StoredFingerprint, as_plain, as_typed, skipped_entries
from colout_cli.jobs.damage import check_image
from colout_cli.jobs.file_output import FileOutput
from colout_cli.jobs.fingerprint import OutputOptions
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import Destination, Product, Written, produce
from colout_cli.jobs.summary import Planned, Summary
from colout_cli.layout.splits import is_for_training
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.record import record_for
from colout_cli.pipeline.resolve import notes_on_train_only
from colout_cli.reports.sheet import draw_sheet
from colout_cli.reports.tiles import make_tiles


def preview(job: Job, count: int) -> Summary:
    if job.output.suffix.lower() != ".png":
        raise UsageError(f"A preview is a PNG file, and -o {job.output} is not named like one.")
    return produce(_Preview(*job.resolved(uniform=False), count))


class _Preview(Product):
    def __init__(self, job: Job, recipe: Recipe, count: int) -> None:
        self.job, self.fingerprint = job, job.fingerprint(recipe, OutputOptions({"count": count}))
        readable = job.source.samples.readable.nonzero()[0]
        spread = np.linspace(0, len(readable) - 1, min(count, len(readable))).round().astype(int)
        samples = job.source.samples[readable[spread]]
        sizes = recipe.final_sizes(samples.sizes)
        has_other_splits = not is_for_training(samples.splits).all()
        notes = notes_on_train_only(recipe.steps, 1) if has_other_splits else []
        self.planned = Planned("preview", recipe, samples, sizes, files=1, bytes=0, notes=notes)

    def destination(self) -> Destination:
        return FileOutput(self.job, self.fingerprint, self._stored_record, _is_intact)

    def record(self) -> Record:
        return record_for("preview", self.job.source, self.planned.recipe)

    def write(self, path: Path, intact: set[str], record: Record) -> Iterable[Written]:
        source, planned = self.job.source, self.planned
        skipped: list[Unreadable] = []
        on_error = skipped if self.job.run.skip_bad else None
        if tiles := make_tiles(source, planned.samples, planned.recipe, on_error):
            title = f"{source.path}  ·  {len(tiles)} of {source.samples.readable.sum():,} samples"
            info = PngInfo()
            info.add_text(PREVIEW, json.dumps(as_plain(self.fingerprint.stored)))
            with writing(path) as file:
                draw_sheet(title, tiles).save(file, "PNG", pnginfo=info, compress_level=3)
        return [Written(path.stat().st_size if tiles else 0, skipped_entries(skipped), [])]

    def _stored_record(self, path: Path) -> Record | None:
        """A preview stores only its fingerprint. If that matches, the rest is as planned."""
        with suppress(OSError, SyntaxError, KeyError, ValueError), PngImageFile(path) as image:
            fingerprint = as_typed(json.loads(image.info[PREVIEW]), StoredFingerprint, path)
            return replace(self.record(), fingerprint=fingerprint)
        return None


def _is_intact(path: Path) -> bool:
    return check_image(str(path)) == "intact"
