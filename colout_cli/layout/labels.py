"""Deciding where the labels of a source come from: tables, class folders, or its own files."""

import os
from collections.abc import Iterator
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from colout_cli.errors import DataError, UsageError, some
from colout_cli.fields.labels import LABELS, type_of
from colout_cli.formats.record import Record
from colout_cli.layout.classes import (
    Labelling,
    label_by_folders,
    notes_on_numbered_classes,
    recorded_classes,
    sorted_classes,
    type_of_labels,
)
from colout_cli.layout.label_cells import Meanings
from colout_cli.layout.other_splits import OtherSplits
from colout_cli.layout.stored_labels import label_by_stored
from colout_cli.layout.table_labels import Rows, classes_of, label_by_cells
from colout_cli.layout.tables.file_names import SampleNames
from colout_cli.layout.tables.join import Join, join_tables
from colout_cli.layout.tables.places import notes_on_unread_tables, split_of_table
from colout_cli.layout.tree import Tree
from colout_cli.layout.words import composed, is_train
from colout_cli.ops.arrays import Array
from colout_cli.options.reading import ReadOptions
from colout_cli.options.values import flag
from colout_cli.samples.listing import Listing
from colout_cli.samples.reader import Contents

_NEEDS_LIKE = (
    "The training split cannot be seen from here, so its class ids may differ. "
    "For the same ids, --like TRAINING_OUTPUT is needed"
)


class Labelled(NamedTuple):
    labelling: Labelling | None
    join: Join
    """What tables say of the other fields."""
    notes: list[str]


def decide_labels(
    listing: Listing,
    contents: Contents,
    files: list[str],
    file_of: Array,
    tree: Tree,
    options: ReadOptions,
    like: Record | None,
) -> Labelled:
    """A label for each sample. `file_of` gives the position of its file among the `files`."""
    samples, stored = contents.samples, contents.stored_labels
    # A table names a file that holds one sample by the file's name, and any other sample by key.
    is_by_file = len(files) == len(samples) and contents.record is None
    names = SampleNames(listing, files if is_by_file else samples.keys.tolist(), tree, file_of)
    # Files that store their labels, such as shards, ignore the tables and outputs around them.
    join = join_tables(names, options, looks_above=stored is None)
    records = [each.record for each in listing.outputs.values()] if stored is None else []
    if not join.seen:
        _refuse_columns(options, contents)
    sources = _LabelSources(join, file_of, options, next(iter(records), None), like)
    labelling = sources.tables() or sources.folders()
    if not labelling and stored:
        labelling = label_by_stored(listing, samples.reader, files, stored, tree, options)
    if labelling and options.label_type not in (None, found := type_of(labelling.values)):
        raise UsageError(
            f"The labels come from {labelling.reason}, where their type is {found}.",
            f"Leave out --label-type {options.label_type}, or give a table with --labels.",
        )
    return Labelled(labelling, join, list(sources.notes(labelling)))


def _refuse_columns(options: ReadOptions, contents: Contents) -> None:
    """Without a table, only the labels in a tensor file can be picked."""
    for name in ("file_column", "label_column", "text_column"):
        if getattr(options, name) and not (name == "label_column" and contents.takes_label_column):
            raise UsageError(f"{flag(name)} picks a column of a table: name one with --labels.")


class _LabelSources:
    """`record` is that of the output which the source is, and `like` that of `--like`."""

    def __init__(
        self,
        join: Join,
        file_of: Array,
        options: ReadOptions,
        record: Record | None,
        like: Record | None,
    ) -> None:
        self._join, self._file_of, self._options = join, file_of, options
        self._record, self._like = record, like
        self._names, self._listing, self._tree = (
            join.samples,
            join.samples.listing,
            join.samples.tree,
        )
        self._given = Path(os.path.abspath(options.labels)) if options.labels else None
        self._others = OtherSplits(join, self._given)

    def tables(self) -> Labelling | None:
        join, wanted = self._join, self._names.is_wanted
        rows = {at: row.labels for at, row in join.rows.items() if row.labels}
        if not wanted[list(rows)].any():
            return None
        is_ours = self._record and all(join.rows[at].table != self._given for at in rows)
        labelling = self._by_cells(rows, self._record if is_ours else None)
        is_present = LABELS.is_present(labelling.values)
        if is_ours and any(each.folders for each in self._listing.outputs.values()):
            # An output's table repeats its class folders for Hugging Face, unless it was edited.
            folders = self.folders()
            if folders and np.array_equal(folders.values[is_present], labelling.values[is_present]):
                return folders
        return labelling if is_present[wanted].any() else None

    def _by_cells(self, rows: Rows, record: Record | None) -> Labelling:
        """The type and the first classes are those of our own record, or of the training split."""
        join, like = self._join, self._like
        known = list(record.classes) if record else []
        fixed_type = type_of_labels(record) or type_of_labels(like)
        counted = self._others.pool_metadata()
        if training := self._others.training_table(bool(self._options.label_column)):
            counted, known = [training[0]], classes_of(training[1])[0]
            # Classes are what cells are when nothing else fits, so ours may still show more.
            fixed_type = fixed_type or (None if training[1].type == "class" else training[1].type)
        meanings = join.labels.meanings(fixed_type, {*known, *(like.classes if like else ())})
        if training and not fixed_type and meanings.type != "class":
            raise DataError(
                f"The labels of {self._options.labels} have the type {meanings.type}, and those "
                f"of {_shown(counted)} are classes.",
                f"Give --label-type {meanings.type} or --label-type class, for both splits.",
            )
        reason = join.reason(LABELS.item_name)
        if not known and meanings.type == "class" and not meanings.columns:
            padded = self._spelled_like_folders(meanings)
            if folders := self._folders_that_agree(padded, rows):
                return self._with_folders(padded, rows, folders, reason)
        reason += f", numbered together with {_shown(counted)}" if counted else ""
        classes, by = classes_of(meanings, known)
        labelling = label_by_cells(meanings, rows, len(self._file_of), classes, by, reason)
        splits = {*self._names.splits[list(rows)], *map(split_of_table, counted)}
        # A table that is named after no split, and has rows for other files, serves them all.
        serves_all = join.has_other_files and not (self._given and split_of_table(self._given))
        sees_training = serves_all or any(map(is_train, filter(None, splits)))
        return labelling._replace(sees_training=sees_training)

    def _spelled_like_folders(self, meanings: Meanings) -> Meanings:
        """Where class folders are numbered `01`, `02` and so on, a table's `1` means `01`."""
        is_numbered = all(n.isdigit() for (n,) in meanings.names.values())
        folders = set().union(*self._others.folders.values()) if is_numbered else set()
        if len(widths := set(map(len, folders))) != 1 or not all(map(str.isdigit, folders)):
            return meanings
        padded = {cells: [name.zfill(max(widths))] for cells, (name,) in meanings.names.items()}
        return meanings._replace(names=padded)

    def _folders_that_agree(self, meanings: Meanings, rows: Rows) -> set[str]:
        """The class folders of all splits, if the table speaks of the same classes as they do."""
        labels = {at: meanings.names[c[0]][0] for at, c in rows.items() if c[0] in meanings.names}
        for file, label in zip(self._file_of[list(labels)], labels.values(), strict=True):
            if composed(self._tree.class_folders[file] or label) != label:
                return set()
        own = {split or self._tree.own_split or "" for split in self._names.splits[list(labels)]}
        by_split = self._others.folders
        others = (composed(name) for split in by_split.keys() - own for name in by_split[split])
        return set() if set(labels.values()).isdisjoint(others) else set().union(*by_split.values())

    def _with_folders(
        self, meanings: Meanings, rows: Rows, folders: set[str], why: str
    ) -> Labelling:
        """Some splits have their labels in a table, and others have class folders."""
        others, among = self._others, {name for (name,) in meanings.names.values()}
        # A training split of class folders is read without our tables, so its ids must stay.
        classes = sorted_classes(folders, () if others.has_training_folders else among)
        classes += sorted(among.difference(map(composed, classes)))
        why += f", numbered together with the class folders of {some(sorted(others.folders))}"
        labelling = label_by_cells(meanings, rows, len(self._file_of), classes, "names", why)
        ids = {composed(name): label for label, name in enumerate(classes)}
        with_table = set(self._names.splits[list(rows)])
        for at, (file, split) in enumerate(zip(self._file_of, self._names.splits, strict=True)):
            if split not in with_table and (folder := self._tree.class_folders[file]):
                labelling.values[at] = ids[composed(folder)]
        return labelling._replace(sees_training=others.has_training_folders, follows_folders=True)

    def folders(self) -> Labelling | None:
        tree, others = self._tree, self._others
        if not any(compress(tree.class_folders, tree.is_wanted)):
            return None
        aliases = {} if self._record else others.spellings_of_training()
        folders = set[str]().union(*others.folders.values()) - aliases.keys()
        needs_tables = not (others.has_training_folders or recorded_classes(self._listing))
        tables = dict(others.training_names_like(folders) if needs_tables else ())
        reason = "the class folders" + f" in {tree.class_place}" * bool(tree.class_place)
        if counted := [*(path for path in tree.siblings if path.name in others.folders), *tables]:
            reason += f", numbered together with {_shown(counted)}"
        labelling = label_by_folders(
            self._listing, tree, folders, aliases, set().union(*tables.values()), reason
        )
        return labelling._replace(
            values=labelling.values[self._file_of],
            sees_training=others.has_training_folders or bool(tables),
            follows_folders=True,
        )

    def notes(self, labelling: Labelling | None) -> Iterator[str]:
        yield from self._join.notes(LABELS.is_present(labelling.values) if labelling else None)
        yield from notes_on_unread_tables(self._names, self._join.seen, labelling is None)
        if not labelling or self._like or self._record or type_of(labelling.values) == "float":
            return
        if labelling.follows_folders:
            yield from notes_on_numbered_classes(labelling.classes)
        split = self._tree.own_split or (split_of_table(self._given) if self._given else None)
        if split and not is_train(split) and labelling.by != "ids" and not labelling.sees_training:
            yield _NEEDS_LIKE


def _shown(paths: list[Path]) -> str:
    return some([os.path.relpath(path) for path in paths])
