"""Telling whether an output, or a loader's state, comes from the same settings and inputs."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import xxhash

from colout_cli.errors import DataError
from colout_cli.fields import FIELDS, geometric_fields_of
from colout_cli.formats.record import StoredFingerprint, as_plain
from colout_cli.formats.storage import Storage
from colout_cli.options.batching import PADDING_OPTIONS, Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.options.settings import Settings
from colout_cli.options.values import flag
from colout_cli.pipeline.plan import Plan
from colout_cli.pipeline.recipe import Recipe
from colout_cli.samples.content import content_digest
from colout_cli.samples.table import Samples
from colout_cli.sources.source import Source
from colout_cli.steps import STEPS
from colout_cli.steps.truncate import Truncate

DEFAULT_QUALITY = 95
_NOT_SETTINGS = ("max_image_pixels", "file_column", "label_column", "text_column", "label_type")


class OutputOptions(NamedTuple):
    """The options of one kind of output."""

    given: Mapping[str, Any]
    defaults: Mapping[str, Any] = {}
    """The values that mean the same as not giving the option."""


def batching_options(
    batching: Batching, plan: Plan, more: Mapping[str, object] | None = None
) -> OutputOptions:
    usual = Batching()
    defaults = {
        "pad_side": usual.padding_side,
        "pad_value": usual.image_padding,
        "pad_multiple": 1,
        "mask_pad_value": usual.mask_padding,
        "order": plan.default_order,
    }
    return OutputOptions({**asdict(batching), **(more or {})}, defaults)


class Fingerprint(NamedTuple):
    """It holds no paths, and nothing that cannot change the result."""

    stored: StoredFingerprint
    defaults: Mapping[str, Any]
    samples: Samples
    bands: int
    """The images' channels before they are normalized."""

    @classmethod
    def of(
        cls,
        source: Source,
        reading: ReadOptions,
        settings: Settings,
        recipe: Recipe,
        options: OutputOptions,
        times: bool = True,
    ) -> Fingerprint:
        """With `times`, a file that was modified later is another input, whatever it holds."""
        chosen = asdict(settings) | {
            "no_colout": None,
            "like": settings.like and _inherited(recipe),
        }
        chosen |= {**how_read(reading), **options.given}
        given = {
            k: value for k, value in chosen.items() if value is not None and value is not False
        }
        samples = source.samples
        stamps = source.stamps if times else samples.sizes.astype("<i8").tobytes()
        inputs = [source.classes, as_plain(source.record), stamps.hex(), samples.keys.tolist()]
        inputs += [part for each in FIELDS for part in each.for_fingerprint(samples)]
        inputs.append(samples.readable.tolist())
        stored = StoredFingerprint(as_plain(given), digest(inputs), content_digest(samples))
        return cls(stored, options.defaults, samples, recipe.most_bands(samples))

    def difference(self, old: StoredFingerprint) -> str:
        """In words, how a stored fingerprint differs from this one. Empty if it does not."""
        new, defaults = self.stored, self.defaults
        if not old.content:  # Version 0.1.0 sampled none, and always stored a quality.
            defaults = {**defaults, "quality": DEFAULT_QUALITY}
        before, now = (self._in_standard_form(each.settings, defaults) for each in (old, new))
        changes = [
            f"{flag(name)} was {_shown(before.get(name, old.settings.get(name)))} "
            f"and is now {_shown(now.get(name, new.settings.get(name)))}"
            for name in {**before, **now}
            if before.get(name) != now.get(name)
        ]
        reasons = [f"other settings ({'; '.join(changes)})"] if changes else []
        if old.inputs != new.inputs or (old.content and old.content != new.content):
            reasons.append("other inputs (the source's readable files, labels or texts differ)")
        return " and ".join(reasons)

    def matches(self, old: StoredFingerprint) -> bool:
        return not self.difference(old)

    def require(self, path: Path, old: StoredFingerprint) -> None:
        """Refuse to replace the output `path` if it has another fingerprint."""
        if difference := self.difference(old):
            raise DataError(
                f"{path} was made with {difference}.",
                "Add --overwrite to replace it, or choose another -o.",
            )

    def _in_standard_form(
        self, stored: Mapping[str, Any], defaults: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The options, with one spelling for each meaning and without those that change nothing."""
        options = dict(stored)
        for group in (Settings, Batching, ReadOptions):
            for name, option in group.options().items():
                if name in options and option.flag.parse:  # Version 0.1.0 stored them as typed.
                    with suppress(ValueError):
                        options[name] = option.parse(options[name])
        for kind in STEPS:
            with suppress(TypeError):  # A value of the wrong type stays, and thus differs.
                options |= kind.standard_options(options, self.samples, self.bands)
        options["pad"] = any(name in options for name in PADDING_OPTIONS) or None
        return {k: value for k, value in options.items() if value not in (None, defaults.get(k))}


def pixel_digest(source: Source) -> str:
    """A stricter digest of the inputs, for a cache. It leaves out labels and texts.

    It also counts when each file was last touched, which no program can set back.
    """
    samples, reader = source.samples.only_readable(), source.reader
    parts: list[Any] = [source.stamps.hex(), content_digest(samples), reader.decoding_choices()]
    parts += [source.samples.keys.tolist(), source.samples.sizes.tolist()]
    parts += [each.for_fingerprint(samples) for each in geometric_fields_of(samples)]
    parts.append([_last_touched(reader.storage, path) for path in reader.paths(samples)])
    return digest(parts)


def _last_touched(storage: Storage, path: str) -> int | None:
    with suppress(OSError):
        return storage.stamp(path).changed
    return None


def how_read(reading: ReadOptions) -> dict[str, Any]:
    """The reading options, without the limit and without those whose effect counts as an input."""
    given = asdict(reading) | dict.fromkeys(_NOT_SETTINGS)
    return {name: value for name, value in given.items() if not isinstance(value, Path)}


def _inherited(recipe: Recipe) -> str:
    """`--like` counts by the steps that it led to, and not by the path that was given."""
    # Fingerprints of version 0.1.0 have the truncation only among their options.
    entries = [step.entry() for step in recipe.steps if not isinstance(step, Truncate)]
    return digest([entries, recipe.bands, recipe.dtype])


def _shown(value: object) -> str:
    return "not set" if value is None else "set" if value is True else str(value)


def digest(parts: list[Any]) -> str:
    hasher = xxhash.xxh3_128()
    for part in parts:
        hasher.update(json.dumps(part).encode())
    return hasher.hexdigest()
