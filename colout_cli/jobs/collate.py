"""`colout collate`."""

import os
from dataclasses import replace
from pathlib import Path

from colout_cli.errors import UsageError
from colout_cli.formats.images import is_image_name
from colout_cli.formats.record import OutputKind
from colout_cli.jobs.job import Job
from colout_cli.jobs.produce import produce
from colout_cli.jobs.summary import Summary
from colout_cli.jobs.tensor_product import TensorProduct
from colout_cli.options.batching import Batching
from colout_cli.pipeline.grouping import group_into_batches
from colout_cli.pipeline.plan import Plan, check_padding, plan_batches
from colout_cli.pipeline.recipe import Recipe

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
    job, recipe = job.resolved(uniform=True, batching=batching)
    plan = plan_batches(job.source, recipe, batching)
    check_padding(plan, recipe, batching)
    kind: OutputKind = "batch" if batching.is_single else "batches"
    summary = produce(TensorProduct(job, kind, plan, recipe, batching, {}))
    return _with_bucket_advice(summary, plan, recipe, batching)


def _with_bucket_advice(
    summary: Summary, plan: Plan, recipe: Recipe, batching: Batching
) -> Summary:
    """Add how little padding bucketed batches would have, if they would save much."""
    if plan.order == "bucket" or plan.padding < 0.1:
        return summary
    if batching.is_single:
        batching = replace(
            batching, batch_size=min(USUAL_BATCH_SIZE, max(2, len(plan.samples) // 4))
        )
    readable = plan.samples.readable.nonzero()[0]
    sizes, keys = plan.sizes[readable], plan.samples[readable].output_keys()
    groups = group_into_batches(sizes, keys, batching, "bucket", recipe.draws)
    padding = plan.regrouped([readable[positions] for positions in groups], batching).padding
    if padding >= plan.padding * 0.75:
        return summary
    return replace(summary, bucketed_padding=padding, bucketed_batch_size=batching.batch_size)
