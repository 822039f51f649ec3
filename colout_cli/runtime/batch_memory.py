"""Where the loader's batches lie. Their memory is used again once nothing refers to it any more.

The allocator would hand such large blocks back to the kernel, which must clear them for their next
use. That takes about as long as normalizing a batch, and so does copying one between processes.
"""

import math
import mmap
import os
import weakref
from collections import deque
from collections.abc import Buffer, Callable
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

LEAST_BYTES = 1 << 22
"""The allocator reuses smaller blocks by itself."""
_ALIGNMENT = 64

type Array = npt.NDArray[Any]


class BatchMemory(Protocol):
    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
        """Like `np.empty`."""

    def full(self, shape: tuple[int, ...], value: Array) -> Array:
        """Like `np.full`."""


class Recycler:
    """Memory for the threads of one process. It keeps at most `most_blocks` unused blocks."""

    def __init__(self, most_blocks: int) -> None:
        self._unused: deque[Array] = deque(maxlen=most_blocks)

    def __reduce__(self) -> tuple[Any, ...]:
        return Recycler, (self._unused.maxlen,)

    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
        if (size := _bytes_of(shape, dtype)) < LEAST_BYTES:
            return np.empty(shape, dtype)
        spare = _popped(self._unused)
        block = np.empty(size, np.uint8) if spare is None or len(spare) < size else spare
        return (
            _lent(block.data, lambda: self._unused.append(block))[:size].view(dtype).reshape(shape)
        )

    def full(self, shape: tuple[int, ...], value: Array) -> Array:
        if not value:  # Fresh zeros cost nothing until they are overwritten.
            return np.zeros(shape, value.dtype)
        return _filled(self.empty(shape, value.dtype), value)


class SharedBlocks:
    """Memory that forked helpers fill, and that their owner then uses without a copy.

    The owner takes a block for each call, and the helper allocates from that one. A block takes
    room only where it has been written to.
    """

    def __init__(self, helpers: int, most_lent: int, size: int) -> None:
        count, self.block_bytes = helpers + most_lent, size
        self._blocks = [mmap.mmap(-1, size) for _ in range(count)]
        self._unused = deque(range(count))
        self._loans = deque(range(most_lent))
        """One token for each further block that may be lent. The other blocks keep helpers busy."""
        self._lost, self._most_lent = 0, most_lent
        self._block, self._used = np.empty(0, np.uint8), 0

    # In the owner

    @property
    def is_worn_out(self) -> bool:
        """Whether forks have taken so many blocks out of use that many batches are copied."""
        return 2 * self._lost >= self._most_lent

    def take(self) -> int:
        return self._unused.pop()

    def give_back(self, number: int) -> None:
        self._unused.append(number)

    def arrays(self, number: int, spans: list[tuple[int, int]]) -> list[Array]:
        """The bytes in a block that was taken. They are copies if the user keeps many batches."""
        token, forks = _popped(self._loans) if spans else None, _forks
        if token is None:
            whole = np.frombuffer(self._blocks[number], np.uint8)
            copies = [whole[start : start + size].copy() for start, size in spans]
            self.give_back(number)
            return copies

        def end_loan() -> None:
            if forks == _forks:
                self.give_back(number)
                self._loans.append(token)
            else:  # A forked process may still be looking at this batch.
                self._lost += 1

        whole = _lent(self._blocks[number], end_loan)
        return [whole[start : start + size] for start, size in spans]

    # In a helper

    def map_ahead(self, count: int, size: int) -> None:
        """Touch `size` bytes of the `count` blocks that are used first.

        Reading maps many pages at once. Writing would stall batch after batch, for each page.
        """
        for block in self._blocks[::-1][:count]:
            np.frombuffer(block, np.uint8)[: size : mmap.PAGESIZE].sum()

    def allocate_from(self, number: int) -> None:
        self._block, self._used = np.frombuffer(self._blocks[number], np.uint8), 0

    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> Array:
        start, end = self._used, self._used + _bytes_of(shape, dtype)
        if end > len(self._block):
            return np.empty(shape, dtype)
        self._used = end + -end % _ALIGNMENT
        return self._block[start:end].view(dtype).reshape(shape)

    def full(self, shape: tuple[int, ...], value: Array) -> Array:
        return _filled(self.empty(shape, value.dtype), value)

    def place_of(self, data: Buffer) -> int | None:
        """Where `data` lies in the block, once it has been copied there, or None if it is full."""
        array = np.frombuffer(data, np.uint8)
        if not np.may_share_memory(array, self._block):
            if not np.may_share_memory(copy := self.empty(array.shape, np.uint8), self._block):
                return None
            copy[:], array = array, copy
        return array.ctypes.data - self._block.ctypes.data


def _lent(block: Buffer, on_return: Callable[[], None]) -> Array:
    """The block's bytes. Every view of them, and every tensor, keeps this one array alive."""
    array = np.frombuffer(block, np.uint8)
    weakref.finalize(array, on_return).atexit = False
    return array


def _filled(array: Array, value: Array) -> Array:
    array.fill(value)
    return array


def _popped[Item](items: deque[Item]) -> Item | None:
    """It takes no lock, which a finalizer or a fork could find held."""
    try:
        return items.pop()
    except IndexError:
        return None


def _bytes_of(shape: tuple[int, ...], dtype: npt.DTypeLike) -> int:
    return math.prod(shape) * np.dtype(dtype).itemsize


def _count_fork() -> None:
    global _forks
    _forks += 1


_forks = 0
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)
