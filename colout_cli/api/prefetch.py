"""Making the batches of a plan ahead of the training loop."""

import multiprocessing
import os
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from colout_cli.fields import geometric_fields_of
from colout_cli.ops.tensors import as_tensor
from colout_cli.pipeline.assemble import Assembler
from colout_cli.pipeline.plan import Batch, Plan
from colout_cli.runtime.workers import Workers
lazy from colout_cli.runtime.shared_pool import SharedMemoryPool

PIXELS_PER_TASK = 1 << 20
MOST_THREADS_WITHOUT_POOL = 2

Batches = Generator[dict[str, Any]]


class Prefetcher:
    """Threads that last for one pass, and helper processes that last from pass to pass."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._pool: SharedMemoryPool | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_pool": None}

    def batches(self, plan: Plan, assemble: Assembler, done: int) -> Batches:
        """One dict for each batch of the plan, except for the first `done`, which are not read."""
        while done < len(plan):
            process = os.getpid()
            rest = plan.regrouped(plan.groups[done:], assemble.batching)
            with closing(self._in_this_process(rest, assemble)) as batches:
                for batch in batches:
                    done += 1
                    yield batch
                    if os.getpid() != process:  # A fork has none of the threads, so start anew.
                        break

    def _in_this_process(self, plan: Plan, assemble: Assembler) -> Batches:
        together = _batches_per_task(plan, assemble)
        parts = [plan.groups[at : at + together] for at in range(0, len(plan), together)]
        tasks = plan.regrouped([np.concatenate(part) for part in parts], assemble.batching)
        pool, recipe = self._ready_pool(tasks), assemble.recipe
        openmp = ThreadpoolController().select(user_api="openmp")

        def load(batch: Batch) -> dict[str, Any]:
            torch.get_num_threads()  # Torch's first call in a thread would undo the limit.
            with openmp.limit(limits=1):  # This holds for this thread alone.
                fill = assemble.in_memory
                content = assemble.content(
                    batch.samples, pool.call(fill, batch) if pool else fill(batch)
                )
                content = {key: _for_torch(value, recipe.device) for key, value in content.items()}
                if recipe.dtype == "bfloat16":  # Numpy held only its bits.
                    content["images"] = content["images"].view(torch.bfloat16)
                return content

        with closing(self._workers.map(load, tasks, int(tasks.bytes.max()))) as contents:
            for part, content in zip(parts, contents, strict=True):
                yield from _split(content, map(len, part)) if len(part) > 1 else [content]

    def _ready_pool(self, tasks: Plan) -> SharedMemoryPool | None:
        """Between image files, Python runs for long enough that only a few threads can share it."""
        if self._pool and not self._pool.is_ready():
            self._pool = None
        room = int(tasks.bytes.max()) * 2
        count = min(self._workers.count, len(tasks), self._workers.memory() // (2 * room))
        may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
        needs_them = (
            count > MOST_THREADS_WITHOUT_POOL and not tasks.samples.reader.scales_with_threads
        )
        if not self._pool and needs_them and may_fork:
            self._pool = SharedMemoryPool(count, room, partial(torch.set_num_threads, 1))
        return self._pool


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
