"""What a field says about itself. A field subclasses one of the two kinds at the end."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Buffer, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.fields.pieces import Pieces
from colout_cli.fields.planes import Placement
from colout_cli.formats.record import Record
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.moves import Move
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import Block
from colout_cli.samples.table import Samples, object_column


class Found(NamedTuple):
    """The values that were found in files beside the images."""

    column: Array
    unusable: Mapping[int, Unreadable]
    """The samples whose file cannot be read, by position."""
    reason: str
    """Where the values come from, in a few words."""


class Fact(NamedTuple):
    """One thing that `inspect` tells about a field."""

    key: str
    """Its name in the JSON."""
    title: str
    value: int | Array | dict[str, int] | dict[str, float]
    """A number of samples, one number for each sample, counts by name, or shares by name."""


class Field(ABC):
    """A field's column holds one object for each sample, or None where a sample has no value."""

    name: ClassVar[str]
    """Its key in a batch, and the name of its column."""
    item_name: ClassVar[str]
    """Its key in an item of `open_dataset`, and its column in a table."""
    may_be_truncated: ClassVar[bool] = True
    """Whether a value still fits its image once `--truncate` has cut that."""
    has_own_caption_line: ClassVar[bool] = False
    """Whether its caption is too long to share a line with the image's size."""

    def column(self, samples: Samples) -> Array:
        """The field's column, also for a source that does not have the field."""
        column = samples.fields.get(self.name)
        return np.empty(len(samples), object) if column is None else column

    def is_present(self, column: Array) -> Array:
        """Which samples have a value."""
        return np.array([value is not None for value in column.tolist()], bool)

    def is_in(self, samples: Samples) -> bool:
        """Whether any of the samples has a value."""
        return bool(self.is_present(self.column(samples)).any())

    # Reading a source

    def find(self, listing: Listing, images: list[str], options: ReadOptions) -> Found | None:
        """Look for values in the files that go with the files `images`, or that an option names."""
        return None

    @abstractmethod
    def restore(self, saved: Mapping[str, Any], count: int, record: Record) -> Array | None:
        """The column from a shard or batch that `collate` filled. Damage raises `ValueError`."""

    def check(self, samples: Samples, source: Path) -> None:
        """Raise `DataError` if the values cannot go into one output."""
        return

    def for_fingerprint(self, samples: Samples) -> list[Any]:
        """Pieces of JSON data that change whenever a value changes."""
        column = samples.fields.get(self.name)
        return [] if column is None else [[np.asarray(value).tolist() for value in column]]

    # Handing values out

    def bytes_per_pixel(self, samples: Samples, batching: Batching) -> int:
        """The most bytes that it can add to a batch for each pixel."""
        return 0

    def check_padding(self, samples: Samples, batching: Batching) -> None:
        """Raise `DataError` if padding would give the values a wrong meaning."""
        return

    @abstractmethod
    def collate(self, samples: Samples, pieces: Pieces, placement: Placement) -> dict[str, Any]:
        """The entries of a batch. Numbers become a tensor, and a column of objects a list.

        Only a geometric field gets `pieces`. One with a value for each pixel puts them into
        `placement.planes`, which may lie in the output file.
        """

    def item(self, value: Any, classes: Sequence[str]) -> dict[str, Any]:
        """The entries of an item of `open_dataset`. Arrays become tensors."""
        return {self.item_name: value}

    # Showing

    def caption(self, value: Any, classes: Sequence[str]) -> str | None:
        """What a preview writes under the picture."""
        return None

    def tally(self, block: Block) -> Mapping[int, int]:
        """Counts that can only be taken from the pixels. Their sums are passed to `facts`."""
        return {}

    def facts(self, samples: Samples, tally: Counter[int], classes: Sequence[str]) -> list[Fact]:
        """What `inspect` tells. It is asked even if the source does not have the field."""
        return [Fact(self.name, self.name, int(self.is_present(self.column(samples)).sum()))]


class PlainField(Field):
    """One text or number for each sample, which no step changes. Tables have a column for it."""

    @abstractmethod
    def from_cell(self, cell: str) -> Any:
        """The value that a cell of a table stands for. A wrong cell raises `ValueError`."""

    def table_cells(self, column: Array, classes: Sequence[str]) -> list[Any]:
        """The values as JSON holds them in an image folder's table, all of one type or None."""
        return list(column.tolist())

    def restore(self, saved: Mapping[str, Any], count: int, record: Record) -> Array | None:
        if self.name not in saved:
            return None
        if not all(isinstance(value, str | int | float | None) for value in saved[self.name]):
            raise ValueError
        return object_column(saved[self.name])

    def collate(self, samples: Samples, pieces: Pieces, placement: Placement) -> dict[str, Any]:
        return {self.name: self.column(samples).copy()}  # The user may change a batch in place.


class GeometricField(Field):
    """A field whose values change when pixels move, such as a mask or coordinates."""

    folder: ClassVar[str]
    """In an image folder, its files go into this folder, beside `images/`."""
    suffix: ClassVar[str]
    """The ending of those files."""

    def values_in(self, block: Block, samples: Samples) -> Array | None:
        """The values for a block that was just read. They are copies, so steps can change them."""
        return deepcopy(np.asarray(self.column(samples)[block.positions]))

    @abstractmethod
    def follow(self, values: Array, move: Move) -> Array:
        """The values of a block, after its pixels have made the `move`."""

    @abstractmethod
    def file_content(self, value: Any, key: str, size: Size) -> Buffer:
        """Its file for the sample `key`, whose image has `size`."""

    def drawn_on(self, picture: Array, value: Any) -> Array:
        """A preview's `H×W×3` picture, with the value marked in it."""
        return picture
