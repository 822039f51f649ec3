"""Finding, checking and filling the loader's cache. `pipeline/cache.py` has its files."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock, Timeout

from colout_cli.errors import UsageError, in_bytes
from colout_cli.fields import geometric_fields_of
from colout_cli.formats.atomic import cannot_write, clear_temporaries
from colout_cli.formats.storage import lies_in
from colout_cli.jobs.fingerprint import digest, how_read, pixel_digest
from colout_cli.jobs.guards import check_disk
from colout_cli.ops.arrays import FULL_SCALE, SMALL_IMAGE, Array
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.pipeline.cache import LAYOUT_VERSION, OTHER_PLACE, Cache, CacheFile, PixelLayout
from colout_cli.pipeline.process import blocks_to_cache
from colout_cli.pipeline.recipe import Recipe, sizes_after
from colout_cli.runtime.guest_workers import GuestWorkers
from colout_cli.runtime.meter import showing_progress
from colout_cli.samples.table import Samples, runs
from colout_cli.sources.source import Source
from colout_cli.steps.step import ConversionStep
from colout_cli.version import __version__

FILE_BYTES = 64_000_000
FILE_SAMPLES = 4096
MOST_FILES = 8192
"""Files grow so that there are about this many at most, since a process has only so many maps."""
_MORE_ROOM = "Make room, choose another cache=, or store smaller images with max_side= or resize=."


@dataclass(frozen=True)
class _Task:
    file: CacheFile
    samples: Samples
    bytes: int

    def __len__(self) -> int:
        return len(self.samples)


def with_cache(
    root: Path,
    source: Source,
    recipe: Recipe,
    reading: ReadOptions,
    workers: GuestWorkers,
    skip_bad: bool,
) -> tuple[Source, Recipe]:
    """The source and the recipe that read from a cache in `root`, which is made whole first."""
    _check_place(root, source)
    layout = _layout(source.samples, recipe)
    purpose = _purpose(source, recipe, reading, layout)
    # Another release could decode or resize a little differently.
    inputs = digest([pixel_digest(source), __version__, torch.__version__, LAYOUT_VERSION])[:16]
    folder = root.absolute() / f"colout-{purpose}-{inputs}"
    tasks = _tasks(folder, source.samples, recipe, layout)
    with showing_progress(quiet=False) as progress:
        workers = workers.reporting_to(progress)
        if due := _not_intact(tasks, workers):
            with _alone_in(folder, purpose, workers):
                _fill(folder, _not_intact(due, workers), recipe, layout, workers, skip_bad)
    cache = Cache([task.file for task in tasks], layout, len(recipe.fixed_steps))
    samples = replace(source.samples, cache_rows=cache.rows())
    return replace(source, samples=samples), replace(recipe, cache=cache)


def _check_place(root: Path, source: Source) -> None:
    if os.path.lexists(root) and not root.is_dir():
        raise UsageError(f"cache= needs a folder, and {root} is none.")
    if lies_in(root, source.path):
        inside = root.resolve().relative_to(source.path.resolve())
        if not any(name.startswith(".") for name in inside.parts):
            raise UsageError(
                f"The cache {root} lies in the source, where other programs would see a class.",
                "Choose a folder outside it, or one whose name starts with a dot.",
            )


def _layout(samples: Samples, recipe: Recipe) -> PixelLayout:
    dtype = "float32" if recipe.depth == "bfloat16" else recipe.conversion.source
    bands = recipe.most_bands(samples)
    are_large = _areas(samples, recipe).max() > SMALL_IMAGE
    is_rgbx = (dtype, bands) == ("uint8", 3) and bool(recipe.random_steps and are_large)
    return PixelLayout(dtype, bands, recipe.channels == "rgba", is_rgbx)


def _purpose(source: Source, recipe: Recipe, reading: ReadOptions, layout: PixelLayout) -> str:
    """A digest of what a cache is for. Of the caches for one purpose, only the latest is of use."""
    steps = list(recipe.fixed_steps)
    if recipe.depth not in FULL_SCALE:  # The range of such values is checked before it is cached.
        steps += [step for step in recipe.steps if isinstance(step, ConversionStep)]
    paths = [path and os.path.realpath(path) for path in (source.path, reading.masks)]
    return digest([paths, how_read(reading), [step.entry() for step in steps], layout])[:16]


def _areas(samples: Samples, recipe: Recipe) -> Array:
    return np.asarray(sizes_after(recipe.fixed_steps, samples.sizes).prod(1) * samples.readable)


def _tasks(folder: Path, samples: Samples, recipe: Recipe, layout: PixelLayout) -> list[_Task]:
    fields = sum(f.bytes_per_pixel(samples, Batching()) for f in geometric_fields_of(samples))
    stored = _areas(samples, recipe) * (layout.pixel_bytes + fields)
    # What is decoded counts too, so that a small cache still has work for every worker.
    weights = np.maximum(stored, samples.sizes.prod(axis=1) * layout.pixel_bytes)
    most_bytes = max(FILE_BYTES, int(weights.sum()) // MOST_FILES)
    spans = runs(weights, most_bytes, max(FILE_SAMPLES, len(samples) // MOST_FILES))
    return [
        _Task(
            CacheFile(folder / f"{number:05}.pixels", span.stop - span.start),
            samples[span],
            int(stored[span].sum()),
        )
        for number, span in enumerate(spans)
    ]


def _not_intact(tasks: list[_Task], workers: GuestWorkers) -> list[_Task]:
    """Checksums are verified at each start, so that filling need not wait for the disk."""
    present = [task for task in tasks if task.file.path.exists()]
    if present:
        workers.progress.start("Checking the cache", sum(map(len, present)), "images")
    verdicts = workers.map(lambda task: task.file.is_intact(), present)
    intact = {task.file for task, verdict in zip(present, verdicts, strict=True) if verdict}
    return [task for task in tasks if task.file not in intact]


@contextmanager
def _alone_in(folder: Path, purpose: str, workers: GuestWorkers) -> Iterator[None]:
    """Wait for any other process that fills this cache, and remove its outdated versions."""
    lock = FileLock(folder.with_name(f"colout-{purpose}.lock"))
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            workers.progress.tell(f"Waiting for another process to fill the cache {folder}")
            lock.acquire()
        for other in folder.parent.iterdir():
            if other != folder and re.fullmatch(rf"colout-{purpose}-[0-9a-f]{{16}}", other.name):
                shutil.rmtree(other, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        clear_temporaries(folder)
        yield
    except OSError as error:
        raise cannot_write(f"the cache {folder}", error, OTHER_PLACE) from None
    finally:
        lock.release()


def _fill(
    folder: Path,
    tasks: list[_Task],
    recipe: Recipe,
    layout: PixelLayout,
    workers: GuestWorkers,
    skip_bad: bool,
) -> None:
    if not tasks:
        return
    needed = sum(task.bytes for task in tasks)
    check_disk(folder, needed, _MORE_ROOM)
    workers.progress.tell(f"Filling the cache {folder} with {in_bytes(needed)}")
    workers.progress.start("Caching", sum(map(len, tasks)))
    write = partial(_write, recipe, layout, skip_bad)
    task_bytes = max(recipe.work_bytes(task.samples) for task in tasks)
    count = workers.most_helpers(len(tasks), task_bytes)
    if count > 1 and (helpers := workers.fork_helpers(count, room=1)):
        write = partial(helpers.call, write)
    for task, _ in zip(tasks, workers.map(write, tasks, task_bytes), strict=True):
        _ = task.file.content  # It is mapped while no other process can remove it.


def _write(recipe: Recipe, layout: PixelLayout, skip_bad: bool, task: _Task) -> None:
    """What cannot be read is not cached. The loader tries it again, and reports it."""
    readable = task.samples.readable.nonzero()[0]
    blocks = blocks_to_cache(task.samples[readable], recipe, [] if skip_bad else None)
    task.file.write((b._replace(positions=readable[b.positions]) for b in blocks), layout)
