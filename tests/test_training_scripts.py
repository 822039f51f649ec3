"""The scripts in docs/ that train a network."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.helpers import ROOT, assert_same, load, noise, save

DOCS = ROOT / "docs"
STOPPING = """
import functools, os, runpy, sys, torch

def step(schedule, original=torch.optim.lr_scheduler.OneCycleLR.step):
    if schedule.last_epoch == int(os.environ["LAST_STEP"]):
        os._exit(0)
    original(schedule)

torch.optim.lr_scheduler.OneCycleLR.step = step
torch.distributed.init_process_group = functools.partial(
    torch.distributed.init_process_group,
    init_method=os.environ["MEETING_FILE"],
    rank=int(os.environ.get("RANK", 0)),
    world_size=int(os.environ.get("WORLD_SIZE", 1)),
)
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
"""
"""It runs a script, and ends it without warning in the step after `LAST_STEP`.

The ranks meet in a file, since torch's own server for that would listen on every interface.
"""


def run_classifier(ranks, checkpoint, last_step=10**6):
    """What the first rank prints."""
    meeting = Path(f"{checkpoint}.{last_step}").absolute().as_uri()
    line = f"pets --epochs 4 --size 32 --batch-size {16 // ranks} --save-every 2 --cache cache"
    command = [sys.executable, "-c", STOPPING, DOCS / "train_classifier.py", *line.split()]
    common = {"LAST_STEP": last_step, "MEETING_FILE": meeting, "CUDA_VISIBLE_DEVICES": ""}
    group = {"WORLD_SIZE": ranks, "GLOO_SOCKET_IFNAME": "lo"}
    runs = []
    for rank in range(ranks):
        own = common | (group | {"RANK": rank} if ranks > 1 else {})
        variables = os.environ | {name: str(value) for name, value in own.items()}
        runs.append(
            subprocess.Popen(
                [*command, "--checkpoint", checkpoint], env=variables, stdout=subprocess.PIPE
            )
        )
    try:
        printed = [run.communicate(timeout=240)[0].decode() for run in runs]
    finally:
        for run in runs:
            run.kill()
    assert not any(run.returncode for run in runs)
    return printed[0]


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_classifier_learns_and_a_broken_run_ends_with_the_same_weights(ranks):
    for split, count in (("train", 96), ("val", 21)):
        for number in range(count):
            pixels = noise(40, 44 + number % 5, 3, seed=count + number) // 2
            pixels[..., number % 2] += 120
            save(f"pets/{split}/{('red', 'green')[number % 2]}/{number}.jpg", pixels)
    [accuracy] = re.findall(r"epoch 4: (.*)% of 21 images", run_classifier(ranks, "whole.pt"))
    assert float(accuracy) > 80
    run_classifier(ranks, "broken.pt", last_step=9)
    assert load("broken.pt")["loader"]["done"] == 2
    assert re.findall(r"epoch (\d)", run_classifier(ranks, "broken.pt")) == ["2", "3", "4"]
    assert_same(load("broken.pt")["model"], load("whole.pt")["model"])


def test_the_segmenter_learns():
    for number in range(16):
        mask = np.zeros((70, 80), np.uint8)
        mask[number : number + 40, 2 * number : 2 * number + 40] = 1 + number % 2
        save(
            f"photos/{number}.png",
            noise(70, 80, 3, seed=number) // 4 + np.eye(3, dtype=np.uint8)[mask] * 180,
        )
        save(f"masks/{number}.png", mask)
    train = runpy.run_path(str(DOCS / "train_segmenter.py"))["train"]
    losses = train("photos", "masks", 3, epochs=8, size=64)
    assert losses[-1] < losses[0] / 2


def test_the_digit_classifier_learns():
    labels = torch.arange(640) % 2
    images = torch.tensor(noise(640, 28, 28)) // 4
    images[labels == 1, :14] += 150
    for split in ("train", "test"):
        Path("set", split).mkdir(parents=True)
        torch.save((images, labels), f"set/{split}/a.pt")
    train = runpy.run_path(str(DOCS / "train_mnist.py"))["train"]
    assert train("set", epochs=5, p_row=0.15)[1] > 0.95
