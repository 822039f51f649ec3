"""The batches of `colout collate`, straight into a training loop."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Never, NoReturn

import numpy as np
import torch
from cachetools import LRUCache

from colout_cli.api.cursor import Cursor
from colout_cli.api.dataset import Column, PathLike, open_resolved, targets_of
from colout_cli.api.keywords import INSTEAD_OF_TORCH, refuse_keywords
from colout_cli.api.prefetch import Prefetcher
from colout_cli.api.ranks import Ranks
from colout_cli.api.state import Position, read_state, write_state
from colout_cli.api.transforms import PerChannel
from colout_cli.errors import UsageError
from colout_cli.fields import geometric_fields_of
from colout_cli.formats.record import OutputKind
from colout_cli.jobs.fingerprint import Fingerprint, batching_options
from colout_cli.ops.arrays import FULL_SCALE, Array
from colout_cli.options.batching import Batching, Order, Per
from colout_cli.options.reading import MAX_IMAGE_PIXELS, FolderMeaning, LabelType, ReadOptions
from colout_cli.options.settings import ChannelChoice, DtypeName, Preset, Settings
from colout_cli.options.values import Interpolation, Side, path, switch, whole_number
from colout_cli.pipeline.assemble import Assembler
from colout_cli.pipeline.device import checked_device, for_any_thread
from colout_cli.pipeline.grouping import in_equal_shares
from colout_cli.pipeline.measure import measured
from colout_cli.pipeline.plan import (
    Plan,
    check_any_grouping,
    check_memory,
    check_padding,
    plan_batches,
)
from colout_cli.pipeline.record import record_for
from colout_cli.pipeline.weighting import Weighting
from colout_cli.runtime.guest_workers import GuestWorkers
from colout_cli.sources.source import Source
from colout_cli.steps.transform import Transform
lazy from colout_cli.jobs.caching import with_cache

SizeLike = int | str | Sequence[int | None]


class BatchLoader:
    """Yields the dicts that `colout collate` would write, with new draws in each epoch.

    The arguments are that command's options, with the same defaults. A size is written as on
    the command line ("64x"), as a number, or as a pair such as `(224, 224)` or `(64, None)`.
    A pass starts when its first batch is asked for, so calling `iter` alone changes nothing.

    Args:
        source: An image, a tensor file, a folder of either, or an earlier output.
        batch_size: Samples in a batch. Without it and `max_pixels`, there is one batch.
        p_row: The share of rows that ColOut drops, from 0 to 1. It is 0.15 if only `p_col` is
            given. With neither, ColOut does not run.
        p_col: The share of columns that it drops, likewise.
        seed: With the epoch and a sample's key, it fixes every draw.
        copies: How many differently cut copies of each sample an epoch has.
        per: With "batch", all images of a batch lose the same lines.
        no_colout: Refuse `p_row` and `p_col`, as `--no-colout` does.
        random_resized_crop: Take a random part of each image, and resize it to this size.
        crop_scale: The least and the most of the area that the part has. By default (0.08, 1).
        random_crop: The size of a crop at a random place.
        flip: Mirror half of the images, left to right.
        transform: A function for colour and the like. It gets each image as a `C×H×W` tensor,
            after crops and flips and before ColOut, and must keep its shape and dtype.
        resize: A height and a width, one of the two, or the length of the shorter side.
        max_side: Images whose longer side exceeds it are shrunk.
        fit: Every image is shrunk or enlarged until its longer side has this length.
        interpolation: How images are resized. By default "bilinear".
        crop: The size of a centre crop, after resizing.
        channels: By default, images have 1 channel if all are grey, and else 3.
        invert: Turn dark ink on light into light ink on dark.
        like: An earlier output whose classes, size, channels and values are reused.
        normalize: A preset's mean and std, or with "auto" the source's own.
        mean: One value, or one for each channel, for pixels in 0..1.
        std: It goes with `mean`.
        dtype: By default the source's, or float32 once normalized.
        max_pixels: The most that a batch's samples × padded height × padded width may be.
        order: By default "input" for one batch, and "bucket" for several, or with `balance` or
            `weights` "shuffle".
        balance: Draw all classes equally often, by repeating the samples of the small ones.
        weights: How often each sample is drawn, in proportion, in the order of `targets`.
        widest_first: Sort each batch by width.
        drop_last: Leave out a short last batch.
        pad: Pad images to the batch's largest size. Every `pad_…` argument implies it.
        pad_value: What images are padded with, in the output's units. By default 0.
        mask_pad_value: What masks are padded with. By default 255.
        pad_side: Where the padding goes. By default "end", which is the bottom and the right.
        pad_multiple: Round the padded size up to a multiple of this.
        pad_to: One padded size for all batches. An axis can be left free.
        truncate: Where to cut images that exceed `pad_to`. "center" keeps the middle.
        pad_mask: Add `pad_mask` to each batch, which is True where padding is.
        split: The one split to read, such as "train".
        folders: What the source's folders stand for, where that cannot be inferred.
        labels: A CSV or JSONL table of files and their labels or texts.
        file_column: The table's column that names the files, by name or by position from 1.
        label_column: Its column of labels, or a list of several.
        text_column: Its column of texts.
        label_type: Whether a sample has one class, several classes, or numbers to predict.
        masks: A folder of segmentation masks that are named like the images.
        mask_suffix: Among several kinds of mask, use those whose names end so.
        only_masked: Leave out the images that have no mask.
        no_masks: Read the images without their masks.
        tensor: The part of a tensor file that holds the images.
        layout: The axes of that tensor, such as "NHWC", or a flat row's shape, such as "1x28x28".
        max_image_pixels: Larger images are refused.
        skip_bad: Warn of unreadable samples and leave them out, instead of raising.
        cache: A folder that keeps the decoded images, after the steps that are not random.
        device: Where images are cut, normalized and padded, and where batches arrive.
        workers: Threads that prepare batches ahead, by default one for each core. With 0, the
            calling thread does the work.
        rank: Which share of the batches this process gets.
        world_size: How many shares there are. Both come from `torch.distributed` by default.

    Example:
        >>> loader = BatchLoader("sample_data", 8, resize=(40, 40), p_row=0.25, p_col=0.5)
        >>> batch = next(iter(loader))
        >>> batch["images"].shape, batch["labels"].shape
        (torch.Size([8, 3, 30, 20]), torch.Size([8]))
    """

    def __init__(
        self,
        source: PathLike,
        batch_size: int | None = None,
        *,
        p_row: float | None = None,
        p_col: float | None = None,
        seed: int = 0,
        copies: int = 1,
        per: Per = "sample",
        no_colout: bool = False,
        random_resized_crop: SizeLike | None = None,
        crop_scale: Sequence[float] | str | None = None,
        random_crop: SizeLike | None = None,
        flip: bool = False,
        transform: Callable[[torch.Tensor], torch.Tensor] | None = None,
        resize: SizeLike | None = None,
        max_side: int | None = None,
        fit: int | None = None,
        interpolation: Interpolation | None = None,
        crop: SizeLike | None = None,
        channels: ChannelChoice | None = None,
        invert: bool = False,
        like: PathLike | None = None,
        normalize: Preset | None = None,
        mean: PerChannel | str | None = None,
        std: PerChannel | str | None = None,
        dtype: DtypeName | torch.dtype | np.dtype[Any] | type[np.generic] | None = None,
        max_pixels: int | None = None,
        order: Order | None = None,
        balance: bool = False,
        weights: Sequence[float] | torch.Tensor | Array | None = None,
        widest_first: bool = False,
        drop_last: bool = False,
        pad: bool = False,
        pad_value: float | None = None,
        mask_pad_value: int | None = None,
        pad_side: Side | None = None,
        pad_multiple: int | None = None,
        pad_to: str | Sequence[int | None] | None = None,
        truncate: Side | None = None,
        pad_mask: bool = False,
        split: str | None = None,
        folders: FolderMeaning | None = None,
        labels: PathLike | None = None,
        file_column: Column | None = None,
        label_column: Column | Sequence[Column] | None = None,
        text_column: Column | None = None,
        label_type: LabelType | None = None,
        masks: PathLike | None = None,
        mask_suffix: str | None = None,
        only_masked: bool = False,
        no_masks: bool = False,
        tensor: str | None = None,
        layout: str | None = None,
        max_image_pixels: int = MAX_IMAGE_PIXELS,
        skip_bad: bool = False,
        cache: PathLike | None = None,
        device: str | torch.device = "cpu",
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        **unknown: Never,  # This only lets an error say what to write for torch's arguments.
    ) -> None:
        given = locals().copy()
        del given["self"]  # A reference to itself would keep a dropped loader alive.
        refuse_keywords(BatchLoader, unknown, INSTEAD_OF_TORCH)
        rank, world_size, workers = (
            None if given[name] is None else whole_number(name, given[name], least=0)
            for name in ("rank", "world_size", "workers")
        )
        self._ranks = Ranks(rank, world_size)
        share = self._ranks.now()
        self._reading = reading = ReadOptions.picked_from(given)
        self._settings = settings = Settings.picked_from(given)
        self._batching = batching = Batching.picked_from(given)
        self._device = None if str(device) == "cpu" else checked_device(str(device))
        self._skip_bad = skip_bad = switch("skip_bad", skip_bad or False)
        if cache == "":  # It would stand for the current folder, and is mostly a mistake.
            raise UsageError("expected a folder or None for cache=, got an empty text")
        root = None if cache is None else path("cache", cache).expanduser()
        self._source, self._recipe = open_resolved(source, reading, settings, batching, skip_bad)
        self.classes = list(self._source.classes)
        """The class names, by id."""
        self._transform = _checked_transform(transform, self._source)
        self._weighting = _weighting(self._source, switch("balance", balance or False), weights)
        if self._weighting and not batching.order and not batching.is_single:
            # Buckets would put the repeats of an image together, since they have one size.
            self._batching = batching = replace(batching, order="shuffle")
        self._cursor = Cursor()
        # Without prefetching, a single worker is the calling thread itself.
        threads = GuestWorkers(1) if workers == 0 else GuestWorkers(workers, prefetch=True)
        self._prefetcher = Prefetcher(threads)

        # Whatever can be refused is refused before the slow work of caching and measuring.
        self._start_planning()
        plan = self._plan(0, *share)
        check_memory(plan, threads.memory())
        check_padding(plan, self._recipe, batching)
        if self._weighting:
            check_any_grouping(self._first_plan, batching)
        if self._recipe.depth not in FULL_SCALE:  # Sums of floats depend on how they are read.
            self._recipe = measured(self._recipe, self._source.samples, threads, skip_bad)
        if root:
            cached = with_cache(root, self._source, self._recipe, reading, threads, skip_bad)
            self._source, self._recipe = cached
            self._start_planning()
        self._recipe = measured(self._recipe, self._source.samples, threads, skip_bad)

    @property
    def targets(self) -> list[Any]:
        """The label of each sample of the source, in the order that `weights` needs."""
        return targets_of(self._source.samples)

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
                    warnings.warn(f"left out {entry['key']}: {entry['cause']}", stacklevel=2)
                cursor.reached = Position(start.epoch, count, len(plan), world_size)
                if batch["keys"] or world_size > 1:  # Ranks must stay in step.
                    yield batch
        cursor.reached = cursor.next

    def _start_planning(self) -> None:
        self._first_plan = plan_batches(self._source, self._recipe, self._batching)
        self._plans: LRUCache[tuple[int, int, int], Plan] = LRUCache(1)

    def _plan(self, epoch: int, rank: int, world_size: int) -> Plan:
        """One rank's batches in one epoch."""
        if (epoch, rank, world_size) not in self._plans:
            plan, batching = self._first_plan, self._batching
            source, recipe = self._source, self._recipe.in_epoch(epoch)
            if self._weighting:
                samples = self._weighting.drawn(source.samples, recipe.draws)
                plan = plan_batches(replace(source, samples=samples), recipe, batching)
            elif epoch:
                plan = plan_batches(source, recipe, batching, plan)
            if world_size > 1:
                groups = in_equal_shares(plan.groups, world_size, batching.drop_last)
                plan = plan.regrouped(groups[rank::world_size], batching)
            self._plans[epoch, rank, world_size] = plan
        return self._plans[epoch, rank, world_size]

    def _assembler(self, epoch: int) -> Assembler:
        # Lightning chooses a rank's GPU after the loader is made, so `cuda` is looked up late.
        device = self._device and for_any_thread(self._device)
        recipe = replace(self._recipe.in_epoch(epoch), device=device)
        if self._transform:
            recipe = recipe.with_step(self._transform)
        kind: OutputKind = "batch" if self._batching.is_single else "batches"
        record = record_for(kind, self._source, recipe, self._batching)
        return Assembler.of(recipe, self._batching, record, self._skip_bad)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        """It leaves out the files' times, since a training may resume on a copy of its data."""
        weights = {"weights": self._weighting and self._weighting.digest}
        options = batching_options(self._batching, self._first_plan, weights)
        return Fingerprint.of(
            self._source, self._reading, self._settings, self._recipe, options, times=False
        )


def _checked_transform(function: Callable[..., Any] | None, source: Source) -> Transform | None:
    if function is None:
        return None
    if not callable(function):
        raise TypeError(f"expected a function for transform=, got {type(function).__name__}")
    if fields := geometric_fields_of(source.samples):
        raise UsageError(
            f"transform= could move pixels, and the {fields[0].name} of {source.path} would not "
            "follow.",
            'Change batch["images"] in your loop, or use open_dataset with a v2 transform.',
        )
    return Transform(function)


def _weighting(source: Source, balance: bool, weights: object) -> Weighting | None:
    if balance and weights is not None:
        raise UsageError("Give balance=True or weights=, but not both.")
    if balance:
        return Weighting.by_class(source)
    return None if weights is None else Weighting.given(source, weights)
