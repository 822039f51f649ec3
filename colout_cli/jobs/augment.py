"""`colout augment`."""

from pathlib import Path

from colout_cli.errors import UsageError
from colout_cli.jobs.image_output import ImageOutput
from colout_cli.jobs.job import Job
from colout_cli.jobs.summary import Summary
from colout_cli.jobs.tensor_output import TensorOutput
from colout_cli.ops.arrays import is_float
from colout_cli.pipeline.plan import check_memory, plan_shards
from colout_cli.pipeline.settings import Batching, Format


def augment(
    job: Job, format: Format | None, quality: int | None, shard_size: int | None
) -> Summary:
    _check_folder_name(job.output)
    if shard_size and format not in (None, "pt"):
        raise UsageError(f"--shard-size is for shards, and --format {format} writes images.")
    if format is None and (shard_size or not job.source.is_images):
        format = "pt"
    recipe = job.recipe(uniform=None if format is None else format == "pt")
    if format == "pt" or (format is None and recipe.bands):
        plan = plan_shards(job.source, recipe, shard_size)
        check_memory(plan, job.workers.memory(), "Lower --shard-size, or shrink the images.")
        return TensorOutput(job, "shards", plan, recipe, Batching()).write(
            format="pt", shard_size=shard_size
        )
    if recipe.mean or recipe.measures or is_float(recipe.dtype or ""):
        raise UsageError(
            f"Normalized or float values do not fit --format {format}.",
            "Leave out --format, which then writes shards.",
        )
    return ImageOutput(job, recipe, format, quality).write()


def _check_folder_name(output: Path) -> None:
    if output.suffix == ".pt" and not output.is_dir():
        raise UsageError(
            f"augment writes a folder, and -o {output} is named like a file.",
            "Name a folder, or use `colout collate` for a single .pt file.",
        )
