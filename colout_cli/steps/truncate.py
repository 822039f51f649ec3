"""`--truncate`: cutting images that are larger than `--pad-to`."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from colout_cli.errors import DataError
from colout_cli.fields import fields_of
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.moves import Move, Window
from colout_cli.ops.pad import part_before
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.options.values import Side, parse_size
from colout_cli.samples.table import Samples
from colout_cli.steps.step import Incoming, SizedStep, Step


@dataclass(frozen=True)
class Truncate(SizedStep):
    name = "truncate"
    only_picks_lines = True

    side: Side

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        size, side = batching.pad_to, batching.truncate
        return cls(size, side) if size and side else None

    def fitted(self, incoming: Incoming) -> Self:
        samples, sizes = incoming.samples, incoming.sizes
        is_cut = (self.sizes(sizes) < sizes).any(axis=1)
        for field in fields_of(samples):
            if not field.may_be_truncated:
                refused = is_cut & field.is_present(field.column(samples))
                never = f": a sample with a {field.item_name} is never truncated."
                refuse_larger(samples, sizes, refused, self.size, never)
        return self

    def sizes(self, sizes: Array) -> Array:
        return np.asarray(np.minimum(sizes, size_limits(self.size)))

    def move(self, size: Size, drawn: Array) -> Move:
        height, width = self.size_after(size)
        top, left = (
            part_before(size[0] - height, self.side),
            part_before(size[1] - width, self.side),
        )
        return Window(top, left, (height, width))

    def for_validation(self) -> tuple[Step, ...]:
        return ()  # It belongs to the batches, whose options `--like` does not repeat.


def size_limits(pad_to: str) -> Array:
    """The largest height and width that fit. A free axis has no limit."""
    return np.array([length or np.iinfo(int).max for length in parse_size("pad_to", pad_to)[1:]])


def refuse_larger(samples: Samples, sizes: Array, which: Array, pad_to: str, ending: str) -> None:
    """Raise for the first of the samples `which` do not fit `pad_to`, if there is one."""
    if key := samples.first_key(which):
        height, width = sizes[which][0]
        raise DataError(
            f"{key} ({height}x{width}) is larger than --pad-to {pad_to}.",
            f"Give a larger size, or shrink the images with --resize or --max-side{ending}",
        )
