"""The steps that match what a pretrained model was given."""

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import transforms
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from tests.helpers import assert_same, chw, collated, colout, noise, refused, save, unpadded

BICUBIC = v2.InterpolationMode.BICUBIC


@pytest.mark.parametrize("side", [16, 64, 150])
def test_fit_shrinks_and_enlarges_as_torchvision_does_and_letterboxes(imgs, side):
    batch = collated(f"imgs --fit {side} --pad-to {side}x{side} --pad-side center")
    assert batch["images"].shape == (12, 3, side, side)
    fit = v2.Resize(None, max_size=side)
    assert_same(unpadded(batch), {key: fit(chw(pixels)) for key, pixels in imgs.items()})


def test_fit_goes_with_no_other_size(imgs):
    assert "both set the size" in refused("collate imgs --fit 9 --resize 9", code=2)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_bicubic_and_nearest_at_each_depth(dtype):
    pixels = noise(2, 3, 40, 50, dtype=np.uint16).astype(dtype)
    np.save("a.npy", pixels)
    given = torch.tensor(pixels if dtype == np.uint8 else pixels.astype(np.float32))
    for name, mode in (("bicubic", BICUBIC), ("nearest", v2.InterpolationMode.NEAREST_EXACT)):
        expected = F.resize(given, [24, 70], mode)
        expected = expected.round().clamp(0, 65535) if dtype == np.uint16 else expected
        images = collated(f"a.npy --resize 24x70 --interpolation {name}")["images"]
        assert images.numpy().dtype == dtype
        assert_same(images.float(), expected.float())


def test_like_repeats_the_interpolation_unless_another_is_given(imgs):
    colout("collate imgs --resize 16x16 --interpolation bicubic")
    for line, same in (
        ("", "--resize 16x16 --interpolation bicubic"),
        ("--resize 20x20", "--resize 20x20 --interpolation bicubic"),
        ("--interpolation bilinear", "--resize 16x16"),
    ):
        assert_same(*(collated(f"imgs {x}")["images"] for x in (f"--like batch.pt {line}", same)))


def test_the_preset_of_clip():
    save("a.png", pixels := noise(8, 9, 3))
    mean, std = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
    expected = F.normalize(chw(pixels) / 255, mean, std)
    torch.testing.assert_close(collated("a.png --normalize clip")["images"][0], expected)


def test_real_photos_come_out_as_from_the_pillow_pipeline_of_timm(real):
    """These are the transforms that timm makes for `resnet18.a1_in1k`."""
    theirs = transforms.Compose([transforms.Resize(235, BICUBIC), transforms.CenterCrop(224)])
    batch = collated("--resize 235 --crop 224 --interpolation bicubic --no-masks", real("photos"))
    for key, image in unpadded(batch).items():
        expected = chw(np.array(theirs(Image.open(real("photos") / key).convert("RGB"))))
        errors = (image.int() - expected).abs()
        assert errors.max() <= 2 and errors.float().mean() < 0.02


@pytest.mark.parametrize(
    ("reference", "own", "same"),
    [
        ("--fit 80", "--resize 16x16", "--resize 16x16"),
        ("--fit 80", "--max-side 16", "--max-side 16"),
        ("--resize 16x16 --max-side 9", "--fit 80", "--fit 80"),
        ("--random-resized-crop 14x21", "--resize 40", "--resize 40 --crop 14x21"),
    ],
)
def test_a_size_of_ones_own_wins_over_any_that_like_would_repeat(imgs, reference, own, same):
    colout(f"collate imgs --pad {reference}")
    assert_same(*(collated(f"imgs --pad {x}")["images"] for x in (f"--like batch.pt {own}", same)))
