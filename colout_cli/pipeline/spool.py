"""Keeping the masks of a large batch out of memory, until the type that fits them all is known."""

import pickle
import threading
from collections.abc import Iterator
from typing import IO

from colout_cli.fields.field import Piece


class Spool:
    """Like a list of pieces, in a temporary file. Threads can append at once."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._lock, self._count = file, threading.Lock(), 0

    def append(self, piece: Piece) -> None:
        with self._lock:
            pickle.dump(piece, self._file, pickle.HIGHEST_PROTOCOL)
            self._count += 1

    def __iter__(self) -> Iterator[Piece]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in range(self._count))
