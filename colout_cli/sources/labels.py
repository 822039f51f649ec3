"""Giving classes their ids."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError, some
from colout_cli.sources.samples import NO_LABEL, Source

MOST_NAMED_IDS = 100_000
"""Integer labels up to this are listed as classes. Larger ones stay ids without a list."""

_PLAIN_INTEGER = re.compile(r"0|-1|[1-9][0-9]{0,17}")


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
