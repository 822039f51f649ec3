"""A real scheduler and real worker processes, all on 127.0.0.1."""

import json
import os
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from colout_cli.errors import ColoutError
from colout_cli.runtime import cluster
from colout_cli.runtime.progress import Progress
from tests.helpers import as_json, colout, cut_short, make_images, refused, tree
from tests.jobs.test_interruptions import start, wait_for_files

distributed = pytest.importorskip("distributed")
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def running_cluster(folder, worker_count):
    def launch(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", file]
        return subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    file = str(folder / "scheduler.json")
    processes = [launch("scheduler", "--port", "0")]
    processes += [launch("worker", "--nthreads", "1", "--no-nanny") for _ in range(worker_count)]
    try:
        with distributed.Client(scheduler_file=file, timeout=120) as client:
            if worker_count:
                client.wait_for_workers(worker_count, timeout=120)
        yield json.loads(Path(file).read_text())["address"], processes
    finally:
        for each in processes:
            each.kill()
            each.wait()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with running_cluster(tmp_path_factory.mktemp("cluster"), 2) as (address, _):
        yield address


@pytest.mark.parametrize(
    "job",
    [
        "augment imgs",
        "augment imgs --normalize auto --shard-size 5",
        "collate imgs --pad --batch-size 5 --p-row .2",
        "collate imgs --pad",
    ],
)
def test_a_cluster_run_equals_a_local_one(imgs, address, job):
    colout(f"{job} -o here/out")
    colout(f"{job} -o there/out --cluster {address}")
    assert tree("there") == tree("here")
    assert as_json(f"inspect here/out --cluster {address}") == as_json("inspect here/out")


def test_errors_come_back_and_the_run_resumes(imgs, address):
    cut_short("imgs/dog/011.png")
    job = f"augment imgs --shard-size 4 --cluster {address}"
    assert "dog/011.png" in refused(job)
    assert as_json(f"{job} --skip-bad")["reused"] == 2


def test_a_worker_on_another_python_is_named(imgs, address, monkeypatch):
    def versions(client):
        found = ask(client)
        next(iter(found["workers"].values()))["host"]["python"] = "3.99.1.final.0"
        return found

    ask = distributed.Client.get_versions
    monkeypatch.setattr(distributed.Client, "get_versions", versions)
    assert "has Python 3.99" in refused(f"augment imgs --cluster {address}")


def test_workers_that_cannot_see_the_data(address):
    with open("mine", "w") as file:
        os.dup2(file.fileno(), 987)  # a path that exists in this process alone
    try:
        with pytest.raises(ColoutError, match="cannot see"):
            cluster.Cluster(address, Progress()).require(Path("/dev/fd/987"))
    finally:
        os.close(987)


@pytest.mark.parametrize("victim", ["worker", "scheduler"])
def test_a_lost_worker_changes_nothing_and_a_lost_scheduler_is_an_error(tmp_path, victim):
    make_images("imgs", 100)
    job = "collate imgs --pad --p-row .2 --copies 6 --batch-size 2"
    colout(f"{job} -o here")
    with running_cluster(tmp_path, 2) as (address, processes):
        run = start(f"{job} -o there --cluster {address}")
        wait_for_files(run, "there", 20)
        assert run.poll() is None
        processes[victim == "worker"].kill()
        errors = run.communicate(timeout=200)[1]
    if victim == "scheduler":
        assert run.returncode == 1 and "Lost the scheduler" in errors and "Traceback" not in errors
        assert as_json(f"{job} -o there")["reused"] >= 20
    else:
        assert run.returncode == 0, errors
    assert tree("there") == tree("here")


def test_a_scheduler_without_workers(imgs, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "NO_WORKER_SECONDS", 0.3)
    with running_cluster(tmp_path, 0) as (address, _):
        assert "had no worker" in refused(f"augment imgs --cluster {address}")


def test_an_unreachable_scheduler(imgs, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # bound, so nobody else has it, and not listening
        assert "Cannot reach" in refused(
            f"augment imgs --cluster 127.0.0.1:{ours.getsockname()[1]}"
        )


def test_a_missing_extra(imgs, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert '".[cluster]"' in refused("inspect imgs --cluster 127.0.0.1:1")
