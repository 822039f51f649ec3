"""`cpu:0` runs the device code on torch's CPU device; the GPU must give the same."""

import numpy as np
import pytest
import torch

from colout_cli import BatchLoader, ColoutError, colout_batch
from tests.helpers import (
    assert_same,
    collated,
    colout,
    cut_short,
    load_all,
    noise,
    refused,
    save,
    tree,
)

DEVICES = ["cpu:0", pytest.param("cuda", marks=pytest.mark.gpu)]


def on_both(device, line):
    colout(f"{line} -o default")
    colout(f"{line} -o device --device {device}")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "line",
    [
        "collate imgs --p-row .2 --pad-value 9 --pad-side center --pad-mask --batch-size 5",
        "collate imgs --p-row .2 --pad --normalize imagenet --batch-size 5 --masks masks",
        "collate imgs --pad-value -2 --normalize imagenet --channels gray "
        "--dtype bfloat16 --batch-size 5",
        "collate imgs --p-row .2 --pad-to 40x50 --truncate start --dtype float16 --batch-size 12",
        "collate imgs --p-row .2 --resize 30x30 --per batch --batch-size 4",
        "collate imgs --p-row .2 --pad-value 60000 --dtype uint16 --batch-size 4",
        "collate imgs --random-crop 16x18 --flip --p-row .2 --batch-size 5 --masks masks",
        "collate imgs --random-resized-crop 70 --flip --normalize clip --batch-size 5",
        "augment imgs --normalize auto --shard-size 5 --masks masks",
        "augment deep.npy --normalize mnist",
        "augment wide.npy --mean 1e9 --std 70",
    ],
)
def test_tensors_equal_the_default_path(imgs, device, line):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0] % 5)
    np.save("deep.npy", noise(70, 12, 12, dtype=np.uint16))
    np.save("wide.npy", noise(9, 7, 20, 20) + 1e9)
    on_both(device, line)
    assert_same(load_all("device"), load_all("default"))  # which also compares devices


@pytest.mark.parametrize("device", DEVICES)
def test_images_equal_the_default_path(imgs, device):
    save("imgs/cat/photo.jpg", noise(90, 80, 3))
    on_both(device, "augment imgs")
    assert tree("device") == tree("default")


@pytest.mark.parametrize("device", DEVICES)
def test_skipped_samples_leave_no_row(imgs, device):
    cut_short("imgs/cat/002.png")
    on_both(device, "collate imgs --pad --p-row .1 --batch-size 4 --skip-bad")
    assert_same(load_all("device"), load_all("default"))


@pytest.mark.parametrize("device", DEVICES)
def test_the_loader_yields_on_the_device(imgs, device):
    [batch] = BatchLoader("imgs", pad=True, p_row=0.2, normalize="imagenet", device=device)
    expected = collated("imgs --pad --p-row .2 --normalize imagenet")
    for name in ("images", "labels", "sizes"):
        assert batch[name].device.type == torch.device(device).type
        assert_same(batch[name].cpu(), expected[name])


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("more", [{}, {"transform": torch.bitwise_not}])
def test_the_training_recipe_is_the_same_on_the_device(imgs, device, more):
    options = {
        "random_resized_crop": 70,
        "flip": True,
        "p_row": 0.1,
        "normalize": "imagenet",
        **more,
    }
    there = BatchLoader("imgs", 4, device=device, cache="cache", workers=2, **options)
    here = BatchLoader("imgs", 4, **options)
    for _ in range(2):
        assert_same([batch["images"].cpu() for batch in there], [batch["images"] for batch in here])


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.uint8, torch.uint16, torch.bfloat16, torch.float32])
def test_colout_batch_on_the_gpu(dtype):
    x = torch.tensor(noise(2, 3, 20, 30)).to(dtype)
    here, there = (
        colout_batch(t, generator=torch.Generator().manual_seed(0)) for t in (x, x.cuda())
    )
    assert there.is_cuda
    assert_same(there.cpu(), here)
    assert colout_batch(x, generator=torch.Generator("cuda")).shape == here.shape


@pytest.mark.gpu
def test_running_out_of_gpu_memory_is_a_clear_error(imgs):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-4)
    try:
        assert "ran out of memory" in refused("collate imgs --pad-to 2000x2000 --device cuda")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def test_running_out_of_device_memory_reaches_the_caller(imgs, monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("colout_cli.pipeline.device.gather_lines", exhausted)
    with pytest.raises(ColoutError, match="ran out of memory"):
        list(BatchLoader("imgs", 4, pad=True, device="cpu:0"))


def test_a_missing_device_is_an_error(imgs):
    assert "not available" in refused("collate imgs --pad --device cuda:99")
    assert "not a device" in refused("collate imgs --pad --device tpu", code=2)
