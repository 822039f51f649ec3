from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli import BatchLoader
from colout_cli.ops.draws import Draws
from colout_cli.options.batching import Batching
from colout_cli.pipeline.grouping import group_into_batches
from tests.helpers import (
    as_json,
    assert_same,
    chw,
    collated,
    colout,
    load_all,
    make_images,
    noise,
    refused,
    save,
    unpadded,
    write,
)


@pytest.mark.parametrize(("side", "lead"), [("end", 0), ("start", 1), ("center", 0.5)])
def test_samples_come_back_exactly_and_the_rest_is_padding(imgs, side, lead):
    batch = collated(f"imgs --pad-side {side} --pad-value 7 --pad-multiple 32 --pad-mask")
    assert_same(unpadded(batch), {key: chw(pixels) for key, pixels in imgs.items()})
    size = torch.tensor(batch["images"].shape[2:])
    assert_same(size, (batch["sizes"].amax(0) + 31) // 32 * 32)
    assert_same(batch["offsets"], ((size - batch["sizes"]) * lead).long())
    assert not any(part.any() for part in unpadded(batch, "pad_mask").values())
    assert_same((~batch["pad_mask"]).sum((1, 2)), batch["sizes"].prod(1))
    assert (batch["images"].permute(0, 2, 3, 1)[batch["pad_mask"]] == 7).all()
    assert batch["meta"]["padding"]["share"] == pytest.approx(batch["pad_mask"].double().mean())


def test_the_pad_value_is_not_normalized(imgs):
    batch = collated("imgs --normalize imagenet --pad-mask")
    assert (batch["images"].permute(0, 2, 3, 1)[batch["pad_mask"]] == 0).all()


def test_unequal_sizes_name_two_and_the_fix(imgs):
    message = refused("collate imgs")
    assert all(word in message for word in ("cat/000.png", "cat/002.png", "--pad"))


@pytest.mark.parametrize(("side", "left"), [("end", 0), ("start", 10), ("center", 5)])
def test_truncate(side, left):
    pixels = noise(8, 30)
    save("imgs/a.png", pixels)
    save("masks/a.png", pixels)
    batch = collated(f"imgs --masks masks --pad-to 10x20 --truncate {side}")
    assert batch["images"].shape == (1, 1, 10, 20)
    assert_same(unpadded(batch)["a.png"], chw(pixels[:, left : left + 20]))
    assert_same(unpadded(batch, "masks")["a.png"], chw(pixels[:, left : left + 20])[0])
    save("tall.png", pixels.T)
    tall = collated(f"tall.png --pad-to 20x8 --truncate {side}")
    assert_same(tall["images"][0], chw(pixels.T[left : left + 20]))


def test_larger_images_and_texts_are_not_cut_silently():
    save("imgs/a.png", noise(8, 30))
    assert collated("imgs --pad-to x40")["images"].shape == (1, 1, 8, 40)
    assert "--truncate" in refused("collate imgs --pad-to x20")
    write("imgs/a.txt", "words")
    assert "never truncated" in refused("collate imgs --pad-to x20 --truncate end")


@given(
    st.lists(st.tuples(st.integers(1, 30), st.integers(1, 30)), min_size=1, max_size=80),
    st.none() | st.integers(1, 20),
    st.none() | st.integers(900, 9000),
    st.sampled_from(["input", "shuffle", "bucket"]),
)
def test_groups_hold_every_sample_once_within_their_bounds(sizes, batch_size, max_pixels, order):
    sizes, names = np.array(sizes), [str(n) for n in range(len(sizes))]
    groups = group_into_batches(sizes, names, Batching(batch_size, max_pixels), order, Draws(0))
    flat = np.concatenate(groups).tolist()
    assert (flat if order == "input" else sorted(flat)) == list(range(len(sizes)))
    for positions in groups:
        assert len(positions) <= (batch_size or len(sizes))
        assert len(positions) * sizes[positions].max(axis=0).prod() <= (max_pixels or np.inf)
    if batch_size and not max_pixels:
        assert all(len(positions) == batch_size for positions in groups[:-1])


def test_buckets_waste_little_and_the_summary_foretells_it():
    make_images("imgs", 200)
    plain = as_json("collate imgs --pad --batch-size 8 --order input --dry-run")
    bucketed = as_json("collate imgs --pad --batch-size 8")
    assert bucketed["order"] == "bucket" and bucketed["padding"] < plain["padding"] / 2
    assert plain["bucketed_padding"] == bucketed["padding"]
    batches = load_all("batches")
    real = sum(batch["sizes"].prod(1).sum() for batch in batches)
    assert 1 - real / sum(b["images"][:, 0].numel() for b in batches) == pytest.approx(
        bucketed["padding"]
    )
    assert bucketed["shapes"] == [list(batch["images"].shape) for batch in batches]


def test_buckets_mix_classes_and_follow_the_seed():
    make_images("imgs", 64, (5, 5))
    colout("collate imgs --batch-size 16 -o a")
    colout("collate imgs --batch-size 16 -o b --seed 1")
    assert all(set(batch["labels"].tolist()) == {0, 1} for batch in load_all("a"))
    assert load_all("a")[0]["keys"] != load_all("b")[0]["keys"]


def test_one_batch_is_in_input_order(imgs):
    assert collated("imgs --pad")["keys"] == list(imgs)
    assert as_json("collate imgs --pad --batch-size 50")["order"] == "input"


def test_widest_first_and_drop_last(imgs):
    summary = as_json("collate imgs --pad --batch-size 5 --widest-first --drop-last")
    assert (summary["samples"], summary["dropped"]) == (10, 2)
    widths = [batch["sizes"][:, 1].tolist() for batch in load_all("batches")]
    assert [len(each) for each in widths] == [5, 5]
    assert all(each == sorted(each, reverse=True) for each in widths)
    assert "leaves nothing" in refused("collate imgs --pad --batch-size 50 --drop-last -o x")
    assert "--max-pixels" in refused("collate imgs --pad --max-pixels 100 -o x")


def test_shards_are_bounded_in_bytes(imgs, monkeypatch):
    monkeypatch.setattr("colout_cli.pipeline.plan.SHARD_BYTES", 30_000)
    colout("augment imgs --format pt")
    sizes = [sum(image.nbytes for image in shard["images"]) for shard in load_all("augmented")]
    assert len(sizes) > 2 and max(sizes) <= 30_000


def test_a_batch_must_fit_on_the_disk_and_for_the_loader_in_memory(imgs):
    assert "its disk has" in refused("collate imgs --pad-to 900000x900000")
    assert not Path("batch.pt").exists()
    with pytest.raises(ValueError, match="usable memory"):
        BatchLoader("imgs", 12, pad_to="900000x900000")
