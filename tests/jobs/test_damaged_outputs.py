"""What a power cut or a bad disk leaves behind, and what a user has edited."""

import argparse
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader

from colout_cli import BatchLoader, open_dataset
from colout_cli.formats.tensors import checksums
from tests.helpers import (
    as_json,
    colout,
    cut_short,
    keys_of,
    load,
    noise,
    overwrite,
    refused,
    save,
    times,
    tree,
    write,
)


def zero_the_middle(path):
    overwrite(path, os.path.getsize(path) // 1024 * 512, bytes(512))


def zero_the_rest(path):
    overwrite(path, os.path.getsize(path) // 1024 * 512, bytes(os.path.getsize(path)))


DAMAGES = [
    os.remove,
    cut_short,
    zero_the_middle,
    zero_the_rest,
    lambda path: write(path, ""),
    lambda path: write(path, bytes(os.path.getsize(path))),
]
FILES = {
    "augment imgs -o out": "cat/004.png",
    "augment imgs -o out --format jpeg": "cat/004.jpg",
    "augment tiffs -o out": "1.tif",
    "augment imgs -o out --masks masks": "masks/cat/004.png",
    "augment captioned -o out": "metadata.jsonl",
    "augment imgs -o out --shard-size 4 --resize 40x40": "shard-00001.pt",
    "collate imgs --resize 40x40 --batch-size 4 -o out": "batch-00002.pt",
    "collate imgs --resize 40x40 -o out/one.pt": "one.pt",
    "preview imgs -o out/sheet.png": "sheet.png",
}


@pytest.fixture
def sources(imgs):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0])
    for number in range(3):
        save(f"tiffs/{number}.tif", noise(50, 60, 3, seed=number))
        save(f"captioned/{number}.png")
        write(f"captioned/{number}.txt", "a long caption " * 50)


@pytest.mark.parametrize(("job", "name"), FILES.items())
def test_the_same_command_writes_a_damaged_file_again_and_no_other(sources, job, name):
    colout(job)
    whole, path = tree("out"), Path("out", name)
    for damage in DAMAGES:
        damage(path)
        others = {p: time for p, time in times("out").items() if p.name != "colout.json"}
        is_named = path.exists() and Path("out/colout.json").exists()
        summary = as_json(job)
        assert (summary["status"], summary["mended"]) == ("written", [name] * is_named)
        assert tree("out") == whole
        assert {p for p, time in times("out").items() if others.get(p, time) != time} <= {path}


@pytest.mark.parametrize("job", ["augment imgs -o out", "augment imgs -o out --shard-size 2"])
def test_damage_in_an_unfinished_output_is_mended_too(imgs, job):
    cut_short("imgs/dog/011.png")
    assert "dog/011.png" in refused(f"{job} --workers 1")
    first, second = [name for name in tree("out") if name != "colout.json"][:2]
    write(f"out/{first}", ""), zero_the_middle(f"out/{second}")
    colout(f"{job} --skip-bad")
    colout(f"{job.replace('out', 'clean')} --skip-bad")
    assert tree("out") == tree("clean")


@given(name=st.sampled_from(["a.png", "b.jpg", "c.tif"]), place=st.floats(0, 0.99))
def test_any_zeroed_sector_of_an_image_is_found(name, place):
    if not Path("clean").exists():
        for each in ("a.png", "b.jpg", "c.tif"):
            save(f"imgs/{each}", noise(70, 80, 3))
        colout("augment imgs -o clean")
        shutil.copytree("clean", "out")
    overwrite(f"out/{name}", int(os.path.getsize(f"out/{name}") * place) // 512 * 512, bytes(512))
    colout("augment imgs -o out --workers 1")
    assert tree("out") == tree("clean")


@pytest.mark.parametrize("job", ["augment imgs -o out", "collate imgs --batch-size 1 -o out"])
@pytest.mark.parametrize("damage", DAMAGES[1:])
def test_a_damaged_manifest_is_written_again(imgs, job, damage):
    colout(job)
    whole = tree("out")
    damage("out/colout.json")
    assert "command that made it" in refused("collate out --pad")
    assert "--overwrite" in refused(f"{job} --invert")
    colout(job)
    assert tree("out") == whole


def test_overwrite_replaces_an_output_whose_manifest_is_damaged(imgs):
    colout("augment imgs -o out")
    write("out/colout.json", "")
    for output in ("out --overwrite", "clean"):
        colout(f"augment imgs --invert -o {output}")
    assert tree("out") == tree("clean")


def test_without_a_manifest_the_files_of_other_settings_are_not_adopted(imgs):
    colout("augment imgs -o out --copies 2")
    write("out/colout.json", "")
    before = tree("out")
    assert "000-copy0.png" in refused("augment imgs -o out --overwrite") and tree("out") == before


def test_a_preview_or_batch_in_an_output_does_not_keep_its_manifest_from_being_mended(imgs):
    colout("augment imgs -o out")
    colout("preview out -o out/preview.png"), colout("collate out --pad -o out/batch.pt")
    whole = tree("out")
    write("out/colout.json", "")
    colout("augment imgs -o out")
    assert tree("out") == whole


def test_a_table_that_is_cut_off_after_a_brace_in_a_text_is_mended(imgs):
    write("imgs/dog/011.txt", r"\frac{a}{b}")
    colout("augment imgs -o out")
    whole = tree("out")
    write("out/metadata.jsonl", whole["metadata.jsonl"].partition(b"{b}")[0])
    colout("augment imgs -o out")
    assert tree("out") == whole


def test_a_label_that_was_blacked_out_of_a_dark_scan_stays_out():
    scan = np.zeros((200, 200), np.uint8)
    scan[10:20, 10:60], scan[100:150, 50:150] = 255, 90
    save("scans/a.tif", scan)
    colout("augment scans --no-colout -o out")
    scan[10:20] = 0
    edited = save("out/a.tif", scan).read_bytes()
    assert as_json("augment scans --no-colout -o out")["status"] == "up to date"
    assert tree("out")["a.tif"] == edited


def test_a_damaged_jpeg_that_an_older_release_encoded_is_found():
    save("imgs/a.jpg", noise(100, 100, 3), quality=80)
    colout("augment imgs --no-colout -o out")
    colout("augment imgs --no-colout --quality 95 -o old")
    zero_the_middle(shutil.copy("old/a.jpg", "out/a.jpg"))
    assert as_json("augment imgs --no-colout -o out")["mended"] == ["a.jpg"]


def blacken_a_corner(path):
    pixels = np.array(Image.open(path))
    pixels[:9, :9] = 0
    save(path, pixels)


def blacken_in_place(path):
    overwrite(path, os.path.getsize(path) // 2, bytes(60))


def save_what_colout_does_not_open(path):
    torch.save(argparse.Namespace(), path, _use_new_zipfile_serialization=False)


def relabel(path):
    torch.save(load(path) | {"labels": torch.zeros(4).long()}, path)


@pytest.mark.parametrize(
    ("job", "edit"),
    [
        *((job, blacken_a_corner) for job in list(FILES)[:4]),
        ("augment captioned -o out", lambda path: write(path, '{"file_name": "0.png"}\n')),
        ("augment tiffs -o out", blacken_in_place),
        ("augment captioned -o out", lambda path: write(path, '{"file_name": "0.png"},')),
        ("augment captioned -o out", lambda path: write(path, '[{"file_name": "0.png"}]')),
        ("collate imgs --resize 40x40 --batch-size 4 -o out", relabel),
        ("collate imgs --resize 40x40 --batch-size 4 -o out", save_what_colout_does_not_open),
        ("augment imgs -o out --shard-size 4 --resize 40x40", lambda p: torch.save([1], p)),
    ],
)
def test_a_sound_file_that_was_edited_stays_until_overwrite(sources, job, edit):
    colout(job)
    whole = tree("out")
    edit(f"out/{FILES[job]}")
    edited = tree("out")
    assert edited != whole and as_json(job)["status"] == "up to date"
    # With masks, this is the image of the edited mask.
    os.remove("out/images/cat/004.png" if "masks" in job else f"out/{min(whole, key=is_manifest)}")
    colout(job)
    assert tree("out") == edited
    colout(f"{job} --overwrite")
    assert tree("out") == whole


def is_manifest(name):
    return name == "colout.json"


def test_someone_elses_damaged_file_is_never_replaced(imgs):
    torch.save(torch.tensor(noise(9, 3, 40, 40)), "model.pt")
    cut_short("model.pt")
    before = Path("model.pt").read_bytes()
    assert "never replaced" in refused("collate imgs --pad -o model.pt --overwrite")
    assert Path("model.pt").read_bytes() == before and sorted(os.listdir()) == ["imgs", "model.pt"]


def test_a_damaged_batch_that_is_only_half_the_same_is_not_replaced():
    images = noise(8, 3, 40, 40)
    np.save("a.npy", images)
    np.save("b.npy", np.concatenate([images[:4], ~images[4:]]))
    colout("collate a.npy")
    cut_short("batch.pt")
    before = Path("batch.pt").read_bytes()
    assert "damaged" in refused("collate b.npy")
    assert Path("batch.pt").read_bytes() == before


def test_only_inspect_minds_that_an_image_of_the_manifest_is_gone(imgs):
    colout("augment imgs")
    os.remove("augmented/dog/003.png")
    for folder in ("augmented", "augmented/dog"):
        [problem] = as_json(f"inspect {folder} --check", code=1)["problems"]
        assert problem["kind"] == "missing" and "003.png" in problem["where"]
    colout("inspect augmented/cat --check")
    assert as_json("collate --pad")["samples"] == 11


@pytest.mark.parametrize("suffix", ["pt", "npz"])
def test_a_wrong_checksum_is_not_passed_on(suffix):
    os.mkdir("set")
    for name in "ab":
        images, path = noise(6, 3, 30, 30), f"set/{name}.{suffix}"
        np.savez(path, images) if suffix == "npz" else torch.save(torch.tensor(images), path)
    list(BatchLoader("set", 4))  # That it was sound once must not be remembered.
    zero_the_middle(path)
    for job in ("collate set", "collate set --batch-size 4", "augment set", "preview set"):
        assert all(words in refused(job) for words in (f"b.{suffix}", "checksum"))
    for read in (lambda: list(BatchLoader("set", 4)), lambda: open_dataset("set")[-1]):
        with pytest.raises(ValueError, match="checksum"):
            read()
    summary = as_json("collate set --skip-bad")
    assert [entry["key"] for entry in summary["skipped"]] == [f"b.{suffix}"]
    assert load("batch.pt")["keys"] == [f"a.{suffix}#{row}" for row in range(6)]
    with pytest.warns(UserWarning, match="checksum"):
        assert sorted(keys_of(BatchLoader("set", 4, skip_bad=True))) == load("batch.pt")["keys"]


def test_a_wrong_checksum_of_the_labels_is_not_passed_on():
    torch.save(torch.tensor(noise(6, 3, 9, 9)), "x.pt")
    torch.save(torch.full((6,), 7), "y.pt")
    overwrite("y.pt", Path("y.pt").read_bytes().index(struct.pack("<2q", 7, 7)), b"\1")
    assert "checksum" in refused("collate x.pt")


def test_a_file_is_verified_once_however_often_it_is_read(monkeypatch):
    torch.save(torch.tensor(noise(40, 3, 9, 9)), "a.pt")
    verified, verify = [], checksums._verify
    monkeypatch.setattr(
        checksums, "_verify", lambda *given: verified.append(given) or verify(*given)
    )
    list(open_dataset("a.pt")), list(BatchLoader("a.pt", 2, workers=1))
    assert len(verified) == 1


def test_the_workers_of_each_epoch_do_not_verify_a_file_again(monkeypatch):
    def verify(path, storage):
        with open("verified", "a") as log:
            print(path.name, file=log)

    torch.save(torch.tensor(noise(4, 3, 9, 9)), "a.pt")
    monkeypatch.setattr(checksums, "_verify", verify)
    loader = DataLoader(open_dataset("a.pt"), 2, num_workers=1, multiprocessing_context="fork")
    list(loader), list(loader)
    assert Path("verified").read_text() == "a.pt\n"


def test_a_file_that_was_saved_without_checksums_is_sound():
    images = torch.tensor(noise(4, 3, 9, 9))
    torch.serialization.set_crc32_options(False)
    try:
        torch.save(images, "a.pt")
    finally:
        torch.serialization.set_crc32_options(True)
    colout("collate a.pt")
    assert torch.equal(load("batch.pt")["images"], images)


@pytest.mark.parametrize("is_edited", [False, True])
def test_without_a_manifest_batches_are_compared_by_value_and_not_by_bytes(imgs, is_edited):
    line = "collate imgs --pad --batch-size 6 --normalize imagenet"
    colout(line)
    first = Path("batches/batch-00000.pt")
    before, batch = first.read_bytes(), torch.load(first, weights_only=True)
    batch["images"][0, 0, 0, 0] += is_edited
    torch.save(dict(reversed(batch.items())), first)
    assert first.read_bytes() != before
    Path("batches/colout.json").write_bytes(b"")
    colout(line, code=int(is_edited))
    assert (first.read_bytes() == before) is not is_edited


def test_without_a_manifest_pngs_are_compared_by_their_pixels(imgs):
    colout("augment imgs")
    path, whole = "augmented/cat/000.png", tree("augmented")
    pixels = np.array(Image.open(path))
    write("augmented/colout.json", b"")
    save(path, pixels ^ 1)
    assert "cat/000.png is not what this command writes" in refused("augment imgs")
    save(path, pixels, compress_level=0)
    colout("augment imgs")
    assert tree("augmented") == whole
