"""`--like`: treating a source as an earlier output, the reference, was treated."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from colout_cli.errors import DataError
from colout_cli.formats.manifest import Manifest, enclosing_output, unfinished_output
from colout_cli.formats.record import Record, record_in
from colout_cli.formats.tensors import load_tensors
from colout_cli.ops.arrays import Array
from colout_cli.options.settings import Settings
from colout_cli.options.values import Interpolation
from colout_cli.pipeline.recipe import sizes_after
from colout_cli.samples.table import Samples
from colout_cli.sources.relabelling import labelled_like
from colout_cli.sources.source import Source
from colout_cli.steps import STEPS, step_from_entry
from colout_cli.steps.resize import Resampling
from colout_cli.steps.step import GeometricStep, History, Step, UnknownStep


def made_like(
    path: Path, source: Source, own: list[Step], settings: Settings
) -> tuple[Source, list[Step]]:
    """The source with the reference's classes, and the steps that it still needs.

    The user's `own` steps win, and what the source has been through is not done twice.
    """
    record = reference_record(path)
    # A random step of the user's own takes the place of the same step in the reference.
    replaced = {type(step) for step in own if step.for_validation() != (step,)}
    reference, samples = _history(path, record, replaced), source.samples.only_readable()
    if settings.interpolation:
        repeated = _interpolated(reference.validation_steps, settings.interpolation)
        reference = reference._replace(validation_steps=tuple(repeated))
    elif resamplings := [s for s in _history(path, record).geometry if isinstance(s, Resampling)]:
        own = _interpolated(own, resamplings[-1].interpolation)
    results: list[tuple[list[Step], str]] = []
    for past, positions in _parts(source, samples):
        steps = _steps_needed(own, settings, reference, past, samples.sizes[positions])
        results.append((steps, samples.keys[positions[0]]))
    (steps, one), *others = results
    if other := next((key for their_steps, key in others if their_steps != steps), None):
        raise DataError(
            f"In {source.path}, {one} and {other} were not resized, cropped or inverted alike, so "
            "--like cannot treat them alike.",
            "Give each part as a source of its own, or start from the original images.",
        )
    return labelled_like(source, path, record), steps


def _interpolated(steps: Iterable[Step], interpolation: Interpolation) -> list[Step]:
    return [
        replace(step, interpolation=interpolation) if isinstance(step, Resampling) else step
        for step in steps
    ]


def _steps_needed(
    own: list[Step], settings: Settings, reference: History, past: History, sizes: Array
) -> list[Step]:
    """The steps for those images of the source that share one `past`."""
    own_shaping = [step for step in own if _is_repeated_geometry(step)]
    wanted = _merged(reference.geometry, own_shaping)
    shaping = _not_done_yet(wanted, past.geometry, own_shaping, sizes)
    others: list[Step] = [
        step for step in own if isinstance(step, GeometricStep) and step not in own_shaping
    ]
    for kind in STEPS:
        if not issubclass(kind, GeometricStep):
            given = next((step for step in own if isinstance(step, kind)), None)
            others += filter(None, [kind.inherited(given, settings, reference, past)])
    # The reference's geometry keeps its own order, and stands where the first geometric step would.
    place = next(at for at, kind in enumerate(STEPS) if issubclass(kind, GeometricStep))
    others.sort(key=_rank)
    before = [step for step in others if _rank(step) < place]
    return [*before, *shaping, *others[len(before) :]]


def _is_repeated_geometry(step: Step) -> bool:
    return isinstance(step, GeometricStep) and step.for_validation() == (step,)


def _rank(step: Step) -> int:
    return STEPS.index(type(step))


def _merged(earlier: list[Step], own: list[Step]) -> list[Step]:
    """The earlier steps, with each of the user's `own` in the place of its kind."""
    for step in own:
        same = [at for at, each in enumerate(earlier) if step.replaces(each)]
        later = [at for at, each in enumerate(earlier) if _rank(each) > _rank(step)]
        place = (same[-1:] or later or [len(earlier)])[0]
        earlier[place : place + bool(same)] = [step]
        earlier = [each for each in earlier if type(each) is type(step) or not step.replaces(each)]
    return earlier


def _not_done_yet(steps: list[Step], done: list[Step], own: list[Step], sizes: Array) -> list[Step]:
    """The steps without the first ones, as far as the source has been through those.

    A step is only done if all before it are. If the source went through others too, skipping must
    also lead to the same sizes as doing it all.
    """
    wanted = sizes_after(steps, sizes)
    for count in range(len(steps), 0, -1):
        first, rest, history = steps[:count], steps[count:], iter(done)
        if done[-count:] == first and not any(step in own for step in first):
            return rest
        is_in_history = all(step in history for step in first)  # They must be in this order.
        if is_in_history and (sizes_after(rest, sizes) == wanted).all():
            return rest
    return steps


def _parts(source: Source, samples: Samples) -> Iterator[tuple[History, Array]]:
    """Each history that some of the samples share, and their positions."""
    for record, positions in _by_record(source, samples):
        past, sizes = _history(source.path, record), samples.sizes[positions]
        # An image that is larger than the last recorded step leaves it was put there afterwards.
        is_added = (sizes > sizes_after(past.geometry[-1:], sizes)).any(axis=1)
        for part, history in ((~is_added, past), (is_added, _history(source.path, None))):
            if part.any():
                yield history, positions[part]


def _by_record(source: Source, samples: Samples) -> Sequence[tuple[Record | None, Array]]:
    """Each record that some of the samples' files have, and the positions of those samples."""
    if not source.records:
        return [(None, np.arange(len(samples)))]
    starts = np.flatnonzero(samples.rows == 0)
    spans = pairwise([*starts.tolist(), len(samples)])
    groups: dict[int, tuple[Record | None, list[int]]] = {}
    for name, span in zip(samples[starts].file_names(), spans, strict=True):
        record = source.record_of(name)
        groups.setdefault(id(record), (record, []))[1].extend(range(*span))
    return [(record, np.array(positions)) for record, positions in groups.values()]


def _history(path: Path, record: Record | None, without: Collection[type] = ()) -> History:
    try:
        steps = [step_from_entry(entry) for entry in record.steps] if record else []
    except UnknownStep as step:
        raise DataError(
            f"{path} went through the step {step}, which this colout does not know.",
            "Install a newer colout from its repository, or give the options without --like.",
        ) from None
    kept = (step for step in steps if type(step) not in without)
    return History(path, record, tuple(each for step in kept for each in step.for_validation()))


def reference_record(path: Path) -> Record:
    fix = "Give --like a folder or .pt file that colout wrote."
    if not path.exists():
        raise DataError(f"{path} does not exist.", fix)
    if path.is_file():
        record = record_in(load_tensors(path).tree, path)
    else:
        manifest = Manifest.read(path) or (enclosing_output(path.absolute()) or (path, None))[1]
        if manifest and not manifest.complete:
            raise unfinished_output(path)
        record = manifest.record if manifest else None
    if record is None:
        raise DataError(f"{path} has no record of how it was made.", fix)
    return record
