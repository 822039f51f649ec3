"""From options and a source to a recipe, refusing what cannot be done right."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from colout_cli.errors import DataError, UsageError
from colout_cli.layout.splits import is_for_training
from colout_cli.ops.arrays import FULL_SCALE, is_float
from colout_cli.ops.draws import Draws
from colout_cli.ops.normalize import Conversion
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.options.settings import Settings
from colout_cli.pipeline.like import made_like
from colout_cli.pipeline.recipe import Recipe, without_chance
from colout_cli.samples.table import Samples, distinct
from colout_cli.sources.source import Source
from colout_cli.steps import STEPS
from colout_cli.steps.channels import BANDS, Channels
from colout_cli.steps.depth import CommonDepth
from colout_cli.steps.dtype import Dtype
from colout_cli.steps.normalize import Normalize
from colout_cli.steps.step import ConversionStep, GeometricStep, Incoming, Step


def resolve(
    source: Source,
    settings: Settings,
    batching: Batching,
    reading: ReadOptions,
    uniform: bool | None,
) -> tuple[Source, Recipe]:
    """The source as the options have it read, and its recipe.

    With `uniform`, all images get the same channels and dtype, as a tensor needs. With None, that
    happens only if they are normalized or become floats. `--normalize auto` is measured later.
    """
    steps = [step for kind in STEPS if (step := kind.requested(settings, batching))]
    if settings.like:
        source, steps = made_like(settings.like, source, steps, settings)
    is_training, copies = is_for_training(source.samples.splits), settings.copies
    if reading.split and not is_training.any():
        source = replace(source, notes=[*source.notes, *notes_on_train_only(steps, copies)])
        steps, copies = without_chance(steps), 1
    channels = next((step for step in steps if isinstance(step, Channels)), None)
    implied_channels = None
    # Some files do not say whether a fourth band is alpha. Then only --channels can show it.
    was_made_rgba = Channels.last_choice_in(source.record) == "rgba"
    if not source.reader.marks_alpha and (channels or was_made_rgba):
        source = source.with_fourth_band_as_alpha()
        if not channels and source.samples.alpha.any():
            implied_channels = Channels("rgba")
    samples = source.samples.only_readable()

    normalizes = any(isinstance(step, Normalize) for step in steps)
    dtype = next((step.to for step in steps if isinstance(step, Dtype)), None)
    if normalizes and not is_float(dtype or ""):  # The user's normalization wins over --like.
        dtype, steps = "float32", [step for step in steps if not isinstance(step, Dtype)]
    if uniform is None:
        uniform = is_float(dtype or "")

    bands = None
    if uniform:
        chosen = channels or implied_channels or _channels_for_one_tensor(samples)
        implied_channels = None if channels else chosen
        bands = BANDS.get(chosen.to) or int(samples.bands[0])
    depth = _common_depth(samples, dtype) if uniform or normalizes or settings.dtype else None
    candidates = filter(None, [CommonDepth(depth) if depth else None, implied_channels])
    implied = tuple(step for step in candidates if not step.leaves_unchanged(samples).all())

    conversion = Conversion(depth, depth) if depth else None
    incoming = Incoming(source, settings, samples, samples.sizes, bands, conversion)
    fitted = _fitted(steps, incoming, reading.max_image_pixels)
    if is_training.any() and not is_training.all():
        others = source.samples[~is_training].only_readable()
        geometry = [step for step in without_chance(fitted) if isinstance(step, GeometricStep)]
        _fitted(
            geometry,
            incoming._replace(samples=others, sizes=others.sizes),
            reading.max_image_pixels,
        )
    recipe = Recipe(fitted, Draws(settings.seed), implied, depth, bands, copies)
    recipe.check_integer_range()
    return source, recipe


def notes_on_train_only(steps: Sequence[Step], copies: int) -> list[str]:
    """What the other splits do not get, and what they get instead."""
    notes = []
    for step in steps:
        if step.is_random:
            instead = " → ".join(each.in_words() for each in step.for_validation())
            ending = f"; the others get {instead}" if instead else ""
            notes.append(f"Only the train split gets {step.in_words()}{ending}")
    return notes + ["Only the train split gets copies"] * (copies > 1)


def _fitted(steps: Sequence[Step], incoming: Incoming, max_pixels: int) -> tuple[Step, ...]:
    """Fit each step to the samples as the steps before it leave them."""
    fitted = []
    for requested in steps:
        if (step := requested.fitted(incoming)) is None:
            continue
        fitted.append(step)
        if isinstance(step, ConversionStep) and incoming.conversion:
            incoming = incoming._replace(conversion=step.conversion(incoming.conversion))
        if isinstance(step, GeometricStep):
            incoming = incoming._replace(sizes=step.sizes(incoming.sizes))
            too_large = incoming.sizes.prod(axis=1, dtype=float) > max_pixels
            if key := incoming.samples.first_key(too_large):
                raise UsageError(
                    f"Resizing would take {key} past {max_pixels:,} pixels.",
                    "Choose a smaller size, or raise --max-image-pixels.",
                )
    return tuple(fitted)


def _channels_for_one_tensor(samples: Samples) -> Channels:
    """Grey beside colour becomes RGB. Otherwise all images must have as many channels."""
    counts = np.unique(samples.bands).tolist()
    if counts == [1, 3]:
        return Channels("rgb")
    if len(counts) > 1:
        one, other = (samples.first_key(samples.bands == n) for n in (counts[0], counts[-1]))
        raise DataError(
            f"{one} and {other} have {counts[0]} and {counts[-1]} channels, unfit for one tensor.",
            "Keep them in separate folders.",
        )
    return Channels("bands")


def _common_depth(samples: Samples, dtype: str | None) -> str:
    """The dtype that holds the pixels of all samples, on their way to the wanted `dtype`."""
    found = distinct(samples.dtypes)
    units = {name: "scaled" if name in FULL_SCALE else is_float(name) for name in found}
    if unlike := [name for name in found if units[name] != units[found[0]]]:
        one, other = (samples.first_key(samples.dtypes == name) for name in (found[0], unlike[0]))
        raise DataError(
            f"{one} is {found[0]} and {other} is {unlike[0]}, and their units are not the same.",
            "Keep them in separate folders.",
        )
    widened = ("float32" if name == "bfloat16" else name for name in found)
    depth: str = found[0] if len(found) == 1 else np.result_type(*widened).name
    if (depth, dtype) == ("uint8", "uint16"):
        return "uint16"
    if dtype not in (None, depth) and not is_float(dtype or ""):
        odd = samples.first_key(samples.dtypes != dtype)
        raise DataError(
            f"{dtype} cannot hold the {depth} pixels of {odd}.",
            "Leave out --dtype, or choose float32.",
        )
    return depth
