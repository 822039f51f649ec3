"""The plan: which samples go into which file, at what shape. It is made from headers alone."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from colout_cli.errors import DataError, UsageError, in_bytes
from colout_cli.fields import fields_of
from colout_cli.ops.arrays import Array, Size, item_size
from colout_cli.ops.normalize import holds
from colout_cli.options.batching import Batching
from colout_cli.pipeline.grouping import group_into_batches
from colout_cli.pipeline.recipe import Recipe, sizes_after
from colout_cli.runtime.machine import usable_memory
from colout_cli.samples.table import NO_COPY, Samples, runs
from colout_cli.sources.source import Source
from colout_cli.steps.colout import ColOut
from colout_cli.steps.truncate import Truncate, refuse_larger, size_limits

SHARD_BYTES = 64_000_000
SHARD_SAMPLES = 10_000
BYTES_PER_PLANNED_SAMPLE = 500
_PAD_OR_RESIZE = "Add --pad, or make them equal with --resize HxW."


@dataclass(frozen=True)
class Batch:
    """The samples of one shard or batch."""

    samples: Samples
    sizes: Array
    """The height and width of each sample, after all steps."""
    size: Size | None
    """The size of the stacked tensor. It is None for a shard of unequal sizes."""

    def __len__(self) -> int:
        return len(self.samples)


@dataclass(frozen=True)
class Plan:
    samples: Samples
    sizes: Array
    groups: list[Array]
    """For each file, the positions of its samples."""
    shapes: Array
    """The largest padded size in each group."""
    order: str
    pixel_bytes: int
    """What one pixel takes, with all its channels and fields."""
    stacked: bool = True
    """False for shards, which are stacked only where that takes no padding."""
    default_order: str = "input"
    """The order that it would have if none were given."""

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[Batch]:
        for positions, (height, width) in zip(self.groups, self.shapes.tolist(), strict=True):
            sizes = self.sizes[positions]
            stacked = self.stacked or (sizes == (height, width)).all()
            yield Batch(self.samples[positions], sizes, (height, width) if stacked else None)

    @cached_property
    def counts(self) -> Array:
        return np.array([len(positions) for positions in self.groups], int)

    @cached_property
    def pixels(self) -> Array:
        """How many pixels each group has, without padding."""
        areas = self.sizes.prod(axis=1, dtype=float)
        return np.array([areas[positions].sum() for positions in self.groups])

    @property
    def padded_pixels(self) -> Array:
        return self.shapes.prod(axis=1, dtype=float) * self.counts if self.stacked else self.pixels

    @property
    def padding(self) -> float:
        return float(1 - self.pixels.sum() / self.padded_pixels.sum())

    @property
    def bytes(self) -> Array:
        return self.padded_pixels * self.pixel_bytes

    def regrouped(self, groups: list[Array], batching: Batching) -> Plan:
        return replace(self, groups=groups, shapes=_shapes(_padded(self.sizes, batching), groups))


def with_copies(samples: Samples, copies: int, wanted: Array | None = None) -> Samples:
    """Each sample, or each `wanted` one, as many times as there are copies."""
    if copies == 1:
        return samples
    if len(samples) * copies * BYTES_PER_PLANNED_SAMPLE > usable_memory():
        raise UsageError(f"{len(samples) * copies:,} copies are too many to plan in memory.")
    wanted = np.ones(len(samples), bool) if wanted is None else wanted
    counts = np.where(wanted, copies, 1)
    copied, numbers = samples.repeated(counts)
    return replace(copied, copies=np.where(wanted.repeat(counts), numbers, NO_COPY))


def plan_shards(source: Source, recipe: Recipe, shard_size: int | None) -> Plan:
    source.require_one_split()
    source.check_fields()
    samples = with_copies(source.samples, recipe.copies)
    sizes = recipe.final_sizes(samples.sizes)
    field_bytes = _field_bytes(samples, Batching())
    pixel_bytes = _image_bytes(recipe) + sum(field_bytes)
    # Where shards end must not change between releases, or a resumed output would repeat or lose
    # samples. So here a field counts at most one byte for each pixel, whatever its type.
    weight = _image_bytes(recipe) + sum(map(bool, field_bytes))
    weights = sizes.prod(axis=1) * weight * (shard_size is None)
    spans = runs(weights, SHARD_BYTES, shard_size or SHARD_SAMPLES)
    groups = _readable(
        [np.arange(len(samples))[span] for span in spans] if len(samples) else [], samples
    )
    return Plan(samples, sizes, groups, _shapes(sizes, groups), "input", pixel_bytes, stacked=False)


def plan_batches(
    source: Source, recipe: Recipe, batching: Batching, first_epoch: Plan | None = None
) -> Plan:
    """Given the plan of the `first_epoch`, buckets get other members than they had there."""
    source.require_one_split()
    source.check_fields()
    samples = with_copies(source.samples, recipe.copies)
    sizes = recipe.final_sizes(samples.sizes) * samples.readable[:, None]
    _require_fit(samples, sizes, batching)
    padded = _padded(sizes, batching)
    if batching.max_pixels and (large := padded.prod(axis=1) > batching.max_pixels).any():
        raise DataError(
            f"{_described(samples, padded, large.argmax())} alone is over --max-pixels.",
            "Raise --max-pixels, or shrink the images with --max-side.",
        )
    fits_one = len(samples) <= (batching.batch_size or np.inf) and (
        len(samples) * padded.max(axis=0).prod(dtype=float) <= (batching.max_pixels or np.inf)
    )
    default_order = "input" if fits_one else "bucket"
    order = batching.order or default_order
    # Batches that each hold one size must stay so, and equal sizes are shuffled anyway.
    is_varied = first_epoch and first_epoch.padding > 0 and (padded != padded[0]).any()
    earlier = first_epoch.groups if first_epoch and is_varied and batching.per == "sample" else None
    keys = samples.unique_keys()
    groups = _readable(
        group_into_batches(padded, keys, batching, order, recipe.draws, earlier), samples
    )
    if not groups:
        raise DataError(
            f"--drop-last leaves nothing of {len(samples):,} samples.", "Lower --batch-size."
        )
    if batching.widest_first:
        groups = [positions[(-sizes[positions, 1]).argsort(kind="stable")] for positions in groups]
    if batching.per == "batch":
        fix = "--per batch needs equal sizes: add --resize HxW, or use --per sample."
        before_cuts = [step for step in recipe.steps if not isinstance(step, ColOut | Truncate)]
        _require_equal(samples, sizes_after(before_cuts, samples.sizes), groups, fix)
    if not batching.pads:
        _require_equal(samples, sizes, groups, _PAD_OR_RESIZE)
    pixel_bytes = _image_bytes(recipe) + sum(_field_bytes(samples, batching)) + batching.pad_mask
    shapes = _shapes(padded, groups)
    return Plan(samples, sizes, groups, shapes, order, pixel_bytes, default_order=default_order)


def check_padding(plan: Plan, recipe: Recipe, batching: Batching) -> None:
    """Refuse padding that would be wrong."""
    dtype, value = recipe.conversion.target, batching.image_padding
    if not holds(dtype, value):
        raise UsageError(
            f"{dtype} cannot hold --pad-value {value:g}.",
            "The value is in the output's units: choose another, or another --dtype.",
        )
    for field in fields_of(plan.samples) if plan.padding > 0 else ():
        field.check_padding(plan.samples, batching)


def check_any_grouping(plan: Plan, batching: Batching) -> None:
    """Refuse unequal sizes without padding, where any samples may meet in some later epoch."""
    if not batching.pads and batching.batch_size != 1:
        everything = [plan.samples.readable.nonzero()[0]]
        _require_equal(plan.samples, plan.sizes, everything, _PAD_OR_RESIZE)


def check_memory(plan: Plan, memory: int) -> None:
    """Refuse batches that could not be held whole. Those that go into files never are."""
    if (needed := plan.bytes.max()) > memory * 0.8:
        at = plan.bytes.argmax()
        raise DataError(
            "{:,} samples of up to {}x{} ".format(plan.counts[at], *plan.shapes[at])
            + f"take {in_bytes(needed)}, too much for the {in_bytes(memory)} of usable memory.",
            "Make smaller batches with --batch-size N or --max-pixels N, or shrink the images.",
        )


def _image_bytes(recipe: Recipe) -> int:
    return (recipe.bands or 1) * item_size(recipe.conversion.target)


def _field_bytes(samples: Samples, batching: Batching) -> list[int]:
    return [field.bytes_per_pixel(samples, batching) for field in fields_of(samples)]


def _readable(groups: list[Array], samples: Samples) -> list[Array]:
    """The groups without the samples that are known to be unreadable. The others do not move."""
    readable = samples.readable
    if readable.all():
        return groups
    return [positions[readable[positions]] for positions in groups if readable[positions].any()]


def _padded(sizes: Array, batching: Batching) -> Array:
    multiple = batching.pad_multiple or 1
    return np.asarray(np.maximum(-(-sizes // multiple) * multiple, batching.fixed_size))


def _shapes(sizes: Array, groups: list[Array]) -> Array:
    """The largest height and the largest width in each group."""
    starts = np.cumsum([0, *map(len, groups[:-1])])
    return np.asarray(np.maximum.reduceat(sizes[np.concatenate(groups)], starts))


def _require_fit(samples: Samples, sizes: Array, batching: Batching) -> None:
    if batching.pad_to:
        too_large = (sizes > size_limits(batching.pad_to)).any(axis=1)
        ending = ", or say what to cut with --truncate."
        refuse_larger(samples, sizes, np.asarray(too_large), batching.pad_to, ending)


def _require_equal(samples: Samples, sizes: Array, groups: list[Array], fix: str) -> None:
    unequal = (_shapes(sizes, groups) != -_shapes(-sizes, groups)).any(axis=1)
    if unequal.any():
        positions = groups[unequal.argmax()]
        other = positions[(sizes[positions] != sizes[positions[0]]).any(axis=1).argmax()]
        one, two = (_described(samples, sizes, at) for at in (positions[0], other))
        raise DataError(f"Sizes differ: {one} and {two}.", fix)


def _described(samples: Samples, sizes: Array, at: np.intp) -> str:
    return "{} ({}x{})".format(samples.keys[at], *sizes[at])
