"""What counts as the same source and the same settings."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import as_json, colout, noise, overwrite, refused, save, tree, write


def test_a_moved_source_resumes(imgs):
    colout("augment imgs -o out")
    os.remove("out/cat/000.png")
    shutil.move("imgs", "elsewhere")
    assert as_json("augment elsewhere -o out")["reused"] == 11


@pytest.mark.parametrize("job", ["augment {}", "collate {}", "collate {} --batch-size 2"])
@pytest.mark.parametrize("kind", ["bmp", "npy"])
def test_a_source_with_equal_names_sizes_and_times_is_told_apart(job, kind):
    for seed, folder in enumerate("ab"):
        os.mkdir(folder)
        path, pixels = f"{folder}/x.{kind}", noise(300, 300, 3, seed=seed)
        save(path, pixels) if kind == "bmp" else np.save(path, pixels)
        os.utime(path, (1e9, 1e9))
    colout(job.format("a"))
    assert "other inputs" in refused(job.format("b"))


def test_content_is_sampled_up_to_the_end_of_the_last_file(monkeypatch):
    monkeypatch.setattr("colout_cli.samples.content.MOST_FILES", 2)
    monkeypatch.setattr("colout_cli.samples.content.BYTES_IN_ALL", 800)
    for name in "abc":
        path = save(f"imgs/{name}.bmp", noise(40, 40, 3))
    colout("collate imgs")
    overwrite(path, os.path.getsize(path) - 6, b"others")
    assert "other inputs" in refused("collate imgs")


def test_a_file_with_another_time_is_another_input(imgs):
    colout("collate imgs --pad")
    os.utime("imgs/cat/000.png", (1e9, 1e9))
    assert "other inputs" in refused("collate imgs --pad")


def test_swapped_labels_are_other_inputs():
    save("imgs/a.png"), save("imgs/b.png")
    write("t.csv", "file_name,label\na.png,cat\nb.png,dog\n")
    colout("collate imgs --labels t.csv")
    write("t.csv", "file_name,label\na.png,dog\nb.png,cat\n")
    assert "other inputs" in refused("collate imgs --labels t.csv")


def test_another_layout_is_another_setting():
    np.save("a.npy", noise(5, 3, 8, 3))
    colout("collate a.npy --layout NCHW")
    assert "--layout was" in refused("collate a.npy --layout NHWC")


def test_like_counts_by_what_it_leads_to(imgs):
    colout("collate imgs --crop 16 -o model.pt")
    colout("collate imgs --like model.pt")
    colout("collate imgs --crop 12 -o model.pt --overwrite")
    assert "other settings" in refused("collate imgs --like model.pt")


def test_the_usual_quality_is_another_setting_where_it_prevents_a_copy():
    save("a.jpg")
    colout("augment a.jpg --no-colout")
    assert "--quality" in refused("augment a.jpg --no-colout --quality 95")
    colout("augment a.jpg -o cut")
    assert as_json("augment a.jpg -o cut --quality 95")["status"] == "up to date"


def test_other_masks_with_equal_sizes_and_times_are_told_apart():
    save("imgs/a.png"), save("masks/a.bmp", noise(8, 9))
    colout("collate imgs --masks masks")
    overwrite("masks/a.bmp", os.path.getsize("masks/a.bmp") - 12, b"others")
    assert "other inputs" in refused("collate imgs --masks masks")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("--crop 16", "--crop 16x16"),
        ("--resize 20x30", "--resize 20X30"),
        ("--crop 16 --mean 0.5 --std 0.25", "--crop 16 --mean .5,.5,.5 --std .25,.25,.25"),
        ("--pad --normalize imagenet", "--pad --mean .485,.456,.406 --std .229,.224,.225"),
        ("--pad", "--pad --order bucket --pad-value 0 --channels auto --dtype uint8"),
        ("--pad-multiple 8", "--pad --pad-multiple 8"),
    ],
)
def test_two_ways_to_write_a_setting_are_the_same(imgs, one, other):
    colout(f"collate imgs --batch-size 4 {one}")
    assert as_json(f"collate imgs --batch-size 4 {other}")["status"] == "up to date"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("--pad --resize 20", "--pad --resize 20x20"),
        ("--crop 16", "--crop 16 --pad"),
        ("--pad", "--pad --order shuffle"),
        ("--pad", "--pad --dtype float32"),
    ],
)
def test_settings_that_only_look_alike_are_not(imgs, one, other):
    colout(f"collate imgs --batch-size 4 {one}")
    assert "other settings" in refused(f"collate imgs --batch-size 4 {other}")


def test_a_fingerprint_without_sampled_content_still_matches(imgs):
    colout("augment imgs -o out")
    manifest = json.loads(Path("out/colout.json").read_text())
    del manifest["origins"], manifest["fingerprint"]["content"]
    manifest["fingerprint"]["settings"]["quality"] = 95  # as 0.1.0 stored it
    write("out/colout.json", json.dumps(manifest))
    assert as_json("augment imgs -o out")["status"] == "up to date"
    assert "--quality" in refused("augment imgs -o out --quality 50")


@pytest.mark.parametrize(
    ("link", "target", "options"),
    [
        ("set/cat", "out/images/cat", ""),
        ("set/a.png", "out/images/cat/000.png", ""),
        ("linked/cat", "out/masks/cat", "--masks linked"),
    ],
)
def test_a_source_that_links_into_the_output_is_never_changed(imgs, link, target, options):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0])
    colout("augment imgs --masks masks --no-colout -o out")
    if options:
        shutil.copytree("imgs/cat", "set/cat")
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path(target).absolute())
    before = tree("out")
    assert "never changed" in refused(f"augment set {options} -o out --overwrite", code=2)
    assert tree("out") == before


def test_an_output_may_be_a_link_in_its_source(imgs):
    os.mkdir("store")
    Path("imgs/out").symlink_to("../store")
    for _ in range(2):
        assert as_json("augment imgs -o imgs/out --overwrite")["samples"] == 12


def test_a_source_may_link_to_a_folder_whose_name_starts_like_the_output(imgs):
    os.mkdir("out"), os.rename("imgs/dog", "outside")
    Path("imgs/dog").symlink_to("../outside")
    assert as_json("augment imgs -o out")["samples"] == 12
