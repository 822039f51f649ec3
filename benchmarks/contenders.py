"""One loader on one job, in a process of its own: `python contenders.py NAME JOB SOURCE …`.

It prints the seconds that its start took, and its images a second after the first epoch. Each
contender imports only what it needs, so that DALI and FFCV can run in environments of their own.
"""

import argparse
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

CORES = len(os.sched_getaffinity(0))
SIDE, RESIZED, EPOCHS = 224, 256, 3
IMAGENET = np.multiply([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], 255)
MNIST = np.multiply([[0.1307], [0.3081]], 255)
JOBS = {
    "train": {"batch_size": 64, "random_resized_crop": SIDE, "flip": True},
    "val": {"batch_size": 64, "resize": RESIZED, "crop": SIDE, "order": "input"},
    "colout": {"batch_size": 64, "random_resized_crop": SIDE, "flip": True, "p_row": 0.15},
    "jitter": {"batch_size": 64, "random_resized_crop": SIDE, "flip": True},
    "padded": {"batch_size": 32, "p_row": 0.15, "pad": True},
    "digits": {"batch_size": 128, "p_row": 0.15, "normalize": "mnist"},
}


def jitter():
    from torchvision.transforms import v2

    return v2.ColorJitter(0.4, 0.4, 0.4)


def colout(job, source, device, store, cached=False):
    from colout_cli import BatchLoader

    options = {"normalize": "imagenet", "order": "shuffle", **JOBS[job]}
    transform = jitter() if job == "jitter" else None
    loader = BatchLoader(
        source, device=device, transform=transform, cache=store if cached else None, **options
    )
    return lambda: (batch["images"] for batch in loader)


def data_loader(job, source, device, store):
    """Its workers decode to tensors and hand over uint8, and the batch is normalized afterwards."""
    import baseline
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    augment = [v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()]
    steps = {
        "train": augment,
        "val": [v2.Resize(RESIZED), v2.CenterCrop(SIDE)],
        "colout": [*augment, baseline.colout],
        "jitter": [*augment, jitter()],
    }.get(job, [baseline.colout])
    items = baseline.read_digits(source) if job == "digits" else baseline.pictures(source)
    prepare = v2.Compose(steps if job == "digits" else [partial(decode_image, mode="RGB"), *steps])

    def make_batch(some):
        images = list(map(prepare, some))
        return baseline.padded(images)["images"] if job == "padded" else torch.stack(images)

    torch.set_num_threads(1 if CORES <= 2 else CORES // 2)  # This is for normalizing.
    loader = torch.utils.data.DataLoader(
        items,
        JOBS[job]["batch_size"],
        shuffle=job != "val",
        collate_fn=make_batch,
        persistent_workers=True,
        pin_memory=device != "cpu",
        **baseline.WORKERS,
    )
    statistics = MNIST if job == "digits" else IMAGENET
    mean, std = torch.tensor(statistics, dtype=torch.float32, device=device)[..., None, None]
    return lambda: (x.to(device, non_blocking=True).float().sub_(mean).div_(std) for x in loader)


def decoding(job, source, device, store):
    """The floor of every loader that reads the JPEG files whole."""
    import simplejpeg

    def decode(paths):
        return [simplejpeg.decode_jpeg(path.read_bytes(), "RGBX").shape for path in paths]

    np.empty(31 << 20, np.uint8)  # The allocator then keeps the memory of freed images.
    paths, threads = sorted(source.rglob("*.jpg")), ThreadPoolExecutor(CORES)
    return lambda: threads.map(decode, (paths[at : at + 16] for at in range(0, len(paths), 16)))


def dali(job, source, device, store):
    """On the CPU. It decodes only the part of a photo that it keeps."""
    from nvidia.dali import fn, math, pipeline_def, types

    size = JOBS[job]["batch_size"]

    @pipeline_def(batch_size=size, num_threads=CORES, device_id=None)
    def graph():
        files, _ = fn.readers.file(file_root=str(source), random_shuffle=job == "train")
        if job == "train":
            parts, mirror = fn.decoders.image_random_crop(files), fn.random.coin_flip()
        else:
            shape = fn.peek_image_shape(files, dtype=types.FLOAT)
            kept = math.min(shape[0], shape[1]) * SIDE / RESIZED
            parts, mirror = fn.decoders.image_crop(files, crop_h=kept, crop_w=kept), 0
        resized = fn.resize(parts, resize_x=SIDE, resize_y=SIDE)
        mean, std = IMAGENET.tolist()
        return fn.crop_mirror_normalize(resized, mean=mean, std=std, mirror=mirror)

    pipeline, batches = graph(), len(list(source.rglob("*.jpg"))) // size
    return lambda: (pipeline.run()[0] for _ in range(batches))


def ffcv(job, source, device, store):
    """From packed pixels, shrunk to 500 at most, as in its own ImageNet example."""
    import multiprocessing

    from ffcv import DatasetWriter, Loader, fields, transforms
    from ffcv.fields import decoders
    from ffcv.loader import OrderOption
    from torchvision.datasets import ImageFolder

    multiprocessing.set_start_method("fork", force=True)
    if not (packed := store / "photos.beton").exists():
        columns = {
            "image": fields.RGBImageField("raw", max_resolution=500),
            "label": fields.IntField(),
        }
        writer = DatasetWriter(str(packed), columns, num_workers=CORES)
        writer.from_indexed_dataset(ImageFolder(source))
    if job == "train":
        order, flip = OrderOption.RANDOM, transforms.RandomHorizontalFlip()
        steps = [decoders.RandomResizedCropRGBImageDecoder((SIDE, SIDE)), flip]
    else:
        order = OrderOption.SEQUENTIAL
        steps = [decoders.CenterCropRGBImageDecoder((SIDE, SIDE), SIDE / RESIZED)]
    steps += [
        transforms.NormalizeImage(*IMAGENET, np.float32),
        transforms.ToTensor(),
        transforms.ToTorchImage(),
    ]
    size = JOBS[job]["batch_size"]
    loader = Loader(str(packed), size, CORES, order=order, pipelines={"image": steps})
    return lambda: (images for images, _ in loader)


CONTENDERS = {
    "DataLoader": data_loader,
    "colout": colout,
    "colout-cache": partial(colout, cached=True),
    "decoding": decoding,
    "dali": dali,
    "ffcv": ffcv,
}


def rate(epoch, device):
    start, count = time.perf_counter(), sum(map(len, epoch()))
    if device != "cpu":
        torch.cuda.synchronize()
    return count / (time.perf_counter() - start)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=CONTENDERS)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("source", type=Path)
    parser.add_argument("device")
    parser.add_argument("store", type=Path, help="a folder for a cache or a packed file")
    given = parser.parse_args()
    began = time.perf_counter()
    epoch = CONTENDERS[given.name](given.job, given.source, given.device, given.store)
    seconds = time.perf_counter() - began
    os.sync()  # Otherwise the disk would still be busy with what was stored.
    rates = [rate(epoch, given.device) for _ in range(1 + EPOCHS)]
    print(json.dumps({"start": seconds, "rate": median(rates[1:])}))
