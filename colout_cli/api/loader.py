"""The batches of `colout collate`, straight into a training loop."""

import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from colout_cli.api.dataset import open_with_warnings
from colout_cli.api.options import refuse_others, take
from colout_cli.pipeline.assemble import Assembler, to_device
from colout_cli.pipeline.device import checked_device
from colout_cli.pipeline.grouping import in_equal_shares
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import Batch, Plan, check_plan, plan_batches
from colout_cli.pipeline.record import describe
from colout_cli.pipeline.resolve import resolve
from colout_cli.pipeline.settings import Batching, Settings
from colout_cli.runtime.helpers import Helpers
from colout_cli.runtime.workers import Workers
from colout_cli.sources.options import ReadOptions

PIXELS_A_TASK = 1 << 20
MOST_LONE_THREADS = 2


class BatchLoader:
    """Yields the dicts that `colout collate` would write, with a new draw at each pass.

    `options` are those of the command, with the same defaults: `p_row=0.15`, `pad=True`,
    `normalize="imagenet"`, `resize="64x"` and so on. Threads prepare a few batches ahead.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        batch_size: int | None = None,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        skip_bad: bool = False,
        **options: Any,
    ) -> None:
        if not 0 <= rank < world_size:
            raise ValueError(f"expected 0 <= rank < world_size, got {rank} and {world_size}")
        if workers is not None and workers < 1:
            raise ValueError(f"expected at least 1 worker, got {workers}")
        options["batch_size"] = batch_size
        if options.pop("no_colout", False):
            options["colout"] = False
        reading, settings = take(ReadOptions, options), take(Settings, options)
        self._batching = take(Batching, options)
        refuse_others(options, "BatchLoader")
        self._device = None if str(device) == "cpu" else checked_device(str(device))
        self._workers = Workers(workers, prefetch=True)
        self._rank, self._world_size, self._skip_bad = rank, world_size, skip_bad
        self._source = open_with_warnings(source, reading, Workers(1), skip_bad)
        recipe = resolve(settings, self._source, reading.max_image_pixels, uniform=True)
        self._recipe = replace(recipe, per=self._batching.per, device=self._device)
        self._planned: tuple[int, Plan] | None = None
        self._helpers: Helpers | None = None
        self.epoch = 0
        """The epoch of the next pass."""
        self.classes = self._source.classes
        check_plan(self._plan(), self._recipe, self._batching, self._workers.memory())
        self._recipe = measured(self._recipe, self._source.samples, self._workers, skip_bad)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_helpers": None}

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def __len__(self) -> int:
        """The batches that this rank gets in the next pass."""
        return len(self._plan()) // self._world_size

    def __iter__(self) -> Iterator[dict[str, Any]]:
        plan, recipe = self._plan(), self._recipe.in_epoch(self.epoch)
        self.epoch += 1
        kind = "batch" if self._batching.is_single else "batches"
        record = describe(kind, self._source, recipe, self._batching)
        return self._batches(
            plan, Assembler.of(self._source, recipe, self._batching, record, self._skip_bad)
        )

    def _batches(self, plan: Plan, assemble: Assembler) -> Iterator[dict[str, Any]]:
        own = plan.groups[self._rank :: self._world_size]
        together = self._together(plan)
        joined = [np.concatenate(own[at : at + together]) for at in range(0, len(own), together)]
        tasks = plan.regrouped(joined, self._batching)
        helpers = self._start_helpers(tasks)
        openmp = ThreadpoolController().select(user_api="openmp")

        def load(batch: Batch) -> dict[str, Any]:
            torch.get_num_threads()  # torch sets a thread up at its first call, which undoes limits
            with openmp.limit(limits=1):  # for this thread alone
                canvas = helpers.call(assemble.fill, batch) if helpers else assemble.fill(batch)
                content = assemble.finish(batch.samples, canvas)
                return to_device(content, self._device) if self._device else content

        with closing(self._workers.map(load, tasks, int(tasks.bytes.max()))) as contents:
            for at, content in zip(range(0, len(own), together), contents, strict=True):
                for entry in content["meta"]["skipped"]:
                    warnings.warn("left out {key}: {cause}".format(**entry), stacklevel=2)
                if together > 1:
                    yield from _split(content, map(len, own[at : at + together]))
                elif content["keys"] or self._world_size > 1:  # ranks must stay in step
                    yield content

    def _start_helpers(self, tasks: Plan) -> Helpers | None:
        """Between image files, Python runs for long enough that only a few threads can share it."""
        room = int(tasks.bytes.max()) * 2
        count = min(self._workers.count, len(tasks), self._workers.memory() // (2 * room))
        if (
            self._helpers is None
            and self._source.is_images
            and count > MOST_LONE_THREADS
            and Helpers.possible()
        ):
            self._helpers = Helpers(count, room, partial(torch.set_num_threads, 1))
        return self._helpers

    def _together(self, plan: Plan) -> int:
        """How many batches to make as one: a small one takes more time in Python than in numpy."""
        independent = self._recipe.per == "sample" and not (
            self._skip_bad or plan.samples.has_masks
        )
        if (
            independent
            and (plan.sizes == plan.shapes[0]).all()
            and (plan.shapes == plan.shapes[0]).all()
        ):
            return max(1, PIXELS_A_TASK // int(plan.pixels.max()))
        return 1

    def _plan(self) -> Plan:
        if self._planned is None or self._planned[0] != self.epoch:
            plan = plan_batches(self._source, self._recipe.in_epoch(self.epoch), self._batching)
            if len(plan) % self._world_size:
                groups = in_equal_shares(plan.groups, self._world_size, self._batching.drop_last)
                plan = plan.regrouped(groups, self._batching)
            self._planned = self.epoch, plan
        return self._planned[1]


def _split(content: dict[str, Any], counts: Iterable[int]) -> Iterator[dict[str, Any]]:
    for start, stop in pairwise(accumulate(counts, initial=0)):
        yield {key: value if key == "meta" else value[start:stop] for key, value in content.items()}
