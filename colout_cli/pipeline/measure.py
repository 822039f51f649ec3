"""`--normalize auto`: the mean and std of the pixels as they stand before ColOut."""

from dataclasses import replace
from functools import partial

from colout_cli.errors import DataError, Unreadable
from colout_cli.ops.stats import ChannelTallies
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.resolve import normalized
from colout_cli.runtime.workers import Workers
from colout_cli.sources.blocks import read_blocks
from colout_cli.sources.samples import Samples


def measured(recipe: Recipe, samples: Samples, workers: Workers, skip_bad: bool) -> Recipe:
    """The recipe with its mean and std, if it lacked them."""
    if not recipe.measures:
        return recipe
    samples = samples.only_readable()
    total = ChannelTallies(recipe.bands or 1)
    unconverted = replace(recipe, dtype=recipe.depth)
    workers.progress.start("Measuring", len(samples))
    # Tasks and the order of merging are the same for any number of workers, so the result is too.
    for part in workers.map(partial(_measure, unconverted, skip_bad), samples.in_tasks()):
        total.merge(part)
    for channel, tally in enumerate(total.tallies()):
        if not tally.count or tally.low == tally.high:
            raise DataError(
                f"Channel {channel} is constant, so its std is 0 and it cannot be normalized.",
                "Give --mean and --std, or leave the channel out with --channels.",
            )
    mean, std = [t.mean for t in total.tallies()], [t.std for t in total.tallies()]
    return normalized(replace(recipe, measures=False), mean, std)


def _measure(recipe: Recipe, skip_bad: bool, samples: Samples) -> ChannelTallies:
    tallies = ChannelTallies(recipe.bands or 1)
    skipped: list[Unreadable] = []  # the run that follows meets them again, and lists them
    for block in read_blocks(samples, skipped if skip_bad else None):
        tallies.add(recipe.prepare(block, samples).images)
    return tallies
