"""Forked helper processes that do a thread's work for it, and hand large arrays back cheaply.

The standard library's pool is slower for this, as docs/architecture.md shows. Import this on
Linux only.
"""

import gc
import io
import os
import pickle
import queue
import signal
import threading
import traceback
from collections.abc import Callable, Iterable, Sequence
from multiprocessing.connection import Connection, Pipe
from multiprocessing.context import ForkProcess
from multiprocessing.util import Finalize
from typing import Any

from colout_cli.errors import ColoutError
from colout_cli.runtime.batch_memory import SharedBlocks
from colout_cli.runtime.workers import follow_parent

LEAST_SHARED_BYTES = 1 << 14
"""Smaller arrays travel in the pickle, so that keeping one does not hold a whole block."""
_SCHEDULER_WARNINGS = (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class SharedMemoryPool:
    """The helpers serve only the process that made the pool, and end when the pool is dropped.

    Each of them runs `start` once. Their large results lie in `memory`, which needs a block for
    each helper beside those that it lends. It and the `inherited` objects reach the helpers through
    the fork, and are never pickled.
    """

    def __init__(
        self,
        count: int,
        memory: SharedBlocks,
        start: Callable[[], object],
        inherited: Sequence[object] = (),
    ) -> None:
        self._owner, self.memory = os.getpid(), memory
        self._pickling = _Pickling([memory, *inherited])
        self._idle: queue.SimpleQueue[Connection] = queue.SimpleQueue()
        self._processes: list[_Process] = []
        # Unlike weakref's, this finalizer runs before multiprocessing waits for its children at
        # exit, and never in a fork.
        Finalize(self, _stop, [self._processes], exitpriority=0)
        for _ in range(count):
            ours, theirs = Pipe()
            # Signals wait until the helper has put the caller's handlers away.
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            try:
                arguments = theirs, memory, self._pickling, start, blocked
                process = _Process(target=_serve, args=arguments)
                process.start()
                self._processes.append(process)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
            theirs.close()
            self._idle.put(ours)

    def is_ready(self) -> bool:
        """Whether the pool belongs to this process, and each helper still answers."""
        if os.getpid() != self._owner or self.memory.is_worn_out:
            return False
        try:
            for _ in self._processes:  # They take calls in turn, so each gets one trivial call.
                self.call(int)
        except ColoutError:
            return False
        return True

    def call[Result](self, work: Callable[..., Result], *arguments: object) -> Result:
        """`work(*arguments)` in a helper, while the calling thread waits."""
        pipe = self._idle.get()
        block, spans = self.memory.take(), []
        try:
            pipe.send_bytes(self._pickling.dumps((block, work, arguments)))
            outline, spans = pipe.recv()
        except EOFError, OSError:
            raise ColoutError(
                "A loader process died, most likely for lack of memory.",
                "The next pass starts new ones. If it happens again, use fewer workers.",
            ) from None
        except BaseException:
            pipe.close()  # Otherwise the next call would get the answer to this one.
            raise
        finally:
            arrays = self.memory.arrays(block, spans)
            self._idle.put(pipe)
        result = self._pickling.loads(outline, arrays)
        if isinstance(result, BaseException):
            raise result
        return result  # type: ignore[no-any-return]


class _Pickling:
    """Pickles that name an object which both processes have, instead of holding it."""

    def __init__(self, inherited: Sequence[object]) -> None:
        self._objects = {id(each): each for each in inherited if each is not None}

    def dumps(self, value: object, keeps_buffer: Callable[..., bool] | None = None) -> bytes:
        file, objects = io.BytesIO(), self._objects
        pickler = pickle.Pickler(file, 5, buffer_callback=keeps_buffer)
        pickler.persistent_id = lambda each: id(each) if id(each) in objects else None  # type: ignore[method-assign]
        pickler.dump(value)
        return file.getvalue()

    def loads(self, data: bytes, buffers: Iterable[Any] = ()) -> Any:
        unpickler = pickle.Unpickler(io.BytesIO(data), buffers=buffers)
        unpickler.persistent_load = self._objects.__getitem__  # type: ignore[method-assign]
        return unpickler.load()


class _Process(ForkProcess):
    def start(self) -> None:
        self.owner = os.getpid()
        super().start()

    def join(self, timeout: float | None = None) -> None:
        # A plain os.fork inherits the list of children, and tries to join them all at its exit.
        if os.getpid() == self.owner:
            super().join(timeout)


def _serve(
    pipe: Connection,
    memory: SharedBlocks,
    pickling: _Pickling,
    start: Callable[[], object],
    blocked: Iterable[int],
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
        block, work, arguments = pickling.loads(pipe.recv_bytes())
        memory.allocate_from(block)
        pipe.send(_packed(_outcome(work, arguments), memory, pickling))


def _end_when_the_owner_asks() -> None:
    """SIGTERM stays blocked, and counts only from the owner, who may wait for the helper's end."""
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(1)


def _outcome(work: Callable[..., object], arguments: tuple[object, ...]) -> object:
    try:
        return work(*arguments)
    except ColoutError as error:
        return error
    except BaseException as error:  # It may come from the user's transform, who needs to see where.
        trace = f"In a helper process:\n{traceback.format_exc()}"
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            return RuntimeError(trace)
        error.add_note(trace)
        return error


def _packed(
    result: object, memory: SharedBlocks, pickling: _Pickling
) -> tuple[bytes, list[tuple[int, int]]]:
    """A pickle whose arrays lie in `memory`, as far as they fit, and where they lie."""
    spans: list[tuple[int, int]] = []

    def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
        data = buffer.raw()
        if len(data) < LEAST_SHARED_BYTES or (start := memory.place_of(data)) is None:
            return True
        spans.append((start, len(data)))
        return False

    return pickling.dumps(result, stays_in_pickle), spans


def _stop(processes: list[_Process]) -> None:
    for process in processes:
        process.kill()
        process.join()
