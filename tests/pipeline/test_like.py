import pytest
import torch

from tests.helpers import assert_same, collated, colout, noise, refused, save

SHAPING = "--resize 24 --crop 20x20 --channels gray --invert"


@pytest.fixture
def other(imgs):
    save("other/dog/a.png", noise(50, 60, 3))


def test_like_reuses_every_hop_but_not_colout(other):
    colout(f"augment imgs {SHAPING}")
    colout("collate --normalize auto --dtype float16 --batch-size 4")
    batch = collated("other --like batches")
    [mean], [std] = batch["meta"]["mean"], batch["meta"]["std"]
    assert [mean] == collated("augmented --normalize auto")["meta"]["mean"]
    expected = collated(f"other {SHAPING} --mean {mean!r} --std {std!r} --dtype float16")
    assert_same(batch["images"], expected["images"])
    assert batch["labels"].tolist() == [1] and batch["meta"]["classes"] == ["cat", "dog"]


def test_like_does_not_repeat_what_the_source_went_through(other):
    colout(f"augment imgs {SHAPING}")
    colout("collate --normalize mnist")
    colout("augment other --like augmented -o prepared")
    once, twice = collated("other --like batch.pt"), collated("prepared --like batch.pt")
    assert_same(twice["images"], once["images"])
    assert twice["labels"].tolist() == [1]


def test_explicit_options_win(other):
    colout("collate imgs --resize 24x24 --normalize imagenet")
    batch = collated(
        "other --like batch.pt --resize 10x12 --dtype bfloat16 --mean 0 --std 2 --p-row .5"
    )
    assert (batch["images"].shape, batch["images"].dtype) == ((1, 3, 5, 10), torch.bfloat16)
    assert batch["meta"]["std"] == [2.0] * 3


def test_grey_validation_images_get_the_channels_of_training(imgs):
    colout("collate imgs --pad")
    save("grey/cat/a.png", noise(5, 5))
    assert collated("grey --like batch.pt")["images"].shape == (1, 3, 5, 5)


def test_an_unknown_class_or_a_plain_folder_is_an_error(other):
    colout("augment imgs")
    save("other/eel/a.png")
    assert "eel" in refused("collate other --pad --like augmented")
    assert "no record" in refused("collate other --pad --like imgs")
