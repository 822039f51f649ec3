"""`colout collate`."""

import os
from dataclasses import replace
from pathlib import Path

from colout_cli.errors import UsageError
from colout_cli.jobs.job import Job
from colout_cli.jobs.summary import Summary
from colout_cli.jobs.tensor_output import TensorOutput
from colout_cli.pipeline.grouping import group
from colout_cli.pipeline.plan import Plan, check_plan, plan_batches
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.settings import Batching
from colout_cli.sources.listing import is_image_name

USUAL_BATCH_SIZE = 32


def output_path(given: str | None, batching: Batching) -> Path:
    path = Path(given or ("batch.pt" if batching.is_single else "batches"))
    if given and (path.is_dir() or given.endswith(("/", os.sep))):
        return path / "batch.pt" if batching.is_single else path
    if is_image_name(path.name):
        raise UsageError(f"A batch is a .pt file, and -o {given} is named like an image.")
    if path.suffix == ".pt" and not batching.is_single:
        raise UsageError(f"Several batches go into a folder, and -o {given} is named like a file.")
    return path


def collate(job: Job, batching: Batching) -> Summary:
    recipe = replace(job.recipe(uniform=True), per=batching.per)
    plan = plan_batches(job.source, recipe, batching)
    check_plan(plan, recipe, batching, job.workers.memory())
    output = TensorOutput(job, "batch" if batching.is_single else "batches", plan, recipe, batching)
    _weigh_buckets(job.summary, plan, recipe, batching)
    return output.write()


def _weigh_buckets(summary: Summary, plan: Plan, recipe: Recipe, batching: Batching) -> None:
    """Tell what bucketed batches would save, if that is much."""
    if plan.order == "bucket" or plan.padding < 0.1:
        return
    if batching.is_single:
        batching = replace(
            batching, batch_size=min(USUAL_BATCH_SIZE, max(2, len(plan.samples) // 4))
        )
    readable = plan.samples.readable.nonzero()[0]
    groups = group(
        plan.sizes[readable], plan.samples[readable].names(), batching, "bucket", recipe.draws
    )
    padding = plan.regrouped([readable[positions] for positions in groups], batching).padding
    if padding < plan.padding * 0.75:
        summary.bucketed_padding, summary.bucketed_batch_size = padding, batching.batch_size
