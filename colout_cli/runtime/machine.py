"""The cores, memory and disk that this process may really use."""

import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """The cores left by CPU affinity and a container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or (
            _numbers(group / "cpu.cfs_quota_us") + _numbers(group / "cpu.cfs_period_us")
        )
        if len(quota) == 2:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory() -> int:
    """Bytes that can be allocated now, within a container's limit and `ulimit`."""
    limits = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for limit in _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes"):
            limits.append(max(0, limit - _memory_in_use(group)))
    if sys.platform == "linux":
        process = psutil.Process()
        used = process.memory_info()
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                limits.append(max(0, limit - taken))
    return int(min(limits))


def most_workers() -> int:
    """How many workers the limit on open files allows, at a few files each."""
    if sys.platform == "win32":
        return sys.maxsize
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else max(1, (limit - 32) // 4)


def keep_freed_memory() -> None:
    """Have the allocator reuse the memory of freed images, rather than fault it in anew each time.

    glibc hands a large block back to the kernel unless it has seen a larger one freed, up to 32 MB.
    """
    np.empty(31 << 20, np.uint8)


def free_disk(path: Path) -> int:
    """Free bytes where `path` is, or will be."""
    path = path.absolute()
    return shutil.disk_usage(next(p for p in (path, *path.parents) if p.exists())).free


def _memory_in_use(group: Path) -> int:
    """What a cgroup is charged, without the cached files that the kernel gives up on demand."""
    used = sum(_numbers(group / "memory.current") + _numbers(group / "memory.usage_in_bytes"))
    with suppress(OSError):
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
        for name in ("active_file", "inactive_file"):  # Version 1 adds subgroups only in totals.
            used -= int(counts.get(f"total_{name}", counts.get(name, 0)))
    return max(0, used)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's cgroup and those above it, since each of their limits binds."""
    if not MEMBERSHIP.exists():
        return
    for line in MEMBERSHIP.read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # Version 2 names none.
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / part for part in (group, *group.parents))


def _numbers(path: Path) -> list[int]:
    """A cgroup setting; empty where it is absent or unlimited (`max`, `-1`)."""
    try:
        words = path.read_text().split()
    except OSError:
        return []
    return [int(word) for word in words] if all(map(str.isdigit, words)) else []
