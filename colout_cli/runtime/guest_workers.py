"""Workers inside a user's program, whose settings they must leave as they are."""

import multiprocessing
import sys
from collections.abc import Callable, Generator, Iterable, Sequence, Sized
from functools import cache, cached_property
from statistics import median_low

import torch
from threadpoolctl import ThreadpoolController

from colout_cli.runtime.batch_memory import Recycler, SharedBlocks
from colout_cli.runtime.progress import Progress
from colout_cli.runtime.workers import Workers
lazy from colout_cli.runtime.shared_pool import SharedMemoryPool


class GuestWorkers(Workers):
    """Threads, each of which can hand its work to a forked helper."""

    @cached_property
    def recycler(self) -> Recycler:
        return Recycler(self._batches_in_use(self.count))

    def reporting_to(self, progress: Progress) -> GuestWorkers:
        return GuestWorkers(self.count, progress, prefetch=self.prefetch)

    def map[Task: Sized, Result](
        self, work: Callable[[Task], Result], tasks: Iterable[Task], task_bytes: int = 0
    ) -> Generator[Result]:
        """Torch gets one core in each thread, or each would start a thread for every core."""
        openmp = _openmp()

        def on_one_core(task: Task) -> Result:
            torch.get_num_threads()  # Torch's first call in a thread would undo the limit.
            with openmp.limit(limits=1):  # This holds for this thread alone.
                return work(task)

        return super().map(on_one_core, tasks, task_bytes)

    def most_helpers(self, tasks: int, task_bytes: int) -> int:
        """How many helpers would have work and memory. It is 0 where none can be forked."""
        may_fork = sys.platform == "linux" and not multiprocessing.current_process().daemon
        count = min(self.count, tasks, self.memory() // max(1, 2 * task_bytes))
        return count if may_fork and self.prefetch else 0

    def fork_helpers(
        self, count: int, room: int, inherited: Sequence[object] = (), results: Sequence[int] = ()
    ) -> SharedMemoryPool | None:
        """`room` is the most bytes of a result that can be handed over without a copy.

        `results` has the sizes of those that are known to come, to make their memory ready.
        """
        if not count:
            return None
        in_use = self._batches_in_use(count)
        memory = SharedBlocks(count, in_use, room)

        def start() -> None:
            torch.set_num_threads(1)
            memory.map_ahead(min(in_use, len(results)), median_low(results or [0]))

        return SharedMemoryPool(count, memory, start, inherited)

    def _batches_in_use(self, count: int) -> int:
        """Those that are being made or wait, and two in the user's hands."""
        return self._window(count) + 2


@cache
def _openmp() -> ThreadpoolController:
    """Looking through the loaded libraries takes as long as making a batch."""
    return ThreadpoolController().select(user_api="openmp")
