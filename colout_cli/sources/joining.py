"""Joining label tables to samples."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from colout_cli.errors import DataError, counted, some
from colout_cli.formats.schema import Manifest
from colout_cli.formats.tables import TABLE_NAMES, Row, read_table
from colout_cli.sources.labels import set_labels
from colout_cli.sources.samples import Source, split_suffix


def join_tables(
    source: Source,
    root: Path,
    keys: Sequence[str],
    names: Iterable[str],
    given: Path | None,
    above: Iterable[Path] = (),
    siblings: Sequence[Path] = (),
    outputs: Mapping[Path, Manifest] | None = None,
) -> None:
    """Give samples their labels and texts, from the tables among `names` and in folders `above`.

    A `given` table replaces those, except for what an earlier output carries.
    """
    outputs = outputs or {}
    tables = [root / name for name in names if name.rpartition("/")[2].lower() in TABLE_NAMES]
    tables += _tables_in(dict.fromkeys(above))
    tables = [table for table in tables if not given or table.parent in outputs]
    if not tables and not given:
        return
    join = _Join(source, root, keys, siblings)
    for table in tables:
        join.add(table)
    known: list[str] = next((manifest.record["classes"] for manifest in outputs.values()), [])
    if given:
        carried, join.labels = join.labels, set()
        join.add(Path(os.path.abspath(given)), named_by_user=True)
        known = [] if join.labels else known
        join.labels = join.labels or carried
    else:
        rows = (row for table in _tables_in(siblings) for row in read_table(table))
        join.labels.update(row.label for row in rows if row.label)
    join.apply(known)


@dataclass
class _Join:
    source: Source
    root: Path
    keys: Sequence[str]
    siblings: Sequence[Path]
    rows: dict[int, Row] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    """Every label in the tables, so that ids do not depend on which files are there."""
    orphans: list[str] = field(default_factory=list)

    def add(self, table: Path, named_by_user: bool = False) -> None:
        """Paths count from the table's folder; if the user named it, first from the source."""
        rows, base = read_table(table), os.path.relpath(table.parent, self.root)
        if not any(row.label or row.text is not None for row in rows):
            if named_by_user:
                raise DataError(
                    f"{table} has no labels or texts.", "Name a column `label` or `text`."
                )
            self.source.notes.append(f"{table.name} not used: it has no `label` or `text` values")
            return
        self.labels.update(row.label for row in rows if row.label)
        exact: dict[int, Row] = {}
        loose: dict[int, Row] = {}
        for row in rows:
            written = row.file if row.file in self._exact else row.file.replace("\\", "/")
            paths = [self._key(written)] * named_by_user + [self._key(os.path.join(base, written))]
            if (index := _first(map(self._exact.get, paths))) is not None:
                _put(exact, index, row, table)
            elif (index := self._guess(paths, written, "." if named_by_user else base)) is not None:
                _put(loose, index, row, table)
            elif named_by_user or not paths[-1].startswith("../"):  # else it is a sibling's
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
                text = old.text if row.text is None else row.text
                self.rows[index] = row._replace(label=row.label or old.label, text=text)
            else:
                _put(self.rows, index, row, table)

    def apply(self, known: Sequence[str]) -> None:
        """Give the source's samples their texts and labels, and note what did not match."""
        source = self.source
        for index, row in self.rows.items():
            if row.text is not None:
                source.samples.texts[index] = row.text
        names = [self.rows[i].label if i in self.rows else None for i in range(len(self.keys))]
        if any(names):
            set_labels(source, names, self.labels.union(filter(None, names)), known)
        missing = [key for index, key in enumerate(self.keys) if index not in self.rows]
        for items, noun, lack in (
            (self.orphans, "table row", "file"),
            (missing, "file", "table row"),
        ):
            if items and (self.rows or self.orphans or self.labels):
                source.notes.append(f"{counted(len(items), noun)} without a {lack}: {some(items)}")

    def _guess(self, paths: list[str], written: str, base: str) -> int | None:
        """The one sample below the table's folder `base` that a loosely written name fits."""
        index = _first(self._loose.get(_fold(path)) for path in (*paths, written))
        if index is None or base == ".":
            return index
        key = self.keys[index]
        if base.startswith(".."):
            return None if any((sibling / key).exists() for sibling in self.siblings) else index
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


def _tables_in(folders: Iterable[Path]) -> Iterator[Path]:
    for folder in folders:
        yield from sorted(path for path in folder.iterdir() if path.name.lower() in TABLE_NAMES)


def _put(rows: dict[int, Row], index: int, row: Row, table: Path) -> None:
    old = rows.setdefault(index, row)
    if (old.label, old.text) != (row.label, row.text):
        raise DataError(
            f"{table} says different things of {row.file}, on lines {old.line} and {row.line}.",
            "Keep one row for each file.",
        )


def _first(indices: Iterable[int | None]) -> int | None:
    return next((index for index in indices if index is not None), None)


def _fold(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
