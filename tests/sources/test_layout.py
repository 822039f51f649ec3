"""One set of rules reads the names of images and of tensor files."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.datasets import DatasetFolder

from colout_cli import BatchLoader, open_dataset
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.options.settings import Settings
from colout_cli.pipeline.resolve import resolve
from colout_cli.runtime.workers import Workers
from colout_cli.sources.opening import open_source
from tests.helpers import as_json, collated, colout, make_samples, noise, refused, save, write

both_kinds = pytest.mark.parametrize("suffix", [".png", ".npy"])


def make(suffix, *stems):
    make_samples(*stems, suffix=suffix)


@both_kinds
def test_a_lone_train_among_other_folders_is_a_class(suffix):
    make(suffix, "d/car/a", "d/ship/a", "d/train/a")
    batch, reference = collated("d"), DatasetFolder("d", str, (suffix,))
    assert batch["meta"]["classes"] == reference.classes == ["car", "ship", "train"]
    assert batch["labels"].tolist() == reference.targets


@both_kinds
def test_a_split_has_the_ids_of_its_siblings(suffix):
    make(suffix, "d/train/ant/a", "d/train/bee/a", "d/val/bee/a")
    batch = collated("d/val")
    assert (batch["labels"].tolist(), batch["meta"]["classes"]) == ([1], ["ant", "bee"])


def test_what_is_no_class_in_its_own_split_is_none_for_the_siblings():
    make(".npy", "d/train/cat/a", "d/train/dog/a", "d/val/cat/a", "d/val/dog/a")
    colout("collate d/val -o d/val/batches/val.pt")
    np.save(write("d/val/cache/mean.npy", b""), np.zeros(3))
    torch.save({"fc.weight": torch.ones(9, 9)}, write("d/val/checkpoints/last.pt", b""))
    for split in ("train", "val"):
        assert collated(f"d/{split} --skip-bad")["meta"]["classes"] == ["cat", "dog"]


@both_kinds
def test_a_lone_images_folder_is_no_class(suffix):
    make(suffix, "d/images/a", "d/images/b")
    assert "labels" not in collated("d")


@both_kinds
def test_a_table_above_the_splits_labels_each_of_them(suffix):
    make(suffix, "d/train/a", "d/val/a")
    write("d/metadata.csv", f"file_name,label\ntrain/a{suffix},ant\nval/a{suffix},bee\n")
    batch = collated("d/val")
    assert (batch["labels"].tolist(), batch["meta"]["classes"]) == ([1], ["ant", "bee"])


def test_shards_keep_their_labels_and_their_split_whatever_lies_around_them():
    make(".png", "raw/ant/a", "raw/bee/a")
    for folder in ("train", "val"):
        colout(f"augment raw --format pt -o d/{folder}")
    write("d/metadata.csv", "file_name,label\nval/ant/a.png,zebra\n")
    assert collated("d/val")["meta"]["classes"] == ["ant", "bee"]
    Path("d/val").rename("d/extra")
    assert "never mix splits" in refused("collate d -o all.pt")


folders = st.lists(st.sampled_from(["train", "Val", "images", "cat", "dog"]), max_size=2)


@given(st.lists(folders.map("/".join), min_size=1, max_size=4, unique=True))
def test_any_tree_reads_alike_for_both_kinds(tmp_path_factory, paths):
    def reading(suffix):
        root = tmp_path_factory.mktemp("tree")
        make(suffix, *(f"{root}/{path}/a" for path in paths))
        report = as_json(f"inspect {root}")
        return report["classes"], {name: s["classes"] for name, s in report["splits"].items()}

    (classes, splits), (tensor_classes, tensor_splits) = reading(".png"), reading(".npy")
    assert tensor_classes == classes
    # A split word deeper in a tensor file's path also counts, as in `MNIST/train/`.
    has_deep_word = any(path.endswith(("/train", "/Val")) for path in paths)
    assert tensor_splits == splits or (has_deep_word and not splits)


def test_inspect_says_where_splits_and_fields_come_from():
    make(".png", "d/train/images/a", "d/val/images/a")
    for split in ("train", "val"):
        save(f"d/{split}/masks/a.png", noise(8, 9))
    write("d/train/images/a.txt", "hello")
    write("labels.csv", "file_name,label\ntrain/images/a.png,ant\nval/images/a.png,bee\n")
    assert as_json("inspect d --labels labels.csv")["layout"] == {
        "splits": "folder names: train, val",
        "labels": "the table labels.csv (column label, by file_name)",
        "texts": "the .txt files beside the images",
        "masks": "the files of the same name in train/masks/, val/masks/",
    }
    assert "folder names: train, val" in colout("inspect d").stdout


def test_resolving_gives_a_new_source_and_the_opened_one_cannot_change():
    make(".png", "model/ant/a", "model/bee/a")
    colout("collate model --channels rgba")
    np.save(write("d/bee/a.npy", b""), noise(8, 9, 4))
    opened = open_source(Path("d"), ReadOptions(), Workers(1))
    source, _ = resolve(
        opened, Settings(like=Path("batch.pt")), Batching(), ReadOptions(), uniform=True
    )

    def seen(each):
        return each.classes, each.samples.fields["labels"].tolist(), each.samples.alpha.tolist()

    assert seen(source) == (("ant", "bee"), [1], [True])
    assert seen(opened) == (("bee",), [0], [False])
    with pytest.raises(dataclasses.FrozenInstanceError):
        opened.classes = ()
    with pytest.raises(ValueError, match="read-only"):
        opened.samples.fields["labels"][0] = 1


def test_changing_an_item_or_a_batch_does_not_reach_the_source():
    make(".png", "d/ant/a", "d/bee/a")
    dataset = open_dataset("d")
    loader = BatchLoader("d")
    for item in (dataset[1], *loader):
        for value in item.values():
            if isinstance(value, torch.Tensor):
                value.zero_()
    [batch] = loader
    assert batch["labels"].tolist() == [0, 1] and batch["sizes"].tolist() == [[8, 9]] * 2
    assert dataset[1]["image"].any()
