"""`--like`: treating a source as an earlier output was treated."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from colout_cli.errors import DataError
from colout_cli.formats.schema import Manifest, Record, record_in
from colout_cli.formats.tensors import load_tensors
from colout_cli.ops.arrays import FULL_SCALE
from colout_cli.pipeline.geometry import KINDS, Reshape
from colout_cli.pipeline.history import (
    geometry_of,
    is_inverted,
    require_known_steps,
    steps_of,
    what_is_due,
)
from colout_cli.pipeline.settings import Settings
from colout_cli.sources.labels import adopt_classes
from colout_cli.sources.listing import enclosing_output, unfinished
from colout_cli.sources.samples import Source

_BY_COUNT = {1: "gray", 3: "rgb"}


def inherit(settings: Settings, source: Source) -> tuple[Settings, tuple[Reshape, ...], Record]:
    """The settings completed from `--like`, the geometry to apply, and that output's record.

    The source takes the earlier classes. What it has already been through is not done twice.
    """
    given = {kind: getattr(settings, kind) for kind in KINDS}
    own = [Reshape.of(kind, size) for kind, size in given.items() if size is not None]
    if settings.like is None:
        return settings, tuple(own), {}
    record, done = _read_record(settings.like), source.record or {"mean": None, "std": None}
    require_known_steps(record, settings.like)
    geometry, was_inverted = what_is_due(source, _merged(geometry_of(record), own), own)
    if source.labelled_by:
        adopt_classes(source, record["classes"], settings.like)
    changes: dict[str, Any] = {"invert": settings.invert or is_inverted(record) != was_inverted}
    if done["mean"] and (done["mean"], done["std"]) != (record["mean"], record["std"]):
        raise DataError(
            f"{source.path} is already normalized, and not as {settings.like} is.",
            "Start from the original source.",
        )
    if not done["mean"]:
        changes["channels"] = (
            settings.channels or chosen_channels(record) or _BY_COUNT.get(record["channels"])
        )
        if not (settings.normalize or settings.mean or settings.dtype in FULL_SCALE):
            preset = next((step.get("preset") for step in steps_of(record, "normalize")), None)
            changes |= {"normalize": preset} if preset else {k: record[k] for k in ("mean", "std")}
    return replace(settings, **changes), geometry, record


def _merged(earlier: list[Reshape], own: list[Reshape]) -> list[Reshape]:
    """The earlier steps, with the user's `own` in the place of their kind."""
    for step in own:
        same = [at for at, each in enumerate(earlier) if each.kind == step.kind]
        later = [
            at for at, each in enumerate(earlier) if KINDS.index(each.kind) > KINDS.index(step.kind)
        ]
        place = (same[-1:] or later or [len(earlier)])[0]
        earlier[place : place + bool(same)] = [step]
    return earlier


def chosen_channels(record: Record | None) -> str | None:
    """The last `--channels` that an output went through."""
    return next((step.get("to") for step in reversed(steps_of(record, "channels"))), None)


def _read_record(path: Path) -> Record:
    fix = "Give --like a folder or .pt file that colout wrote."
    if not path.exists():
        raise DataError(f"{path} does not exist.", fix)
    if path.is_file():
        record = record_in(load_tensors(path).tree, path)
    else:
        manifest = Manifest.read(path) or (enclosing_output(path.absolute()) or (path, None))[1]
        if manifest and not manifest.complete:
            raise unfinished(path).error
        record = manifest.record if manifest else None
    if record is None:
        raise DataError(f"{path} has no record of how it was made.", fix)
    return record
