import json
import multiprocessing
import os
import shutil
from itertools import islice

import pytest
from hypothesis import given
from hypothesis import strategies as st

from colout_cli import BatchLoader
from tests.helpers import assert_same, keys_of, noise, overwrite, save, write

OPTIONS = {"batch_size": 3, "p_row": 0.2, "pad": True}


def stopped(count, **options):
    """The state of a loader after `count` batches of its first epoch."""
    loader = BatchLoader("imgs", **OPTIONS | options)
    list(islice(loader, count))
    return loader.state_dict()


def endless(loader):
    while True:
        yield from loader


@given(
    stop=st.integers(0, 14),
    order=st.sampled_from(["input", "shuffle", "bucket"]),
    size=st.sampled_from([{}, {"batch_size": 5, "drop_last": True}, {"max_pixels": 2e4}]),
    share=st.sampled_from([{}, {"rank": 1, "world_size": 2}]),
    workers=st.integers(0, 2),
)
def test_a_resumed_loader_goes_on_like_an_unbroken_one(imgs, stop, order, size, share, workers):
    options = OPTIONS | size | share | {"order": order}
    first, second = (BatchLoader("imgs", workers=n, **options) for n in (2, workers))
    running = endless(first)
    list(islice(running, stop))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert second.state_dict() == first.state_dict()
    assert_same(list(islice(endless(second), 6)), list(islice(running, 6)))


@pytest.mark.parametrize("count", [1, 4])
def test_a_loop_that_sets_the_epoch_gets_just_the_rest_of_it(imgs, count):
    unbroken, resumed = (BatchLoader("imgs", **OPTIONS) for _ in range(2))
    resumed.load_state_dict(stopped(count))
    for epoch, skipped in enumerate([count, 0]):
        resumed.set_epoch(epoch)
        assert len(resumed) == 4
        assert_same(list(resumed), list(unbroken)[skipped:])


def test_set_epoch_can_leave_a_resumed_place(imgs):
    resumed, fresh = (BatchLoader("imgs", **OPTIONS) for _ in range(2))
    resumed.load_state_dict(stopped(1))
    resumed.set_epoch(1), fresh.set_epoch(1)
    assert_same(list(resumed), list(fresh))


def test_a_used_loader_goes_back_to_the_place_of_a_state(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    first = list(loader)
    loader.load_state_dict(stopped(1))
    loader.set_epoch(0)
    assert_same(list(loader), first[1:])


def test_a_state_between_passes_names_the_epoch_that_comes_next(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    list(loader)
    assert loader.state_dict().items() >= {"epoch": 1, "done": 0}.items()
    loader.set_epoch(5)
    assert loader.state_dict().items() >= {"epoch": 5, "done": 0}.items()


def test_a_trainer_that_stops_epochs_early_gets_each_from_its_start(imgs):
    resumed, fresh = (BatchLoader("imgs", **OPTIONS) for _ in range(2))
    resumed.load_state_dict(stopped(4))
    for epoch in (1, 2):
        resumed.batch_sampler.sampler.set_epoch(epoch), fresh.set_epoch(epoch)
        assert_same(list(islice(resumed, 2)), list(islice(fresh, 2)))


def test_lightnings_epoch_moves_a_loader_forward_and_never_back(imgs):
    loader, epochs = BatchLoader("imgs", **OPTIONS), []
    for epoch in (2, 3, 0, 1):  # A second fit counts from 0 again.
        loader.batch_sampler.sampler.set_epoch(epoch)
        epochs.append(loader.epoch)
        list(loader)
    assert epochs == [2, 3, 4, 5]


def test_asking_for_the_sampler_says_what_to_write(imgs):
    with pytest.raises(AttributeError, match=r"loader\.set_epoch"):
        BatchLoader("imgs", **OPTIONS).sampler.set_epoch(1)


def test_changing_a_state_does_not_change_its_loader(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    loader.state_dict()["settings"].clear()
    assert loader.state_dict() == stopped(0)


def test_asking_for_an_iterator_starts_no_pass(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    iter(loader)
    assert loader.epoch == 0
    assert_same(list(loader), list(BatchLoader("imgs", **OPTIONS)))


def test_what_is_skipped_is_not_decoded(imgs):
    expected, loader = list(BatchLoader("imgs", **OPTIONS)), BatchLoader("imgs", **OPTIONS)
    loader.load_state_dict(stopped(2))
    for key in keys_of(expected[:2]):
        os.remove(f"imgs/{key}")
    assert_same(list(loader), expected[2:])


def test_the_state_is_small_and_fits_every_rank_and_a_copy_of_the_data(imgs):
    state = stopped(1, rank=0, world_size=2)
    assert len(json.dumps(state)) < 500 and state == stopped(1, rank=1, world_size=2)
    shutil.copytree("imgs", "copy", copy_function=shutil.copyfile)
    loader, unbroken = (BatchLoader("copy", rank=1, world_size=2, **OPTIONS) for _ in range(2))
    loader.load_state_dict(state)
    assert_same(list(loader), list(unbroken)[1:])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"batch_size": 4}, "batch-size was 3 and is now 4"),
        ({"order": "shuffle"}, "order"),
        ({"p_row": 0.3}, "p-row was 0.2"),
        ({"rank": 0, "world_size": 2}, "world_size=1, and this run has world_size=2"),
    ],
)
def test_a_state_of_other_settings_is_refused(imgs, options, words):
    with pytest.raises(ValueError, match=words):
        BatchLoader("imgs", **OPTIONS | options).load_state_dict(stopped(1))


@pytest.mark.parametrize(
    "change",
    [
        lambda: os.remove("imgs/cat/000.png"),
        lambda: save("imgs/cat/new.png", noise(30, 30, 3)),
        lambda: os.rename("imgs/dog", "imgs/eel"),
        lambda: write("imgs/cat/000.txt", "a caption"),
        lambda: overwrite("imgs/cat/000.png", 500, b"other pixels"),
    ],
)
def test_a_state_of_other_data_is_refused(imgs, change):
    state = stopped(1)
    change()
    with pytest.raises(ValueError, match="other inputs"):
        BatchLoader("imgs", **OPTIONS).load_state_dict(state)


def test_the_number_of_ranks_can_change_between_epochs(imgs):
    loader, unbroken = (BatchLoader("imgs", rank=1, world_size=2, **OPTIONS) for _ in range(2))
    loader.load_state_dict(stopped(4))
    unbroken.set_epoch(1)
    assert_same(list(loader), list(unbroken))


def test_an_epoch_that_more_ranks_have_ended_has_no_rest(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    loader.load_state_dict(stopped(2, rank=0, world_size=2))
    loader.set_epoch(0)
    assert list(loader) == [] and len(list(loader)) == 4


def test_a_state_of_several_ranks_is_refused_when_a_lone_pass_starts(imgs):
    loader = BatchLoader("imgs", **OPTIONS)
    loader.load_state_dict(stopped(1, rank=0, world_size=2))  # The group could still be made.
    with pytest.raises(ValueError, match="world_size=2"):
        list(loader)


@pytest.mark.parametrize("change", [{"version": 2}, {"done": 9}, {"epoch": "0"}, {"done": -1}])
def test_a_damaged_state_is_refused(imgs, change):
    with pytest.raises(ValueError, match="not a state"):
        BatchLoader("imgs", **OPTIONS).load_state_dict(stopped(1) | change)


def test_a_resume_near_the_end_of_an_epoch_leaves_enough_helpers_for_later_ones(imgs):
    broken, resumed = (BatchLoader("imgs", 1, pad=True, workers=w) for w in (0, 4))
    list(islice(broken, 10))
    resumed.load_state_dict(broken.state_dict())
    before = set(multiprocessing.active_children())
    assert len(list(resumed)) == 2 and len(set(multiprocessing.active_children()) - before) == 4
