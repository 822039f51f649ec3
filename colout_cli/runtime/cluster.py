"""The same tasks on a Dask cluster that shares this machine's file system."""

import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from colout_cli.errors import ColoutError, cause_of
from colout_cli.runtime.progress import Progress
from colout_cli.runtime.workers import Workers
from colout_cli.version import __version__

CONNECT_SECONDS = 10
NO_WORKER_SECONDS = 60
RESUME = "Run the same command again once the cluster is well; finished files are kept."


class Cluster(Workers):
    """The workers of a Dask scheduler, which runs a lost worker's tasks again elsewhere."""

    is_local = False

    def __init__(self, address: str, progress: Progress) -> None:
        try:
            self.dask = import_module("distributed")
        except ImportError:
            raise ColoutError(
                "--cluster needs Dask, which is not installed.",
                'Install the extra, in your clone of colout: pip install ".[cluster]"',
            ) from None
        logging.disable()  # Dask would log tracebacks of the errors that we report in one line.
        self.address = address
        try:
            self.client = self.dask.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise ColoutError(
                f"Cannot reach a Dask scheduler at {address}: {cause_of(error)}.",
                "Start one with `dask scheduler`, and give the address that it prints.",
            ) from None
        progress.start("Waiting for workers")
        super().__init__(self._wait_for_workers(), progress)
        self._check_versions()

    def require(self, *paths: Path) -> None:
        for path in paths:
            for worker, seen in self._ask(os.path.exists, os.path.abspath(path)).items():
                if not seen:
                    raise ColoutError(
                        f"The worker {worker} cannot see {os.path.abspath(path)}.",
                        "Keep data and output on a file system that every worker mounts at the "
                        "same path.",
                    )

    def _ask(self, question: Any, *arguments: object) -> dict[str, Any]:
        """Each worker's answer; one that dies meanwhile has none."""
        with self._failures():
            return dict(self.client.run(question, *arguments, on_error="ignore"))

    def _check_versions(self) -> None:
        # Dask's own question sends no code, which a worker on another Python could not run.
        with self._failures():
            versions = self.client.get_versions()
        ours = _python(versions["client"])
        found = {worker: _python(each) for worker, each in versions["workers"].items()}
        self._require_same(found, ours)

        def version() -> str:  # It is nested, so that it also reaches a worker without colout.
            try:
                return f"colout {import_module('colout_cli').__version__}"
            except ImportError:
                return "no colout"
            except Exception as error:
                return f"a colout that fails to load ({error})"

        self._require_same(self._ask(version), f"colout {__version__}")

    def _require_same(self, found: dict[str, str], ours: str) -> None:
        for worker, theirs in found.items():
            if theirs != ours:
                raise ColoutError(
                    f"The worker {worker} has {theirs}, and this command has {ours}.",
                    "Start the workers from the same environment as this command.",
                )

    def _wait_for_workers(self) -> int:
        deadline = time.monotonic() + NO_WORKER_SECONDS
        with self._failures():
            while not (threads := sum(self.client.nthreads().values())):
                if time.monotonic() > deadline:
                    raise ColoutError(
                        f"The scheduler at {self.address} had no worker for {NO_WORKER_SECONDS} s.",
                        f"Start some with `dask worker {self.address}`, then run this again.",
                    )
                time.sleep(0.2)
        return int(threads)

    def _window(self, count: int) -> int:
        return max(256, count * 8)  # This leaves tasks for workers that join later.

    def _wait[Result](self, future: Future[Result]) -> Result:
        while True:
            try:
                return future.result(timeout=2)
            except TimeoutError:
                self._wait_for_workers()

    @contextmanager
    def _executor(self, count: int) -> Iterator[Executor]:
        executor = self.client.get_executor(pure=False)
        with self._failures():
            try:
                yield executor
            finally:
                executor.shutdown(wait=False)

    @contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except self.dask.KilledWorker:
            raise ColoutError(
                "One task killed several workers in turn, most likely for lack of memory.",
                "Give the workers more memory, or fewer threads.",
            ) from None
        except ColoutError:
            raise
        except Exception as error:
            if self.client.status == "running" and not type(error).__module__.startswith(
                ("distributed", "concurrent", "asyncio")
            ):
                raise
            raise ColoutError(f"Lost the scheduler at {self.address}.", RESUME) from None


def _python(versions: dict[str, Any]) -> str:
    """From what Dask tells of a process, such as `3.15.1.final.0`."""
    return "Python {}.{}".format(*versions["host"]["python"].split("."))
