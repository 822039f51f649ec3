import pickle
from datetime import date

import numpy as np
import pytest
import torch
from PIL import Image

from colout_cli import open_dataset
from tests.formats.test_pt_reader import python2_pickle
from tests.helpers import (
    as_json,
    assert_same,
    collated,
    colout,
    make_samples,
    noise,
    refused,
    write,
)

ROWS = noise(6, 3072)
IMAGES = torch.tensor(ROWS).view(6, 3, 32, 32)


def batch(path, rows, **labels):
    names = [f"{row}.png" for row in range(len(rows))]
    write(path, python2_pickle({"batch_label": "a", **labels, "data": rows, "filenames": names}))


@pytest.fixture
def ten():
    for at, name in enumerate(["data_batch_1", "data_batch_2", "test_batch"]):
        batch(f"ten/{name}", ROWS[2 * at : 2 * at + 2], labels=[at, 0])
    write("ten/batches.meta", python2_pickle({"label_names": ["car", "cat", "dog"], "n": 2}))
    write("ten/readme.html", "<meta>")


@pytest.fixture
def hundred():
    batch("hundred/train", ROWS[:4], fine_labels=[2, 1, 0, 2], coarse_labels=[1, 0, 0, 1])
    batch("hundred/test", ROWS[4:], fine_labels=[0, 1], coarse_labels=[0, 0])
    names = {"fine_label_names": ["a", "b", "c"], "coarse_label_names": ["x", "y"]}
    write("hundred/meta", python2_pickle(names))
    write("hundred/file.txt~", "")


def test_one_pickle_of_flat_rows(ten):
    assert "--layout 3x32x32" in refused("collate ten/data_batch_2")
    found = collated("ten/data_batch_2 --layout 3x32x32")
    assert_same([found["images"], found["labels"].tolist()], [IMAGES[2:4], [1, 0]])


def test_a_folder_of_pickles_has_splits_and_class_names(ten):
    found = collated("ten --layout 3x32x32 --split train")
    assert_same([found["images"], found["labels"].tolist()], [IMAGES[:4], [0, 0, 1, 0]])
    assert found["meta"]["classes"] == ["car", "cat", "dog"]
    splits = as_json("inspect ten --layout 3x32x32 --check")["splits"]
    assert {name: each["samples"] for name, each in splits.items()} == {"train": 4, "test": 2}
    assert "never mix splits" in refused("collate ten --layout 3x32x32 -o out")
    assert "taken as train" in colout("collate ten --layout 3x32x32 --split train -o out").output
    assert "--layout 3x32x32" in refused("collate ten -o other")


def test_a_damaged_pickle_in_a_folder_is_reported(ten):
    write("ten/data_batch_2", python2_pickle({"data": ROWS})[:-9])
    assert "cut off" in refused("collate ten --layout 3x32x32 -o out")


def test_label_column_picks_among_several_entries(hundred):
    for wrong in ("", "--label-column nothing"):
        message = refused(f"collate hundred/train --layout 3x32x32 {wrong}")
        assert "fine_labels, coarse_labels" in message and "--label-column NAME" in message
    one = collated("hundred/train --layout 3x32x32 --label-column fine_labels")
    assert one["labels"].tolist() == [2, 1, 0, 2]
    found = collated("hundred --layout 3x32x32 --label-column coarse_labels --split train")
    assert (found["labels"].tolist(), found["meta"]["classes"]) == ([1, 0, 0, 1], ["x", "y"])


def test_a_label_column_that_no_file_has_is_refused(ten):
    assert "--label-column" in refused("collate ten --layout 3x32x32 --label-column y", code=2)


@pytest.mark.parametrize("suffix", [".png", ".npy"])
def test_pickles_beside_other_data_are_not_read(suffix):
    make_samples("data/a", suffix=suffix)
    for name in ("b.pkl", "c.pkl"):
        write(f"data/{name}", pickle.dumps(np.asarray(IMAGES)))
    assert len(open_dataset("data")) == 1


def test_a_label_column_that_only_some_files_have_is_refused():
    batch("set/a", ROWS[:2], labels=[0, 1], coarse=[7, 8])
    batch("set/b", ROWS[2:4], labels=[0, 1])
    assert "missing from b" in refused("collate set --layout 3x32x32 --label-column coarse")


def test_labels_in_a_pickle_of_their_own():
    write("pixels.pkl", pickle.dumps(np.asarray(IMAGES)))
    write("answers.pkl", pickle.dumps([5, 4, 3, 2, 1, 0]))
    assert collated("pixels.pkl --labels answers.pkl")["labels"].tolist() == [5, 4, 3, 2, 1, 0]


def test_a_pickle_of_objects_that_may_be_images_is_not_passed_over():
    write("set/a.pkl", pickle.dumps(np.asarray(IMAGES)))
    write("set/b.pkl", pickle.dumps([Image.new("RGB", (32, 32))]))
    assert "b.pkl" in refused("collate set")


@pytest.mark.parametrize("name", ["data_batch_2", "test_batch"])
@pytest.mark.parametrize("content", [b"", bytes(999)], ids=["empty", "zeros"])
def test_a_pickle_that_a_failed_copy_has_destroyed_is_named(ten, name, content):
    write(f"ten/{name}", content)
    for split in ("train", "test"):
        assert name in refused(f"collate ten --layout 3x32x32 --split {split}")


def test_outputs_in_the_folder_do_not_hide_the_pickles(ten, monkeypatch):
    monkeypatch.chdir("ten")
    source = ". --layout 3x32x32 --split"
    for line in (
        "collate {} test",
        "preview {} test",
        "augment {} train",
        "collate {} test -o b.pt",
        "collate {} train --p-row .5 -o train.pth",
    ):
        colout(line.format(source))
    assert_same(collated(f"{source} train")["images"], IMAGES[:4])


def test_pickles_that_other_data_hides_are_told_of(ten):
    make_samples("ten/plot")
    assert "not read: 3 without a suffix, 1 .meta" in colout("collate ten").stdout


def test_a_forgotten_option_is_named_and_not_the_split(hundred):
    assert "--layout 3x32x32" in refused("collate hundred --split test --label-column fine_labels")
    assert "--label-column NAME" in refused("collate hundred --split test --layout 3x32x32")


def test_old_outputs_never_stand_in_for_pickles_that_have_changed(ten):
    for number in range(17):
        colout(f"collate ten --layout 3x32x32 --split test -o ten/{number}.pt")
    batch("ten/test_batch", ROWS[:3], labels=[0, 1, 2])
    assert_same(collated("ten --layout 3x32x32 --split test")["images"], IMAGES[:3])


def test_the_pickle_of_class_names_may_hold_objects_and_is_missed_when_lost(ten):
    source, names = "ten --layout 3x32x32 --split train", ["a", "b", "c"]
    write("ten/batches.meta", pickle.dumps({"label_names": names, "made": date(2020, 1, 1)}))
    assert collated(source)["meta"]["classes"] == names
    write("ten/batches.meta", b"")
    assert "1 file not read: 1 .meta" in colout(f"collate {source}").stdout
