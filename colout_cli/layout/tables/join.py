"""Collecting the row of each sample, one table after the other."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress, repeat
from pathlib import Path
from typing import NamedTuple

from colout_cli.errors import DataError, counted, some
from colout_cli.fields import FIELDS, LABELS
from colout_cli.fields.field import PlainField
from colout_cli.formats.delimited import Clues
from colout_cli.formats.tables import Cell, Table, decode_table
from colout_cli.layout.label_cells import Cells, LabelCells
from colout_cli.layout.tables import columns as choose
from colout_cli.layout.tables.file_column import file_column, file_names_in
from colout_cli.layout.tables.file_names import LOOSE, Hit, Lookup, SampleNames
from colout_cli.layout.tables.places import metadata_tables
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import ReadOptions


class Row(NamedTuple):
    table: Path
    line: int
    labels: tuple[Cells, ...]
    """The cells of its label columns. With `--label-type multi`, a file may have several rows."""
    cells: tuple[Cell, ...]
    """One for each of the further fields."""


class Join:
    """What the tables say of the samples."""

    def __init__(self, samples: SampleNames, options: ReadOptions) -> None:
        self.samples, self._options = samples, options
        self.fields = [f for f in FIELDS if isinstance(f, PlainField) and f is not LABELS]
        self.rows: dict[int, Row] = {}
        self.labels = LabelCells(options.label_type)
        """Every label in the tables, so that ids do not depend on which files are there."""
        self.seen: dict[Path, None] = {}
        """The tables that were read, in order."""
        self.has_other_files = False
        """Whether some rows speak of files outside the source."""
        self._used: dict[str, list[str]] = defaultdict(list)
        self._orphans: list[str] = []
        self._notes: list[str] = []

    def add(self, path: Path, is_given: bool = False, is_ours: bool = False) -> None:
        """A table that `is_given` overrides earlier ones. Our own are read without the options."""
        options = self._options
        if is_ours and options.labels:
            options = replace(options, file_column=None, label_column=None, text_column=None)
        lookup = Lookup(self.samples, path, is_given)
        table = self._read(
            path, Clues(partial(choose.is_column_name, options=options), lookup.names_a_sample)
        )
        self.seen[path] = None
        names = [each.item_name for each in self.fields]
        columns = choose.choose_columns(table, choose.NO_COLUMN, names, options, is_given=False)
        if not (is_given or columns.labels or columns.others):
            return self._without_values(table, columns, is_given, is_ours)
        if (file := file_column(table, lookup, options)) is None:
            if is_given:
                raise self._no_row_fits(table, [c for each in table.columns for c in each[:1]])
            return self._notes.append(f"{path.name} not used: none of its columns names the files")
        columns = choose.choose_columns(table, file, names, options, is_given)
        rows = list(self._rows_of(table, columns, is_given))
        if not any(row.labels or set(row.cells) - {None} for row in rows):
            return self._without_values(table, columns, is_given, is_ours)
        found = self._matched(table, table.columns[file], rows, lookup, is_given)
        if is_given and not any(self.samples.is_wanted[at] for at in found):
            raise self._no_row_fits(table, table.columns[file])
        for at, row in found.items():
            if (old := self.rows.get(at)) and is_given:
                cells = (a if b is None else b for a, b in zip(old.cells, row.cells, strict=True))
                self.rows[at] = row._replace(labels=row.labels or old.labels, cells=tuple(cells))
            else:
                self._put(self.rows, at, row)
        return self._remember(table, columns, is_given)

    def read_other(self, path: Path, has_header: bool = True) -> Table | None:
        """The table of another split. It only lends its labels, so its faults do not stop us."""
        with suppress(DataError):
            is_name = partial(choose.is_column_name, options=self._options)
            return self._read(path, Clues(is_name, lambda _: not has_header))
        return None

    def values(self) -> Mapping[str, Mapping[int, object]]:
        """For each further field that a wanted sample has, the values by sample."""
        found, wanted = {}, self.samples.is_wanted.tolist()
        for at, field in enumerate(self.fields):
            rows = {
                i: row for i, row in self.rows.items() if row.cells[at] is not None and wanted[i]
            }
            if rows:
                found[field.name] = {i: _value(field, row, at) for i, row in rows.items()}
        return found

    def reason(self, item_name: str) -> str:
        return f"the table{'s' * (len(self._used[item_name]) > 1)} {some(self._used[item_name], 2)}"

    def notes(self, has_label: Array | None) -> Iterator[str]:
        """What did not match. A sample that has a label from elsewhere needs no row."""
        yield from self._notes
        if self._orphans:
            count = counted(len(self._orphans), "table row")
            yield f"{count} without a file: {some(self._orphans)}"
        is_due = self.samples.is_wanted & (True if has_label is None else ~has_label)
        is_due[list(self.rows)] = False
        if self._used and (missing := list(compress(self.samples.names, is_due))):
            yield f"{counted(len(missing), 'file')} without a table row: {some(missing)}"

    def _read(self, path: Path, clues: Clues) -> Table:
        return decode_table(self.samples.listing.storage.read(path), path, clues)

    def _rows_of(self, table: Table, columns: choose.Columns, is_given: bool) -> Iterator[Row]:
        if is_given and columns.labels:
            self.labels = LabelCells(self._options.label_type)
        labels = self.labels.take(
            table, columns.labels, [choose.title(table, c) for c in columns.labels]
        )
        further = (columns.others.get(each.item_name) for each in self.fields)
        cells = zip(*(_cells_of(table, column) for column in further), strict=False)
        for line, label, own in zip(table.lines, labels, cells, strict=False):
            yield Row(table.path, line, (label,) if label else (), own)

    def _matched(
        self, table: Table, files: Sequence[Cell], rows: list[Row], lookup: Lookup, is_given: bool
    ) -> dict[int, Row]:
        """Each sample gets the row that names it best."""
        hits: list[tuple[str, Hit | None, Row]] = []
        for cell, row in zip(files, rows, strict=True):
            names = file_names_in(cell)
            if not names and (any(map(any, row.labels)) or any(row.cells)):
                problem = f"In {table.path}, line {row.line} has no file name."
                raise DataError(problem, "Give the row its file, or empty it.")
            hits += ((name, lookup.find(name), row) for name in names)
        # Of paths from elsewhere, only those that agree best with our own folders are meant.
        least = min(LOOSE, max((hit.rank for _, hit, _ in hits if hit), default=0))
        best: dict[int, int] = {}
        for _, hit, _ in hits:
            if hit and hit.rank >= least:
                best[hit.sample] = max(hit.rank, best.get(hit.sample, 0))
        found: dict[int, Row] = {}
        for name, hit, row in hits:
            if hit and hit.rank == best.get(hit.sample):
                self._put(found, hit.sample, row)
            else:
                self.has_other_files = True
                self._orphans += [] if lookup.is_elsewhere(name) else [name]
        return found

    def _put(self, rows: dict[int, Row], sample: int, row: Row) -> None:
        old = rows.setdefault(sample, row)
        if old is row or (old.labels, old.cells) == (row.labels, row.cells):
            return
        if self._options.label_type == "multi" and old.cells == row.cells:
            rows[sample] = old._replace(labels=old.labels + row.labels)
            self.labels.has_row_for_each_class = True
            return
        more = ", or give --label-type multi if it has both labels" * (old.cells == row.cells)
        raise DataError(
            f"{row.table} says different things of {self.samples.names[sample]}, on lines "
            f"{old.line} and {row.line}.",
            f"Keep one row for each file{more}.",
        )

    def _remember(self, table: Table, columns: choose.Columns, is_given: bool) -> None:
        roles = {LABELS.item_name: columns.labels} | {n: [at] for n, at in columns.others.items()}
        for name, used in roles.items():
            if used:
                words = (
                    f"{os.path.relpath(table.path)} (column{'s' * (len(used) > 1)} "
                    f"{choose.titles(table, used)}, by {choose.title(table, columns.file)})"
                )
                if is_given:
                    self._used[name].clear()
                self._used[name].append(words)

    def _without_values(
        self, table: Table, columns: choose.Columns, is_given: bool, is_ours: bool
    ) -> None:
        unused = choose.unused_columns(table, columns)
        fix = "Name a column `label` or `text`"
        if unused:
            names = choose.titles(table, unused, 12)
            fix = f"Give --label-column or --text-column one of its columns: {names}"
        if is_given:
            raise DataError(f"{table.path} has no labels or texts that stand out.", f"{fix}.")
        if not is_ours:
            self._notes.append(f"{table.path.name} not used: it has no labels or texts. {fix}")

    def _no_row_fits(self, table: Table, cells: Sequence[Cell]) -> DataError:
        names = list(compress(self.samples.names, self.samples.is_wanted))
        theirs = some(list(filter(None, cells))) or "no rows"
        return DataError(
            f"No row of {table.path} names a sample. It has {theirs}; "
            f"the source has {some(names)}.",
            "Give file names relative to the source, or pick their column with --file-column.",
        )


def join_tables(samples: SampleNames, options: ReadOptions, looks_above: bool) -> Join:
    """A given table replaces the others, except for those that an earlier output carries."""
    join, listing = Join(samples, options), samples.listing
    for path in metadata_tables(listing, samples.tree, looks_above):
        is_ours = not listing.outputs.keys().isdisjoint(path.parents)
        if is_ours or not options.labels:
            join.add(path, is_ours=is_ours)
    if options.labels:
        join.add(Path(os.path.abspath(options.labels)), is_given=True)
    return join


def _cells_of(table: Table, column: int | None) -> Iterator[Cell]:
    """In a CSV, an empty cell has no value. In JSON it is an empty text."""
    if column is None:
        return repeat(None)
    return (cell or None if table.separator else cell for cell in table.columns[column])


def _value(field: PlainField, row: Row, at: int) -> object:
    try:
        return field.from_cell(row.cells[at] or "")
    except ValueError:
        raise DataError(
            f"In {row.table}, line {row.line} has {row.cells[at]} as its {field.item_name}.",
            "Correct the cell, or leave it empty.",
        ) from None
