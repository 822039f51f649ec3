"""The batches of `colout collate`, straight into a training loop."""

import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NoReturn

import torch

from colout_cli.api.cursor import Cursor
from colout_cli.api.dataset import open_with_warnings
from colout_cli.api.options import as_options, switch, whole_number
from colout_cli.api.prefetch import Prefetcher
from colout_cli.api.ranks import Ranks
from colout_cli.api.state import Position, read_state, write_state
from colout_cli.jobs.fingerprint import Fingerprint, batching_options
from colout_cli.pipeline.assemble import Assembler
from colout_cli.pipeline.device import checked_device, for_any_thread
from colout_cli.pipeline.grouping import in_equal_shares
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import Plan, check_plan, plan_batches
from colout_cli.pipeline.record import describe
from colout_cli.pipeline.resolve import resolve
from colout_cli.pipeline.settings import Batching, Settings
from colout_cli.runtime.workers import Workers
from colout_cli.sources.options import ReadOptions


class BatchLoader:
    """Yields the dicts that `colout collate` would write, with a new draw at each pass.

    `options` are those of the command, with the same defaults: `p_row=0.15`, `pad=True`,
    `normalize="imagenet"`, `resize="64x"` and so on. `workers` threads prepare a few batches
    ahead. Without `rank` and `world_size`, each pass takes them from `torch.distributed`.

    A pass starts when its first batch is asked for. Calling `iter` alone changes nothing.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        batch_size: int | None = None,
        *,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        skip_bad: bool = False,
        **options: Any,
    ) -> None:
        rank, world_size, workers = (
            None if value is None else whole_number(name, value, least=0)
            for name, value in {"rank": rank, "world_size": world_size, "workers": workers}.items()
        )
        self._ranks = Ranks(rank, world_size)
        share = self._ranks.now()
        given = as_options(
            "BatchLoader", options | {"batch_size": batch_size}, ReadOptions, Settings, Batching
        )
        self._reading: ReadOptions = given[ReadOptions]
        self._settings: Settings = given[Settings]
        self._batching: Batching = given[Batching]
        self._device = None if str(device) == "cpu" else checked_device(str(device))
        self._skip_bad = skip_bad = switch("skip_bad", skip_bad or False)
        self._source = open_with_warnings(source, self._reading, Workers(1), skip_bad)
        self.classes = self._source.classes
        recipe = resolve(self._settings, self._source, self._reading.max_image_pixels, uniform=True)
        self._recipe = recipe = replace(recipe, per=self._batching.per)
        self._first_plan = plan_batches(self._source, recipe, self._batching)
        self._planned: tuple[tuple[int, int, int], Plan] | None = None
        self._cursor = Cursor()
        # Without prefetching, a single worker is the calling thread itself.
        threads = Workers(1) if workers == 0 else Workers(workers, prefetch=True)
        check_plan(self._plan(0, *share), recipe, self._batching, threads.memory())
        self._recipe = measured(recipe, self._source.samples, threads, skip_bad)
        self._prefetcher = Prefetcher(threads, self._source.is_images)

    @property
    def epoch(self) -> int:
        """The epoch of the next pass."""
        return self._cursor.next.epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        self.set_epoch(epoch)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. One that was resumed keeps its place."""
        self._cursor.set_epoch(whole_number("epoch", epoch))

    @property
    def sampler(self) -> NoReturn:
        raise AttributeError("BatchLoader has no sampler: write loader.set_epoch(epoch)")

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """Only for Lightning, which tells its epoch to `batch_sampler.sampler.set_epoch`."""
        return SimpleNamespace(sampler=SimpleNamespace(set_epoch=self._cursor.follow_lightning))

    def state_dict(self) -> dict[str, Any]:
        """The place after the last batch that was handed out. Every rank has the same state."""
        return write_state(self._cursor.reached, self._fingerprint)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass go on from `state`. Raises if that is of other data or settings."""
        position = read_state(state, self._fingerprint)
        if self._ranks.is_settled:
            position.check_world_size(self._ranks.now()[1])
        self._cursor.load(position)

    def __len__(self) -> int:
        """The batches that this rank gets in the next epoch, with those that a resume skips."""
        return len(self._plan(self.epoch, *self._ranks.now()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        cursor = self._cursor
        start, (rank, world_size) = cursor.next, self._ranks.now()
        start.check_world_size(world_size)
        plan, assemble = self._plan(start.epoch, rank, world_size), self._assembler(start.epoch)
        cursor.start_pass()
        done = len(plan) if start.is_at_end else start.done
        with closing(self._prefetcher.batches(plan, assemble, done)) as batches:
            for count, batch in enumerate(batches, done + 1):
                for entry in batch["meta"]["skipped"]:
                    warnings.warn("left out {key}: {cause}".format(**entry), stacklevel=2)
                cursor.reached = Position(start.epoch, count, len(plan), world_size)
                if batch["keys"] or world_size > 1:  # Ranks must stay in step.
                    yield batch
        cursor.reached = cursor.next

    def _plan(self, epoch: int, rank: int, world_size: int) -> Plan:
        """One rank's batches in one epoch."""
        if self._planned is None or self._planned[0] != (epoch, rank, world_size):
            plan, batching = self._first_plan, self._batching
            if epoch:
                plan = plan_batches(self._source, self._recipe.in_epoch(epoch), batching, plan)
            if world_size > 1:
                groups = in_equal_shares(plan.groups, world_size, batching.drop_last)
                plan = plan.regrouped(groups[rank::world_size], batching)
            self._planned = (epoch, rank, world_size), plan
        return self._planned[1]

    def _assembler(self, epoch: int) -> Assembler:
        # Lightning chooses a rank's GPU after the loader is made, so `cuda` is looked up late.
        device = self._device and for_any_thread(self._device)
        recipe = replace(self._recipe.in_epoch(epoch), device=device)
        kind = "batch" if self._batching.is_single else "batches"
        record = describe(kind, self._source, recipe, self._batching)
        return Assembler.of(self._source, recipe, self._batching, record, self._skip_bad)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        """It leaves out the files' times, since a training may resume on a copy of its data."""
        options = batching_options(self._batching, self._first_plan)
        return Fingerprint.of(
            self._source, self._reading, self._settings, self._recipe, options, times=False
        )
