"""The planes of a batch, such as its images or its masks, while they are filled.

For a training loop they are an array. For a command they lie in the output file from the start, so
that memory does not grow with the batch.
"""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from colout_cli.formats.tensors.pt_writer import PtWriter, Reserved
from colout_cli.formats.tensors.zip_writer import CHUNK, Entry
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.normalize import cast
from colout_cli.ops.pad import blank, window
from colout_cli.options.batching import Batching
from colout_cli.runtime.batch_memory import BatchMemory

SMALL_SLOT = 1 << 16
"""Up to so many bytes, a sample is written with its padding, as that leaves few holes anyway."""


class Planes(Protocol):
    def put(self, positions: Array, parts: Array) -> None:
        """Put in `parts` of one size. Threads can do so at once, for different positions."""

    def place(self, positions: Array) -> Array | None:
        """Where they lie in memory, if that is one piece. Filling it saves a `put`."""

    def finish(self, kept: Array | None = None) -> Any:
        """The entry of the batch, with only the `kept` positions. Unequal sizes give a list."""


class Placement(NamedTuple):
    """Where each sample lies in a batch."""

    size: Size | None
    """The size of the stacked tensor. It is None for a shard of unequal sizes."""
    sizes: Array
    offsets: Array
    batching: Batching
    file: PtWriter | None = None
    memory: BatchMemory | None = None

    def only(self, kept: Array) -> Placement:
        return self._replace(sizes=self.sizes[kept], offsets=self.offsets[kept])

    def planes(self, dtype: str, padding: float, bands: tuple[int, ...] = ()) -> Planes:
        """Room for `bands` planes of each sample, full of padding. Bfloat16 is held as int16."""
        filler = cast(np.array([padding], "float32" if dtype == "bfloat16" else dtype), dtype)[0]
        if self.file:
            return _InFile(self, self.file, dtype, filler, bands)
        return _InMemory(self, filler, bands)

    def window(self, at: int) -> tuple[slice, ...]:
        return window(self.offsets[at].tolist(), self.sizes[at].tolist())


class _InMemory:
    """The loader has no shards, so these planes are always stacked."""

    def __init__(self, placement: Placement, filler: Array, bands: tuple[int, ...]) -> None:
        assert placement.size is not None
        self._placement = placement
        shape = (len(placement.sizes), *bands, *placement.size)
        if placement.memory is None:
            self._whole = blank(shape, filler.dtype, filler)
        elif (placement.sizes == placement.size).all():
            self._whole = placement.memory.empty(shape, filler.dtype)  # All of it gets filled.
        else:
            self._whole = placement.memory.full(shape, filler)

    def put(self, positions: Array, parts: Array) -> None:
        which = positions if len(positions) > 1 else slice(positions[0], positions[0] + 1)
        self._whole[which, ..., *self._placement.window(positions[0])] = parts

    def place(self, positions: Array) -> Array | None:
        at = int(positions[0])
        if len(positions) > 1 or tuple(self._placement.sizes[at].tolist()) != self._placement.size:
            return None
        return self._whole[at : at + 1]

    def finish(self, kept: Array | None = None) -> Array:
        return self._whole if kept is None else self._whole[kept]


class _InFile:
    """Each sample has a slot in the file. Whole rows of zero padding are never written."""

    def __init__(
        self,
        placement: Placement,
        file: PtWriter,
        dtype: str,
        filler: Array,
        bands: tuple[int, ...],
    ) -> None:
        self._placement, self._file, self._archive = placement, file, file.archive
        self._dtype, self._filler, self._bands = dtype, filler, bands
        self._tensors = self._reserve()

    def put(self, positions: Array, parts: Array) -> None:
        size = self._placement.size
        parts = parts.astype(self._filler.dtype, copy=False)
        if size is None:
            for at, part in zip(positions.tolist(), parts, strict=True):
                self._archive.write(self._tensors[at].entry, 0, part)
        elif parts.shape[-2:] == size or self._slot(0)[2] <= SMALL_SLOT:
            self._put_slots(positions, parts, size)
        else:
            for at, part in zip(positions.tolist(), parts, strict=True):
                self._put_rows(at, part, size)

    def place(self, positions: Array) -> None:
        return None

    def finish(self, kept: Array | None = None) -> Reserved | list[Reserved]:
        """Leaving samples out moves the others up, so nothing else may be reserved until then."""
        if kept is not None:
            earlier = [self._slot(at) for at in kept.tolist()]
            self._archive.take_back(len(self._tensors))
            self._placement = self._placement.only(kept)
            self._tensors = self._reserve()
            for at, (entry, offset, size) in enumerate(earlier):
                self._archive.move(entry.start + offset, size, *self._slot(at)[:2])
            self._archive.cut_off()
        return self._tensors[0] if self._placement.size else self._tensors

    def _reserve(self) -> list[Reserved]:
        size, sizes = self._placement.size, self._placement.sizes
        if size:
            return [self._file.reserve(self._dtype, (len(sizes), *self._bands, *size))]
        return [self._file.reserve(self._dtype, (*self._bands, *own)) for own in sizes.tolist()]

    def _slot(self, at: int) -> tuple[Entry, int, int]:
        """The entry of a sample, and its offset and number of bytes there."""
        if self._placement.size is None:
            return self._tensors[at].entry, 0, self._tensors[at].entry.size
        entry = self._tensors[0].entry
        size = entry.size // len(self._placement.sizes)
        return entry, at * size, size

    def _put_slots(self, positions: Array, parts: Array, size: Size) -> None:
        """Write samples with all of their padding, and neighbours in one piece."""
        rows, columns = self._placement.window(positions[0])
        for run in _neighbours(positions, max(1, CHUNK // self._slot(0)[2])):
            slots = parts[run]
            if slots.shape[-2:] != size:
                slots = blank((*slots.shape[:-2], *size), slots.dtype, self._filler)
                slots[..., rows, columns] = parts[run]
            self._archive.write(*self._slot(int(positions[run.start]))[:2], slots)

    def _put_rows(self, at: int, part: Array, size: Size) -> None:
        """Write the rows that hold pixels, each at the full width, a few at a time."""
        (entry, start, _), (rows, columns) = self._slot(at), self._placement.window(at)
        row_bytes = size[1] * part.itemsize
        step = max(1, CHUNK // row_bytes)
        wide = blank((min(step, part.shape[-2]), size[1]), part.dtype, self._filler)
        for plane in part.reshape(math.prod(self._bands), *part.shape[-2:]):
            for first in range(0, len(plane), step):
                count = len(some := plane[first : first + step])
                wide[:count, columns] = some
                self._archive.write(entry, start + (rows.start + first) * row_bytes, wide[:count])
            if self._filler:
                self._fill(entry, start, rows.start * size[1])
                self._fill(entry, start + rows.stop * row_bytes, (size[0] - rows.stop) * size[1])
            start += size[0] * row_bytes

    def _fill(self, entry: Entry, offset: int, count: int) -> None:
        padding = np.full(min(count, CHUNK), self._filler)
        for done in range(0, count, CHUNK):
            self._archive.write(entry, offset + done * padding.itemsize, padding[: count - done])


def _neighbours(positions: Array, most: int) -> Iterator[slice]:
    """Runs of at most so many consecutive positions."""
    breaks = (np.flatnonzero(np.diff(positions) != 1) + 1).tolist() if len(positions) > 1 else []
    for start, stop in pairwise([0, *breaks, len(positions)]):
        yield from (slice(at, min(at + most, stop)) for at in range(start, stop, most))
