"""Deciding, once all headers are known, how the mask files of a source are read."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable, counted, some
from colout_cli.fields import MASKS
from colout_cli.formats.storage import Storage
from colout_cli.ops.mask_levels import WHITE
from colout_cli.readers.masks import palettes
from colout_cli.readers.masks.headers import MaskHeaders
from colout_cli.readers.masks.values import ColourIds, decode_mask
from colout_cli.runtime.workers import Workers
from colout_cli.samples.content import spread
from colout_cli.samples.table import Samples

MASKS_TO_TRY = 16
MASKS_PER_TASK = 128


class SettledMasks(NamedTuple):
    samples: Samples
    colour_ids: ColourIds
    classes: set[int]
    """Ids that are known to be classes, and no marks of what to ignore."""
    unusable: list[tuple[str, Unreadable]]
    """Each with the key of its sample, which the table marks as unreadable."""
    notes: list[str]


def settle_masks(
    samples: Samples, parts: Sequence[MaskHeaders], of_other_splits: Sequence[str], workers: Workers
) -> SettledMasks:
    headers = MaskHeaders()
    for part in parts:
        headers.merge(part)
    storage, keys = samples.reader.storage, samples.keys.tolist()
    paths: list[str] = MASKS.column(samples).tolist()

    errors = _unusable(storage, [paths[at] for at in headers.doubtful], workers)
    failed = [at for at in headers.doubtful if paths[at] in errors]
    headers.lossy = [at for at in headers.lossy if paths[at] not in errors]
    notes = headers.notes(keys)
    if _ids_in_a_few(storage, [paths[at] for at in headers.lossy]) == {0}:
        notes.append("The JPEG masks that were tried are all black; JPEG can erase an id such as 1")

    colour_ids: ColourIds = {}
    others = palettes.palettes_of(storage, of_other_splits if headers.palettes else ())
    headers.palettes.update(others.values())
    if not palettes.agree_throughout(headers.palettes):
        indexed = [*(paths[at] for at in headers.with_palette), *others]
        used = _in_tasks(partial(palettes.entries_in_use, storage), indexed, workers)
        if colour_ids := palettes.ids_by_colour(set().union(*used), headers.palettes):
            notes.append(palettes.note_on(colour_ids))
    if not colour_ids:
        notes += palettes.notes_on_greys(headers.palettes)
    classes = set(colour_ids.values())
    if headers.one_bit and _ids_in_a_few(storage, [paths[n] for n in headers.plain]) == {0, WHITE}:
        classes.add(WHITE)
        notes.append(
            f"{counted(len(headers.one_bit), 'mask')} of one bit, with the ids 0 and 1, where the "
            f"others have 0 and 255: {some([keys[at] for at in headers.one_bit])}"
        )

    sizes, turns = samples.sizes.copy(), headers.turns()
    wide_masks, mask_turns = np.zeros(len(samples), bool), np.zeros(len(samples), np.int64)
    sizes[failed], wide_masks[headers.wide], mask_turns[[*turns]] = 0, True, [*turns.values()]
    samples = replace(samples, sizes=sizes, wide_masks=wide_masks, mask_turns=mask_turns)
    unusable = [(keys[at], errors[paths[at]]) for at in failed]
    return SettledMasks(samples, colour_ids, classes, unusable, notes)


def _unusable(storage: Storage, paths: list[str], workers: Workers) -> dict[str, Unreadable]:
    """Decoding them all is slow, so it is done now only if one of a few fails."""
    if not _errors_in(storage, spread(paths, MASKS_TO_TRY)):
        return {}
    found = _in_tasks(partial(_errors_in, storage), paths, workers)
    return {error.where: error for errors in found for error in errors}


def _errors_in(storage: Storage, paths: list[str]) -> list[Unreadable]:
    errors = []
    for path in paths:
        try:
            decode_mask(storage.read(path), path, {})
        except Unreadable as error:
            errors.append(error.with_traceback(None))  # A traceback would hold on to the pixels.
    return errors


def _ids_in_a_few(storage: Storage, paths: list[str]) -> set[int]:
    ids = set()
    for path in spread(paths, MASKS_TO_TRY):
        with suppress(Unreadable):  # It is reported when its sample is read.
            ids.update(np.unique(decode_mask(storage.read(path), path, {})).tolist())
    return ids


def _in_tasks[Result](
    work: Callable[[list[str]], Result], paths: list[str], workers: Workers
) -> Iterator[Result]:
    workers.progress.start("Reading masks", len(paths))
    starts = range(0, len(paths), MASKS_PER_TASK)
    return workers.map(work, (paths[at : at + MASKS_PER_TASK] for at in starts))
