"""A source as a table: one row a sample, and no pixels."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from colout_cli.errors import DataError, Unreadable
from colout_cli.formats.images import SUFFIXES
from colout_cli.formats.schema import Manifest, Record
from colout_cli.ops.arrays import Array

NO_LABEL = -1
VALUES_A_TASK = 1 << 24
FILES_A_TASK = 1024
ROWS_A_TASK = 16384


@dataclass(frozen=True)
class Samples:
    """Columns of equal length. They cost far less time and memory than an object a sample."""

    keys: Array
    files: Array
    """An image's path, or the `Stack` of a tensor file."""
    rows: Array
    """The position in that stack; -1 for an image file."""
    sizes: Array
    """`N×2` heights and widths; zeros for a sample that is known to be unreadable."""
    bands: Array
    alpha: Array
    dtypes: Array
    formats: Array
    labels: Array
    texts: Array
    masks: Array
    """A mask's path, True for one in the stack, or None."""
    wide_masks: Array
    """Whether the mask is stored with more than a byte a pixel."""
    splits: Array
    copies: Array
    """Which copy of the sample this is; -1 where there is just the one."""

    @classmethod
    def of(cls, keys: Sequence[str], **columns: Any) -> "Samples":
        """A table from lists or arrays; a single value fills its column."""
        count = len(keys)
        defaults: dict[str, Any] = {
            "rows": -1, "bands": 0, "alpha": False, "labels": NO_LABEL, "copies": -1,
            "files": None, "dtypes": None, "formats": None, "texts": None, "masks": None,
            "splits": None, "wide_masks": False,
        }  # fmt: skip
        table = {"keys": np.array(keys, object), "sizes": np.zeros((count, 2), np.int64)}
        for name, default in defaults.items():
            table[name] = np.full(count, default, object if default is None else None)
        for name, values in columns.items():
            table[name][:] = values
        return cls(**table)

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        parts = parts or [cls.of([])]
        return cls(
            **{name: np.concatenate([vars(p)[name] for p in parts]) for name in vars(parts[0])}
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, which: Array | slice) -> "Samples":
        return Samples(**{name: column[which] for name, column in vars(self).items()})

    def but(self, **columns: Array) -> "Samples":
        return replace(self, **columns)

    @property
    def readable(self) -> Array:
        return np.asarray(self.sizes[:, 0] > 0)

    def only_readable(self) -> "Samples":
        return self if self.readable.all() else self[self.readable]

    @property
    def has_masks(self) -> bool:
        return any(self.masks)

    @property
    def has_texts(self) -> bool:
        return any(text is not None for text in self.texts)

    def file_name(self, at: int | np.intp) -> str:
        """That of the file that holds a sample, relative to the source."""
        return str(self.keys[at] if self.rows[at] < 0 else self.files[at].file_name)

    def names(self) -> list[str]:
        """The keys that outputs carry, in which copies differ."""
        keys: list[str] = self.keys.tolist()
        if not len(self) or self.copies.max() < 0:
            return keys
        return [copy_key(key, copy) for key, copy in zip(keys, self.copies.tolist(), strict=True)]

    def task_spans(self) -> Iterator[slice]:
        """Runs that are each worth a task: some tens of milliseconds of work."""
        from_files = len(self) and self.rows[0] < 0
        values = self.sizes.prod(axis=1) * self.bands
        return runs(values, VALUES_A_TASK, FILES_A_TASK if from_files else ROWS_A_TASK)

    def in_tasks(self) -> Iterator["Samples"]:
        return (self[span] for span in self.task_spans())


def runs(weights: Array, most_weight: int, most_items: int) -> Iterator[slice]:
    """Consecutive slices within both bounds; an item that is too heavy stands alone."""
    totals, start = np.concatenate([[0], weights.cumsum()]), 0
    while start < len(weights):
        fitting = int(totals.searchsorted(totals[start] + most_weight, "right")) - 1
        stop = min(max(fitting, start + 1), start + most_items)
        yield slice(start, stop)
        start = stop


def split_suffix(key: str) -> tuple[str, str]:
    """A key without its image suffix, and that suffix."""
    stem, dot, suffix = key.rpartition(".")
    return (stem, dot + suffix) if dot + suffix.lower() in SUFFIXES else (key, "")


def copy_key(key: str, copy: int) -> str:
    stem, suffix = split_suffix(key)
    return key if copy < 0 else f"{stem}-copy{copy}{suffix}"


class Defect(NamedTuple):
    """Something wrong with an earlier output as a whole."""

    kind: str
    where: str
    error: DataError


@dataclass
class Source:
    path: Path
    samples: Samples = field(default_factory=lambda: Samples.of([]))
    classes: list[str] = field(default_factory=list)
    labelled_by: Literal["folders", "names", "ids"] | None = None
    """Class folders, or names or plain integers from a table or a tensor file."""
    class_folders: dict[str, int] = field(default_factory=dict)
    record: Record | None = None
    """What an earlier run says of it."""
    is_images: bool = True
    paired_folders: bool = False
    """Whether its keys already run through an `images/` folder that has `masks/` beside it."""
    stamps: list[bytes] = field(default_factory=list)
    """Its files' sizes and times."""
    file_bytes: int = 0
    tensor_files: list[Path] = field(default_factory=list)
    outputs: dict[Path, Manifest] = field(default_factory=dict)
    """The earlier outputs that it lies in or holds."""
    links: list[str] = field(default_factory=list)
    """The symbolic links in its folder."""
    unreadable: list[Unreadable] = field(default_factory=list)
    defects: list[Defect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def root(self) -> Path:
        """The absolute folder that keys and file names count from."""
        whole = Path(os.path.abspath(self.path))
        return whole if whole.is_dir() else whole.parent

    @property
    def splits(self) -> list[str]:
        return distinct(self.samples.splits)

    def class_name(self, label: int) -> str:
        return self.classes[label] if label < len(self.classes) else str(label)


def distinct(values: Iterable[Any]) -> list[Any]:
    """The values that are not None, each once, in order."""
    return [value for value in dict.fromkeys(values) if value is not None]
