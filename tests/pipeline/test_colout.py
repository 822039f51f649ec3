import shutil

import numpy as np
import pytest
import torch

from tests.helpers import (
    assert_same,
    collated,
    colout,
    coordinates,
    load_all,
    make_images,
    refused,
    save,
    unpadded,
)


@pytest.mark.parametrize(("height", "width", "kept"), [(28, 40, (23, 28)), (224, 90, (190, 63))])
def test_output_is_an_ordered_subset_of_the_exact_size(height, width, kept):
    pixels = coordinates(height, width)
    save("a.png", pixels)
    for image in collated("a.png --p-col 0.3 --copies 3")["images"].numpy():
        rows, columns = image[0, :, 0].astype(int), image[1, 0].astype(int)
        assert image.shape[1:] == kept
        assert (np.diff(rows) > 0).all() and (np.diff(columns) > 0).all()
        np.testing.assert_array_equal(image.transpose(1, 2, 0), pixels[np.ix_(rows, columns)])


@pytest.mark.parametrize("over", ["copies", "keys"])
def test_every_line_is_kept_equally_often_and_independently(over):
    draws, pixels = 8000, coordinates(20, 20)
    np.save("a.npy", np.stack([pixels] * (draws if over == "keys" else 1)))
    images = collated(f"a.npy --p-row .25 --p-col .25 --copies {draws if over == 'copies' else 1}")
    kept = np.zeros((draws, 40))
    np.put_along_axis(kept, images["images"][:, 0, :, 0].long().numpy(), 1, axis=1)
    np.put_along_axis(kept, images["images"][:, 1, 0].long().numpy() + 20, 1, axis=1)
    assert abs(kept.mean(axis=0) - 0.75).max() < 0.02  # four standard errors
    assert abs(np.corrcoef(kept.T)[:20, 20:]).max() < 0.05


def test_p_of_one_keeps_a_line(imgs):
    assert collated("imgs --p-row 1 --p-col 1")["images"].shape == (12, 3, 1, 1)


@pytest.mark.parametrize(
    "how",
    [
        "--batch-size 5 --workers 1",
        "--batch-size 5 --workers 2",
        "--batch-size 1 --order shuffle",
        "--batch-size 7 --workers 8 --order input --widest-first --pad-side center",
        "--max-pixels 20000",
    ],
)
def test_draws_ignore_workers_batch_size_and_order(imgs, how):
    options = "imgs --p-row .2 --seed 3 --copies 2 --pad"
    colout(f"collate {options} {how}")
    assert_same(unpadded(load_all("batches")), unpadded(collated(options)))


def test_draws_follow_the_seed_and_key_alone(imgs):
    before = unpadded(collated("imgs --p-row .3 --pad"))
    shutil.move("imgs", "moved")
    save("moved/cat/!first.png")
    after = unpadded(collated("moved --p-row .3 --pad"))
    other = unpadded(collated("moved --p-row .3 --pad --seed 1"))
    assert all(torch.equal(before[key], after[key]) for key in before)
    assert not any(torch.equal(before[key], other[key]) for key in before)


@pytest.mark.parametrize(
    "options",
    [
        "--p-row .15 --normalize imagenet",
        "--p-col .4 --copies 2 --dtype bfloat16 --normalize auto",
        "--p-row .1 --resize 32x --channels gray --invert",
        "--p-row .1 --channels rgba --resize 30x30",
    ],
)
def test_one_step_equals_two(imgs, options):
    colout(f"augment imgs --format pt --shard-size 5 {options}")
    colout("collate --pad --batch-size 4 -o two")
    colout(f"collate imgs --pad --batch-size 4 -o one {options}")
    assert_same(load_all("one"), load_all("two"))


def test_lossless_images_hold_the_same_pixels_as_tensors(imgs):
    colout("augment imgs")
    assert_same(collated("augmented --pad")["images"], collated("imgs --pad --p-row .15")["images"])


def test_per_batch_shares_one_draw():
    np.save("a.npy", np.stack([coordinates(30, 30)] * 8))
    colout("collate a.npy --p-row .3 --per batch --batch-size 4")
    first, second = (batch["images"] for batch in load_all("batches"))
    assert (first == first[0]).all() and (second == second[0]).all()
    assert not torch.equal(first, second)


def test_per_batch_needs_equal_sizes(imgs):
    assert "--per batch needs equal sizes" in refused("collate imgs --p-row .3 --per batch --pad")


def test_colout_runs_by_default_in_augment_alone():
    make_images("imgs", 2, (20, 20))
    colout("augment imgs -o cut")
    colout("augment imgs -o whole --no-colout")
    colout("augment imgs -o alike --like cut")
    sizes = {name: collated(name)["images"].shape[-1] for name in ("imgs", "cut", "whole", "alike")}
    assert sizes == {"imgs": 20, "cut": 17, "whole": 20, "alike": 20}
