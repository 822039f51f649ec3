"""Labels. The layout decides what they stand for, and the dtype of their column tells their type.

| Type | Column | A missing label |
|---|---|---|
| `class` | N int64 ids | -1 |
| `multi` | N×K int8 of 0 and 1, which are handed out as float32 | -1, handed out as NaN |
| `float` | N or N×K float32 | NaN |
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xxhash

from colout_cli.fields.field import Fact, PlainField
from colout_cli.fields.pieces import Pieces
from colout_cli.fields.planes import Placement
from colout_cli.formats.record import Record
from colout_cli.formats.tensors.tree import Tensor, integers_of_shape
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import LabelType
from colout_cli.samples.table import Samples

NO_LABEL = -1
MOST_NUMBERS_SHOWN = 16


class Labels(PlainField):
    name, item_name = "labels", "label"

    def column(self, samples: Samples) -> Array:
        column = samples.fields.get(self.name)
        return np.full(len(samples), NO_LABEL) if column is None else column

    def is_present(self, column: Array) -> Array:
        is_there = ~np.isnan(column) if type_of(column) == "float" else column != NO_LABEL
        return np.asarray(is_there if column.ndim == 1 else is_there.any(axis=1))

    def restore(self, saved: Mapping[str, Any], count: int, record: Record) -> Array | None:
        if (stored := saved.get(self.name)) is None:
            return None
        if record.label_type not in ("multi", "float"):
            ids = integers_of_shape(stored, count)
            if ids.min() < NO_LABEL or 0 < len(record.classes) <= ids.max():
                raise ValueError
            return np.array(ids)
        if not isinstance(stored, Tensor) or stored.dtype != "float32" or stored.raw.ndim > 2:
            raise ValueError
        values = np.array(stored.raw)
        if (record.classes or record.label_type == "multi") and values.shape[1:] != (
            len(record.classes),
        ):
            raise ValueError
        return values if record.label_type == "float" else as_marks(values)

    def for_fingerprint(self, samples: Samples) -> list[Any]:
        column = self.column(samples)
        if type_of(column) == "class":
            return [column.tolist()]
        return [type_of(column), xxhash.xxh3_128_hexdigest(np.ascontiguousarray(column).data)]

    def collate(self, samples: Samples, pieces: Pieces, placement: Placement) -> dict[str, Any]:
        return {self.name: handed_out(self.column(samples))}

    def item(self, value: Any, classes: Sequence[str]) -> dict[str, Any]:
        if type_of(value) == "class":
            return {self.item_name: int(value), "class_name": self.caption(value, classes)}
        return {self.item_name: handed_out(np.asarray(value))}

    def from_cell(self, cell: str) -> str:
        return cell  # The layout gives the cells their meaning, once it has seen them all.

    def table_cells(self, column: Array, classes: Sequence[str]) -> list[Any]:
        is_present, cells = self.is_present(column), column.tolist()
        if type_of(column) == "class":
            if classes and list(classes) != list(map(str, range(len(classes)))):
                cells = [class_name(classes, label) for label in cells]
        elif type_of(column) == "multi" and (column[is_present] != NO_LABEL).all():
            cells = [[classes[at] for at in row.nonzero()[0]] for row in column]
        else:  # Names could not say that one of several classes is unknown, and numbers can.
            shortest = handed_out(column).astype(str).astype(float)
            cells = np.where(np.isnan(shortest), None, shortest).tolist()  # type: ignore[call-overload]
        return [cell if has else None for cell, has in zip(cells, is_present, strict=True)]

    def caption(self, value: Any, classes: Sequence[str]) -> str | None:
        if type_of(value) == "class":
            return None if value == NO_LABEL else class_name(classes, value)
        if not self.is_present(np.asarray(value)[None])[0]:
            return None
        if type_of(value) == "multi":
            return ", ".join(classes[at] for at in (value > 0).nonzero()[0])
        return ", ".join(f"{each:g}" for each in np.atleast_1d(value)[:MOST_NUMBERS_SHOWN])

    def facts(self, samples: Samples, tally: Counter[int], classes: Sequence[str]) -> list[Fact]:
        column, by_name = self.column(samples), Counter[str]()
        is_present = self.is_present(column)
        more = []
        if type_of(column) == "class":
            counts = Counter(column[is_present].tolist())
            for label in range(len(classes)) if classes else sorted(counts):
                by_name[class_name(classes, label)] += counts[label]
        elif type_of(column) == "multi":
            for label, count in enumerate((column > 0).sum(axis=0).tolist()):
                by_name[class_name(classes, label)] += count
            more = [Fact("labels_per_sample", "labels each", (column[is_present] > 0).sum(axis=1))]
        else:
            more = _spreads(column, classes)
        without = int((~is_present).sum()) if self.name in samples.fields else 0
        return [
            Fact("classes", "classes", dict(by_name)),
            Fact("unlabelled", "unlabelled", without),
            *more,
        ]


def type_of(labels: Any) -> LabelType:
    """The type of a column, or of one sample's label."""
    dtype = np.asarray(labels).dtype
    return "float" if dtype.kind == "f" else "multi" if dtype == np.int8 else "class"


def class_name(classes: Sequence[str], label: int) -> str:
    """An id that has no name goes by its number."""
    return classes[label] if label < len(classes) else str(label)


def as_marks(values: Array) -> Array:
    """The column of the type `multi`, from 0, 1 and NaN."""
    marks = np.where(np.isnan(values), NO_LABEL, values)
    if not np.isin(marks, (NO_LABEL, 0, 1)).all():
        raise ValueError
    return marks.astype(np.int8)


def unlabelled(count: int, like: Array) -> Array:
    return np.full(
        (count, *like.shape[1:]), np.nan if type_of(like) == "float" else NO_LABEL, like.dtype
    )


def in_columns(values: Array, own: Sequence[str], wanted: Sequence[str]) -> Array:
    """`N×K` labels with a column for each `wanted` name. A class that they lack is 0."""
    places = {name: at for at, name in enumerate(wanted)}
    kept = [at for at, name in enumerate(own) if name in places]
    result = unlabelled(len(values), np.empty((0, len(wanted)), values.dtype))
    if type_of(values) == "multi":
        result[LABELS.is_present(values)] = 0
    result[:, [places[own[at]] for at in kept]] = values[:, kept]
    return result


def handed_out(labels: Array) -> Array:
    """It is a copy, since the user may change it in place."""
    if type_of(labels) == "multi":
        return np.where(labels == NO_LABEL, np.float32(np.nan), labels).astype(np.float32)
    return labels.copy()


def _spreads(column: Array, names: Sequence[str]) -> list[Fact]:
    if column.ndim == 1:
        return [Fact("label", "label", column[~np.isnan(column)])]
    shown = {
        class_name(names, at): column[:, at]
        for at in range(min(column.shape[1], MOST_NUMBERS_SHOWN))
    }
    return [Fact(f"label {n}", f"label {n}", v[~np.isnan(v)]) for n, v in shown.items()]


LABELS = Labels()
