"""Class labels. Their column holds int64 ids, and the layout decides what the ids stand for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from colout_cli.fields.field import Fact, PlainField
from colout_cli.formats.record import Record
from colout_cli.formats.tensors.tree import integers_of_shape
from colout_cli.ops.arrays import Array
from colout_cli.samples.table import Samples

NO_LABEL = -1


class Labels(PlainField):
    name, item_name = "labels", "label"

    def column(self, samples: Samples) -> Array:
        column = samples.fields.get(self.name)
        return np.full(len(samples), NO_LABEL) if column is None else column

    def is_present(self, column: Array) -> Array:
        return np.asarray(column != NO_LABEL)

    def from_cell(self, cell: str) -> str:
        return cell  # The layout gives each name its id, once it has seen them all.

    def restore(self, saved: Mapping[str, Any], count: int, record: Record) -> Array | None:
        if self.name not in saved:
            return None
        ids = integers_of_shape(saved[self.name], count)
        if ids.min() < NO_LABEL or 0 < len(record.classes) <= ids.max():
            raise ValueError
        return np.array(ids)

    def for_fingerprint(self, samples: Samples) -> list[Any]:
        return [self.column(samples).tolist()]

    def item(self, value: Any, classes: Sequence[str]) -> dict[str, Any]:
        return {self.item_name: int(value), "class_name": self.caption(value, classes)}

    def table_cell(self, value: Any, classes: Sequence[str]) -> Any:
        name = self.caption(value, classes)
        return value if name == str(value) else name

    def caption(self, value: Any, classes: Sequence[str]) -> str | None:
        return None if value == NO_LABEL else class_name(classes, value)

    def facts(self, samples: Samples, tally: Counter[int], classes: Sequence[str]) -> list[Fact]:
        counts = Counter(self.column(samples).tolist())
        unlabelled = counts.pop(NO_LABEL, 0) if self.name in samples.fields else 0
        by_name: Counter[str] = Counter()
        for label in range(len(classes)) if classes else sorted(counts.keys() - {NO_LABEL}):
            by_name[class_name(classes, label)] += counts[label]
        return [
            Fact("classes", "classes", dict(by_name)),
            Fact("unlabelled", "unlabelled", unlabelled),
        ]


def class_name(classes: Sequence[str], label: int) -> str:
    """An id that has no name goes by its number."""
    return classes[label] if label < len(classes) else str(label)


LABELS = Labels()
