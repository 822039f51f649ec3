"""Samples as a table. It has one row for each sample, and holds no pixels."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from colout_cli.formats.images import split_suffix
from colout_cli.ops.arrays import Array
lazy from colout_cli.samples.reader import Reader

VALUES_PER_TASK = 1 << 24
NO_COPY = -1
NOT_CACHED = -1

_DEFAULTS: dict[str, Any] = {
    "locations": None,
    "rows": 0,
    "bands": 0,
    "alpha": False,
    "dtypes": None,
    "formats": None,
    "no_data": None,
    "wide_masks": False,
    "mask_turns": 0,
    "splits": None,
    "copies": NO_COPY,
    "repeats": 0,
    "cache_rows": NOT_CACHED,
}
_COLUMNS = ("keys", "sizes", *_DEFAULTS)


@dataclass(frozen=True, eq=False)
class Samples:
    """Columns of equal length, which cost far less time and memory than an object for each row."""

    keys: Array
    sizes: Array
    """`N×2` heights and widths. They are 0 for a sample that is known to be unreadable."""
    locations: Array
    """Where the sample's file is, in a form that only its reader understands."""
    rows: Array
    """The sample's position in its file. The rows of a file follow each other, from 0."""
    bands: Array
    """The number of channels, without alpha."""
    alpha: Array
    dtypes: Array
    formats: Array
    no_data: Array
    """The value that marks a pixel of the sample as missing, or None."""
    wide_masks: Array
    """Whether the sample's mask is stored with more than one byte for each pixel."""
    mask_turns: Array
    """The EXIF orientation that the sample's mask takes from its photo, or 0."""
    splits: Array
    copies: Array
    """Which copy of the sample this is, or `NO_COPY` if there is only the one."""
    repeats: Array
    """Where samples are drawn by weight: how often this one has already come in the epoch."""
    cache_rows: Array
    """The sample's row in the loader's cache, or `NOT_CACHED`."""
    fields: Mapping[str, Array]
    """One more column for each field that the source has, such as `labels`."""
    reader: Reader

    @classmethod
    def of(
        cls,
        reader: Reader,
        keys: Sequence[str],
        fields: Mapping[str, Array] | None = None,
        **columns: Any,
    ) -> Samples:
        """A table from lists or arrays. A single value fills its whole column."""
        count = len(keys)
        table = {"keys": np.array(keys, object), "sizes": np.zeros((count, 2), np.int64)}
        for name, default in _DEFAULTS.items():
            table[name] = np.full(count, default, object if default is None else None)
        for name, values in columns.items():
            table[name][:] = values
        return cls(**table, fields=fields or {}, reader=reader)

    @classmethod
    def join(cls, parts: Sequence[Samples]) -> Samples:
        """The rows of all parts. Where a part lacks a field, its rows get None."""
        columns = {name: np.concatenate([getattr(p, name) for p in parts]) for name in _COLUMNS}
        fields = {
            name: np.concatenate([p.fields.get(name, np.empty(len(p), object)) for p in parts])
            for name in distinct(name for part in parts for name in part.fields)
        }
        return cls(**columns, fields=fields, reader=parts[0].reader)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Array | slice) -> Samples:
        # A dataset does this for every item, and a frozen dataclass's own __init__ is slow.
        part, own = object.__new__(Samples), vars(self)
        columns = vars(part)
        for name in _COLUMNS:
            columns[name] = own[name][which]
        columns["fields"] = {name: column[which] for name, column in self.fields.items()}
        columns["reader"] = self.reader
        return part

    def make_read_only(self) -> None:
        for column in (*(getattr(self, name) for name in _COLUMNS), *self.fields.values()):
            column.flags.writeable = False

    @property
    def readable(self) -> Array:
        return np.asarray(self.sizes[:, 0] > 0)

    def only_readable(self) -> Samples:
        return self if self.readable.all() else self[self.readable]

    def first_of_each_file(self) -> Samples:
        return self[self.rows == 0] if self.rows.any() else self

    def without_files(self, names: Iterable[str]) -> Samples:
        if not (unwanted := set(names)):
            return self
        return self[np.array([name not in unwanted for name in self.file_names()], bool)]

    def first_key(self, where: Array) -> str | None:
        """The key of the first sample for which `where` is True, to name it in a message."""
        return self.keys[where.argmax()] if where.any() else None

    def file_names(self) -> list[str]:
        """For each sample, the path of the file that holds it, relative to the source."""
        return self.reader.file_names(self)

    def output_keys(self) -> list[str]:
        """The keys as they are written to an output, where each copy has its own."""
        keys: list[str] = self.keys.tolist()
        if not len(self) or self.copies.max() == NO_COPY:
            return keys
        return list(map(_copy_key, keys, self.copies.tolist(), strict=True))

    def variants(self) -> Array:
        """A number that tells the copies and repeats of one sample apart. The first has 0."""
        return np.asarray(self.copies.clip(0) + (self.repeats << 32))

    def unique_keys(self) -> list[str]:
        """Like `output_keys`, and each repeat has its own too."""
        keys = self.output_keys()
        for at in self.repeats.nonzero()[0].tolist():
            keys[at] += f"\0{self.repeats[at]}"
        return keys

    def repeated(self, counts: Array) -> tuple[Samples, Array]:
        """Each sample `counts` times in a row, and which of those times each row is, from 0."""
        origins = np.arange(len(self)).repeat(counts)
        return self[origins], np.arange(len(origins)) - (counts.cumsum() - counts)[origins]

    def task_spans(self) -> Iterator[slice]:
        """Runs of samples that are each worth a task, which is some tens of milliseconds."""
        return runs(
            self.sizes.prod(axis=1) * self.bands, VALUES_PER_TASK, self.reader.samples_per_task
        )

    def in_tasks(self) -> Iterator[Samples]:
        return (self[span] for span in self.task_spans())


def runs(weights: Array, most_weight: int, most_items: int) -> Iterator[slice]:
    """Consecutive slices that keep within both bounds. An item that is too heavy stands alone."""
    totals, start = np.concatenate([[0], weights.cumsum()]), 0
    while start < len(weights):
        fitting = int(totals.searchsorted(totals[start] + most_weight, "right")) - 1
        stop = min(max(fitting, start + 1), start + most_items)
        yield slice(start, stop)
        start = stop


def object_column(values: Sequence[Any]) -> Array:
    """A column with one Python object in each row, even if the objects are arrays."""
    return np.fromiter(values, object, len(values))


def distinct(values: Iterable[Any]) -> list[Any]:
    """The values that are not None, each once, in order."""
    return [value for value in dict.fromkeys(values) if value is not None]


def _copy_key(key: str, copy: int) -> str:
    stem, suffix = split_suffix(key)
    return key if copy == NO_COPY else f"{stem}-copy{copy}{suffix}"
