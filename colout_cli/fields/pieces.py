"""The values of a geometric field, from when their images are read until the batch is collated."""

import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import nullcontext
from typing import IO, Any

from colout_cli.ops.arrays import Array

Piece = tuple[Array, Array]
"""Some positions in a batch, and the values of the samples there, after all steps."""


class Pieces:
    """With a `spool`, the values wait in that file, so that memory does not grow with the batch."""

    def __init__(self, spool: IO[bytes] | None = None) -> None:
        self._spool = spool
        self._lock = threading.Lock() if spool else nullcontext()  # A lock could not be pickled.
        self._entries: list[tuple[Array, Any]] = []
        """Positions, with their values or with the place of those in the spool."""

    def append(self, positions: Array, values: Array) -> None:
        """Threads may call this at once."""
        if self._spool is None:
            self._entries.append((positions, values))
            return
        with self._lock:
            self._entries.append((positions, self._spool.seek(0, os.SEEK_END)))
            pickle.dump(values, self._spool, pickle.HIGHEST_PROTOCOL)

    def renumber(self, numbers: Array) -> None:
        """Give each position its number among the samples that are kept."""
        self._entries = [(numbers[positions], held) for positions, held in self._entries]

    def __iter__(self) -> Iterator[Piece]:
        return ((positions, self._values(held)) for positions, held in self._entries)

    def take(self) -> Iterator[Piece]:
        """Remove each piece in turn. The spool thus shrinks while the output grows."""
        while self._entries:
            positions, held = self._entries.pop()
            values = self._values(held)
            if self._spool:
                self._spool.truncate(held)
            yield positions, values

    def _values(self, held: Any) -> Any:
        if self._spool is None:
            return held
        self._spool.seek(held)
        return pickle.load(self._spool)
