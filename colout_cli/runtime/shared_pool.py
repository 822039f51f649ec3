"""Forked helper processes that do a thread's work for it, and hand large arrays back cheaply.

The standard library's pool is slower for this, as docs/architecture.md shows. Import this on
Linux only.
"""

import gc
import mmap
import os
import pickle
import queue
import signal
import threading
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, Pipe
from multiprocessing.context import ForkProcess
from multiprocessing.util import Finalize

import numpy as np

from colout_cli.errors import ColoutError
from colout_cli.runtime.workers import follow_parent

_SCHEDULER_WARNINGS = (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class SharedMemoryPool:
    """The helpers serve only the process that made the pool, and end when the pool is dropped.

    Each of them runs `start` once, and has `room` bytes of shared memory for its results.
    """

    def __init__(self, count: int, room: int, start: Callable[[], object]) -> None:
        self._owner = os.getpid()
        self._idle: queue.SimpleQueue[tuple[Connection, mmap.mmap]] = queue.SimpleQueue()
        self._processes: list[_Process] = []
        # Unlike weakref's, this finalizer runs before multiprocessing waits for its children at
        # exit, and never in a fork.
        Finalize(self, _stop, [self._processes], exitpriority=0)
        for _ in range(count):
            (ours, theirs), shared = Pipe(), mmap.mmap(-1, room)
            # Signals wait until the helper has put the caller's handlers away.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                process = _Process(target=_serve, args=(theirs, shared, start, blocked))
                process.start()
                self._processes.append(process)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            theirs.close()
            self._idle.put((ours, shared))

    def is_ready(self) -> bool:
        """Whether the pool belongs to this process, and each helper still answers."""
        if os.getpid() != self._owner:
            return False
        try:
            for _ in self._processes:  # They take calls in turn, so each gets one trivial call.
                self.call(int)
        except ColoutError:
            return False
        return True

    def call[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """`work(*arguments)` in a helper, while the calling thread waits."""
        pipe, shared = helper = self._idle.get()
        try:
            pipe.send((work, arguments))
            outline, spans = pipe.recv()
            arrays = [np.frombuffer(shared, np.uint8, size, start).copy() for start, size in spans]
        except EOFError, OSError:
            raise ColoutError(
                "A loader process died, most likely for lack of memory.",
                "The next pass starts new ones. If it happens again, use fewer workers.",
            ) from None
        except BaseException:
            pipe.close()  # Otherwise the next call would get the answer to this one.
            raise
        finally:
            self._idle.put(helper)
        result = pickle.loads(outline, buffers=arrays)
        if isinstance(result, Exception):
            raise result
        return result  # type: ignore[no-any-return]


class _Process(ForkProcess):
    def start(self) -> None:
        self.owner = os.getpid()
        super().start()

    def join(self, timeout: float | None = None) -> None:
        # A plain os.fork inherits the list of children, and tries to join them all at its exit.
        if os.getpid() == self.owner:
            super().join(timeout)


def _serve(
    pipe: Connection, shared: mmap.mmap, start: Callable[[], object], blocked: Iterable[int]
) -> None:
    # When a scheduler warns the whole job with a signal, the training loop still needs batches
    # until it has saved a checkpoint. If the signal ends the caller, its helpers follow.
    for number in signal.valid_signals():
        if number in _SCHEDULER_WARNINGS or callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_when_the_owner_asks, daemon=True).start()
    follow_parent()
    signal.pthread_sigmask(signal.SIG_SETMASK, {*blocked, signal.SIGTERM})
    gc.freeze()  # The caller's garbage may have finalizers, which are not ours to run.
    start()
    while True:
        pipe.send(_packed(_outcome(*pipe.recv()), shared))


def _end_when_the_owner_asks() -> None:
    """SIGTERM stays blocked, and counts only from the owner, who may wait for the helper's end."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(1)


def _outcome(work: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return work(*arguments)
    except Exception as error:
        return error


def _packed(result: object, shared: mmap.mmap) -> tuple[bytes, list[tuple[int, int]]]:
    """A pickle whose arrays lie in `shared`, as far as they fit, and where they lie."""
    spans: list[tuple[int, int]] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        data, start = buffer.raw(), sum(spans[-1]) if spans else 0
        if start + len(data) > len(shared):
            return True
        shared[start : start + len(data)] = data
        spans.append((start, len(data)))
        return False

    return pickle.dumps(result, 5, buffer_callback=stays_in_pickle), spans


def _stop(processes: list[_Process]) -> None:
    for process in processes:
        process.kill()
        process.join()
