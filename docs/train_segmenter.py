"""Trains a small segmentation network: `python docs/train_segmenter.py IMAGES MASKS CLASSES`."""

import sys

import torch
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

from colout_cli import BatchLoader

IGNORED = 255
"""Masks are padded with this id. Many data sets also mark their unlabelled pixels with it."""


def train(images, masks, classes, epochs=10, size=256):
    """Returns the mean loss of each epoch."""
    torch.manual_seed(0)
    loader = BatchLoader(
        images,
        8,
        masks=masks,
        random_resized_crop=size,
        crop_scale=(0.5, 1),
        flip=True,
        p_row=0.15,
        pad_multiple=16,
        normalize="imagenet",
        drop_last=True,
    )
    model = lraspp_mobilenet_v3_large(num_classes=classes, weights_backbone=None)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3)
    means = []
    for epoch in range(epochs):
        total = 0.0
        for batch in loader:
            scores, ids = model(batch["images"])["out"], batch["masks"].long()
            loss = torch.nn.functional.cross_entropy(scores, ids, ignore_index=IGNORED)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            total += loss.item()
        means.append(total / len(loader))
        print(f"epoch {epoch + 1}: loss {means[-1]:.3f}")
    return means


if __name__ == "__main__":
    train(sys.argv[1], sys.argv[2], int(sys.argv[3]))
