"""Wall time and peak memory of whole processes, and Markdown tables."""

import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class Cost(NamedTuple):
    seconds: float
    memory: int
    """Peak anonymous memory of the process tree, shared pages once; mapped files are left out."""


def run(command, watch_memory=False):
    """Watching memory takes processor time, so such a run's time is not to be reported."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        peaks = [0]
        if watch_memory:
            threading.Thread(target=_watch, args=(process, peaks), daemon=True).start()
        process.wait()
        seconds = time.perf_counter() - start
        if process.returncode:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()}")
    return Cost(seconds, max(peaks))


def _watch(process, peaks):
    while process.returncode is None:
        with suppress(psutil.Error, OSError):
            root = psutil.Process(process.pid)
            peaks.append(sum(_anonymous(each.pid) for each in [root, *root.children(True)]))
        time.sleep(0.02)


def _anonymous(pid):
    with open(f"/proc/{pid}/smaps_rollup") as file:
        return sum(
            int(x.split()[1]) * 1024 for x in file if x.startswith(("Pss_Anon", "Pss_Shmem"))
        )


def print_header(title, *columns):
    print(f"\n### {title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
