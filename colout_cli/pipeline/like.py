"""`--like`: treating a source as an earlier output was treated."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from colout_cli.errors import DataError
from colout_cli.formats.schema import Manifest, Record, record_in
from colout_cli.formats.tensors import load_tensors
from colout_cli.ops.arrays import FULL_SCALE, Array
from colout_cli.pipeline.geometry import KINDS, Reshape
from colout_cli.pipeline.settings import Settings
from colout_cli.sources.labels import adopt_classes
from colout_cli.sources.listing import enclosing_output, unfinished
from colout_cli.sources.samples import Source

_BY_COUNT = {1: "gray", 3: "rgb"}
_FIELDS = {
    **dict.fromkeys(KINDS, ("size",)),
    "channels": ("to",),
    "invert": (),
    "normalize": ("mean", "std", "preset"),
    "dtype": ("to",),
    "colout": ("p_row", "p_col", "seed", "copies", "per"),
    "truncate": ("size", "side"),
}
"""The steps that --like repeats or leaves out on purpose, and the fields that each can have."""


def inherit(settings: Settings, source: Source) -> tuple[Settings, tuple[Reshape, ...], Record]:
    """The settings completed from `--like`, the geometry to apply, and that output's record.

    The source takes the earlier classes. What it has already been through is not done twice.
    """
    given = {kind: getattr(settings, kind) for kind in KINDS}
    own = [Reshape.of(kind, size) for kind, size in given.items() if size is not None]
    if settings.like is None:
        return settings, tuple(own), {}
    record, done = _read_record(settings.like), source.record or {"mean": None, "std": None}
    _require_known_steps(record, settings.like)
    _require_known_steps(source.record, source.path)
    if source.labelled_by:
        adopt_classes(source, record["classes"], settings.like)
    changes: dict[str, Any] = {
        "invert": settings.invert or _is_inverted(record) != _is_inverted(source.record)
    }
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
            preset = next((step.get("preset") for step in _steps(record, "normalize")), None)
            changes |= {"normalize": preset} if preset else {k: record[k] for k in ("mean", "std")}
    sizes = source.samples.only_readable().sizes
    geometry = _still_due(_merged(_geometry(record), own), _geometry(source.record), own, sizes)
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


def _still_due(
    steps: list[Reshape], done: list[Reshape], own: list[Reshape], sizes: Array
) -> tuple[Reshape, ...]:
    """The steps without the first ones, as far as the source has been through those.

    A step is only done if all before it are. If the source went through others too, skipping must
    also lead to the same sizes as doing it all.
    """
    wanted = _sizes_after(steps, sizes)
    for count in range(len(steps), 0, -1):
        first, rest, history = steps[:count], steps[count:], iter(done)
        if done[-count:] == first and not set(first) & set(own):
            return tuple(rest)
        is_in_history = all(step in history for step in first)  # They must be in this order.
        if is_in_history and (_sizes_after(rest, sizes) == wanted).all():
            return tuple(rest)
    return tuple(steps)


def _sizes_after(steps: list[Reshape], sizes: Array) -> Array:
    for step in steps:
        sizes = step(sizes)
    return sizes


def _require_known_steps(record: Record | None, path: Path) -> None:
    for step in record["steps"] if record else ():
        name = step["step"]
        unknown = sorted(step.keys() - {"step", *_FIELDS.get(name, ())})
        if name not in _FIELDS or unknown:
            what = f"`{name}` with `{unknown[0]}`" if name in _FIELDS else f"`{name}`"
            raise DataError(
                f"{path} went through the step {what}, which this colout does not know.",
                "Install a newer colout from its repository, or give the options without --like.",
            )


def chosen_channels(record: Record | None) -> str | None:
    """The last `--channels` that an output went through."""
    return next((step.get("to") for step in reversed(_steps(record, "channels"))), None)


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


def _steps(record: Record | None, *kinds: str) -> list[dict[str, Any]]:
    return [step for step in record["steps"] if step["step"] in kinds] if record else []


def _geometry(record: Record | None) -> list[Reshape]:
    return [Reshape.of(step["step"], step.get("size")) for step in _steps(record, *KINDS)]


def _is_inverted(record: Record | None) -> bool:
    return len(_steps(record, "invert")) % 2 == 1
