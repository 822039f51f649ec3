"""Turning the label cells that tables have for the samples into the labels' column."""

from collections.abc import Mapping, Sequence

import numpy as np

from colout_cli.errors import DataError, in_bytes
from colout_cli.fields.labels import NO_LABEL, as_marks, in_columns
from colout_cli.layout.classes import (
    MOST_NAMED_IDS,
    LabelledBy,
    Labelling,
    classes_for,
    ids_by_name,
    numbered_classes,
)
from colout_cli.layout.label_cells import Cells, Meanings
from colout_cli.ops.arrays import Array
from colout_cli.runtime.machine import usable_memory

Rows = Mapping[int, Sequence[Cells]]
"""The label cells of each sample that has any, by its position."""


def classes_of(meanings: Meanings, known: Sequence[str] = ()) -> tuple[list[str], LabelledBy]:
    """The classes in the order of their ids. The `known` ones keep theirs."""
    if meanings.columns:
        return [*known, *(name for name in meanings.columns if name not in known)], "names"
    if meanings.type == "float" or meanings.numbers:
        width = max(map(len, meanings.numbers.values()), default=len(known))
        unnamed = [] if meanings.type == "float" else numbered_classes(width - 1)
        return list(known) if len(known) == width else unnamed, "names"
    return classes_for({name for names in meanings.names.values() for name in names}, known)


def label_by_cells(
    meanings: Meanings, rows: Rows, count: int, classes: list[str], by: LabelledBy, reason: str
) -> Labelling:
    """A label for each of `count` samples."""
    if meanings.type == "float" or meanings.numbers:
        values = _numbers(meanings, rows, count, classes)
    else:
        ids = ids_by_name({n for names in meanings.names.values() for n in names}, classes, by)
        ids_of = {cells: [ids[name] for name in names] for cells, names in meanings.names.items()}
        if meanings.type == "class":
            values = np.full(count, NO_LABEL)
            values[list(rows)] = [ids_of.get(cells[0], [NO_LABEL])[0] for cells in rows.values()]
        else:
            _check_size(count, len(classes) or max(ids.values(), default=0))
            values = _marks(ids_of, rows, count, len(classes))
    kind = {"class": "", "multi": ", as several classes each", "float": ", as numbers to predict"}
    return Labelling(values, classes, by, reason + kind[meanings.type])


def _numbers(meanings: Meanings, rows: Rows, count: int, classes: list[str]) -> Array:
    """Numbers to predict, or a 0 or 1 for each class."""
    width = max(map(len, meanings.numbers.values()), default=max(1, len(meanings.columns)))
    _check_size(count, max(width, len(classes)))
    values: Array = np.full((count, width), np.nan, np.float32)
    if found := {at: cells[0] for at, cells in rows.items() if cells[0] in meanings.numbers}:
        values[list(found)] = [meanings.numbers[cells] for cells in found.values()]
    values = as_marks(values) if meanings.type == "multi" else values if width > 1 else values[:, 0]
    return in_columns(values, meanings.columns, classes) if meanings.columns else values


def _marks(ids_of: Mapping[Cells, list[int]], rows: Rows, count: int, width: int) -> Array:
    marks = np.full((count, width), NO_LABEL, np.int8)
    found = {at: [ids_of[each] for each in own if each in ids_of] for at, own in rows.items()}
    marks[[at for at, lists in found.items() if lists]] = 0
    ones = [(at, i) for at, lists in found.items() for ids in lists for i in ids if i != NO_LABEL]
    marks[tuple(np.array(ones, int).reshape(-1, 2).T)] = 1
    return marks


def _check_size(count: int, width: int) -> None:
    if (size := count * width * 4) > usable_memory() // 2 or width >= MOST_NAMED_IDS:
        raise DataError(
            f"{count:,} samples with {width:,} labels each would take {in_bytes(size)}, "
            f"and the limits are half the usable memory and {MOST_NAMED_IDS:,} labels.",
            "Use fewer classes or samples, or check --label-type.",
        )
