"""What a step says about itself. A step subclasses one of the three kinds at the end."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import msgspec
import numpy as np

from colout_cli.errors import UsageError
from colout_cli.formats.record import Record, StepEntry
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.draws import Draws
from colout_cli.ops.moves import Move
from colout_cli.ops.normalize import Conversion
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.options.values import SizeOption, parse_size
from colout_cli.samples.table import Samples
from colout_cli.sources.source import Source


class UnknownStep(Exception):
    """A recorded step that this release cannot repeat. The message names it."""


class Incoming(NamedTuple):
    """The samples as they will reach a step. It is all known from their headers."""

    source: Source
    settings: Settings
    samples: Samples
    """The readable ones."""
    sizes: Array
    bands: int | None
    """The number of channels, if all images are brought to the same."""
    conversion: Conversion | None
    """What the earlier steps do to the values, if all images are brought to the same dtype."""


class History(NamedTuple):
    """What an output or a source has been through."""

    path: Path
    record: Record | None
    validation_steps: tuple[Step, ...]
    """The recorded steps, each replaced by what validation data gets for it."""

    @property
    def is_normalized(self) -> bool:
        return bool(self.record and self.record.mean)

    @property
    def geometry(self) -> list[Step]:
        return [step for step in self.validation_steps if isinstance(step, GeometricStep)]

    def of_kind[Kind: Step](self, kind: type[Kind]) -> list[Kind]:
        return [step for step in self.validation_steps if isinstance(step, kind)]


@dataclass(frozen=True)
class Step(ABC):
    """A step that has values declares them as a frozen dataclass, and the record keeps them."""

    name: ClassVar[str]
    """Its name in the record."""
    needs_torch: ClassVar[bool] = False
    """Whether it imports torch, which is then loaded once for all workers."""
    is_random: ClassVar[bool] = False
    """Only a random step gets to `draw`. By default, validation data is spared it."""

    @classmethod
    @abstractmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        """The step that the options ask for, if they do."""

    def fitted(self, incoming: Incoming) -> Self | None:
        """Check the step against the samples, and fill in the values that depend on them.

        It returns None if they do not need the step, and raises if it cannot be done right.
        """
        return self

    def sizes(self, sizes: Array) -> Array:
        """The `N×2` heights and widths after it."""
        return sizes

    def draw(self, draws: Draws, batch: Samples, sizes: Array) -> Array:
        """A random step's choice for each sample, which reaches it with one of the `N×2` sizes.

        By default, that is a stream of random numbers. One call serves a batch, which is quick.
        """
        return draws.per_sample(self.name, batch.keys, batch.variants())

    def leaves_unchanged(self, samples: Samples) -> Array:
        """Which images it is sure to leave as they are, so that their files can be copied."""
        return np.zeros(len(samples), bool)

    # How it is recorded

    def entry(self) -> StepEntry:
        """What the record keeps of it."""
        return {"step": self.name, **asdict(self)}

    @classmethod
    def from_entry(cls, entry: StepEntry) -> Self:
        """The reverse of `entry`. Fields or values of a later release raise `UnknownStep`."""
        if unknown := sorted(entry.keys() - {"step", *(each.name for each in fields(cls))}):
            raise UnknownStep(f"`{cls.name}` with `{unknown[0]}`")
        try:
            return msgspec.convert(entry, cls)
        except msgspec.ValidationError, UsageError:
            raise UnknownStep(f"`{cls.name}` with other values") from None

    def in_words(self) -> str:
        """How a summary shows it: its name, and the value of its first field."""
        return " ".join([self.name.replace("_", " "), *map(str, [*asdict(self).values()][:1])])

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        """For the fingerprint, give one spelling to those of its `options` that mean the same.

        For example, `--channels auto` means the same as no `--channels`. It returns the options
        to change, with None for "not given". `bands` is the number of channels before normalizing.
        """
        return {}

    # What validation data gets

    def for_validation(self) -> tuple[Step, ...]:
        """What splits other than `train` get in its place, and what `--like` repeats of it."""
        return () if self.is_random else (self,)

    def replaces(self, other: Step) -> bool:
        """Whether, given beside `--like`, this step takes the place of one of the reference."""
        return type(other) is type(self)

    @classmethod
    def inherited(
        cls, own: Self | None, settings: Settings, reference: History, past: History
    ) -> Self | None:
        """Choose the step when `--like` is given.

        `own` comes from the options, `reference` is what the `--like` output went through, and
        `past` is what the source went through. Geometric steps are not asked, since they depend on
        each other, and are merged as a list.
        """
        last = reference.of_kind(cls)[-1:]
        return own or (last[0] if last and last != past.of_kind(cls)[-1:] else None)


class PixelStep(Step):
    """A step that changes values or channels, on the CPU, and leaves each pixel in its place."""

    @abstractmethod
    def pixels(self, images: Array, alpha: bool) -> tuple[Array, bool]:
        """The `N×C×H×W` values after it, and whether their last channel is then alpha."""


class ConversionStep(Step):
    """A step that is part of the final scaling and cast, which numpy or a device does at once."""

    @abstractmethod
    def conversion(self, earlier: Conversion) -> Conversion:
        """The conversion of the `earlier` steps, with this step added."""

    def check_range(self, low: Array, high: Array, keys: Array) -> None:
        """Refuse float images by their `N×C` lowest and highest values, which headers lack."""
        return


class GeometricStep(Step):
    """A step that moves pixels. Masks and coordinates follow its `move`."""

    only_picks_lines: ClassVar[bool] = False
    """Whether its move is always `Lines` or a `Window`, and should wait for the conversion.

    The two are then one pass, which a device can do, and a preview marks the lines that go.
    """
    joins_resampling: ClassVar[bool] = False
    """Whether it and a resampling right before it are done as one, which blurs less."""

    @abstractmethod
    def move(self, size: Size, drawn: Array) -> Move:
        """Where the pixels of some images of `size` go. A random step gets what it drew for each.

        A `Window` is the same for them all, so a random crop must be given as `Lines`.
        """

    def size_after(self, size: Size) -> Size:
        """Like `sizes`, for one size."""
        height, width = self.sizes(np.array([size]))[0].tolist()
        return height, width

    def keeps_size(self, samples: Samples) -> Array:
        """Which of the samples have the same size after it."""
        return np.asarray((self.sizes(samples.sizes) == samples.sizes).all(axis=1))


@dataclass(frozen=True)
class SizedStep(GeometricStep):
    """A geometric step whose option is a size."""

    size: str
    """As the option writes it."""

    def __post_init__(self) -> None:
        _ = self.lengths  # It is checked at once, since a record could hold anything.

    @cached_property
    def lengths(self) -> SizeOption:
        return parse_size(self.name, self.size)

    def leaves_unchanged(self, samples: Samples) -> Array:
        return self.keeps_size(samples) & (not self.is_random)
