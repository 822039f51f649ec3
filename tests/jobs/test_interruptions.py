"""Real processes, stopped in real ways."""

import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

from tests.helpers import (
    COLOUT,
    as_json,
    colout,
    load_all,
    make_images,
    noise,
    process,
    refused,
    tree,
    write,
)

JOBS = ["augment imgs --copies 12", "collate imgs --pad --p-row .1 --copies 12 --batch-size 3"]


def start(line):
    return subprocess.Popen(
        [*COLOUT, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def finished(folder):
    found = (Path(top, name) for top, _, names in os.walk(folder) for name in names)
    return [path for path in found if path.suffix in (".png", ".pt")]


def wait_for_files(run, folder, count):
    while run.poll() is None and len(finished(folder)) < count:
        time.sleep(0.002)


def limited(kind, value):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (value, value))

    return limit


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_stopped_at_random_moments_it_ends_as_one_clean_run(job, stop):
    make_images("imgs", 150)
    source = tree("imgs")
    colout(f"{job} -o clean")
    clean, luck, times, stopped = tree("clean"), random.Random(stop), {}, 0
    for _ in range(5):
        run = start(f"{job} -o out")
        wait_for_files(run, "out", len(times) + luck.randrange(1, len(clean) // 20))
        workers = psutil.Process(run.pid).children() if run.poll() is None else []
        run.send_signal(stop)
        assert "Traceback" not in run.communicate(timeout=60)[1]  # workers hold the pipes too
        assert run.returncode in (0, 130 if stop == signal.SIGINT else -stop)
        assert not any(
            w.is_running() and w.status() == psutil.STATUS_RUNNING
            for w in psutil.wait_procs(workers, 0.1)[1]
        )
        stopped += run.returncode != 0
        for path in finished("out"):
            assert path.read_bytes() == clean[path.relative_to("out").as_posix()]
            assert times.setdefault(path, path.stat().st_mtime_ns) == path.stat().st_mtime_ns
    assert stopped
    colout(f"{job} -o out")
    assert tree("out") == clean and tree("imgs") == source
    assert all(path.stat().st_mtime_ns == written for path, written in times.items())


def test_a_second_run_is_refused_while_the_first_lives():
    make_images("imgs", 150)
    job = f"{JOBS[0]} -o out --workers 1"
    first = start(job)
    wait_for_files(first, "out", 1)
    first.send_signal(signal.SIGSTOP)
    try:
        for line in (job, f"{job} --seed 1 --overwrite"):
            assert "Another colout run" in refused(line)
    finally:
        first.send_signal(signal.SIGCONT)
    first.communicate()
    assert first.returncode == 0 and as_json(job)["status"] == "up to date"


def test_a_killed_worker_is_a_clear_error():
    make_images("imgs", 150)
    run = start(f"{JOBS[1]} -o out --workers 2")
    wait_for_files(run, "out", 1)
    psutil.Process(run.pid).children()[0].kill()
    assert "worker process died" in run.communicate(timeout=60)[1] and run.returncode == 1


@pytest.mark.parametrize(
    "job", ["augment imgs", "collate imgs --batch-size 1", "collate imgs --pad"]
)
def test_a_write_that_fails_midway_leaves_only_whole_files(imgs, job):
    colout(f"{job} -o clean/x")
    result = process(f"{job} -o out/x", preexec_fn=limited(resource.RLIMIT_FSIZE, 12_000))
    assert (
        result.returncode == 1
        and "Cannot write" in result.stderr
        and "File too large" in result.stderr
    )
    whole = {name: data for name, data in tree("out").items() if "colout.json" not in name}
    assert whole.items() <= tree("clean").items()
    colout(f"{job} -o out/x")
    assert tree("out") == tree("clean")


@pytest.mark.parametrize("job", ["augment imgs", "collate imgs --pad"])
def test_a_folder_that_cannot_be_written_is_a_clear_error(imgs, job):
    write("file", "")
    assert "Cannot write" in refused(f"{job} -o file/out")
    Path("locked").mkdir(0o555)
    if not os.access("locked", os.W_OK):  # root may write anywhere
        assert "Permission denied" in refused(f"{job} -o locked/out")


def test_open_files_stay_flat():
    make_images("imgs", 5000, (6, 6))
    Path("shards").mkdir()
    for number in range(300):
        np.save(f"shards/{number}.npy", noise(5, 8, 8, seed=number))
    few = limited(resource.RLIMIT_NOFILE, 64)
    for line in (
        "augment imgs",
        "collate shards --batch-size 100 --workers 32",
        "inspect shards imgs --workers 32",
    ):
        result = process(line, preexec_fn=few)
        assert result.returncode == 0, result.stderr
    assert len(finished("augmented")) == 5000
    assert sum(len(batch["keys"]) for batch in load_all("batches")) == 1500
