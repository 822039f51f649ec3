"""Making the batches of a plan ahead of the training loop."""

import math
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch

from colout_cli.fields import geometric_fields_of
from colout_cli.ops.arrays import Array
from colout_cli.ops.tensors import as_tensor
from colout_cli.pipeline.assemble import Assembler
from colout_cli.pipeline.canvas import Canvas
from colout_cli.pipeline.plan import Batch, Plan
from colout_cli.pipeline.recipe import Recipe
from colout_cli.runtime.guest_workers import GuestWorkers
from colout_cli.steps.transform import Transform
lazy from colout_cli.runtime.shared_pool import SharedMemoryPool

PIXELS_PER_TASK = 1 << 20
ROOM_IN_BATCHES = 3
"""A helper has room for so many usual batches, without their padding. A larger batch is left to its
thread, whose zeros cost neither time nor memory until they are overwritten.
"""

Batches = Generator[dict[str, Any]]


class Prefetcher:
    """Threads that last for one pass, and helper processes that last from pass to pass."""

    def __init__(self, workers: GuestWorkers) -> None:
        self._workers = workers
        self._pool: SharedMemoryPool | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def batches(self, plan: Plan, assemble: Assembler, done: int) -> Batches:
        """One dict for each batch of the plan, except for the first `done`, which are not read."""
        while done < len(plan):
            process = os.getpid()
            with closing(self._in_this_process(plan, assemble, done)) as batches:
                for batch in batches:
                    done += 1
                    yield batch
                    if os.getpid() != process:  # A fork has none of the threads, so start anew.
                        break

    def _in_this_process(self, plan: Plan, assemble: Assembler, done: int) -> Batches:
        parts, tasks = _in_tasks(plan, assemble, done)
        workers, recipe, largest = self._workers, assemble.recipe, int(tasks.bytes.max())
        if has_transform := any(isinstance(step, Transform) for step in recipe.steps):
            # It needs a process's generators for itself. New helpers see it as it is now.
            count = workers.most_helpers(len(tasks), 2 * largest)
            pool = workers.fork_helpers(count, 2 * largest, [recipe])
            workers = workers if pool else GuestWorkers(1)
        else:  # The helpers stay for later passes, so the whole epoch decides how many there are.
            pool = self._ready_pool(_in_tasks(plan, assemble, 0)[1] if done else tasks, recipe)

        def filled(batch: Batch) -> Canvas:
            size = len(batch) * math.prod(batch.size or ()) * tasks.pixel_bytes
            if pool and (has_transform or size <= pool.memory.block_bytes):
                return pool.call(assemble.in_memory, batch, pool.memory)
            return assemble.in_memory(batch, workers.recycler)

        def load(batch: Batch) -> dict[str, Any]:
            content = assemble.content(batch.samples, filled(batch))
            content = {key: _for_torch(value, recipe.device) for key, value in content.items()}
            if recipe.dtype == "bfloat16":  # Numpy held only its bits.
                content["images"] = content["images"].view(torch.bfloat16)
            return content

        with closing(workers.map(load, tasks, largest)) as contents:
            for part, content in zip(parts, contents, strict=True):
                yield from _split(content, map(len, part)) if len(part) > 1 else [content]

    def _ready_pool(self, tasks: Plan, recipe: Recipe) -> SharedMemoryPool | None:
        """Where Python runs between images, threads take turns, and helpers do better."""
        if not (self._pool and self._pool.is_ready()):
            self._pool = None  # The remains of a broken pool go before the next one is forked.
            room = int(np.median(tasks.pixels)) * tasks.pixel_bytes * ROOM_IN_BATCHES
            count = self._workers.most_helpers(len(tasks), room)
            # Helpers must write all padding, which two of them do not make up for.
            is_worth_it = count > (2 if tasks.padding else 1)
            if is_worth_it and not recipe.scales_with_threads(tasks.samples):
                results = [] if recipe.device else tasks.bytes.astype(int).tolist()
                self._pool = self._workers.fork_helpers(count, room, [recipe.cache], results)
        return self._pool


def _in_tasks(plan: Plan, assemble: Assembler, done: int) -> tuple[list[list[Array]], Plan]:
    """The batches of each task, without the first `done`, and a plan with a group for each task."""
    together = _batches_per_task(plan, assemble)
    parts = [plan.groups[at : at + together] for at in range(done, len(plan), together)]
    return parts, plan.regrouped([np.concatenate(part) for part in parts], assemble.batching)


def _batches_per_task(plan: Plan, assemble: Assembler) -> int:
    """How many batches to make as one: a small one takes more time in Python than in numpy."""
    has_followers = geometric_fields_of(plan.samples)
    if assemble.batching.per == "batch" or assemble.skip_bad or has_followers:
        return 1
    if (plan.sizes == plan.shapes[0]).all() and (plan.shapes == plan.shapes[0]).all():
        return max(1, PIXELS_PER_TASK // int(plan.pixels.max()))
    return 1


def _for_torch(value: Any, device: str | None) -> Any:
    if isinstance(value, list) and np.ndarray in map(type, value):
        return [_for_torch(item, device) for item in value]
    value = as_tensor(value)
    return value.to(device) if device and isinstance(value, torch.Tensor) else value


def _split(content: dict[str, Any], counts: Iterable[int]) -> Iterator[dict[str, Any]]:
    for start, stop in pairwise(accumulate(counts, initial=0)):
        yield {key: value if key == "meta" else value[start:stop] for key, value in content.items()}
