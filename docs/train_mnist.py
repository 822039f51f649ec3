"""Trains a small CNN through BatchLoader: `python docs/train_mnist.py data/MNIST`."""

import sys
import time

import torch
from torch import nn

from colout_cli import BatchLoader


def small_cnn():
    """It pools to a fixed size, so it trains on 23×23 and is tested on 28×28."""
    layers = []
    for before, after in ((1, 16), (16, 32)):
        layers += [
            nn.Conv2d(before, after, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2, ceil_mode=True),
        ]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(3), nn.Flatten(), nn.Linear(32 * 9, 10))


def train(root, epochs=3, seed=0, device="cpu", **colout):
    """Returns the seconds that each epoch took, and the test accuracy."""
    torch.manual_seed(seed)
    model = small_cnn().to(device)
    batches = BatchLoader(
        f"{root}/train", 128, normalize="mnist", seed=seed, device=device, **colout
    )
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(batches))
    seconds = []
    for _ in range(epochs):
        start = time.perf_counter()
        for batch in batches:  # each pass has a new order and new dropped lines
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["images"]), batch["labels"]).backward()
            optimizer.step()
            schedule.step()
        seconds.append(time.perf_counter() - start)
    with torch.no_grad():
        tests = BatchLoader(f"{root}/test", 1000, normalize="mnist", device=device)
        hits = torch.cat([model(batch["images"]).argmax(1) == batch["labels"] for batch in tests])
    return seconds, hits.float().mean().item()


if __name__ == "__main__":
    seconds, accuracy = train(sys.argv[1], p_row=0.15, p_col=0.15)
    print(f"{sum(seconds) / len(seconds):.1f} s an epoch, {accuracy:.2%} on the test set")
