"""`colout preview`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL.PngImagePlugin import PngImageFile, PngInfo

from colout_cli.errors import Unreadable, UsageError
from colout_cli.formats.atomic import writing
from colout_cli.formats.images.png import SHEET
from colout_cli.jobs.damage import check_image
from colout_cli.jobs.file_output import FileOutput
from colout_cli.jobs.fingerprint import Options
from colout_cli.jobs.job import Job
from colout_cli.jobs.summary import Summary
from colout_cli.pipeline.record import describe, skipped_entries
from colout_cli.reports.sheet import draw_sheet
from colout_cli.reports.tiles import make_tiles


def preview(job: Job, count: int) -> Summary:
    if job.output.suffix.lower() != ".png":
        raise UsageError(f"A preview is a PNG file, and -o {job.output} is not named like one.")
    recipe = job.recipe(uniform=False)
    readable = job.source.samples.readable.nonzero()[0]
    spread = np.linspace(0, len(readable) - 1, min(count, len(readable))).round().astype(int)
    samples = job.source.samples[readable[spread]]
    sizes = recipe.cut_sizes(recipe.prepared_sizes(samples.sizes))
    summary = job.begin_summary("preview", samples, sizes, recipe)
    summary.files = 1
    record = describe("preview", job.source, recipe)
    fingerprint = job.fingerprint(recipe, Options({"count": count}))
    output = FileOutput(job.output, fingerprint, job.run.overwrite, _stored_fingerprint, _is_sound)
    current = output.is_current()
    if not current:
        skipped: list[Unreadable] = []
        tiles = make_tiles(job.source, samples, recipe, skipped if job.run.skip_bad else None)
        record["skipped"] = summary.skipped + skipped_entries(skipped)
        sheet = draw_sheet(
            f"{job.source.path}  ·  {len(tiles)} of {len(readable):,} samples", tiles
        )
        info = PngInfo()
        info.add_text(SHEET, json.dumps(fingerprint.stored))
        with output.writing() as target, writing(target) as file:
            sheet.save(file, "PNG", pnginfo=info, compress_level=3)
    summary.bytes = job.output.stat().st_size
    return job.end_summary(record, "up to date" if current else "written")


def _is_sound(path: Path) -> bool:
    return check_image(str(path)) == "sound"


def _stored_fingerprint(path: Path) -> dict[str, Any] | None:
    try:
        with PngImageFile(path) as image:
            return dict(json.loads(image.info[SHEET]))
    except (OSError, SyntaxError, KeyError, ValueError, TypeError):
        return None
