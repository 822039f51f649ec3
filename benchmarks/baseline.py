"""Each job as a competent PyTorch user would write it: `python baseline.py JOB SOURCE [OUT]`.

One DataLoader worker a core, 8-bit pixels for as long as possible, and saving from the workers.
"""

import gzip
import os
import shutil
import sys
from functools import partial
from pathlib import Path

import torch
from PIL import Image
from torch.utils.data import DataLoader
from torchvision.transforms.v2 import functional as F

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
MNIST = [0.1307], [0.3081]
WORKERS = {"num_workers": len(os.sched_getaffinity(0)), "multiprocessing_context": "fork"}
"""With Python's default, a fork server, each worker would import torch again."""


def choose(length):
    return torch.randperm(length)[: int(0.85 * length)].sort().values


def colout(*planes):
    rows, columns = map(choose, planes[0].shape[-2:])
    cut = [each[..., rows, :][..., columns] for each in planes]
    return cut if len(cut) > 1 else cut[0]


def scaled(image, statistics=IMAGENET):
    return F.normalize(F.to_dtype(image, torch.float32, scale=True), *statistics, inplace=True)


def load(path, mode="RGB"):
    image = Image.open(path)
    return F.pil_to_tensor(image.convert(mode) if mode else image)


def pictures(root):
    suffixes = {".jpg", ".png", ".webp", ".tif"}
    return sorted(path for path in Path(root).rglob("*") if path.suffix in suffixes)


def padded(images, value=0):
    sizes = torch.tensor([image.shape[-2:] for image in images])
    shape = len(images), len(images[0]), *sizes.amax(0).tolist()
    batch = torch.full(shape, value, dtype=images[0].dtype)
    for slot, image in zip(batch, images, strict=True):
        slot[:, : image.shape[1], : image.shape[2]] = image
    return {"images": batch, "sizes": sizes}


def read_digits(path):
    content = bytearray(gzip.decompress(Path(path).read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=16).view(-1, 1, 28, 28)


def in_parallel(work, items, size):
    def run(indices):
        return work(indices[0], [items[index] for index in indices])

    return list(DataLoader(range(len(items)), size, collate_fn=run, **WORKERS))


def save_batches(make, items, size, out):
    in_parallel(lambda first, part: torch.save(make(part), f"{out}/{first}.pt"), items, size)


def augment(root, out, suffix=".jpg", mode="RGB"):
    options = {"quality": 95} if suffix == ".jpg" else {}

    def work(first, paths):
        for number, path in enumerate(paths, first):
            F.to_pil_image(colout(load(path, mode))).save(f"{out}/{number}{suffix}", **options)

    paths = pictures(root)
    in_parallel(work, paths, 8 if len(paths) < 10_000 else 256)


def collate(root, out, statistics=IMAGENET, dtype=torch.float32):
    def make(paths):
        return padded([scaled(colout(load(path)), statistics).to(dtype) for path in paths])

    save_batches(make, pictures(root), 32, out)


def auto(root, out):
    collate(root, out, folder(root))


def resize(root, out, size=128):
    def make(paths):
        return {"images": torch.stack([colout(F.resize(load(p), [224, 224])) for p in paths])}

    save_batches(make, pictures(root), size, out)


def digits(path, out):
    def make(images):
        return {"images": torch.stack([scaled(colout(image), MNIST) for image in images])}

    save_batches(make, read_digits(path), 10_000, out)


def tiny(root, out):
    def make(paths):
        return {"images": torch.stack([scaled(colout(load(p, "L")), MNIST) for p in paths])}

    save_batches(make, pictures(root), 10_000, out)


def deep(root, out):
    def make(paths):
        return padded([colout(load(path, None).float()) / 65535 for path in paths])

    save_batches(make, pictures(root), 32, out)


def lines(root, out):
    def line(path):
        image = load(path, "L")
        return 255 - F.resize(image, [64, image.shape[2] * 64 // image.shape[1]])

    def make(paths):
        texts = [path.with_suffix(".txt").read_text().rstrip("\n") for path in paths]
        return padded([line(path) for path in paths]) | {"texts": texts}

    save_batches(make, pictures(root), 16, out)


def masked(root, out):
    def pair(path):
        mask = Path(root, "masks", path.parent.name, path.stem + ".png")
        return colout(load(path), load(mask, None))

    def make(paths):
        images, masks = zip(*map(pair, paths), strict=True)
        return padded([scaled(image) for image in images]) | {"masks": padded(masks, 255)["images"]}

    save_batches(make, pictures(f"{root}/images"), 8, out)


def shards(root, out):
    files = (torch.load(path, mmap=True) for path in sorted(Path(root).glob("*.pt")))
    images = [image for file in files for image in file["images"]]
    save_batches(lambda part: padded([scaled(colout(image)) for image in part]), images, 32, out)


def folder(root):
    def work(_, paths):
        totals = torch.zeros(3, 3, dtype=torch.float64)
        for path in paths:
            x = F.to_dtype(load(path), torch.float32, scale=True).flatten(1)
            totals += torch.stack([torch.full((3,), x.shape[1]), x.sum(1), x.square().sum(1)])
        return totals

    count, total, squares = sum(in_parallel(work, pictures(root), 32))
    mean = total / count
    return mean.tolist(), (squares / count - mean**2).sqrt().tolist()


def tensor(path):
    x, axes = torch.load(path, weights_only=True, mmap=True)["images"].float(), (0, 2, 3)
    per_channel = x.amin(axes), x.amax(axes), x.mean(axes), x.std(axes)
    return x.shape, per_channel, x.isnan().sum(), x.isinf().sum(), x.histc(16)


def sheet(root, out):
    from torchvision.utils import save_image

    paths = pictures(root)
    tiles = [F.resize(load(path), [168, 224]) for path in paths[:: len(paths) // 24][:24]]
    save_image(torch.stack(tiles) / 255, f"{out}/sheet.png")


def mnist(raw, out):
    """torchvision verifies and unpacks copies of the archives; then one labelled file a split."""
    from torchvision.datasets import MNIST

    shutil.copytree(raw, f"{out}/MNIST/raw", copy_function=shutil.copyfile)
    os.chmod(f"{out}/MNIST/raw", 0o755)
    MNIST.mirrors = [Path(raw).absolute().as_uri() + "/"]
    for train in (True, False):
        dataset = MNIST(out, train, download=True)
        torch.save({"images": dataset.data, "labels": dataset.targets}, f"{out}/{train}.pt")


JOBS = {
    **{job.__name__: job for job in (augment, collate, auto, resize, digits, tiny, deep, lines)},
    **{job.__name__: job for job in (masked, shards, folder, tensor, sheet, mnist)},
    "png": partial(augment, suffix=".png"),
    "grey-png": partial(augment, suffix=".png", mode="L"),
    "tiff": partial(augment, suffix=".tif"),
    "half": partial(collate, dtype=torch.float16),
    "resize-8": partial(resize, size=8),
}

if __name__ == "__main__":
    name, source, *out = sys.argv[1:]
    for each in out:
        os.makedirs(each)
    print(JOBS[name](source, *out))
