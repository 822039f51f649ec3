"""Telling whether an output, or a loader's state, comes from the same settings and inputs."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from colout_cli.errors import DataError
from colout_cli.pipeline.plan import Plan
from colout_cli.pipeline.recipe import BANDS, Recipe
from colout_cli.pipeline.settings import PRESETS, Batching, Settings, flag
from colout_cli.sources.content import content_digest
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.samples import Source, distinct

DEFAULT_QUALITY = 95


@dataclass(frozen=True)
class Options:
    """Options as they were `given`, and the values that mean the same as not giving them."""

    given: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)


def batching_options(batching: Batching, plan: Plan) -> Options:
    defaults = {"pad_side": "end", "pad_value": 0, "pad_multiple": 1, "mask_pad_value": 255}
    return Options(asdict(batching), defaults | {"order": plan.default_order})


@dataclass(frozen=True)
class Fingerprint:
    """It holds no paths, and nothing that cannot change the result."""

    stored: dict[str, Any]
    """What is saved: the `settings`, and digests of the `inputs` and of their sampled `content`."""
    defaults: dict[str, Any]
    bands: int
    """The images' channels before they are normalized."""

    @classmethod
    def of(
        cls,
        source: Source,
        reading: ReadOptions,
        settings: Settings,
        recipe: Recipe,
        options: Options,
        times: bool = True,
    ) -> "Fingerprint":
        """With `times`, a file that was modified later is another input, whatever it holds."""
        p_row, p_col = settings.shares or (None, None)
        like = settings.like and _digest([recipe.steps(), recipe.bands, recipe.dtype])
        chosen = asdict(settings) | {"p_row": p_row, "p_col": p_col, "colout": None, "like": like}
        chosen |= {"tensor": reading.tensor, "layout": reading.layout, **options.given}
        given = {
            k: value for k, value in chosen.items() if value is not None and value is not False
        }
        samples = source.samples
        columns = (samples.keys, samples.labels, samples.texts, samples.readable)
        stamps = b"".join(source.stamps) if times else samples.sizes.astype("<i8").tobytes()
        inputs = [source.classes, source.record, stamps.hex(), *(c.tolist() for c in columns)]
        stored = {
            "settings": json.loads(json.dumps(given)),
            "inputs": _digest(inputs),
            "content": content_digest(source),
        }
        defaults = options.defaults | ({} if like else _defaults(source, settings))
        return cls(stored, defaults, BANDS.get(recipe.channels or "") or int(samples.bands.max()))

    def difference(self, old: Mapping[str, Any]) -> str:
        """In words, how a stored fingerprint differs from this one. Empty if it does not."""
        before, now = old.get("settings"), self.stored["settings"]
        before = before if isinstance(before, dict) else {}
        defaults = self.defaults
        if "content" not in old:  # Version 0.1.0 sampled none, and always stored a quality.
            defaults = defaults | {"quality": DEFAULT_QUALITY}
        meant, means = (self._meaning(each, defaults) for each in (before, now))
        changes = [
            f"{flag(name)} was {_shown(meant.get(name, before.get(name)))} "
            f"and is now {_shown(means.get(name, now.get(name)))}"
            for name in {**meant, **means}
            if meant.get(name) != means.get(name)
        ]
        reasons = [f"other settings ({'; '.join(changes)})"] if changes else []
        content = self.stored["content"]
        if old.get("inputs") != self.stored["inputs"] or old.get("content", content) != content:
            reasons.append("other inputs (the source's readable files, labels or texts differ)")
        return " and ".join(reasons)

    def matches(self, old: Mapping[str, Any]) -> bool:
        return not self.difference(old)

    def require(self, path: Path, old: Mapping[str, Any]) -> None:
        """Refuse to replace the output `path` if it has another fingerprint."""
        if difference := self.difference(old):
            raise DataError(
                f"{path} was made with {difference}.",
                "Add --overwrite to replace it, or choose another -o.",
            )

    def _meaning(self, settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
        """The settings with one spelling for each meaning."""
        result = dict(settings)
        for name in result.keys() & {"resize", "crop", "pad_to", "layout"}:
            result[name] = str(result[name]).lower().replace("×", "x")
        if result.get("crop", "").isdecimal():
            result["crop"] = "{0}x{0}".format(result["crop"])
        for name in result.keys() & {"mean", "std"}:
            if isinstance(result[name], list) and len(result[name]) == 1:
                result[name] = result[name] * self.bands
        for preset, pair in PRESETS.items():
            values = [each * self.bands if len(each) == 1 else each for each in pair]
            if [result.get("mean"), result.get("std")] == values:
                result |= {"normalize": preset, "mean": None, "std": None}
        # Each option for padding turns padding on.
        result["pad"] = any(name.startswith("pad") for name in result) or None
        return {k: value for k, value in result.items() if value not in (None, defaults.get(k))}


def _defaults(source: Source, settings: Settings) -> dict[str, Any]:
    dtypes = ["float32"] if settings.normalize or settings.mean else distinct(source.samples.dtypes)
    return {"channels": "auto", "dtype": dtypes[0] if len(dtypes) == 1 else None}


def _shown(value: object) -> str:
    return "not set" if value is None else "set" if value is True else str(value)


def _digest(parts: list[Any]) -> str:
    digest = xxhash.xxh3_128()
    for part in parts:
        digest.update(json.dumps(part).encode())
    return digest.hexdigest()
