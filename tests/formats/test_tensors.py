import argparse
import collections
import gzip
import os
import sys
import types
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torchvision import tv_tensors

from tests.helpers import as_json, assert_same, collated, colout, idx, noise, refused, write

IMAGES = noise(6, 1, 9, 11)
TENSOR = torch.tensor(IMAGES)


def zip_again(path, method, folder=True):
    torch.save({"images": TENSOR}, "first.pt")
    with zipfile.ZipFile("first.pt") as old, zipfile.ZipFile(path, "w", method) as new:
        for name in sorted(old.namelist(), reverse=True):
            new.writestr(name if folder else name.partition("/")[2], old.read(name))


def zip_whole(path):
    torch.save(TENSOR, "first.pt")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("first.pt")


def from_cuda(path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda _: "cuda:3")
        torch.save(TENSOR, path)


WRITERS = {
    "plain.pt": lambda path: torch.save(TENSOR, path),
    "legacy.pth": lambda path: torch.save(
        {"x": TENSOR}, path, _use_new_zipfile_serialization=False
    ),
    "legacy-numpy.pt": lambda path: torch.save(
        [IMAGES][0], path, _use_new_zipfile_serialization=False
    ),
    "cuda.pt": from_cuda,
    "subclass.pt": lambda path: torch.save(tv_tensors.Image(TENSOR), path),
    "numpy.pt": lambda path: torch.save(
        {"data": np.asfortranarray(IMAGES), "n": np.int64(1)}, path
    ),
    "view.pt": lambda path: torch.save(torch.cat([TENSOR, TENSOR], 3)[..., 11:], path),
    "deflated.pt": lambda path: zip_again(path, zipfile.ZIP_DEFLATED),
    "stored.pt": lambda path: zip_again(path, zipfile.ZIP_STORED, folder=False),
    "whole.zip": zip_whole,
    "a.ckpt": lambda path: torch.save({"images": TENSOR, "args": argparse.Namespace(a=1)}, path),
    "a.pth.tar": lambda path: torch.save(TENSOR, path),
    "a.npy": lambda path: np.save(path, np.asfortranarray(IMAGES)),
    "long.npy": lambda path: np.save(path, IMAGES.astype(">i8")),
    "a.npz": lambda path: np.savez(path, images=IMAGES),
    "packed.npz": lambda path: np.savez_compressed(path, IMAGES),
    "a.safetensors": lambda path: safetensors.torch.save_file({"images": TENSOR}, path),
    "a.idx3-ubyte": lambda path: write(path, idx(IMAGES[:, 0])),
    "a-idx3-ubyte.gz": lambda path: write(path, gzip.compress(idx(IMAGES[:, 0]))),
    "members.gz": lambda path: write(
        path, gzip.compress(idx(IMAGES[:, 0])[:99]) + gzip.compress(idx(IMAGES[:, 0])[99:])
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_values(name):
    WRITERS[name](name)
    assert_same(collated(name)["images"], TENSOR)
    assert as_json(f"inspect {name} --check")["channels"][0]["mean"] == pytest.approx(
        IMAGES.mean() / 255
    )


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(("share", "cause"), [(0, "empty"), (0.8, "cut off")])
def test_cut_off_and_empty_files_say_so(name, share, cause):
    WRITERS[name](name)
    data = Path(name).read_bytes()
    write(name, data[: int(len(data) * share)])
    assert cause in refused(f"collate {name}")
    assert cause in as_json(f"inspect {name}", code=1)["problems"][0]["message"]


@pytest.mark.parametrize("dtype", [">u2", ">f4", ">i2"])
def test_big_endian_values(dtype):
    np.save("a.npy", IMAGES.astype(dtype))
    torch.save(IMAGES.astype(dtype), "a.pt")
    for name in ("a.npy", "a.pt"):
        assert_same(collated(name)["images"], torch.tensor(IMAGES.astype(dtype[1:])))


def test_the_saved_device_is_reported():
    from_cuda("a.pt")
    assert as_json("inspect a.pt")["tensors"][0]["device"] == "cuda:3"


@pytest.mark.parametrize("name", ["plain.pt", "a.npz"])
def test_a_flipped_bit_fails_the_check(name):
    WRITERS[name](name)
    data = bytearray(Path(name).read_bytes())
    data[data.index(IMAGES.tobytes()) + 50] ^= 4
    write(name, data)
    assert [p["kind"] for p in as_json(f"inspect {name} --check", code=1)["problems"]] == [
        "checksum"
    ]


def test_unknown_classes_show_by_name_and_are_not_imported(monkeypatch):
    module = types.ModuleType("private_code")
    module.Net = type("Net", (torch.nn.Sequential,), {"__module__": "private_code"})
    module.Settings = type("Settings", (dict,), {"__module__": "private_code"})
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "private_code", module)
        net = module.Net(torch.nn.Linear(3, 2))
        state = module.Settings(a=torch.ones(2), more=collections.defaultdict(dict, b=1))
        torch.save({"model": net, "args": argparse.Namespace(lr=0.1), "state": state}, "a.pt")
    write("private_code.py", "raise SystemExit('imported')")
    monkeypatch.syspath_prepend(".")
    shown = colout("inspect a.pt --check").stdout
    assert all(
        word in shown
        for word in (
            "private_code.Net",
            "private_code.Settings",
            "Linear",
            "argparse.Namespace",
            "0.1",
        )
    )
    tensors = {info["name"]: info for info in as_json("inspect a.pt")["tensors"]}
    assert list(tensors) == ["model.0.weight", "model.0.bias", "state.a"]
    assert tensors["model.0.weight"]["mean"] == pytest.approx(net[0].weight.mean().item(), abs=1e-6)


@pytest.mark.parametrize("function", [os.mkdir, Path.mkdir, os.makedirs])
def test_no_function_from_a_file_is_called(function):
    class Call:
        def __reduce__(self):
            return function, (Path("made"),)

    torch.save({"call": Call()}, "a.pt")
    assert "damaged" not in colout("inspect a.pt", code=None).stdout
    assert not Path("made").exists()


def test_what_cannot_be_opened_is_named():
    np.save("objects.npy", np.array([{}, {}]))
    with zipfile.ZipFile("script.pt", "w") as archive:
        for name in ("data.pkl", "constants.pkl", "code/__torch__.py"):
            archive.writestr(f"script/{name}", "")
    words = {
        "script.pt": "TorchScript",
        "objects.npy": "pickled",
    }
    for name, word in words.items():
        [problem] = as_json(f"inspect {name}", code=1)["problems"]
        assert problem["kind"] == "unopened" and word in problem["message"]


def test_nesting_repeats_and_unpacked_size_are_limited(monkeypatch):
    deep, wide, loop = [], [0], []
    for _ in range(150):
        deep = [deep]
    for _ in range(40):
        wide = [wide, wide]
    loop += [loop, torch.ones(2)]
    for name, content in {"deep.pt": deep, "wide.pt": wide, "loop.pt": loop}.items():
        torch.save(content, name)
    assert "nests over" in refused("collate deep.pt") and "repeats over" in refused(
        "collate wide.pt"
    )
    assert len(as_json("inspect loop.pt")["tensors"]) == 1
    monkeypatch.setattr("colout_cli.formats.tensors.tree.usable_memory", lambda: 1000)
    monkeypatch.setattr("colout_cli.formats.tensors.tree.ALWAYS_FITS", 0)
    for name in ("packed.npz", "deflated.pt", "a-idx3-ubyte.gz"):
        WRITERS[name](name)
        assert "unpacks to" in refused(f"collate {name}")


def test_safetensors_of_every_dtype_equal_the_librarys_own():
    names = (
        "bool uint8 int8 int16 uint16 int32 int64 float16 bfloat16 float32 float64 float8_e4m3fn"
    )
    tensors = {name: TENSOR.to(getattr(torch, name)) for name in names.split()}
    safetensors.torch.save_file(tensors | {"none": torch.ones(0)}, "a.safetensors", {"a": "b"})
    found = {info["name"]: info for info in as_json("inspect a.safetensors")["tensors"]}
    for name, tensor in tensors.items():
        assert (found[name]["dtype"], found[name]["shape"]) == (name, list(tensor.shape))
        assert found[name]["mean"] == pytest.approx(tensor.double().mean().item())
