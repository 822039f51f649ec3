"""`colout augment`."""

from dataclasses import replace
from pathlib import Path

from colout_cli.errors import UsageError
from colout_cli.jobs.image_product import ImageProduct
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import produce
from colout_cli.jobs.summary import Summary
from colout_cli.jobs.tensor_product import TensorProduct
from colout_cli.ops.arrays import is_float
from colout_cli.options.batching import Batching
from colout_cli.options.settings import DEFAULT_P, Format, Settings
from colout_cli.pipeline.plan import plan_shards


def with_default_colout(settings: Settings) -> Settings:
    """`augment` runs ColOut without being asked, unless it is told not to or has `--like`."""
    is_decided = settings.p_row is not None or settings.no_colout or settings.like
    return settings if is_decided else replace(settings, p_row=DEFAULT_P)


def augment(
    job: Job, format: Format | None, quality: int | None, shard_size: int | None
) -> Summary:
    _check_folder_name(job.output)
    if shard_size and format not in (None, "pt"):
        raise UsageError(f"--shard-size is for shards, and --format {format} writes images.")
    format = format or ("pt" if shard_size else job.source.reader.default_format)
    job, recipe = job.resolved(uniform=None if format is None else format == "pt")
    if format == "pt" or (format is None and recipe.bands):
        plan = plan_shards(job.source, recipe, shard_size)
        options = {"format": "pt", "shard_size": shard_size}
        return produce(TensorProduct(job, "shards", plan, recipe, Batching(), options))
    if is_float(recipe.dtype or ""):
        raise UsageError(
            f"Normalized or float values do not fit --format {format}.",
            "Leave out --format, which then writes shards.",
        )
    return produce(ImageProduct(job, recipe, format, quality))


def _check_folder_name(output: Path) -> None:
    if output.suffix == ".pt" and not output.is_dir():
        raise UsageError(
            f"augment writes a folder, and -o {output} is named like a file.",
            "Name a folder, or use `colout collate` for a single .pt file.",
        )
