import json
from pathlib import Path

import pytest
import torch

from tests.helpers import assert_same, collated, colout, cut_short, noise, refused, save, write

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


def test_sizes_are_compared_by_meaning_and_replaced_in_their_place(other):
    colout("collate imgs --resize 40x40 --crop 32x32")
    colout("augment other --resize 40X40 --max-side 500 --crop 32 --no-colout -o prepared")
    assert_same(
        collated("prepared --like batch.pt")["images"], collated("other --like batch.pt")["images"]
    )
    colout("augment imgs --crop 20x20")
    colout("collate --resize 10x10 -o small.pt")
    assert collated("other --like small.pt --resize 15x15")["images"].shape[2:] == (15, 15)


def test_an_image_folder_passes_on_its_channels(imgs):
    colout("augment imgs")
    save("grey.png", noise(5, 5))
    assert collated("grey.png --like augmented")["images"].shape[1] == 3


def test_normalized_sources_keep_their_channels_and_must_match(imgs):
    colout("augment imgs --channels gray --normalize imagenet")
    assert_same(
        collated("augmented --pad --like augmented")["images"],
        collated("augmented --pad")["images"],
    )
    assert "cannot become gray" in refused("collate --pad --channels gray")
    colout("collate imgs --pad --dtype float32")
    assert "already normalized" in refused("collate --pad --like batch.pt -o x.pt")


def test_a_source_that_was_cropped_further_is_too_small(imgs):
    colout("augment imgs --no-colout --crop 20 -o large")
    colout("augment large --no-colout --crop 16 -o small")
    assert "--crop 20x20" in refused("collate small --like large")


def test_classes_that_were_prepared_one_by_one_are_not_prepared_again(imgs):
    for source, output in (("imgs", "ref"), ("imgs/cat", "set/cat"), ("imgs/dog", "set/dog")):
        colout(f"augment {source} -o {output} --no-colout {SHAPING}")
    assert_same(collated("set --like ref")["images"], collated("ref")["images"])


def test_a_source_whose_parts_need_other_steps_is_refused(imgs):
    colout("augment imgs -o set/train --no-colout --resize 24 --crop 20")
    colout("augment imgs -o set/val --no-colout")
    assert "train/cat/000.png and val/cat/000.png" in refused("augment set --like set/train")
    save("set/train/dog/added.png", noise(40, 48, 3))
    assert "dog/added.png" in refused("collate set/train --like set/train --pad")


def test_a_recorded_mean_is_repeated_whatever_its_units(other):
    torch.save(torch.tensor(noise(5, 3, 8, 8)).float(), "raw.pt")
    colout("collate raw.pt --mean 120 --std 60")
    assert collated("other/dog --like batch.pt")["meta"]["mean"] == [120.0] * 3


def test_a_source_that_is_already_cropped_gets_the_size_of_training(other):
    colout("collate imgs --resize 40x40 --crop 32x32")
    colout("augment other --crop 32x32 --no-colout -o cropped")
    expected = collated("cropped --resize 40x40 --crop 32x32")["images"]
    assert_same(collated("cropped --like batch.pt")["images"], expected)


@pytest.mark.parametrize("step", [{"step": "blur"}, {"step": "resize", "size": "9", "fit": "box"}])
def test_a_step_that_is_not_known_is_refused(other, step):
    colout("augment imgs")
    manifest = json.loads(Path("augmented/colout.json").read_text())
    write("augmented/colout.json", json.dumps(manifest | {"steps": [step]}))
    colout("collate other")
    for line in ("other --like augmented", "augmented --like batch.pt"):
        message = refused(f"collate {line} -o new.pt")
        assert f"`{step['step']}`" in message and "does not know" in message


@pytest.mark.parametrize(
    ("earlier", "prepared", "own", "size"),
    [
        ("--resize 40x40", "--resize 40x40 --crop 32 --no-colout", "", (40, 40)),
        ("--resize 40x40", "--resize 40x40", "", (34, 34)),
        ("--resize 40x40", "--resize 40x40", "--resize 40x40", (40, 40)),
        ("--crop 16", "--no-colout", "--resize 20x20", (16, 16)),
    ],
)
def test_the_size_follows_from_both_histories_and_the_options(other, earlier, prepared, own, size):
    colout(f"collate imgs {earlier}")
    colout(f"augment other {prepared}")
    assert collated(f"augmented --like batch.pt {own}")["images"].shape[2:] == size


def test_a_later_hop_can_undo_the_inversion_and_channels_of_an_earlier_one(other):
    colout("augment imgs --invert --channels gray")
    colout("collate --pad --invert --channels rgb")
    assert_same(collated("other --like batch.pt")["images"], collated("other")["images"])


def test_an_unfinished_output_is_no_model(other):
    cut_short("imgs/dog/011.png")
    assert "011.png" in refused("augment imgs --shard-size 4")
    assert "unfinished" in refused("collate other --like augmented")


def test_ids_and_missing_labels_stay_as_they_are_under_named_classes(imgs):
    colout("collate imgs --pad")
    torch.save((torch.tensor(noise(3, 3, 8, 8)), torch.tensor([1, -1, 0])), "ids.pt")
    batch = collated("ids.pt --like batch.pt")
    assert (batch["labels"].tolist(), batch["meta"]["classes"]) == ([1, -1, 0], ["cat", "dog"])
