"""Telling whether an output was made from the same settings and inputs."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import xxhash

from colout_cli.errors import DataError
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.settings import Settings, flag
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.samples import Source

Fingerprint = dict[str, Any]


def fingerprint(
    source: Source, reading: ReadOptions, settings: Settings, recipe: Recipe, **options: object
) -> Fingerprint:
    """It holds no paths, and nothing that cannot change the result."""
    p_row, p_col = settings.shares or (None, None)
    like = settings.like and _digest([recipe.steps(), recipe.bands, recipe.dtype])
    chosen = asdict(settings) | {"p_row": p_row, "p_col": p_col, "colout": None, "like": like}
    chosen |= {"tensor": reading.tensor, "layout": reading.layout, **options}
    samples = source.samples
    columns = (samples.keys, samples.labels, samples.texts, samples.readable)
    inputs = [
        source.classes,
        source.record,
        b"".join(source.stamps).hex(),
        *(c.tolist() for c in columns),
    ]
    given = {
        name: value for name, value in chosen.items() if value is not None and value is not False
    }
    return {"settings": json.loads(json.dumps(given)), "inputs": _digest(inputs)}


def mismatch(path: Path, old: Fingerprint, new: Fingerprint) -> DataError:
    """The refusal to replace `path`, which says what differs."""
    before, now = old.get("settings"), new["settings"]
    before = before if isinstance(before, dict) else {}
    changes = [
        f"{flag(name)} was {_shown(name, before)} and is now {_shown(name, now)}"
        for name in {**before, **now}
        if before.get(name) != now.get(name)
    ]
    reasons = [f"other settings ({'; '.join(changes)})"] if changes else []
    if old.get("inputs") != new["inputs"]:
        reasons.append("other inputs (the source's readable files, labels or texts differ)")
    return DataError(
        f"{path} was made with {' and '.join(reasons)}.",
        "Add --overwrite to replace it, or choose another -o.",
    )


def _shown(name: str, settings: dict[str, Any]) -> str:
    value = settings.get(name)
    return "not set" if value is None else "set" if value is True else str(value)


def _digest(parts: list[Any]) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(json.dumps(part).encode())
    return digest.hexdigest()
