"""Joining tables to samples, and giving classes their ids."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError, counted, some
from colout_cli.formats.tables import Row, read_table
from colout_cli.sources.samples import NO_LABEL, Source, split_suffix

MOST_NAMED_IDS = 100_000
"""Integer labels up to this are listed as classes. Larger ones stay ids without a list."""

_PLAIN_INTEGER = re.compile(r"0|-1|[1-9][0-9]{0,17}")


@dataclass
class Join:
    """The rows of label tables, matched to the samples below `root`."""

    root: Path
    keys: Sequence[str]
    rows: dict[int, Row] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    """Every label in the tables, so that ids do not depend on which files are there."""
    orphans: list[str] = field(default_factory=list)

    def add(self, table: Path, named_by_user: bool = False) -> None:
        """Paths count from the table's folder; if the user named it, first from the source."""
        base = os.path.relpath(table.parent, self.root)
        exact: dict[int, Row] = {}
        loose: dict[int, Row] = {}
        for row in read_table(table):
            if row.label is not None:
                self.labels.add(row.label)
            written = row.file if row.file in self._exact else row.file.replace("\\", "/")
            paths = [self._key(written)] * named_by_user + [self._key(os.path.join(base, written))]
            if (index := _first(map(self._exact.get, paths))) is not None:
                _put(exact, index, row, table)
            elif (
                index := _first(self._loose.get(_fold(p)) for p in (*paths, written))
            ) is not None:
                _put(loose, index, row, table)
            elif named_by_user or not paths[-1].startswith("../"):  # else it is a sibling's
                self.orphans.append(row.file)
        self.orphans += [row.file for index, row in loose.items() if index in exact]
        for index, row in (loose | exact).items():
            if (old := self.rows.get(index)) and named_by_user:
                text = old.text if row.text is None else row.text
                self.rows[index] = row._replace(label=row.label or old.label, text=text)
            else:
                _put(self.rows, index, row, table)
        if named_by_user and not exact and not loose:
            raise DataError(
                f"No row of {table} names a sample. It has {some(self.orphans) or 'no rows'}; "
                f"the source has {some(self.keys)}.",
                "Give file names relative to the source.",
            )

    def apply(self, source: Source, known: Sequence[str] = (), beside: Iterable[str] = ()) -> None:
        """Give the source's samples their texts and labels, and note what did not match."""
        for index, row in self.rows.items():
            if row.text is not None:
                source.samples.texts[index] = row.text
        names = [self.rows[i].label if i in self.rows else None for i in range(len(self.keys))]
        if any(names):
            set_labels(source, names, self.labels.union(beside), known)
        if self.orphans:
            count = counted(len(self.orphans), "table row")
            source.notes.append(f"{count} without a file: {some(self.orphans)}")
        if missing := [key for index, key in enumerate(self.keys) if index not in self.rows]:
            source.notes.append(
                f"{counted(len(missing), 'file')} without a table row: {some(missing)}"
            )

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


def set_labels(
    source: Source, names: Sequence[str | None], among: Collection[str], known: Sequence[str] = ()
) -> None:
    """Label by name. Plain integers are the ids themselves, unless they are all `known` classes."""
    if not set(among) <= set(known) and all(map(_PLAIN_INTEGER.fullmatch, among)):
        source.samples.labels[:] = [int(name or NO_LABEL) for name in names]
        source.classes, source.labelled_by = numbered(max(map(int, among))), "ids"
    else:
        source.classes, source.labelled_by = [*known, *sorted(set(among) - set(known))], "names"
        ids: dict[str | None, int] = {name: label for label, name in enumerate(source.classes)}
        source.samples.labels[:] = [ids.get(name, NO_LABEL) for name in names]


def numbered(highest: int) -> list[str]:
    return [str(label) for label in range(highest + 1)] if highest < MOST_NAMED_IDS else []


def adopt_classes(source: Source, classes: list[str], origin: Path) -> None:
    """Relabel the source with another output's ids."""
    labels = source.samples.labels
    used, places = np.unique(labels, return_inverse=True)
    ids = {name: label for label, name in enumerate(classes)}
    if source.labelled_by == "ids":  # they already are ids, whatever the other output calls them
        ids = {str(label): label for label in range(len(classes))} | ids
    names = [None if label == NO_LABEL else source.class_name(label) for label in used.tolist()]
    if source.labelled_by == "ids" and not classes:
        return
    if unknown := [name for name in names if name is not None and name not in ids]:
        raise DataError(
            f"{source.path} has classes that {origin} does not: {some(unknown)}.",
            "Remove or rename them, or make the earlier output with every class.",
        )
    if source.classes != classes:
        source.class_folders = {
            folder: ids[name]
            for folder, label in source.class_folders.items()
            if (name := source.class_name(label)) in ids
        }
        labels[:] = np.array([NO_LABEL if name is None else ids[name] for name in names])[places]
    source.classes = classes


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
