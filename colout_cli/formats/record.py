"""The record: what an output says of how it was made. See docs/file-format.md.

Fingerprints hold a digest of their source's record, so the order of these fields must not change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from colout_cli.errors import DataError, Unreadable, cause_of
from colout_cli.formats.tensors.tree import TextList
from colout_cli.options.reading import LabelType

FORMAT = "colout"
VERSION = 2

OutputKind = Literal["images", "shards", "batches", "batch", "preview"]
StepEntry = dict[str, Any]
"""A step's name under `step`, and its fields. Each step reads and writes its own entry.

Entries stay plain, so that those of a later release are passed on unchanged.
"""

_DTYPES = {"bfloat16", *(np.dtype(code).name for code in "bBhHiIqQefdg")}


@dataclass(frozen=True)
class Skipped:
    """An image or a tensor file that was left out."""

    key: str
    cause: str


@dataclass(frozen=True)
class Padding:
    value: float
    mask_value: int
    side: str
    multiple: int | None
    to: str | None
    share: float | UnsetType = UNSET
    """How much of a batch is padding. A manifest does not have it."""


@dataclass(frozen=True)
class StoredFingerprint:
    """The options that were given, and digests of the inputs and of their sampled content."""

    settings: dict[str, Any] = field(default_factory=dict)
    inputs: str = ""
    content: str | UnsetType = UNSET
    """Version 0.1.0 did not record it."""


@dataclass(frozen=True)
class Origin:
    """One source that an output was made from, directly or by way of other outputs."""

    files: dict[str, str]
    """A digest of each of a few files, by their path in the source."""
    outputs: list[str]
    """The identities of the outputs that the source consisted of."""
    place: str | None
    """A digest of the source's path, if the output was written in that folder, or by that file."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """It is the `meta` of a shard or a batch, and the first part of a manifest."""

    format: str = FORMAT
    version: int = VERSION
    kind: OutputKind
    classes: list[str]
    label_type: LabelType | UnsetType | None = UNSET
    """None if there are no labels. Version 1 does not have it, and its labels are classes."""
    channels: int | None
    dtype: str | None
    mean: list[float] | None
    std: list[float] | None
    padding: Padding | None = None
    steps: list[StepEntry]
    skipped: list[Skipped]
    fingerprint: StoredFingerprint | UnsetType = UNSET
    """Only a single batch has its fingerprint and origins here, since it has no manifest."""
    origins: list[Origin] | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.dtype is not None and self.dtype not in _DTYPES:
            raise ValueError("`dtype` is wrong")
        if len(self.mean or ()) != len(self.std or ()):
            raise ValueError("`mean` and `std` do not agree")
        if not all(isinstance(entry.get("step"), str) for entry in self.steps):
            raise ValueError("one of the `steps` has no name")


def as_plain(value: object) -> Any:
    """A record, or a part of one, as the dicts and lists that are saved."""
    return msgspec.to_builtins(value)


def as_typed[Typed](plain: object, kind: type[Typed], where: Path) -> Typed:
    """The reverse of `as_plain`. A missing or wrong field makes the file `where` unreadable."""
    try:
        return msgspec.convert(plain, kind)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise damaged_record(where, cause_of(error)) from None


def is_ours(plain: object, where: Path) -> bool:
    """Whether a dict claims to be our record. Raises if it has a version that we cannot read."""
    if not isinstance(plain, dict) or plain.get("format") != FORMAT:
        return False
    version = plain.get("version")
    if isinstance(version, int) and version > VERSION:
        raise DataError(
            f"{where} has format version {version}, and this colout reads up to {VERSION}.",
            "Install a newer colout from its repository.",
        )
    if version not in range(1, VERSION + 1):
        raise damaged_record(where, "`version` is missing or wrong")
    return True


def record_in(tree: Any, where: Path) -> Record | None:
    """The record in the content of a shard or a batch. Someone else's file has none."""
    meta = tree.get("meta") if isinstance(tree, dict) else None
    if not is_ours(meta, where):
        return None
    if meta and isinstance(classes := meta.get("classes"), TextList):  # Files go on sharing it.
        return replace(as_typed(meta | {"classes": []}, Record, where), classes=classes)
    return as_typed(meta, Record, where)


def skipped_entries(failures: Iterable[Unreadable | Skipped]) -> list[Skipped]:
    """One entry for each image or file that failed, sorted by key."""
    entries = (Skipped(f.where, f.cause) if isinstance(f, Unreadable) else f for f in failures)
    by_key = {entry.key: entry for entry in entries}
    return [by_key[key] for key in sorted(by_key)]


def damaged_record(where: Path, cause: str) -> Unreadable:
    fix = "Restore the file, or move this output away and make it again."
    return Unreadable(str(where), f"its record of the output is damaged ({cause})", fix)
