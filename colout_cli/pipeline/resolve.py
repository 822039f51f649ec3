"""From settings and a source to a recipe, refusing what cannot be done right."""

from dataclasses import replace

import numpy as np

from colout_cli.errors import DataError, UsageError, counted
from colout_cli.ops.arrays import FULL_SCALE, Array, is_float
from colout_cli.pipeline.draws import Draws
from colout_cli.pipeline.like import chosen_channels, inherit
from colout_cli.pipeline.recipe import BANDS, UNIT_RANGE_SLACK, Recipe
from colout_cli.pipeline.settings import PRESETS, Settings
from colout_cli.sources.blocks import read_blocks
from colout_cli.sources.content import spread_samples
from colout_cli.sources.samples import Samples, Source, distinct

RAW_STD = 16
"""Values in 0..1 have a std of at most 0.5. One this large can only be meant for raw pixels."""
IMAGES_TO_CHECK = 64


def resolve(settings: Settings, source: Source, max_pixels: int, uniform: bool | None) -> Recipe:
    """The recipe; with `--normalize auto`, its mean and std are still to be measured.

    `uniform` asks for one channel count and dtype, as tensors need. None leaves that to the
    settings: only normalized or float pixels then become uniform.
    """
    is_mean_inherited = not settings.mean
    settings, geometry, earlier = inherit(settings, source)
    channels = None if settings.channels == "auto" else settings.channels
    if not source.is_images and (channels or chosen_channels(source.record) == "rgba"):
        four = source.samples.bands == 4  # only now is it known that the fourth one is alpha
        source.samples.alpha[four], source.samples.bands[four] = True, 3
    samples = source.samples.only_readable()
    recipe = Recipe(
        Draws(settings.seed),
        channels=channels or ("rgba" if not source.is_images and samples.alpha.any() else None),
        chosen_channels=channels is not None,
        geometry=geometry,
        invert=settings.invert,
        shares=settings.shares,
        copies=settings.copies,
    )
    if channels and (odd := _first(samples, ~np.isin(samples.bands, (1, 3)))):
        raise DataError(
            f"{odd} has bands that are neither grey nor RGB, so it cannot become {channels}.",
            "Leave out --channels to keep its bands.",
        )
    was_normalized = source.record and source.record["mean"]
    if channels and was_normalized and (samples.bands + samples.alpha != BANDS[channels]).any():
        raise DataError(
            f"{source.path} is already normalized by channel, so it cannot become {channels}.",
            "Leave out --channels, or start from the original source.",
        )
    if recipe.invert and (odd := _first(samples, ~np.isin(samples.dtypes, list(FULL_SCALE)))):
        raise DataError(
            f"--invert needs 8- or 16-bit pixels, and {odd} has none.", "Leave out --invert."
        )
    _check_geometry(recipe, samples, max_pixels)
    dtype = settings.dtype or earlier.get("dtype")
    normalizes = bool(settings.normalize or settings.mean)
    if uniform is None:
        uniform = normalizes or (dtype is not None and is_float(dtype))
    if not uniform and not normalizes and settings.dtype is None:
        return recipe
    recipe = _with_common_bands(recipe, samples) if uniform else recipe
    if normalizes and dtype is not None and not is_float(dtype):
        dtype = None  # the earlier output's; an explicit normalization wins
    recipe = _with_dtype(recipe, samples, dtype or ("float32" if normalizes else None))
    return (
        _with_normalization(recipe, settings, source, is_mean_inherited) if normalizes else recipe
    )


def normalized(recipe: Recipe, mean: list[float], std: list[float]) -> Recipe:
    """The recipe with a mean and std for each channel of its result."""
    count = max(len(mean), len(std))
    bands = 3 if (recipe.bands, count) == (1, 3) else recipe.bands or count
    if count not in (1, bands):
        raise DataError(
            f"The images have {counted(bands, 'channel')}, and mean and std have {count} values.",
            "Give one value, or one for each channel, or use --normalize auto.",
        )
    mean, std = ([float(v) for v in values] * (bands // len(values)) for values in (mean, std))
    recipe = replace(recipe, mean=mean, std=std, bands=bands)
    white = FULL_SCALE.get(recipe.depth or "")  # other pixels are checked as they are read
    if white and recipe.conversion.overflows(np.array([0]), np.array([white])):
        raise recipe.overflow("the normalized images")
    return recipe


def _with_common_bands(recipe: Recipe, samples: Samples) -> Recipe:
    if recipe.channels:
        return replace(recipe, bands=BANDS[recipe.channels])
    counts = sorted(set(samples.bands.tolist()))
    if counts == [1, 3]:
        return replace(recipe, channels="rgb", bands=3)
    if len(counts) > 1:
        one, other = (_first(samples, samples.bands == count) for count in (counts[0], counts[-1]))
        raise DataError(
            f"{one} and {other} have {counts[0]} and {counts[-1]} channels, unfit for one tensor.",
            "Keep them in separate folders.",
        )
    return replace(recipe, channels="bands", bands=counts[0])


def _with_dtype(recipe: Recipe, samples: Samples, dtype: str | None) -> Recipe:
    found = distinct(samples.dtypes)
    families = {name: "scaled" if name in FULL_SCALE else is_float(name) for name in found}
    if unlike := [name for name in found if families[name] != families[found[0]]]:
        one, other = (_first(samples, samples.dtypes == name) for name in (found[0], unlike[0]))
        raise DataError(
            f"{one} is {found[0]} and {other} is {unlike[0]}, and their units are not the same.",
            "Keep them in separate folders.",
        )
    widened = ("float32" if name == "bfloat16" else name for name in found)
    depth = found[0] if len(found) == 1 else np.result_type(*widened).name
    if (depth, dtype) == ("uint8", "uint16"):
        depth = "uint16"
    if dtype not in (None, depth) and not is_float(dtype or ""):
        odd = _first(samples, samples.dtypes != dtype)
        raise DataError(
            f"{dtype} cannot hold the {depth} pixels of {odd}.",
            "Leave out --dtype, or choose float32.",
        )
    return replace(recipe, depth=depth, dtype=dtype or depth)


def _with_normalization(
    recipe: Recipe, settings: Settings, source: Source, is_inherited: bool
) -> Recipe:
    if source.record and source.record.get("mean"):
        raise DataError(
            f"{source.path} is already normalized, and a second time would give wrong values.",
            "Leave out the normalization, or start from the original source.",
        )
    if settings.normalize == "auto":
        return replace(recipe, measures=True)
    if settings.normalize:
        return normalized(replace(recipe, preset=settings.normalize), *PRESETS[settings.normalize])
    mean, std = list(settings.mean or ()), list(settings.std or ())
    if not is_inherited:  # A model that was trained with odd numbers needs the same ones.
        _check_units(mean, std, recipe, source.samples)
    return normalized(recipe, mean, std)


def _check_units(mean: list[float], std: list[float], recipe: Recipe, samples: Samples) -> None:
    """Refuse numbers in 0..255 for pixels in 0..1, which would all come out nearly equal."""
    if -RAW_STD < min(mean) <= max(mean) <= 1 and max(std) < RAW_STD:
        return
    if recipe.depth in FULL_SCALE or (is_float(recipe.depth or "") and _are_scaled(samples)):
        is_deep = max(*mean, *std) > 255
        scales = [65535] if is_deep else [255, 65535] if recipe.depth == "uint16" else [255]
        advice = (
            f"For numbers in 0..{scale}, divide by {scale}: "
            f"--mean {_listed(mean, scale)} --std {_listed(std, scale)}"
            for scale in scales
        )
        raise DataError(
            f"The pixels are scaled to 0..1, and --mean {_listed(mean)} --std {_listed(std)} "
            "are not in those units.",
            ". ".join(advice),
        )


def _are_scaled(samples: Samples) -> bool:
    """Whether float images spread over the set lie within 0..1, and are not all black."""
    highest = 0.0
    for block in read_blocks(spread_samples(samples, IMAGES_TO_CHECK), [], verify=False):
        values = block.images[np.isfinite(block.images)]
        highest = max(highest, float(np.abs(values).max(initial=0)))
        if highest > 1 + UNIT_RANGE_SLACK:
            return False
    return highest > 0


def _listed(values: list[float], divisor: int = 1) -> str:
    """Values that are all within 0..1 are in the right units already, and are not divided."""
    divisor = divisor if max(map(abs, values)) > 1 else 1
    return ",".join(f"{value / divisor:.4g}" for value in values)


def _check_geometry(recipe: Recipe, samples: Samples, max_pixels: int) -> None:
    sizes = samples.sizes
    for step in recipe.geometry:
        before, sizes = sizes, step(sizes)
        if step.kind == "crop" and (small := np.asarray((before < sizes).any(axis=1))).any():
            raise DataError(
                "{} is {}x{}, smaller than --crop {}.".format(
                    _first(samples, small), *before[small][0], step.size
                ),
                "Crop less, or enlarge the images first with --resize.",
            )
        if (large := sizes.prod(axis=1, dtype=float) > max_pixels).any():
            raise UsageError(
                f"Resizing would take {_first(samples, large)} past {max_pixels:,} pixels.",
                "Choose a smaller size, or raise --max-image-pixels.",
            )


def _first(samples: Samples, where: Array) -> str | None:
    return samples.keys[where.argmax()] if where.any() else None
