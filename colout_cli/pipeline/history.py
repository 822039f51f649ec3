"""What an output has been through, by its record, and which steps it thus still needs."""

from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import DataError
from colout_cli.formats.schema import Record
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.geometry import KINDS, Reshape
from colout_cli.sources.masks import folder_of
from colout_cli.sources.samples import Samples, Source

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


def what_is_due(
    source: Source, steps: list[Reshape], own: list[Reshape]
) -> tuple[tuple[Reshape, ...], bool]:
    """The steps that the source still needs, and whether it is inverted. Its parts must agree."""
    samples, found = source.samples.only_readable(), {}
    for history, positions in _histories(source, samples):
        require_known_steps(history, source.path)
        done, sizes = geometry_of(history), samples.sizes[positions]
        # An image that is larger than the last recorded step leaves it was put there afterwards.
        is_added = (sizes > _sizes_after(done[-1:], sizes)).any(axis=1)
        for part, past in ((~is_added, history), (is_added, None)):
            if part.any():
                due = _still_due(steps, geometry_of(past), own, sizes[part])
                found[due, is_inverted(past)] = samples.keys[positions[part][0]]
    if len(found) > 1:
        one, other, *_ = found.values()
        raise DataError(
            f"In {source.path}, {one} and {other} were not resized, cropped or inverted alike, so "
            "--like cannot treat them alike.",
            "Give each part as a source of its own, or start from the original images.",
        )
    return next(iter(found))


def _histories(source: Source, samples: Samples) -> list[tuple[Record | None, Array]]:
    """The record of each output that the source consists of, and the positions of its samples."""
    if not source.is_images or not source.outputs:
        return [(source.record, np.arange(len(samples)))]
    root, outputs = source.root, source.outputs

    @cache
    def output_around(folder: str) -> Path | None:
        path = root / folder
        return next((each for each in (path, *path.parents) if each in outputs), None)

    parts = defaultdict(list)
    for at, key in enumerate(samples.keys):
        parts[output_around(folder_of(key))].append(at)
    return [(outputs[path].record if path else None, np.array(at)) for path, at in parts.items()]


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


def require_known_steps(record: Record | None, path: Path) -> None:
    for step in record["steps"] if record else ():
        name = step["step"]
        unknown = sorted(step.keys() - {"step", *_FIELDS.get(name, ())})
        if name not in _FIELDS or unknown:
            what = f"`{name}` with `{unknown[0]}`" if name in _FIELDS else f"`{name}`"
            raise DataError(
                f"{path} went through the step {what}, which this colout does not know.",
                "Install a newer colout from its repository, or give the options without --like.",
            )


def steps_of(record: Record | None, *kinds: str) -> list[dict[str, Any]]:
    return [step for step in record["steps"] if step["step"] in kinds] if record else []


def geometry_of(record: Record | None) -> list[Reshape]:
    return [Reshape.of(step["step"], step.get("size")) for step in steps_of(record, *KINDS)]


def is_inverted(record: Record | None) -> bool:
    return len(steps_of(record, "invert")) % 2 == 1
