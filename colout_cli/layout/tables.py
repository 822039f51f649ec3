"""Joining label tables to samples."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, counted, some
from colout_cli.fields import FIELDS, LABELS
from colout_cli.fields.field import Found, PlainField
from colout_cli.formats.images import split_suffix
from colout_cli.formats.storage import Storage
from colout_cli.formats.tables import TABLE_NAMES, Row, decode_table
from colout_cli.layout.classes import Labelling, label_by_names, recorded_classes
from colout_cli.layout.masks import IMAGES_FOLDER
from colout_cli.ops.arrays import Array
from colout_cli.samples.listing import Listing
from colout_cli.samples.table import object_column


class TableValues(NamedTuple):
    """What the tables say of the samples."""

    labelling: Labelling | None
    values: Mapping[str, Mapping[int, object]]
    """For each other field, by its name, the values by the position of their sample."""
    reason: str
    notes: list[str]

    def over(self, earlier: Mapping[str, Found], count: int) -> Iterator[tuple[str, Found]]:
        """The fields of the tables. A sample without a cell keeps its `earlier` value."""
        for name, values in self.values.items():
            old = earlier.get(name) or Found(np.empty(count, object), {}, "")
            column = old.column.copy()
            column[list(values)] = object_column(list(values.values()))
            yield name, Found(column, old.unusable, self.reason)


def join_tables(
    listing: Listing, keys: Array, given: Path | None, siblings: Sequence[Path], looks_above: bool
) -> TableValues | None:
    """Match the rows of the source's tables with `keys`. With `looks_above`, tables that describe
    the source from a folder above it count too.

    A `given` table replaces the others, except for those that an earlier output carries.
    """
    root, storage = listing.root, listing.storage
    names = () if listing.is_one_file else listing.names
    tables = [root / name for name in names if name.rpartition("/")[2].lower() in TABLE_NAMES]
    tables += _tables_in(_folders_above(listing, siblings) if looks_above else (), storage)
    tables = [table for table in tables if not given or table.parent in listing.outputs]
    if not tables and not given:
        return None
    fields = [each for each in FIELDS if isinstance(each, PlainField) and each is not LABELS]
    join = _Join(root, storage, keys.tolist(), siblings, fields)
    for table in tables:
        join.add(table)
    known = recorded_classes(listing) if looks_above else []
    if given:
        carried, join.labels = join.labels, set()
        join.add(Path(os.path.abspath(given)), named_by_user=True)
        known = [] if join.labels else known
        join.labels = join.labels or carried
    else:
        for table in _tables_in(siblings, storage):
            join.labels.update(row.label for row in join.read(table) if row.label)
    return join.result(known)


def _folders_above(listing: Listing, siblings: Sequence[Path]) -> list[Path]:
    """An output that holds the source, and the folder around a split or an `images/`."""
    root = listing.root
    above = [folder for folder in listing.outputs if folder in root.parents]
    if siblings or (root.name.lower() == IMAGES_FOLDER and not listing.is_one_file):
        above.append(root.parent)
    return list(dict.fromkeys(above))


@dataclass
class _Join:
    """Collects the row of each sample, one table after the other."""

    root: Path
    storage: Storage
    keys: Sequence[str]
    siblings: Sequence[Path]
    fields: Sequence[PlainField]
    rows: dict[int, Row] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    """Every label in the tables, so that ids do not depend on which files are there."""
    orphans: list[str] = field(default_factory=list)
    """The file names of rows that match no sample."""
    used: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read(self, table: Path) -> list[Row]:
        return decode_table(
            self.storage.read(table), table, [each.item_name for each in self.fields]
        )

    def add(self, table: Path, named_by_user: bool = False) -> None:
        """Paths count from the table's folder; if the user named it, first from the source."""
        rows = self.read(table)
        base = os.path.relpath(table.parent, self.root)
        if not any(row.label or set(row.cells) - {None} for row in rows):
            if named_by_user:
                raise DataError(
                    f"{table} has no labels or texts.", "Name a column `label` or `text`."
                )
            self.notes.append(f"{table.name} not used: it has no `label` or `text` values")
            return
        self.labels.update(row.label for row in rows if row.label)
        self.used.append(os.path.relpath(table))
        exact: dict[int, Row] = {}
        loose: dict[int, Row] = {}
        for row in rows:
            written = row.file if row.file in self._exact else row.file.replace("\\", "/")
            paths = [self._key(written)] * named_by_user + [self._key(os.path.join(base, written))]
            if (index := _first(map(self._exact.get, paths))) is not None:
                _put(exact, index, row, table)
            elif (index := self._guess(paths, written, "." if named_by_user else base)) is not None:
                _put(loose, index, row, table)
            elif named_by_user or not paths[-1].startswith("../"):  # Others are a sibling's.
                self.orphans.append(row.file)
        self.orphans += [row.file for index, row in loose.items() if index in exact]
        if named_by_user and not exact and not loose:
            raise DataError(
                f"No row of {table} names a sample. It has {some(self.orphans)}; "
                f"the source has {some(self.keys)}.",
                "Give file names relative to the source.",
            )
        for index, row in (loose | exact).items():
            if (old := self.rows.get(index)) and named_by_user:
                cells = (a if b is None else b for a, b in zip(old.cells, row.cells, strict=True))
                self.rows[index] = row._replace(label=row.label or old.label, cells=tuple(cells))
            else:
                _put(self.rows, index, row, table)

    def result(self, known: Sequence[str]) -> TableValues:
        """The labels and other values, with notes on what did not match."""
        reason = f"the table{'s' * (len(self.used) > 1)} {some(self.used)}"
        values = {}
        for at, each in enumerate(self.fields):
            rows = ((index, row) for index, row in self.rows.items() if row.cells[at] is not None)
            if found := {index: self._value(each, row, row.cells[at] or "") for index, row in rows}:
                values[each.name] = found
        names = [self.rows[i].label if i in self.rows else None for i in range(len(self.keys))]
        among = self.labels.union(filter(None, names))
        labelling = label_by_names(names, among, reason, known) if any(names) else None
        missing = [key for index, key in enumerate(self.keys) if index not in self.rows]
        for items, noun, lack in (
            (self.orphans, "table row", "file"),
            (missing, "file", "table row"),
        ):
            if items and (self.rows or self.orphans or self.labels):
                self.notes.append(f"{counted(len(items), noun)} without a {lack}: {some(items)}")
        return TableValues(labelling, values, reason, self.notes)

    def _value(self, field: PlainField, row: Row, cell: str) -> object:
        try:
            return field.from_cell(cell)
        except ValueError:
            raise DataError(
                f"In {some(self.used)}, line {row.line} has {cell} as its {field.item_name}.",
                "Correct the cell, or leave it empty.",
            ) from None

    def _guess(self, paths: list[str], written: str, base: str) -> int | None:
        """The one sample below the table's folder `base` that a loosely written name fits."""
        index = _first(self._loose.get(_fold(path)) for path in (*paths, written))
        if index is None or base == ".":
            return index
        key = self.keys[index]
        if base.startswith(".."):
            is_ambiguous = any(self.storage.exists(sibling / key) for sibling in self.siblings)
            return None if is_ambiguous else index
        return index if key.startswith(f"{Path(base).as_posix()}/") else None

    def _key(self, path: str) -> str:
        if os.path.isabs(path) or path.startswith(".."):
            path = os.path.relpath(os.path.join(self.root, path), self.root)
        return os.path.normpath(path).replace(os.sep, "/")

    @cached_property
    def _exact(self) -> dict[str, int]:
        return {key: index for index, key in enumerate(self.keys)}

    @cached_property
    def _loose(self) -> dict[str, int | None]:
        """Keys in any case, without folder or suffix; None where that fits several."""
        found: dict[str, int | None] = {}
        for index, key in enumerate(map(_fold, self.keys)):
            name = key.rpartition("/")[2]
            for form in {key, name, split_suffix(key)[0], split_suffix(name)[0]}:
                found[form] = None if form in found else index
        return found


def _tables_in(folders: Iterable[Path], storage: Storage) -> Iterator[Path]:
    for folder in folders:
        yield from (folder / n for n in storage.names_in(folder) if n.lower() in TABLE_NAMES)


def _put(rows: dict[int, Row], index: int, row: Row, table: Path) -> None:
    old = rows.setdefault(index, row)
    if (old.label, old.cells) != (row.label, row.cells):
        raise DataError(
            f"{table} says different things of {row.file}, on lines {old.line} and {row.line}.",
            "Keep one row for each file.",
        )


def _first(indices: Iterable[int | None]) -> int | None:
    return next((index for index in indices if index is not None), None)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
