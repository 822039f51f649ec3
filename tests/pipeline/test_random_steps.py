"""Random crops and flips, against torchvision."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from colout_cli import BatchLoader
from colout_cli.ops.draws import Draws
from colout_cli.readers.images import ImageReader
from colout_cli.samples.table import Samples
from colout_cli.steps.random_resized_crop import RandomResizedCrop
from tests.helpers import (
    as_json,
    assert_same,
    chw,
    collated,
    colout,
    coordinates,
    load,
    load_all,
    make_images,
    noise,
    refused,
    save,
    tree,
    unpadded,
)

EXACT = v2.InterpolationMode.NEAREST_EXACT


def parts(keys, size, scale=(0.08, 1.0)):
    """The top, left, height and width that each key draws in an image of this size."""
    step = RandomResizedCrop("9x9", scale=list(scale), seed=0)
    return step.draw(Draws(0), Samples.of(ImageReader(), keys), np.tile(size, (len(keys), 1)))


def largest_gap(one, other):
    """The Kolmogorov-Smirnov distance of two samples."""
    values = np.union1d(one, other)
    shares = (np.sort(each).searchsorted(values, "right") / len(each) for each in (one, other))
    return np.abs(np.subtract(*shares)).max()


@pytest.mark.parametrize(
    ("size", "scale"),
    [((375, 500), (0.08, 1)), ((40, 400), (0.08, 1)), ((300, 90), (0.5, 1)), ((8, 9), (0.3, 0.6))],
)
def test_parts_are_distributed_as_torchvisions(size, scale):
    torch.manual_seed(0)
    transform, image = v2.RandomResizedCrop(9, scale), torch.empty(1, *size)
    theirs = np.array([list(transform.make_params([image]).values()) for _ in range(3000)])
    ours = parts(list(map(str, range(20_000))), size, scale)
    for measure in (*(lambda p, at=at: p[:, at] for at in range(4)), lambda p: p[:, 2] / p[:, 3]):
        assert largest_gap(measure(ours), measure(theirs)) < 0.04


@given(st.integers(1, 3000), st.integers(1, 3000), st.floats(1e-6, 1))
def test_a_part_lies_inside_its_image(height, width, least):
    found = parts(list("abcdefgh"), (height, width), (least, 1))
    assert (found[:, :2] >= 0).all() and (found[:, 2:] >= 1).all()
    assert (found[:, :2] + found[:, 2:] <= (height, width)).all()


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize(
    ("suffix", "size"), [("png", (20, 30)), ("png", (90, 70)), ("jpg", (99, 80))]
)
def test_a_resized_crop_has_torchvisions_pixels_and_its_mask_follows(interpolation, suffix, size):
    for number in range(4):
        save(f"imgs/{number}.{suffix}", noise(*size, 3, seed=number))
        save(f"masks/{number}.png", noise(*size, seed=number) % 7)
    batch = collated(
        f"imgs --masks masks --random-resized-crop 24x32 --interpolation {interpolation}"
    )
    mode = EXACT if interpolation == "nearest" else v2.InterpolationMode(interpolation)
    for at, part in enumerate(parts(batch["keys"], size).tolist()):
        image, mask = (
            chw(np.array(Image.open(path))) for path in (f"imgs/{at}.{suffix}", f"masks/{at}.png")
        )
        assert_same(batch["images"][at], F.resized_crop(image, *part, [24, 32], mode))
        assert_same(batch["masks"][at], F.resized_crop(mask, *part, [24, 32], EXACT)[0])


@pytest.mark.parametrize("size", [(6, 7), (70, 71)])
def test_random_crops_and_flips_are_uniform_and_independent(size):
    np.save("a.npy", np.tile(coordinates(*size), (2400, 1, 1, 1)))
    height, width = size[0] - 2, size[1] - 3
    images = collated(f"a.npy --layout NHWC --random-crop {height}x{width} --flip")["images"]
    whole, counts = chw(coordinates(*size)), np.zeros((3, 4, 2))
    for image in images:
        top, left, is_mirrored = image[0].min(), image[1].min(), image[1, 0, 0] > image[1, 0, 1]
        expected = F.crop(whole, int(top), int(left), height, width)
        assert image.equal(F.horizontal_flip(expected) if is_mirrored else expected)
        counts[top, left, int(is_mirrored)] += 1
    assert ((counts - 100) ** 2 / 100).sum() < 50  # Chi-squared, with 23 degrees of freedom.


@pytest.mark.parametrize("crop", ["--random-crop 16x18", "--random-resized-crop 16x18"])
def test_draws_depend_on_the_key_alone_and_come_before_colout(imgs, crop):
    line = f"{crop} --flip --seed 3"
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0] % 5)
    whole = collated(f"imgs {line} --masks masks --p-row .25")
    colout(f"augment imgs {line} --masks masks --no-colout --format pt --shard-size 5")
    in_two_runs = collated("augmented --p-row .25 --seed 3")
    assert_same(*([each["images"], each["masks"]] for each in (whole, in_two_runs)))

    Path("imgs/cat/000.png").unlink()
    colout(f"augment imgs {line} --p-row .25 --no-masks -o pictures")
    colout(f"collate imgs {line} --p-row .25 --batch-size 3 --workers 1")
    for key, image in unpadded(load_all("batches")).items():
        assert_same(
            [image, chw(np.array(Image.open(f"pictures/{key}")))], [unpadded(whole)[key]] * 2
        )
    assert not whole["images"][1:].equal(collated(f"imgs {crop} --flip --p-row .25")["images"])


def test_the_loader_starts_as_collate_does_and_then_draws_anew(imgs):
    batch = collated("imgs --random-resized-crop 16 --crop-scale .3,.9 --flip --normalize clip")
    options = {"random_resized_crop": 16, "crop_scale": (0.3, 0.9), "flip": True}
    loader = BatchLoader("imgs", normalize="clip", **options)
    [first], [second] = loader, loader
    assert_same(first["images"], batch["images"])
    assert (first["images"] != second["images"]).flatten(1).any(1).sum() > 9


def test_a_second_flip_does_not_undo_the_first():
    np.save("a.npy", np.tile(np.uint8([[0, 1], [0, 1]]), (400, 1, 1, 1)))
    colout("augment a.npy --layout NCHW --flip --no-colout")
    assert 150 < collated("augmented --flip")["images"][:, 0, 0, 0].sum() < 250


@pytest.mark.parametrize(
    ("line", "usual"),
    [
        ("--random-crop 16x18 --flip", [v2.CenterCrop((16, 18))]),
        ("--random-resized-crop 28 --flip", [v2.Resize(32), v2.CenterCrop(28)]),
        (
            "--random-resized-crop 28 --interpolation bicubic",
            [v2.Resize(32, v2.InterpolationMode.BICUBIC), v2.CenterCrop(28)],
        ),
    ],
)
def test_validation_data_gets_the_middle_by_every_route(line, usual):
    make_images("set/train", 6)
    expected = {k: v2.Compose(usual)(chw(v)) for k, v in make_images("set/val", 4).items()}
    assert "Only the train split gets random" in colout(f"augment set {line}").stdout
    colout(f"collate set/train {line} --p-row .2 -o train.pt")
    for source in ("set/val --like train.pt", "augmented/val", "augmented/val --like augmented"):
        assert_same(unpadded(collated(source)), expected)
    chosen = collated(f"set --split val {line} --p-row .2 --copies 2")
    assert_same(list(chosen["images"]), list(expected.values()))
    assert "Only the train split gets random" in colout(f"preview set {line}").stdout
    assert "split gets copies" in colout("collate set --split val --pad --copies 2").stdout


def test_a_preview_marks_what_a_resized_crop_leaves_out():
    save("a.png", np.zeros((168, 200, 3), np.uint8))
    colout("preview a.png --random-resized-crop 20")
    [(_, _, height, width)] = parts(["a.png"], (168, 200))
    is_marked = (np.array(Image.open("preview.png").convert("RGB")) == (178, 31, 59)).all(axis=2)
    assert is_marked.sum() == 168 * 200 - height * width > 0


def test_the_loader_says_that_it_spares_another_split():
    make_images("set/train", 2)
    images = make_images("set/val", 4)
    with pytest.warns(UserWarning, match="Only the train split gets flip"):
        loader = BatchLoader("set", split="val", flip=True, pad_to="60x60", truncate="end")
    assert_same(
        unpadded(list(loader)), {f"val/{k}": chw(v)[:, :60, :60] for k, v in images.items()}
    )


def test_validation_images_keep_their_aspect_under_an_oblong_crop():
    wide, tall = noise(40, 200, 3), noise(100, 32, 3)
    save("imgs/a.png", wide), save("imgs/b.png", tall)
    colout("collate imgs --random-resized-crop 14x56")
    resized = F.resize(chw(wide), [16, 80]), F.resize(chw(tall), [200, 64])
    colout("collate imgs --like batch.pt -o val.pt")
    assert_same(list(load("val.pt")["images"]), [F.center_crop(x, [14, 56]) for x in resized])
    assert_same(collated("imgs --like val.pt")["images"], load("val.pt")["images"])


def test_a_random_step_of_ones_own_wins_over_like_and_auto_measures_the_middle(imgs):
    colout("collate imgs --random-crop 16")
    assert_same(
        collated("imgs --like batch.pt --random-crop 16")["images"], load("batch.pt")["images"]
    )
    means = [
        as_json(f"collate imgs --{c} 16 --normalize auto -o {c}.pt")["mean"]
        for c in ("crop", "random-crop")
    ]
    assert means[0] == means[1]


def test_copies_differ_and_the_usual_values_mean_the_same_output(imgs):
    line = "augment imgs --random-resized-crop 16 --no-colout --copies 2"
    assert not as_json(line)["notes"]
    assert len(set(tree("augmented").values())) == 2 * len(imgs) + 1
    assert as_json(f"{line} --crop-scale .08,1 --interpolation bilinear")["status"] == "up to date"
    assert "--flip was not set" in refused(f"{line} --flip")


@pytest.mark.parametrize(
    ("line", "words", "code"),
    [
        ("--random-crop 500", "smaller than --random-crop 500x500", 1),
        ("--crop-scale .5,1", "needs --random-resized-crop", 2),
        ("--random-resized-crop 8x", "lacks a side", 2),
        ("--random-resized-crop 20000", "past 250,000,000 pixels", 2),
        *(
            (f"--random-resized-crop 8 --crop-scale {scale}", "the smaller first", 2)
            for scale in ("0,1", ".9,.5", ".5", ".5,2", "nan,1")
        ),
    ],
)
def test_what_cannot_be_done_is_refused(imgs, line, words, code):
    assert words in refused(f"collate imgs {line}", code=code)
