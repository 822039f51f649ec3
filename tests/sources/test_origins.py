"""Which outputs in a folder are its data, and which were only made from its data."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch

from tests.helpers import as_json, collated, colout, load, make_images, noise, refused, save, write


def classes_and_count(folder):
    batch = collated(f"{folder} --pad")
    return batch["meta"]["classes"], len(batch["keys"])


def notes(folder):
    return " ".join(as_json(f"collate {folder} --pad --dry-run")["notes"])


def tensors(path, seed=0):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    torch.save(torch.tensor(noise(5, 3, 8, 8, seed=seed)), path)


@pytest.mark.parametrize("source", ["imgs", "imgs/cat", "imgs/cat/000.png"])
@pytest.mark.parametrize("job", ["augment", "augment --no-colout", "augment --format pt"])
def test_an_output_beside_its_source_is_left_out_and_named(imgs, job, source):
    colout(f"{job} {source} -o imgs/more")
    os.rename("imgs", "moved")
    assert classes_and_count("moved") == (["cat", "dog"], 12)
    assert "more/" in notes("moved") and "more/" in colout("inspect moved").stdout


def test_an_output_that_is_moved_into_its_source_is_left_out(imgs):
    colout("augment imgs/cat -o out")
    os.rename("out", "imgs/dog/out")
    assert classes_and_count("imgs") == (["cat", "dog"], 12)


@pytest.mark.parametrize(("shared", "count"), [(0, 8), (1, 8), (3, 4)])
def test_an_output_is_left_out_only_where_most_of_its_source_lies(shared, count):
    for number in range(4):
        save(f"raw/cat/{number}.png"), save(f"set/cat/{number}.png")
    for number in range(shared):
        shutil.copy(f"raw/cat/{number}.png", "set/cat")
    colout("augment raw -o set/more")
    assert classes_and_count("set")[1] == count


def test_an_output_that_is_moved_into_another_set_is_a_class_there(imgs):
    for number in range(3):
        save(f"eels/{number}.png")
    colout("augment eels -o eels/cut")
    os.rename("eels/cut", "imgs/eel")
    assert classes_and_count("imgs") == (["cat", "dog", "eel"], 15)
    assert "1 output read as data" in notes("imgs")


@pytest.mark.parametrize("options", ["", "--no-colout", "--copies 2"])
def test_classes_that_were_augmented_one_by_one_make_a_set(options):
    for name in ("cat", "dog"):
        for number in range(4):  # Both have the same names.
            save(f"raw/{name}/{number}.png")
    colout(f"augment raw/cat -o balanced/cat {options}")
    shutil.copytree("raw/dog", "balanced/dog")
    assert classes_and_count("balanced") == (["cat", "dog"], 12 if "2" in options else 8)


def test_two_outputs_of_one_source_do_not_hide_each_other(imgs):
    colout("augment imgs/cat -o both/plain --no-colout")
    colout("augment imgs/cat -o both/cut")
    assert classes_and_count("both") == (["cut", "plain"], 12)


def test_an_output_of_an_output_is_left_out_beside_it(imgs):
    colout("augment imgs/cat -o set/first")
    colout("augment set/first -o set/second")
    assert classes_and_count("set") == (["first"], 6)


def test_a_moved_output_is_data_beside_other_images_with_the_same_names():
    for name in ("one/0.png", "one/1.png", "two/0.png", "two/1.png"):
        save(name)
    colout("augment one -o one/out")
    os.rename("one/out", "two/more")
    assert as_json("inspect two")["samples"] == 4


@pytest.mark.parametrize(
    "job", ["augment set/first -o set/second", "collate set/first -o set/b.pt"]
)
def test_an_output_of_an_output_is_left_out_beside_the_first_source(job):
    tensors("set/a.pt")
    colout("augment set -o set/first")
    colout(job)
    assert as_json("augment set -o set/first")["status"] == "up to date"
    assert as_json("augment set -o set/first --seed 1 --overwrite")["samples"] == 5
    assert len(collated("set")["keys"]) == 5


def test_an_output_stays_out_when_its_source_was_edited(imgs):
    colout("augment imgs -o imgs/out")
    for key in imgs:
        save(f"imgs/{key}")
    assert classes_and_count("imgs") == (["cat", "dog"], 12)


def test_an_output_stays_out_when_its_source_was_renamed_and_is_data_once_that_is_gone(imgs):
    colout("augment imgs -o imgs/one"), colout("augment imgs -o imgs/two --seed 1")
    for key in imgs:
        os.rename(f"imgs/{key}", f"imgs/{key}.old.png")
    assert classes_and_count("imgs") == (["cat", "dog"], 12)
    shutil.rmtree("imgs/cat"), shutil.rmtree("imgs/dog")
    assert as_json("inspect imgs")["samples"] == 24


def test_a_split_that_was_made_from_a_folder_beside_it_stays_a_split():
    make_images("set/originals", 6), make_images("set/val", 2)
    colout("augment set/originals -o set/train")
    assert "never mix" in refused("collate set --pad")


def test_a_split_does_not_get_the_outputs_in_its_sibling_as_classes():
    make_images("set/train", 6), make_images("set/val", 2)
    colout("augment set/train/cat -o set/train/a-few-more")
    assert classes_and_count("set/val") == (["cat", "dog"], 2)


@pytest.mark.parametrize("source", ["set", "set/a.pt"])
def test_a_single_batch_is_left_out_only_beside_its_source(source):
    tensors("set/a.pt"), tensors("other/a.pt", 1)
    colout(f"collate {source} -o set/own.pt")
    colout("collate other -o set/foreign.pt")
    assert len(collated("set")["keys"]) == 10 and "own.pt" in notes("set")
    tensors("set/a.pt", 2)
    assert len(collated("set")["keys"]) == 10
    os.remove("set/a.pt")
    assert len(collated("set")["keys"]) == 10 and not notes("set")


def test_a_batch_without_an_origin_is_left_out_beside_any_other_tensor_file():
    tensors("set/a.pt")
    colout("collate set -o set/own.pt")
    batch = load("set/own.pt")
    del batch["meta"]["origins"]
    torch.save(batch, "new.pt")
    os.replace("new.pt", "set/own.pt")
    assert len(collated("set")["keys"]) == 5 and "own.pt" in notes("set")
    os.remove("set/a.pt")
    assert len(collated("set")["keys"]) == 5


@pytest.mark.parametrize("copies", [1, 2])
def test_outputs_without_an_origin_go_by_the_names_of_their_files(imgs, copies):
    for number in range(3):
        save(f"eels/eel{number}.png")
    for source in ("imgs", "eels"):
        colout(f"augment {source} --copies {copies} -o {source}/out")
        manifest = json.loads(Path(source, "out/colout.json").read_text())
        del manifest["origins"]
        write(f"{source}/out/colout.json", json.dumps(manifest))
    os.rename("eels/out", "imgs/eel")
    assert classes_and_count("imgs") == (["cat", "dog", "eel"], 12 + 3 * copies)


def test_an_origin_names_no_folder_of_the_machine(imgs, tmp_path):
    colout("collate --pad", tmp_path / "imgs")
    assert set(load("batch.pt")["meta"]["origins"][0]["files"]) == set(imgs)
