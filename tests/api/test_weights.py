"""`balance=` and `weights=`."""

from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli import BatchLoader, open_dataset
from tests.helpers import assert_same, keys_of, noise, write


@pytest.fixture
def skewed():
    """Classes of 80, 15 and 4 samples."""
    labels = torch.tensor([0] * 80 + [1] * 15 + [2] * 4)
    torch.save((torch.tensor(noise(99, 1, 12, 12)), labels), "a.pt")


def test_each_epoch_has_equal_classes_and_epochs_reach_every_sample(skewed):
    loader, seen = BatchLoader("a.pt", 10, balance=True), Counter()
    for _ in range(30):
        batches = list(loader)
        assert len(batches) == len(loader) == 10
        assert torch.cat([batch["labels"] for batch in batches]).bincount().tolist() == [33] * 3
        assert len(set(keys_of(batches))) == 33 + 15 + 4  # None comes twice without need.
        assert np.mean([len(batch["labels"].unique()) for batch in batches]) > 2.5
        seen.update(keys_of(batches))
    assert len(seen) == 99


@given(st.lists(st.sampled_from([0, 1e-9, 0.1, 1, 3, 50]), min_size=2, max_size=30).filter(any))
def test_a_sample_comes_as_often_as_its_weight_says_to_within_one(weights):
    np.save(name := f"{len(weights)}.npy", noise(len(weights), 1, 4, 4))
    counts = Counter(keys_of(BatchLoader(name, 7, weights=weights, layout="NCHW", workers=0)))
    found = np.array([counts[f"{name}#{row}"] for row in range(len(weights))])
    due = np.divide(weights, sum(weights)) * len(weights)
    assert found.sum() == len(weights) and (np.abs(found - due) < 1 + 1e-9).all()
    assert not found[due == 0].any()


def test_the_rounding_is_fair_over_many_epochs():
    np.save("a.npy", noise(4, 1, 4, 4))
    loader = BatchLoader("a.npy", weights=torch.tensor([1, 2, 3, 14]), layout="NCHW", workers=0)
    counts = Counter(key for _ in range(400) for key in keys_of(loader))
    assert np.allclose(
        [counts[f"a.npy#{row}"] / 400 for row in range(4)], [0.2, 0.4, 0.6, 2.8], atol=0.08
    )


@pytest.mark.parametrize("options", [{"p_row": 0.5}, {"random_resized_crop": 9, "copies": 2}])
def test_a_sample_that_comes_twice_is_cut_differently(skewed, options):
    [batch] = BatchLoader("a.pt", balance=True, **options)
    assert len(set(batch["keys"])) < len(batch["keys"])
    assert len(batch["images"].unique(dim=0)) >= len(batch["keys"]) - 2  # Small crops can agree.


def test_ranks_share_one_seeded_draw_and_resume_it(skewed):
    def loader(**more):
        return BatchLoader("a.pt", 9, **{"balance": True, "p_row": 0.3, **more})

    whole = Counter(keys_of(loader()))
    assert sum((Counter(keys_of(loader(rank=n, world_size=2))) for n in (0, 1)), Counter()) == whole
    assert Counter(keys_of(loader(seed=1))) != whole

    broken, resumed = loader(), loader()
    broken.set_epoch(3)
    batches = iter(broken)
    next(batches)
    resumed.load_state_dict(state := broken.state_dict())
    assert_same(list(resumed), list(batches))
    for other in ({"balance": False}, {"balance": False, "weights": np.arange(99)}):
        with pytest.raises(ValueError, match="other settings"):
            loader(**other).load_state_dict(state)


@pytest.mark.filterwarnings("ignore:.*left out")
def test_unequal_images_and_unreadable_ones(imgs):
    write("imgs/cat/empty.png", b"")
    loader = BatchLoader("imgs", max_pixels=25_000, pad=True, balance=True, skip_bad=True)
    for _ in range(3):
        assert sorted(keys_of(loader)) == list(imgs)
    dogs = BatchLoader("imgs", pad=True, weights=loader.targets, skip_bad=True)
    assert set(keys_of(dogs)) == {key for key in imgs if key.startswith("dog")}


def test_repeats_do_not_fill_a_batch_and_unequal_sizes_are_refused_at_once():
    sizes = [(20 + n % 30, 20 + n // 30) for n in range(200)]
    pairs = [(torch.zeros(1, *size, dtype=torch.uint8), int(size == (20, 20))) for size in sizes]
    torch.save(pairs, "a.pt")
    for batch in BatchLoader("a.pt", 20, balance=True, pad=True):
        assert 0 < batch["labels"].sum() < 20
    torch.save([(torch.zeros(1, 8 + n % 2, 8), n % 2) for n in range(16)], "b.pt")
    with pytest.raises(ValueError, match="Sizes differ"):
        BatchLoader("b.pt", 4, balance=True, order="bucket")


def test_weights_are_in_the_order_of_the_targets(imgs):
    weights = torch.tensor([0.0, 1.0])[open_dataset("imgs").targets]
    assert Counter(keys_of(BatchLoader("imgs", 4, pad=True, weights=weights))) == {
        key: 2 for key in imgs if key.startswith("dog")
    }


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": [1, 2]}, "each of the 12 samples"),
        ({"weights": [1] * 11 + [-1]}, r"got -1.0 for dog/011\.png"),
        ({"weights": [np.nan] * 12}, "finite"),
        ({"weights": [0] * 12}, "above 0"),
        ({"weights": "many"}, "sequence of numbers"),
        ({"weights": [1] * 12, "balance": True}, "not both"),
        ({"balance": "yes"}, "True or False"),
        ({"balance": True, "folders": "plain"}, "has no labels"),
    ],
)
def test_wrong_weights_are_refused(imgs, options, words):
    with pytest.raises(ValueError, match=words):
        BatchLoader("imgs", 4, pad=True, **options)
