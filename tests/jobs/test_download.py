import gzip
import hashlib
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torchvision import datasets

from colout_cli.jobs import fetch
from colout_cli.jobs.datasets import ARCHIVES, DATASETS
from tests.helpers import (
    as_json,
    assert_same,
    collated,
    colout,
    idx,
    load_all,
    noise,
    refused,
    tree,
    write,
)

FAULTS = {
    "403": "HTTP 403",
    "503": "HTTP 503",
    "html": "HTML",
    "drop": "closed connection",
    "stall": "stalled",
    "short": "it sent 10 of",
}


class Mirror(BaseHTTPRequestHandler):
    """Serves `/good/NAME`, and fails in the way that any other folder is named."""

    def do_GET(self):
        kind, name = self.path.split("/")[-2:]
        self.server.requests.append(self.path)
        data = (
            b"<html>Sign in</html>" if kind == "html" else (self.server.folder / name).read_bytes()
        )
        if kind == "flaky" and len(self.server.requests) == 1:
            kind = "503"
        if kind == "busy" and len(self.server.requests) == 1:
            self.send_response(429)
            self.send_header("Retry-After", self.server.retry_after)
            self.end_headers()
        elif kind.isdigit():
            self.send_error(int(kind))
        elif kind != "drop":
            self.send_response(200)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data[:10] if kind in ("short", "stall") else data)
            if kind == "stall":
                self.server.over.wait(30)

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.folder, server.requests, server.over = (
            Path("archives").absolute(),
            [],
            threading.Event(),
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture
def archives(monkeypatch):
    """Small stand-ins for all three datasets, whose checksums we and torchvision are given."""
    resources = []
    for prefix, count in (("train", 30), ("t10k", 10)):
        arrays = {
            "images-idx3": noise(count, 28, 28, seed=count),
            "labels-idx1": np.arange(count, dtype=np.uint8) % 10,
        }
        for kind, array in arrays.items():
            path = write(f"archives/{prefix}-{kind}-ubyte.gz", gzip.compress(idx(array)))
            resources.append((path.name, hashlib.md5(path.read_bytes()).hexdigest()))
    for dataset in (datasets.MNIST, datasets.FashionMNIST, datasets.KMNIST):
        monkeypatch.setattr(dataset, "resources", resources)
    for name, dataset in DATASETS.items():
        monkeypatch.setitem(DATASETS, name, dataset._replace(checksums=[*dict(resources).values()]))


def test_the_table_of_datasets_agrees_with_torchvisions():
    for ours in DATASETS.values():
        theirs = getattr(datasets, ours.folder)
        assert list(zip(ARCHIVES, ours.checksums, strict=True)) == theirs.resources
        assert set(ours.mirrors) >= set(theirs.mirrors)
        names = [name.rpartition(" - ")[2].lower() for name in theirs.classes]
        assert [name.lower() for name in ours.classes] == names


def assert_equals_torchvision(dataset, counts):
    for split, count in zip(("train", "test"), counts, strict=True):
        reference, shards = (
            dataset("data", split == "train"),
            load_all(f"data/{dataset.__name__}/{split}"),
        )
        assert len(reference) == count
        assert_same(torch.cat([shard["images"] for shard in shards])[:, 0], reference.data)
        assert_same(torch.cat([shard["labels"] for shard in shards]), reference.targets)


@pytest.mark.parametrize(
    ("name", "dataset", "first"),
    [
        ("", datasets.MNIST, "Zero"),
        ("fashion-mnist", datasets.FashionMNIST, "T-shirt/top"),
        ("kmnist", datasets.KMNIST, "o"),
    ],
)
def test_each_dataset_from_a_folder(archives, name, dataset, first):
    colout(f"download {name} --mirror archives")
    assert_equals_torchvision(dataset, (30, 10))
    assert collated(f"data/{dataset.__name__}/test")["meta"]["classes"][0] == first
    assert "never mix" in refused(f"collate data/{dataset.__name__}")
    assert as_json(f"inspect data/{dataset.__name__} --check")["samples"] == 40


def test_real_mnist_behind_every_kind_of_failure(real, server):
    server.folder = real("mnist")
    mirrors = " ".join(f"--mirror {server.url}/{kind}" for kind in [*FAULTS, "good/"])
    colout(f"download {mirrors} --timeout 1")
    assert_equals_torchvision(datasets.MNIST, (60_000, 10_000))
    [channel] = as_json("inspect data/MNIST/train")["channels"]
    assert (round(channel["mean"], 4), round(channel["std"], 4)) == (0.1307, 0.3081)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failure_leads_to_the_next_mirror(archives, server, fault):
    colout(f"download --mirror {server.url}/{fault} --mirror {server.url}/good --timeout 1")
    assert {
        name: data for name, data in tree("data/MNIST/raw").items() if name.endswith(".gz")
    } == tree("archives")
    assert len(tree("data/MNIST/raw")) == 8 and len(server.requests) == 5


def test_when_all_fail_each_is_listed_and_retries_are_bounded(archives, server):
    mirrors = " ".join(f"--mirror {server.url}/{kind}" for kind in FAULTS)
    message = refused(f"download {mirrors} --mirror nowhere --timeout 1")
    for kind, words in FAULTS.items():
        assert any(f"/{kind}:" in line and words in line for line in message.splitlines())
    assert "nowhere: No such file" in message and "--mirror FOLDER" in message
    assert tree("data") == {} and len(server.requests) <= 3 * len(FAULTS)


def test_a_passing_failure_is_retried(archives, server):
    assert len(as_json(f"download --mirror {server.url}/flaky")["fetched"]) == 4


@pytest.mark.parametrize(("header", "seconds"), [("30", 30), ("a date", 30), ("soon", 0)])
def test_a_mirror_is_left_alone_for_as_long_as_it_asks(
    archives, server, monkeypatch, header, seconds
):
    def sleep(duration):
        slept.append(duration)

    slept = []
    clock = SimpleNamespace(sleep=sleep, time=lambda: 1e9, monotonic=lambda: sum(slept))
    monkeypatch.setattr(fetch, "time", clock)
    server.retry_after = formatdate(1e9 + 30, usegmt=True) if header == "a date" else header
    colout(f"download --mirror {server.url}/busy")
    assert sum(slept) == pytest.approx(seconds, abs=1)


def test_a_mirror_that_asks_for_an_hour_is_given_up(archives, server):
    server.retry_after = "3600"
    assert "left alone for 3," in refused(f"download --mirror {server.url}/busy")
    assert len(server.requests) == 1


def test_a_second_run_fetches_nothing_and_damage_is_repaired(archives, server):
    line = f"download --mirror {server.url}/good"
    colout(line)
    before = tree("data")
    assert as_json(line)["fetched"] == [] and len(server.requests) == 4
    for name in (
        "raw/t10k-images-idx3-ubyte.gz",
        "raw/train-labels-idx1-ubyte",
        "test/shard-00000.pt",
    ):
        write(f"data/MNIST/{name}", before[f"MNIST/{name}"][:-9])
    assert as_json(line)["fetched"] == ["t10k-images-idx3-ubyte.gz"]
    assert tree("data") == before


def test_proxies_come_from_the_environment(archives, server, monkeypatch):
    monkeypatch.setenv("http_proxy", server.url)
    colout(f"download --mirror {server.url}/good")
    assert all(path.startswith("http://") for path in server.requests)  # as a proxy is asked


def test_png_split_and_resize(archives):
    colout("download --mirror archives --split test --format png --resize 32x32")
    assert datasets.ImageFolder("data/MNIST/test").classes[:2] == ["0-Zero", "1-One"]
    assert not Path("data/MNIST/train").exists()
    batch = collated("data/MNIST")
    assert batch["images"].shape == (10, 1, 32, 32) and batch["meta"]["classes"][9] == "Nine"
