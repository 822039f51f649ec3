"""An opened source. It never changes: relabelling it, for one, gives a new source."""

import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from colout_cli.errors import DataError, Unreadable, some
from colout_cli.fields import LABELS, fields_of
from colout_cli.fields.labels import class_name, type_of
from colout_cli.formats.manifest import Manifest
from colout_cli.formats.record import Record
from colout_cli.layout.classes import LabelledBy
from colout_cli.layout.decide import Question, record_of
from colout_cli.layout.splits import NO_SPLIT
from colout_cli.layout.words import is_train
from colout_cli.options.reading import LabelType
from colout_cli.samples.reader import Defect, Reader
from colout_cli.samples.table import Samples, distinct


@dataclass(frozen=True, kw_only=True, eq=False)
class Source:
    """Its parts are explained where they come from: in `Listing`, `Layout` and `Contents`."""

    path: Path
    root: Path
    is_one_file: bool
    outputs: Mapping[Path, Manifest]
    links: Sequence[str]
    """The paths through which it may reach files elsewhere: symbolic links, and paired files."""

    classes: Sequence[str]
    labelled_by: LabelledBy | None
    class_folders: Mapping[str, int]
    keys_are_paths: bool
    image_folders: Collection[str]
    reasons: Mapping[str, str]
    questions: Sequence[Question]

    samples: Samples
    record: Record | None
    records: Mapping[str, Record]
    stamps: bytes
    file_bytes: int
    tensor_files: Sequence[Path]
    unreadable: Sequence[Unreadable]
    defects: Sequence[Defect]
    notes: Sequence[str]

    def __post_init__(self) -> None:
        self.samples.make_read_only()

    @property
    def reader(self) -> Reader:
        return self.samples.reader

    @property
    def label_type(self) -> LabelType | None:
        return type_of(LABELS.column(self.samples)) if self.labelled_by else None

    def class_name(self, label: int) -> str:
        return class_name(self.classes, label)

    def record_of(self, file: str) -> Record | None:
        """What an earlier run says of one of the source's files."""
        return record_of(self.records, file)

    def check_fields(self) -> None:
        """Refuse fields that cannot go into one output, such as masks for only some samples."""
        for field in fields_of(self.samples):
            field.check(self.samples, self.path)

    def require_one_split(self) -> None:
        if len(splits := distinct(self.samples.splits)) > 1:
            first = max(splits, key=lambda name: (is_train(name), name != NO_SPLIT))
            files = self.samples[self.samples.splits == first].first_of_each_file().file_names()
            parts = Path(os.path.commonpath(files)).parts
            place = Path(*parts[: parts.index(first) + 1] if first in parts else parts)
            example = f", or name one, such as {self.path / place}" if first in str(place) else ""
            raise DataError(
                f"{self.path} holds the splits {some(splits, 5)}, and tensors never mix splits.",
                f"Pick one with --split {shlex.quote(first)}{example}.",
            )

    def with_fourth_band_as_alpha(self) -> Source:
        """For a reader whose files do not mark alpha, once something else has shown it."""
        samples = self.samples
        four = samples.bands == 4
        changed = replace(samples, alpha=samples.alpha | four, bands=samples.bands - four)
        return replace(self, samples=changed)
