"""`--normalize auto`: the mean and std of the pixels without ColOut or any other random step."""

from dataclasses import replace
from functools import partial

from colout_cli.errors import DataError, Unreadable
from colout_cli.ops.stats import ChannelTallies
from colout_cli.pipeline.process import prepare_samples
from colout_cli.pipeline.recipe import Recipe
from colout_cli.runtime.workers import Workers
from colout_cli.samples.table import Samples
from colout_cli.steps.normalize import Normalize
from colout_cli.steps.step import ConversionStep
from colout_cli.steps.truncate import Truncate

_UNMEASURED = Normalize(None, None)


def measured(recipe: Recipe, samples: Samples, workers: Workers, skip_bad: bool) -> Recipe:
    """The recipe with its mean and std, if it lacked them."""
    if _UNMEASURED not in recipe.steps:
        return recipe
    samples = samples.only_readable()
    total = ChannelTallies(recipe.bands or 1)
    steps = (
        s for s in recipe.for_validation().steps if not isinstance(s, ConversionStep | Truncate)
    )
    preparing = replace(recipe, steps=tuple(steps))
    workers.progress.start("Measuring", len(samples))
    # Tasks and the order of merging are the same for any number of workers, so the result is too.
    for part in workers.map(partial(_measure, preparing, skip_bad), samples.in_tasks()):
        total.merge(part)
    for channel, tally in enumerate(total.tallies()):
        if not tally.count or tally.low == tally.high:
            raise DataError(
                f"Channel {channel} is constant, so its std is 0 and it cannot be normalized.",
                "Give --mean and --std, or leave the channel out with --channels.",
            )
    tallies = total.tallies()
    found = Normalize([float(t.mean) for t in tallies], [float(t.std) for t in tallies])
    recipe = replace(recipe, steps=tuple(found if s == _UNMEASURED else s for s in recipe.steps))
    recipe.check_integer_range()
    return recipe


def _measure(recipe: Recipe, skip_bad: bool, samples: Samples) -> ChannelTallies:
    tallies = ChannelTallies(recipe.bands or 1)
    skipped: list[Unreadable] = []  # The run that follows meets them again, and lists them.
    for prepared in prepare_samples(samples, recipe, skipped if skip_bad else None):
        block = prepared.block._replace(images=prepared.images())
        tallies.add(block.images, gaps.where if (gaps := block.gaps()) else None)
    return tallies
