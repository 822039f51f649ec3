import os

import pytest

from colout_cli.runtime import machine, workers
from tests.helpers import write


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/pod/job\n",
            {
                "pod/job/cpu.max": "max 100000",
                "pod/cpu.max": "250000 100000",
                "pod/job/memory.max": "8000000",
                "pod/job/memory.current": "7000000",
                "pod/job/memory.stat": "anon 3000000\nactive_file 1000000\ninactive_file 3000000",
                "memory.max": "max",
            },
        ),
        (
            "4:memory:/job\n2:cpu,cpuacct:/job\n",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "300000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "6000000",
                "memory/job/memory.usage_in_bytes": "3000000",
                "memory/job/memory.stat": "inactive_file 5\ntotal_inactive_file 2000000",
            },
        ),
    ],
)
def test_container_limits_bind_less_what_is_in_use(monkeypatch, tmp_path, membership, files):
    for name, content in files.items():
        write(f"cgroup/{name}", content)
    monkeypatch.setattr(machine, "MEMBERSHIP", write("membership", membership))
    monkeypatch.setattr(machine, "CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    assert (machine.usable_cores(), machine.usable_memory()) == (3, 5_000_000)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5})
    assert machine.usable_cores() == 1


def test_work_in_flight_is_bounded_and_results_keep_their_order():
    taken = []
    tasks = (taken.append(n) or [n] for n in range(100))
    results = workers.Workers(2).map(sum, tasks)
    assert next(results) == 0 and len(taken) < 10
    assert list(results) == list(range(1, 100))


def test_large_tasks_get_fewer_workers(monkeypatch):
    monkeypatch.setattr(workers, "usable_memory", lambda: 100)
    pids = workers.Workers(4, fork=True).map(
        lambda _: os.getpid(), [[n] for n in range(9)], task_bytes=40
    )
    assert set(pids) == {os.getpid()}
