import json
import shutil
from functools import partial
from pathlib import Path
from zipfile import is_zipfile

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image

from tests.helpers import as_json, colout, cut_short, make_images, noise, refused, save, write


def assert_statistics(found, values):
    values = np.asarray(values, np.float64)
    expected = [values.mean(), values.std(), values.min(), values.max()]
    assert [found[key] for key in ("mean", "std", "min", "max")] == pytest.approx(
        expected, rel=1e-6, abs=1e-12
    )


def kinds(findings):
    return sorted((finding["kind"], finding["where"]) for finding in findings)


@pytest.mark.parametrize(
    "line",
    [
        "augment imgs --no-colout",
        "augment imgs --no-colout --shard-size 5",
        "collate imgs --pad-value 200 --pad-side center",
        "collate imgs --pad --batch-size 5 --dtype float32",
        "collate imgs --pad --dtype uint16",
    ],
)
def test_statistics_ignore_batching_padding_and_dtype(imgs, line):
    summary = as_json(f"{line} -o out")
    report = as_json("inspect out --check")
    pixels = np.concatenate([image.reshape(-1, 3) for image in imgs.values()]) / 255
    for channel, values in zip(report["channels"], pixels.T, strict=True):
        assert_statistics(channel, values)
    assert (report["samples"], report["classes"]) == (12, {"cat": 6, "dog": 6})
    assert (report["padding"] or 0) == pytest.approx(summary["padding"] or 0)
    assert report["height"]["max"] == max(len(image) for image in imgs.values())


def test_a_batch_lists_its_tensors_without_their_padding(imgs):
    colout("collate imgs --pad")
    images = as_json("inspect batch.pt")["tensors"][0]
    assert (images["name"], images["dtype"], images["shape"][:2]) == ("images", "uint8", [12, 3])
    assert_statistics(images, np.concatenate([image.ravel() for image in imgs.values()]))


def test_black_and_white_pool_to_a_half():
    save("imgs/a.png", np.zeros((9, 9), np.uint8))
    save("imgs/b.png", np.full((9, 9), 255, np.uint8))
    assert "--mean 0.5 --std 0.5" in colout("inspect imgs --check").stdout


def test_mixed_images_count_as_a_tensor_of_them_would():
    save("imgs/a.jpg", noise(80, 90, 3))
    save("imgs/b.png", noise(70, 70, dtype=np.uint16))
    save("imgs/c.png", noise(9, 9, 4))
    report = as_json("inspect imgs --check")
    colout("collate imgs --pad")
    for ours, theirs in zip(
        report["channels"], as_json("inspect batch.pt")["channels"], strict=True
    ):
        assert (ours["mean"], ours["std"]) == pytest.approx(
            (theirs["mean"], theirs["std"]), rel=1e-5
        )
    assert {note["kind"] for note in report["notes"]} >= {"mixed-channels", "mixed-depths"}


def test_many_halves_and_large_offsets_stay_exact():
    np.save("ones.npy", np.ones((70_000, 1, 5, 5), np.float16))
    assert as_json("inspect ones.npy")["channels"][0]["mean"] == 1
    values = (1e6 + np.random.default_rng(0).normal(size=(300, 1, 64, 64))).astype(np.float32)
    np.save("far.npy", values)
    report = as_json("inspect far.npy")
    assert_statistics(report["channels"][0], values)
    assert_statistics(report["tensors"][0], values)
    assert report["channels"][0]["histogram_sampled"]
    assert "--mean 1000000" in colout("inspect far.npy").stdout


def test_every_dtype_and_kind_of_tensor():
    base = torch.linspace(0, 9, 70_000)
    names = "bool uint8 int8 uint16 uint32 uint64 int64 float16 bfloat16 float64"
    names += " float8_e4m3fn float8_e5m2 complex64"
    tensors = {name: base.to(getattr(torch, name)) for name in names.split()}
    odd = {
        "scalar": torch.tensor(2.0),
        "empty": torch.ones(0, 3),
        "meta": torch.ones(2, device="meta"),
    }
    odd |= {
        "sparse": torch.eye(3).to_sparse(),
        "grad": torch.nn.Parameter(base.view(7, -1).t()),
        "words": np.array(["a"]),
    }
    torch.save(tensors | {"odd": odd, 3: None}, "a.pt")
    found = {info["name"]: info for info in as_json("inspect a.pt --check")["tensors"]}
    for name, tensor in tensors.items():
        assert (found[name]["dtype"], found[name]["bytes"]) == (name, tensor.nbytes)
        assert_statistics(found[name], tensor.abs() if tensor.is_complex() else tensor.double())
    assert_statistics(found["odd.grad"], base)
    assert [found[f"odd.{name}"]["mean"] for name in ("scalar", "empty", "meta", "sparse")] == [
        2,
        None,
        None,
        pytest.approx(1 / 3),
    ]
    assert "float8_e4m3fn" in colout("inspect a.pt").stdout


def test_nan_and_inf_are_counted_left_out_and_problems():
    images = torch.rand(4, 1, 8, 8)
    images[2, 0, 0, :3], images[3, 0, 0, 0] = torch.nan, -torch.inf
    Path("in").mkdir()
    torch.save({"images": images}, "in/a.pt")
    text = colout("inspect in/a.pt --json --check", code=1).stdout
    report = json.loads(text, parse_constant=pytest.fail)
    assert_statistics(report["channels"][0], images[images.isfinite()])
    assert (report["tensors"][0]["nan"], report["tensors"][0]["inf"]) == (3, 1)
    assert kinds(report["problems"]) == [("inf", "images"), ("nan", "images")]
    assert kinds(as_json("inspect in")["problems"]) == [("inf", "a.pt#3"), ("nan", "a.pt#2")]


def test_findings_say_where_and_only_defects_are_problems():
    make_images("data/train", 20, (70, 70))
    Path("data/val/cat").mkdir(parents=True)
    shutil.copy("data/train/cat/000.png", "data/train/cat/twin.png")
    save("data/train/cat/blank.png", np.full((70, 70, 3), 9, np.uint8))
    save("data/val/cat/huge.png", noise(70, 900, 3))
    report = as_json("inspect data --check")
    assert kinds(report["notes"]) == [
        ("constant-image", "train/cat/blank.png"),
        ("duplicate", "train/cat/000.png"),
        ("size-outlier", "val/cat/huge.png"),
    ]
    save("data/val/cat/leak.bmp", Image.open(save("data/train/cat/photo.jpg", noise(70, 70, 3))))
    shutil.copy("data/train/cat/002.png", "data/train/dog/confused.png")
    cut_short("data/train/dog/003.png")
    report = as_json("inspect data --check", code=1)
    assert kinds(report["problems"]) == [
        ("label-conflict", "train/cat/002.png"),
        ("split-leak", "train/cat/photo.jpg"),
        ("unreadable", "train/dog/003.png"),
    ]
    assert all(finding["fix"] for finding in report["problems"] + report["notes"])
    assert {name: split["samples"] for name, split in report["splits"].items()} == {
        "train": 23,
        "val": 2,
    }


def test_constant_channels_and_large_storages_are_notes():
    images = torch.tensor(noise(100, 3, 9, 9))
    images[:, 1] = 0
    torch.save({"images": images[:2]}, "a.pt")
    notes = as_json("inspect a.pt --check")["notes"]
    assert kinds(notes) == [("constant-channel", "channel 1"), ("large-storage", "images")]


def test_images_that_only_seem_blank_or_equal_get_no_finding():
    pixels = np.zeros((12, 20), np.uint8)
    pixels[-1, -1] = 1
    save("imgs/a/wide.png", pixels), save("imgs/b/tall.png", pixels.reshape(20, 12))
    for name in ("a/bad.png", "b/bad.png"):
        cut_short(save(f"imgs/{name}", noise(12, 12, 3)))
    report = as_json("inspect imgs")
    assert [kind for kind, _ in kinds(report["problems"])] == ["unreadable"] * 2
    assert not {"constant-image", "duplicate"} & {note["kind"] for note in report["notes"]}


def test_mask_shares_and_text_lengths(monkeypatch):
    monkeypatch.setattr("colout_cli.readers.images.ImageReader.samples_per_task", 1)
    for name, width, text in (("a", 10, "ab"), ("b", 30, "abcdef")):
        save(f"data/images/{name}.png", noise(5, width))
        save(f"data/masks/{name}.png", np.full((5, width), width, np.uint8))
        write(f"data/images/{name}.txt", text)
    colout("collate data --pad")
    for report in (as_json("inspect data"), as_json("inspect batch.pt")):
        assert report["mask_classes"] == {"10": 0.25, "30": 0.75}
        assert (report["text_length"]["min"], report["text_length"]["max"]) == (2, 6)


def test_long_trees_fold_and_tensor_picks_a_part():
    weights = {f"layer{n}.weight": torch.ones(2, 2) * n for n in range(500)}
    torch.save({"epoch": 7, "state": weights, "rest": {"b": torch.ones(2)}}, "a.pt")
    shown = colout("inspect a.pt").stdout
    assert len(shown.splitlines()) < 70 and all(
        word in shown for word in ("epoch", "more", "layer499", "rest")
    )
    assert len(as_json("inspect a.pt")["tensors"]) == 501
    assert [t["name"] for t in as_json("inspect a.pt --tensor rest")["tensors"]] == ["rest.b"]
    assert [
        t["mean"] for t in as_json("inspect a.pt --tensor state.layer42.weight")["tensors"]
    ] == [42]
    assert len(as_json("inspect a.pt --tensor state.layer42")["tensors"]) == 1
    assert "nothing named" in refused("inspect a.pt --tensor nope")


def test_several_paths_stand_side_by_side(imgs):
    colout("augment imgs")
    assert any(
        line.split() == ["imgs", "augmented"]
        for line in colout("inspect imgs augmented").stdout.splitlines()
    )
    lines = colout("inspect imgs augmented --json").stdout.splitlines()
    assert [json.loads(line)["path"] for line in lines] == ["imgs", "augmented"]


@pytest.mark.parametrize("width", [80, 120])
def test_reports_fit_the_terminal(imgs, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    colout("collate imgs --pad --normalize imagenet --p-row .1")
    torch.save(
        {"encoder.layers.11.self_attention.output.dense.weight": torch.randn(768, 768) * 1e-5},
        "a.pt",
    )
    for line in ("inspect imgs", "inspect batch.pt", "inspect a.pt", "inspect imgs batch.pt"):
        shown = colout(line).stdout
        assert max(map(len, shown.splitlines())) <= width and "\x1b" not in shown


def test_real_tensor_files(real):
    paths = sorted(real("tensors").iterdir())
    assert paths
    for path in paths:
        readers = {".npz": np.load, ".safetensors": safetensors.numpy.load_file}
        # Torch opens its legacy format only without `weights_only`.
        with_torch = partial(torch.load, map_location="cpu", weights_only=is_zipfile(path))
        content = readers.get(path.suffix, with_torch)(path)
        expected = {"": content} if isinstance(content, torch.Tensor) else dict(content)
        found = {info["name"]: info for info in as_json("inspect --check", path)["tensors"]}
        assert found.keys() == expected.keys()
        for name, values in expected.items():
            assert found[name]["shape"] == list(values.shape)
            assert found[name]["dtype"] == str(values.dtype).removeprefix("torch.")
            assert_statistics(found[name], values)


def test_checkpoints_in_a_folder_are_checked_too():
    Path("runs").mkdir()
    torch.save({"fc.weight": torch.full((3, 3), torch.nan), "": torch.ones(1)}, "runs/a.pt")
    assert kinds(as_json("inspect runs --check", code=1)["problems"]) == [("nan", "a.pt fc.weight")]
