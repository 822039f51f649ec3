"""The Python interface beside the usual code, in one process."""

import time
from functools import partial
from statistics import median

import numpy as np
import torch
from torchvision.transforms import functional as V1

import colout_cli
from benchmarks import baseline
from benchmarks.timing import print_header, print_row


def compare(name, ours, theirs, seconds=1.5):
    """Medians of calls in alternating bursts, so that both meet the same machine."""
    times = [[], []]
    for _ in range(3):
        for call, taken in zip((ours, theirs), times, strict=True):
            call()
            end = time.perf_counter() + seconds / 6
            while (start := time.perf_counter()) < end or not taken:
                call()
                taken.append(time.perf_counter() - start)
    ours, theirs = map(median, times)
    print_row(name, f"{ours * 1e3:.3g} ms", f"{theirs * 1e3:.3g} ms", f"**{theirs / ours:.1f}x**")


def usual_colout(x):
    rows, columns = (sorted(torch.randperm(n)[: int(0.85 * n)].numpy()) for n in x.shape[-2:])
    return x[..., rows, :][..., columns]


def copy_loop(images):
    sizes = [max(lengths) for lengths in zip(*(image.shape for image in images), strict=True)]
    batch = torch.zeros(len(images), *sizes, dtype=images[0].dtype)
    for slot, image in zip(batch, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return batch


def axis_by_axis(images):
    for axis in range(3):
        longest = max(image.shape[axis] for image in images)
        images = [
            torch.nn.functional.pad(x, (0, 0) * (2 - axis) + (0, longest - x.shape[axis]))
            if x.shape[axis] < longest
            else x
            for x in images
        ]
    return torch.stack(images)


def time_functions(corpus):
    print_header("Python functions", "Call", "colout", "Usual code", "Speed-up")
    photo = corpus.crop(0).resize((500, 375))
    batch = torch.rand(256, 3, 224, 224)
    inputs = {
        "256×3×224×224 float32": batch,
        "256×3×224×224 uint8": (batch * 255).byte(),
        "one photo, tensor": V1.pil_to_tensor(photo).contiguous(),
        "1×28×28": torch.rand(1, 28, 28),
    }
    for name, x in inputs.items():
        compare(
            f"`colout_batch`, {name}", partial(colout_cli.colout_batch, x), partial(usual_colout, x)
        )
    compare(
        "`colout_batch`, one photo, PIL",
        lambda: colout_cli.colout_batch(photo),
        lambda: V1.to_pil_image(usual_colout(V1.to_tensor(photo))),
    )
    compare(
        "`to_tensor`, one photo", lambda: colout_cli.to_tensor(photo), lambda: V1.to_tensor(photo)
    )
    x = V1.to_tensor(photo)
    compare(
        "`normalize`, one photo",
        lambda: colout_cli.normalize(x, *baseline.IMAGENET),
        lambda: V1.normalize(x, *baseline.IMAGENET),
    )
    luck = np.random.default_rng(0)
    groups = {
        "32 photos": [V1.to_tensor(corpus.crop(index)) for index in range(32)],
        "16 text lines": [torch.rand(1, *luck.integers((48, 300), (65, 1200))) for _ in range(16)],
        "256 digits": [torch.rand(1, *luck.integers(20, 29, 2)) for _ in range(256)],
    }
    for name, images in groups.items():
        calls = {
            "PaddingCollater": partial(colout_cli.PaddingCollater((None, None, None)), images),
            "collate": partial(colout_cli.collate, images, pad=True),
        }
        for function, ours in calls.items():
            for rival, theirs in (("a copy loop", copy_loop), ("padding each axis", axis_by_axis)):
                compare(f"`{function}`, {name}, against {rival}", ours, partial(theirs, images))
    source = corpus.get("photos-100")
    dataset, paths = colout_cli.open_dataset(source), baseline.pictures(source)
    compare(
        "`open_dataset`, 100 photos", lambda: list(dataset), lambda: list(map(baseline.load, paths))
    )
