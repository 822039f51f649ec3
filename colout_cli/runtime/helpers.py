"""Forked processes that do a thread's work for it, and hand large arrays back cheaply."""

import mmap
import multiprocessing
import pickle
import queue
import sys
import weakref
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

import numpy as np

from colout_cli.errors import ColoutError
from colout_cli.runtime.workers import follow_parent

Result = TypeVar("Result")


class Helpers:
    """They live as long as this object. Each has `room` bytes of shared memory for its results."""

    def __init__(self, count: int, room: int, start: Callable[[], object]) -> None:
        self._idle: queue.LifoQueue[tuple[Connection, mmap.mmap]] = queue.LifoQueue()
        context, processes = multiprocessing.get_context("fork"), []
        for _ in range(count):
            (ours, theirs), shared = context.Pipe(), mmap.mmap(-1, room)
            processes.append(
                context.Process(target=_serve, args=(theirs, shared, start), daemon=True)
            )
            processes[-1].start()
            theirs.close()
            self._idle.put((ours, shared))
        weakref.finalize(self, _stop, processes, multiprocessing.current_process())

    @staticmethod
    def possible() -> bool:
        return sys.platform == "linux" and not multiprocessing.current_process().daemon

    def call(self, work: Callable[..., Result], *arguments: object) -> Result:
        """`work(*arguments)` in a helper, while the calling thread waits."""
        pipe, shared = helper = self._idle.get()
        try:
            pipe.send((work, arguments))
            outline, spans = pipe.recv()
            arrays = [np.frombuffer(shared, np.uint8, size, start).copy() for start, size in spans]
        except (EOFError, ConnectionError):
            raise ColoutError(
                "A loader process died, most likely for lack of memory.", "Use fewer workers."
            ) from None
        finally:
            self._idle.put(helper)
        result = pickle.loads(outline, buffers=arrays)
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]


def _serve(pipe: Connection, shared: mmap.mmap, start: Callable[[], object]) -> None:
    follow_parent()
    start()
    while True:
        pipe.send(_packed(_outcome(*pipe.recv()), shared))


def _outcome(work: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return work(*arguments)
    except Exception as error:
        return error


def _packed(result: object, shared: mmap.mmap) -> tuple[bytes, list[tuple[int, int]]]:
    """A pickle whose arrays lie in `shared`, as far as they fit, and where they lie."""
    spans: list[tuple[int, int]] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        data, start = buffer.raw(), sum(spans[-1]) if spans else 0
        if start + len(data) > len(shared):
            return True
        shared[start : start + len(data)] = data
        spans.append((start, len(data)))
        return False

    return pickle.dumps(result, 5, buffer_callback=stays_inside), spans


def _stop(processes: list[Any], owner: object) -> None:
    if multiprocessing.current_process() is owner:  # not in a fork that inherited them
        for process in processes:
            process.kill()
            process.join()
