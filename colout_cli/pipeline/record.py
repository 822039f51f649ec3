"""What an output says of itself."""

from collections.abc import Iterable

from colout_cli.errors import Unreadable
from colout_cli.formats.schema import FORMAT, VERSION, Record
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.settings import Batching
from colout_cli.sources.samples import Source


def describe(kind: str, source: Source, recipe: Recipe, batching: Batching | None = None) -> Record:
    """The record of an output of `kind`: what the source had been through, and then this run."""
    earlier = source.record or {}
    steps, padding = [*earlier.get("steps", []), *recipe.steps()], None
    if batching and batching.truncate:
        steps.append({"step": "truncate", "size": batching.pad_to, "side": batching.truncate})
    if batching and batching.pads:
        padding = {
            "value": float(batching.pad_value or 0),
            "mask_value": batching.mask_filler,
            "side": batching.pad_side or "end",
            "multiple": batching.pad_multiple,
            "to": batching.pad_to,
        }
    return {
        "format": FORMAT,
        "version": VERSION,
        "kind": kind,
        "classes": source.classes,
        "channels": recipe.bands,
        "dtype": recipe.dtype,
        "mean": recipe.mean or earlier.get("mean"),
        "std": recipe.std or earlier.get("std"),
        "padding": padding,
        "steps": steps,
        "skipped": [],
    }


def skipped_entries(errors: Iterable[Unreadable]) -> list[dict[str, str]]:
    causes = {error.where: error.cause for error in errors}
    return [{"key": key, "cause": causes[key]} for key in sorted(causes)]
