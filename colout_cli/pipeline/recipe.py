"""The steps that a job's samples go through, once they are checked against its source."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile

import numpy as np

from colout_cli.errors import DataError
from colout_cli.layout.splits import is_for_training
from colout_cli.ops.arrays import FULL_SCALE, Array
from colout_cli.ops.draws import Draws
from colout_cli.ops.normalize import Conversion, largest
from colout_cli.pipeline.cache import Cache
from colout_cli.samples.table import Samples
from colout_cli.steps import STEPS
from colout_cli.steps.channels import BANDS, Channels
from colout_cli.steps.step import ConversionStep, GeometricStep, Step

WORK_BYTES_PER_VALUE = 8
"""Room for an image as decoded, cut, and converted or encoded."""


@dataclass(frozen=True)
class Recipe:
    """The `implied` steps run first, and give all images the same depth and channels. Then come
    the `steps` that were asked for. Only these go into the record.

    For speed, they are run in two parts. The `last_steps` only pick lines or convert values, so
    they are one pass, which a device can do. The `early_steps` are all that come before them.
    """

    steps: tuple[Step, ...]
    draws: Draws
    implied: tuple[Step, ...] = ()
    depth: str | None = None
    """The dtype that all images have before the conversion. With None, each keeps its own."""
    common_bands: int | None = None
    """The channels that all images have before the conversion. With None, each keeps its own."""
    copies: int = 1
    device: str | None = None
    """Where torch does the last steps and the padding. With None, numpy does them."""
    cache: Cache | None = None
    """The loader's samples after the `fixed_steps`."""

    @cached_property
    def early_steps(self) -> tuple[Step, ...]:
        steps = self.implied + self.steps
        return steps[: len(steps) - len(self.last_steps)]

    @cached_property
    def fixed_steps(self) -> tuple[Step, ...]:
        """The early steps before the first random one, whose result is the same in every epoch."""
        return tuple(takewhile(lambda step: not step.is_random, self.early_steps))

    @cached_property
    def last_steps(self) -> tuple[Step, ...]:
        cpu_only = [at for at, step in enumerate(self.steps) if not _fits_one_pass(step)]
        return self.steps[cpu_only[-1] + 1 :] if cpu_only else self.steps

    @cached_property
    def geometry(self) -> tuple[GeometricStep, ...]:
        return tuple(step for step in self.steps if isinstance(step, GeometricStep))

    @cached_property
    def conversion(self) -> Conversion:
        """The final scaling and cast. Only a recipe with a `depth` has one."""
        assert self.depth is not None
        conversion = Conversion(self.depth, self.depth)
        for step in self._conversion_steps:
            conversion = step.conversion(conversion)
        return conversion

    @cached_property
    def dtype(self) -> str | None:
        """The dtype of the result, if all images get the same."""
        return self.conversion.target if self.depth else None

    @property
    def bands(self) -> int | None:
        """The channels of the result, if all images get as many."""
        return (
            len(self.conversion.mean) if self.depth and self.conversion.mean else self.common_bands
        )

    @property
    def channels(self) -> str | None:
        """What the channels are turned into, whether that was asked for or implied."""
        return next((s.to for s in self.implied + self.steps if isinstance(s, Channels)), None)

    @cached_property
    def random_steps(self) -> list[Step]:
        return [step for step in self.steps if step.is_random]

    def needs_torch(self, samples: Samples) -> bool:
        steps = (step for step in self.steps if step.needs_torch)
        return bool(self.device) or not all(s.leaves_unchanged(samples).all() for s in steps)

    def scales_with_threads(self, samples: Samples) -> bool:
        """Whether the samples take so little time in Python that many threads can share it."""
        resamples = any(step.needs_torch for step in self.steps)
        return samples.reader.scales_with_threads and not (resamples or self.cache)

    def in_epoch(self, epoch: int) -> Recipe:
        return replace(self, draws=Draws(self.draws.seed, epoch))

    def with_step(self, step: Step) -> Recipe:
        """The recipe with one more step, before the first one that has a later place in `STEPS`."""
        later = tuple(STEPS[STEPS.index(type(step)) :])
        before = tuple(takewhile(lambda each: not isinstance(each, later), self.steps))
        return replace(self, steps=(*before, step, *self.steps[len(before) :]))

    def by_split(self, samples: Samples) -> Iterator[tuple[Array, Recipe]]:
        """The positions of the training samples with this recipe, and the others with theirs."""
        is_training = is_for_training(samples.splits)
        if is_training.any():
            yield is_training.nonzero()[0], self
        if not is_training.all():
            yield (~is_training).nonzero()[0], self.for_validation()

    def for_validation(self) -> Recipe:
        return replace(self, steps=tuple(without_chance(self.steps)))

    def most_bands(self, samples: Samples) -> int:
        """The most channels that any of the samples has before the conversion."""
        return BANDS.get(self.channels or "") or int(samples.bands.max())

    def work_bytes(self, samples: Samples) -> int:
        """About the most memory that working on one of the samples takes."""
        areas = (
            sizes.prod(axis=1) for sizes in (samples.sizes, self.prepared_sizes(samples.sizes))
        )
        return int((np.maximum(*areas) * samples.bands).max()) * WORK_BYTES_PER_VALUE

    def prepared_sizes(self, sizes: Array) -> Array:
        """The sizes after the early steps."""
        return sizes_after(self.early_steps, sizes)

    def final_sizes(self, sizes: Array) -> Array:
        return sizes_after(self.steps, sizes)

    def leaves_unchanged(self, samples: Samples) -> Array:
        """Which images no step changes."""
        unchanged = np.ones(len(samples), bool)
        for step in self.implied + self.steps:
            unchanged &= step.leaves_unchanged(samples)
        return unchanged

    def check_integer_range(self) -> None:
        """Refuse a conversion that 8- or 16-bit pixels overflow. Floats are checked when read."""
        white = FULL_SCALE.get(self.depth or "")
        if (
            white
            and self.conversion.mean
            and self.conversion.overflows(np.array([0]), np.array([white]))
        ):
            raise self._overflow("the normalized images")

    def check_range(self, images: Array, keys: Array) -> None:
        """Refuse values that a step is not meant for, or that would become infinite."""
        low, high = images.min(axis=(2, 3)), images.max(axis=(2, 3))
        if not (np.isfinite(low).all() and np.isfinite(high).all()):
            finite = np.where(np.isfinite(images), images, 0)  # NaN and Inf stay what they are.
            low, high = finite.min(axis=(2, 3)), finite.max(axis=(2, 3))
        for step in self._conversion_steps:
            step.check_range(low, high, keys)
        if self.conversion.overflows(low, high):
            raise self._overflow(keys[np.maximum(-low.astype(float), high).max(axis=1).argmax()])

    @cached_property
    def _conversion_steps(self) -> list[ConversionStep]:
        return [step for step in self.steps if isinstance(step, ConversionStep)]

    def _overflow(self, where: str) -> DataError:
        dtype = self.conversion.target
        return DataError(
            f"Values of {where} would overflow {dtype} (at most {largest(dtype):g}).",
            "Choose a wider --dtype, or normalize with a larger --std.",
        )


def _fits_one_pass(step: Step) -> bool:
    return (
        step.only_picks_lines
        if isinstance(step, GeometricStep)
        else isinstance(step, ConversionStep)
    )


def sizes_after(steps: Sequence[Step], sizes: Array) -> Array:
    for step in steps:
        sizes = step.sizes(sizes)
    return sizes


def without_chance(steps: Sequence[Step]) -> list[Step]:
    """The steps, with each random one replaced by what validation data gets for it."""
    return [
        each for step in steps for each in (step.for_validation() if step.is_random else [step])
    ]
