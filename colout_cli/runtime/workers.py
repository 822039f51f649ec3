"""Running tasks in order, with a bounded number in flight."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
lazy from concurrent.futures import ProcessPoolExecutor

from colout_cli.errors import ColoutError
from colout_cli.runtime.machine import keep_freed_memory, most_workers, usable_cores, usable_memory
from colout_cli.runtime.progress import Progress


class Workers:
    """This machine's cores.

    Tasks run in threads, or with `fork`, on Linux, in processes: small images spend most of
    their time in Python, where threads take turns.
    """

    is_local = True

    def __init__(
        self,
        count: int | None = None,
        progress: Progress | None = None,
        fork: bool = False,
        prefetch: bool = False,
    ) -> None:
        self.count = min(count or usable_cores(), most_workers())
        self.progress = progress or Progress()
        keep_freed_memory()
        self.fork = fork and sys.platform == "linux"
        self.prefetch = prefetch
        """Whether even one worker runs ahead of the caller."""

    def threads(self) -> Workers:
        """The same cores for tasks that share memory or a GPU."""
        return Workers(self.count, self.progress) if self.is_local else self

    def memory(self) -> int:
        """The most bytes that one task can have."""
        return usable_memory()

    def require(self, *paths: Path) -> None:
        """Raise unless every worker sees these paths, which local workers always do."""

    def map[Task: Sized, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], task_bytes: int = 0
    ) -> Generator[Result]:
        """Yield `work(task)` for each task, and count `len(task)` as progress.

        Fewer workers run where that many tasks of `task_bytes` would fill over half the memory.
        """
        count = self.count
        if task_bytes and self.is_local:
            count = max(1, min(count, self.memory() // (2 * task_bytes)))
        tasks = iter(tasks)
        first = list(islice(tasks, count))
        if not first or (len(first) == 1 and self.is_local and not self.prefetch):
            for task in chain(first, tasks):
                yield work(task)
                self.progress.advance(len(task))
            return
        with self._executor(len(first)) as executor:
            started = ((len(task), executor.submit(work, task)) for task in chain(first, tasks))
            window = deque(islice(started, self._window(count)))
            while window:
                size, future = window.popleft()
                result = self._wait(future)
                window.extend(islice(started, 1))
                self.progress.advance(size)
                yield result

    def _window(self, count: int) -> int:
        """How many tasks are started before the result of the first is waited for."""
        # Spare tasks keep processes busy behind a slow one. Threads may return whole batches.
        return count * 8 if self.fork else count + 2

    def _wait[Result](self, future: Future[Result]) -> Result:
        return future.result()

    @contextmanager
    def _executor(self, count: int) -> Iterator[Executor]:
        executor = _forked(count) if self.fork else ThreadPoolExecutor(count, "colout")
        interrupted = False
        try:
            yield executor
        except KeyboardInterrupt:
            interrupted = True
            raise
        except BrokenExecutor:
            raise ColoutError(
                "A worker process died, most likely for lack of memory.",
                "Run the command again, with fewer --workers; finished files are kept.",
            ) from None
        finally:
            if interrupted and self.fork:
                for child in multiprocessing.active_children():
                    child.kill()
                    child.join()
            executor.shutdown(wait=not interrupted, cancel_futures=True)


def _forked(count: int) -> Executor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("fork"), follow_parent)


def follow_parent() -> None:
    """Leave Ctrl-C to the parent, and never outlive it, even if it is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
