"""Trains a ResNet-18 on DATA/train and DATA/val. Run it again, and it goes on where it stopped.

python docs/train_classifier.py DATA
torchrun --standalone --nproc-per-node 4 docs/train_classifier.py DATA
"""

import argparse
import os
from pathlib import Path

import torch
from torch import distributed, nn
from torchvision.models import resnet18

from colout_cli import BatchLoader


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--batch-size", type=int, default=64, help="for each rank")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--cache", type=Path, help="a folder for the decoded images")
    parser.add_argument("--checkpoint", type=Path, default=Path("checkpoint.pt"))
    parser.add_argument("--save-every", type=int, default=200, help="steps")
    options = parser.parse_args()

    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cuda":
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    if "RANK" in os.environ:  # Torchrun has started us.
        distributed.init_process_group("nccl" if device == "cuda" else "gloo")
    train(options, device)
    if distributed.is_initialized():
        distributed.destroy_process_group()


def make_loaders(options, device):
    """Each rank gets its own share of both, and of the machine's cores."""
    both = {
        "batch_size": options.batch_size,
        "channels": "rgb",
        "normalize": "imagenet",
        "cache": options.cache,
        "device": device,
        "workers": max(1, os.process_cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))),
    }
    training = BatchLoader(
        options.data / "train",
        random_resized_crop=options.size,
        flip=True,
        p_row=0.15,
        drop_last=True,
        **both,
    )
    resized = int(options.size / 0.875)
    validation = BatchLoader(options.data / "val", resize=resized, crop=options.size, **both)
    return training, validation


def train(options, device):
    training, validation = make_loaders(options, device)
    torch.manual_seed(0)
    model = resnet18(num_classes=len(training.classes)).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    steps = options.epochs * len(training)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, steps)

    # The loader is saved and loaded like the rest. Its state is the same on every rank.
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "loader": training}
    if options.checkpoint.exists():
        for name, state in torch.load(options.checkpoint, "cpu").items():
            parts[name].load_state_dict(state)
    if schedule.total_steps != steps:
        raise SystemExit(f"{options.checkpoint} belongs to a schedule with another --epochs.")
    is_ddp = distributed.is_initialized()
    is_first_rank = not is_ddp or distributed.get_rank() == 0
    network = nn.parallel.DistributedDataParallel(model) if is_ddp else model

    def save():
        if is_first_rank:
            partial = options.checkpoint.with_suffix(".partial")
            torch.save({name: part.state_dict() for name, part in parts.items()}, partial)
            partial.replace(options.checkpoint)

    for epoch in range(training.epoch, options.epochs):
        model.train()
        for batch in training:
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(batch["images"]), batch["labels"]).backward()
            optimizer.step()
            schedule.step()
            step = schedule.last_epoch
            if step % options.save_every == 0 and step % len(
                training
            ):  # An epoch's end comes below.
                save()
        right, seen = evaluate(model, validation, device)
        save()
        if is_first_rank:
            print(f"epoch {epoch + 1}: {right / seen:.1%} of {seen} images right", flush=True)


@torch.no_grad()
def evaluate(model, loader, device):
    """No sample is repeated to fill the ranks, so the counts are exact."""
    model.eval()
    counts = torch.zeros(2, dtype=torch.int64, device=device)
    for batch in loader:
        counts[0] += (model(batch["images"]).argmax(1) == batch["labels"]).sum()
        counts[1] += len(batch["labels"])
    if distributed.is_initialized():
        distributed.all_reduce(counts)
    return counts.tolist()


if __name__ == "__main__":
    main()
