import numpy as np
import pytest
import tifffile
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as F

from tests.helpers import (
    as_json,
    assert_same,
    chw,
    collated,
    colout,
    load,
    noise,
    refused,
    save,
    unpadded,
)

IMAGENET = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@pytest.mark.parametrize(
    ("options", "mean", "std"),
    [
        ("--normalize imagenet", *IMAGENET),
        ("--normalize mnist", [0.1307], [0.3081]),
        ("--mean .1,.2,-.3 --std .5", [0.1, 0.2, -0.3], [0.5]),
        ("--dtype float32", [0.0], [1.0]),
    ],
)
def test_normalized_values_equal_torchvision(imgs, options, mean, std):
    for key, image in unpadded(collated(f"imgs --pad {options}")).items():
        expected = F.normalize(F.to_dtype(chw(imgs[key]), torch.float32, scale=True), mean, std)
        torch.testing.assert_close(image, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_is_the_rounded_float32_and_survives_a_hop(imgs, dtype):
    options = "imgs --pad-value -1.5 --normalize imagenet"
    colout(f"collate {options} --dtype {dtype}")
    assert_same(load("batch.pt")["images"], collated(options)["images"].to(getattr(torch, dtype)))
    assert_same(collated("batch.pt --pad-value -1.5")["images"], load("batch.pt")["images"])


def test_auto_measures_after_resizing_and_before_colout(imgs):
    before = collated("imgs --resize 16x16 --invert")["images"].double() / 255
    meta = collated("imgs --resize 16x16 --invert --normalize auto --p-row .5")["meta"]
    assert meta["mean"] == pytest.approx(before.mean((0, 2, 3)).tolist(), rel=1e-9)
    assert meta["std"] == pytest.approx(before.std((0, 2, 3), correction=0).tolist(), rel=1e-9)


@pytest.mark.parametrize("steps", ["--p-row .3", "--normalize auto", "--crop 12x24 --p-col .3"])
def test_a_resized_jpeg_goes_through_later_steps_like_its_pixels_in_a_png(steps):
    save("jpeg/a.jpg", noise(40, 50, 3))
    save("png/a.jpg", Image.open("jpeg/a.jpg"), format="PNG")  # One name gives one draw.
    found, expected = (collated(f"{name} --resize 20x24 {steps}") for name in ("jpeg", "png"))
    assert_same(found["images"], expected["images"])


def test_a_resized_jpeg_is_written_as_pillow_would_write_it():
    save("in/a.jpg", noise(40, 50, 3))
    colout("augment in --resize 20x24 --no-colout")
    resized = F.resize(F.pil_to_tensor(Image.open("in/a.jpg")), [20, 24])
    save("expected.jpg", F.to_pil_image(resized), quality=95)
    np.testing.assert_array_equal(Image.open("augmented/a.jpg"), Image.open("expected.jpg"))


@pytest.mark.parametrize("source", ["a.png", "a.png --channels gray"])
def test_three_values_turn_grey_into_rgb(source):
    grey = noise(9, 9)
    save("a.png", grey)
    expected = F.normalize(chw(grey).expand(3, -1, -1) / 255, *IMAGENET)
    torch.testing.assert_close(collated(f"{source} --normalize imagenet")["images"][0], expected)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
@pytest.mark.parametrize(
    ("options", "size"),
    [
        ("--resize 32x48", (32, 48)),
        ("--resize 64x", (64, 104)),
        ("--resize x512", (314, 512)),
        ("--resize 50", (50, 81)),
        ("--max-side 60", (36, 60)),
        ("--max-side 500", (75, 122)),
        ("--resize 300 --max-side 60", (36, 60)),
    ],
)
def test_resize_is_within_two_levels_of_torchvision(name, options, size):
    original = Image.open(save(name, noise(75, 122, 3)))
    image = collated(f"{name} {options}")["images"][0]
    for reference in (
        F.pil_to_tensor(F.resize(original, size)),
        F.resize(F.pil_to_tensor(original), size),
    ):
        torch.testing.assert_close(image, reference, rtol=0, atol=2)


def test_resize_keeps_sixteen_bits():
    pixels = noise(40, 50, dtype=np.uint16)
    save("a.png", pixels)
    image = collated("a.png --resize 17x23")["images"][0]
    assert image.dtype == torch.uint16
    torch.testing.assert_close(
        image.double(), F.resize(chw(pixels).double(), [17, 23]), rtol=0, atol=0.75
    )


def test_masks_are_resized_by_nearest_exact_and_nothing_else():
    mask = noise(41, 57)
    save("imgs/a.png", noise(41, 57, 3))
    save("masks/a.png", mask)
    batch = collated("imgs --masks masks --resize 30x19 --crop 20x10 --invert --normalize imagenet")
    expected = F.resize(chw(mask), [30, 19], InterpolationMode.NEAREST_EXACT)
    assert_same(batch["masks"], F.center_crop(expected, [20, 10]))


def test_crop_equals_torchvision(imgs):
    for key, image in unpadded(collated("imgs --crop 15x18")).items():
        assert_same(image, F.center_crop(chw(imgs[key]), [15, 18]))
    assert "smaller than --crop" in refused("collate imgs --crop 99x99")


def test_gray_equals_pillow_and_invert_mirrors_it(imgs):
    for key, image in unpadded(collated("imgs --pad --channels gray --invert")).items():
        assert_same(image, 255 - chw(Image.fromarray(imgs[key]).convert("L")))


def test_float_pixels_go_on_white_and_turn_grey_like_any_others():
    pixels = noise(2, 4, 9, 9) / 255
    np.save("a.npy", pixels)
    colour, alpha = torch.tensor(pixels).split(3, dim=1)
    expected = torch.lerp(torch.ones_like(colour), colour, alpha)
    torch.testing.assert_close(collated("a.npy --channels rgb")["images"], expected)
    grey = collated("a.npy --channels gray")["images"]
    torch.testing.assert_close(grey, F.rgb_to_grayscale(expected), rtol=0, atol=1e-3)


def test_pixels_on_white_are_rounded_to_the_nearest_level():
    pixels = noise(9, 9, 4)
    save("a.png", pixels)
    expected = 255 - (255 - pixels[..., :3]) * (pixels[..., 3:] / 255)
    assert_same(collated("a.png")["images"][0], chw(expected.round().astype(np.uint8)))


def test_an_added_alpha_is_opaque_at_sixteen_bits():
    save("a.png", noise(5, 5, dtype=np.uint16))
    assert (collated("a.png --channels rgba")["images"][0, 3] == 65535).all()


def test_small_images_of_one_shape_keep_their_own_depth():
    shallow, deep = noise(6, 6), noise(6, 6, dtype=np.uint16)
    save("imgs/a.png", shallow), save("imgs/b.png", deep)
    expected = torch.stack([chw(shallow.astype(np.uint16) * 257), chw(deep)])
    assert_same(collated("imgs")["images"], expected)


def test_invert_leaves_alpha():
    pixels = noise(5, 5, 4)
    save("a.png", pixels)
    expected = np.dstack([255 - pixels[..., :3], pixels[..., 3]])
    assert_same(collated("a.png --channels rgba --invert")["images"][0], chw(expected))


def test_grey_beside_colour_and_8_beside_16_bits():
    grey, colour = noise(6, 6, dtype=np.uint16), noise(6, 6, 3)
    save("imgs/a.png", grey)
    save("imgs/b.png", colour)
    expected = torch.stack([chw(grey).expand(3, -1, -1), chw(colour.astype(np.uint16) * 257)])
    assert_same(collated("imgs")["images"], expected)
    torch.testing.assert_close(collated("imgs --dtype float32")["images"], expected.float() / 65535)


@pytest.mark.parametrize(
    ("dtype", "centre"), [("int16", -500), ("float32", 1e6), ("float64", 1e12)]
)
def test_signed_and_float_pixels_keep_their_units(dtype, centre):
    values = (centre + noise(4, 1, 6, 6).astype(float)).astype(dtype)
    np.save("a.npy", values)
    images = collated(f"a.npy --mean {centre} --std 2")["images"]
    torch.testing.assert_close(images, torch.tensor((values.astype(float) - centre) / 2).float())
    assert abs(collated("a.npy --normalize auto")["images"].mean()) < 1e-3
    assert "meant for 0..1" in refused("collate a.npy --normalize mnist")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("big.npy --dtype float16", 1, "overflow float16"),
        ("big.npy --dtype uint8", 1, "uint8 cannot hold"),
        ("big.npy --invert", 1, "8- or 16-bit"),
        ("big.npy --normalize auto", 1, "std is 0"),
        ("imgs --pad --mean 0 --std 1e-6 --dtype float16", 1, "overflow float16"),
        ("imgs --pad --mean 0 --std 1e-60", 1, "overflow float32"),
        ("imgs --pad --mean 0 --std 0", 2, "above 0"),
        ("imgs --pad --mean 0,0 --std 1,1", 1, "3 channels"),
        ("imgs --pad-value -1", 2, "cannot hold"),
        ("imgs --pad-value .5", 2, "cannot hold"),
        ("imgs --pad-value nan --dtype float32", 2, "cannot hold"),
        ("imgs --pad-value 1e6 --dtype float16", 2, "cannot hold"),
        ("imgs --resize 99999x99999", 2, "--max-image-pixels"),
    ],
)
def test_wrong_values_are_refused_and_nothing_is_written(imgs, tmp_path, line, code, words):
    np.save("big.npy", np.full((2, 1, 5, 5), 1e6, np.float32))
    for output in ("", "--batch-size 1"):
        assert words in refused(f"collate {line} {output}", code=code)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["big.npy", "imgs"]


def test_pixels_in_unlike_units_do_not_mix():
    save("imgs/a.png", noise(5, 5))
    tifffile.imwrite("imgs/b.tif", np.zeros((5, 5), np.float32))
    assert "a.png is uint8 and b.tif is float32" in refused("collate imgs")


def test_unlike_numbers_of_bands_do_not_mix():
    save("imgs/a.png", noise(9, 9))
    tifffile.imwrite(
        "imgs/b.tif", noise(7, 9, 9), photometric="minisblack", planarconfig="separate"
    )
    assert "a.png and b.tif have 1 and 7 channels" in refused("collate imgs")


def test_normalizing_twice_is_refused(imgs):
    assert as_json("augment imgs --normalize imagenet")["kind"] == "shards"
    colout("collate --pad")
    assert "already normalized" in refused("collate batch.pt --pad --normalize auto -o again.pt")
    assert "do not fit" in refused("augment imgs --normalize auto --format png -o x", code=2)


@pytest.mark.parametrize("size", [(1, 1), (7, 1), (1, 7), (90, 1)])
@pytest.mark.parametrize("shape", [(30, 40, 3), (30, 40), (1, 40), (30, 1)])
def test_resizing_to_a_single_line_equals_pillow(size, shape):
    original = Image.open(save("a.png", noise(*shape)))
    expected = chw(original.resize(size[::-1], Image.Resampling.BILINEAR))
    line = "a.png --resize {}x{}".format(*size)
    torch.testing.assert_close(collated(line)["images"][0], expected, rtol=0, atol=2)
    deep = collated(f"{line} --dtype uint16")["images"][0].float() / 257
    torch.testing.assert_close(deep, expected.float(), rtol=0, atol=2)


def test_a_mean_in_other_units_than_the_pixels_is_refused(imgs):
    raw = "--pad --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375"
    colout("collate imgs --pad --dtype float32 -o scaled.pt")
    for source in ("imgs", "scaled.pt"):
        message = refused(f"collate {source} {raw}")
        assert "--mean 0.485,0.456,0.406 --std 0.229,0.224,0.225" in message
    assert "--mean 0 --std 1" in refused("collate imgs --pad --mean 0 --std 255")
    assert "--mean 0.5 --std 0.2" in refused("collate imgs --pad --mean 0.5 --std 51")
    assert "divide by 255: --mean 0.4 " in refused("collate imgs --pad --mean 102 --std 1")
    assert "by 65535: --mean 0.4 --std 0.2" in refused(
        "collate imgs --pad --mean 26214 --std 13107"
    )


def test_black_floats_show_no_units_and_take_any_mean():
    np.save("a.npy", np.zeros((2, 1, 5, 5), np.float32))
    assert (collated("a.npy --mean 120 --std 60")["images"] == -2).all()


@pytest.mark.parametrize("dtype", [torch.float32, torch.int16])
def test_pixels_that_are_not_scaled_take_a_mean_in_their_own_units(dtype):
    images = torch.tensor(noise(5, 1, 8, 8)).to(dtype)
    torch.save(images, "a.pt")
    torch.testing.assert_close(collated("a.pt --mean 120 --std 60")["images"], (images - 120) / 60)
