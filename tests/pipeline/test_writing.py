"""The `.pt` files that colout writes, as torch and the standard library read them."""

import os
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli import BatchLoader
from colout_cli.fields.pieces import Pieces
from colout_cli.formats.tensors.pt_writer import PtWriter
from colout_cli.formats.tensors.zip_writer import ZipWriter
from colout_cli.ops.normalize import Conversion, cast
from tests.helpers import (
    as_json,
    assert_same,
    chw,
    colout,
    cut_short,
    load,
    load_all,
    make_images,
    noise,
    overwrite,
    refused,
    save,
    tree,
    unpadded,
)

DTYPES = "bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"


def checked(path):
    """The file's content, once both ways of loading it agree and every CRC is right."""
    with zipfile.ZipFile(path) as archive:
        assert archive.testzip() is None
    mapped = torch.load(path, weights_only=True, mmap=True)
    assert_same(mapped, load(path))
    for value in mapped.values():
        for tensor in value if isinstance(value, list) else [value]:
            if isinstance(tensor, torch.Tensor):
                assert tensor.is_contiguous() and tensor.data_ptr() % 64 == 0
                assert tensor.untyped_storage().nbytes() == tensor.nbytes
    return mapped


def has_holes():
    with open("probe", "wb") as file:
        file.truncate(1 << 24)
    return os.stat("probe").st_blocks < 1000


@given(st.data())
def test_entries_are_right_in_whatever_order_their_parts_come(data):
    sizes = data.draw(st.lists(st.integers(0, 9000), min_size=1, max_size=4))
    expected, parts = [np.zeros(size, np.uint8) for size in sizes], []
    with open("a.zip", "wb+") as file:
        archive = ZipWriter(file)
        for number, whole in enumerate(expected):
            entry = archive.reserve("n" * (number + 1), len(whole))
            cuts = sorted(data.draw(st.lists(st.integers(0, len(whole)), max_size=6)))
            for start, stop in zip(cuts[::2], cuts[1::2], strict=False):
                whole[start:stop] = noise(stop - start, seed=start)
                parts.append((entry, start, whole[start:stop]))
        for part in data.draw(st.permutations(parts)):
            archive.write(*part)
        archive.finish()
    with zipfile.ZipFile("a.zip") as archive:
        assert list(map(archive.read, archive.namelist())) == list(map(bytes, expected))


@given(st.sampled_from(DTYPES.split()), st.lists(st.integers(0, 4), max_size=4), st.text())
def test_torch_reads_arrays_of_any_type_and_shape(dtype, shape, text):
    array = np.asarray(noise(*shape, 1)[..., 0] // 2).astype(dtype).T
    plain = {text: [None, 0.1, -(2**70), True, "\udcff"], "many": ["a"] * 2500}
    with open("a.pt", "wb+") as file:
        PtWriter(file).finish({"one": array, "list": [array, None, array], "plain": plain})
    tensor = torch.from_numpy(array.copy())
    assert_same(checked("a.pt"), {"one": tensor, "list": [tensor, None, tensor], "plain": plain})


@pytest.mark.parametrize("dtype", [*DTYPES.split()[1:], "bfloat16"])
def test_unequal_images_of_every_dtype_as_shards_and_as_a_batch(dtype):
    images = [
        torch.tensor(noise(3, 150 + n, 170 - 9 * n, seed=n).astype(int) * 90 - 9).abs() % 127 + 1
        for n in range(4)
    ]
    images = [
        (image * (300 if dtype == "int64" else 1)).to(getattr(torch, dtype)) for image in images
    ]
    torch.save(images, "a.pt")
    colout("augment a.pt --no-colout")
    assert_same(checked("augmented/shard-00000.pt")["images"], images)
    colout("collate --pad")
    assert_same(list(unpadded(checked("batch.pt")).values()), images)


@given(
    size=st.sampled_from(["60x70", "200x300", "700x2000"]),
    side=st.sampled_from(["start", "center", "end"]),
    value=st.sampled_from([0, 7]),
    broken=st.sets(st.integers(0, 5), max_size=5),
    workers=st.integers(1, 2),
)
def test_padding_and_unreadable_samples_give_what_a_copy_loop_gives(
    size, side, value, broken, workers
):
    shutil.rmtree("set", ignore_errors=True)
    shape = tuple(map(int, size.split("x")))
    images, masks = np.full((6, 3, *shape), value, np.uint8), np.full((6, *shape), 255, np.uint8)
    for at in range(6):
        pixels = noise(60 - at // 2 * 7, 41 + at // 2, 3, seed=at)
        path = save(f"set/images/{at}.png", pixels, compress_level=0)
        save(f"set/masks/{at}.png", pixels[..., 0] % 5)
        if at in broken:
            cut_short(path)
        spare = np.subtract(shape, pixels.shape[:2])
        top, left = {"end": (0, 0), "center": spare // 2, "start": spare}[side]
        box = slice(top, top + pixels.shape[0]), slice(left, left + pixels.shape[1])
        images[at, :, *box], masks[at, *box] = chw(pixels), pixels[..., 0] % 5
    colout(
        f"collate set --pad-to {size} --pad-side {side} --pad-value {value} --pad-mask",
        *("--skip-bad", "--overwrite", "--workers", workers),
    )
    batch, kept = checked("batch.pt"), sorted({*range(6)} - broken)
    assert np.array_equal(batch["images"], images[kept])
    assert np.array_equal(batch["masks"], masks[kept])
    assert np.array_equal(batch["pad_mask"], masks[kept] == 255)


@pytest.mark.parametrize("broken", [[0], [3, 4], [11]])
def test_a_shard_without_its_unreadable_images_has_no_trace_of_them(imgs, broken):
    keys = [key for at, key in enumerate(imgs) if at not in broken]
    for key in imgs.keys() - keys:
        cut_short(f"imgs/{key}")
    colout("augment imgs --no-colout --format pt --skip-bad")
    shard = checked("augmented/shard-00000.pt")
    assert_same([shard["keys"], shard["images"]], [keys, [chw(imgs[key]) for key in keys]])
    with zipfile.ZipFile("augmented/shard-00000.pt") as archive:
        members = archive.infolist()
    size = os.path.getsize("augmented/shard-00000.pt")
    assert size < sum(member.file_size + 250 for member in members)


def test_threads_and_devices_write_the_same_bytes_as_one_worker(monkeypatch):
    make_images("imgs", 40)
    monkeypatch.setattr("colout_cli.pipeline.assemble.PIXELS_PER_RUN", 5000)
    for name, options in {"a": "--workers 1", "b": "--workers 4", "c": "--device cpu:0"}.items():
        colout(f"collate imgs --pad --p-row .2 --normalize imagenet -o {name}/ {options}")
    assert tree("a") == tree("b") == tree("c")


def test_padding_takes_no_room_but_the_disk_check_counts_it(imgs, monkeypatch):
    colout("collate imgs --pad-to 4000x500")
    status = os.stat("batch.pt")
    assert status.st_size > 72_000_000
    assert status.st_blocks * 512 < status.st_size / 10 or not has_holes()
    monkeypatch.setattr("colout_cli.jobs.guards.free_disk", lambda _: status.st_size // 2)
    assert "needs about 72 MB" in refused("collate imgs --pad-to 4000x500 -o other.pt")


def test_memory_does_not_grow_with_the_batch(monkeypatch):
    monkeypatch.setattr("colout_cli.pipeline.assemble.HELD_BYTES", 1 << 20)
    monkeypatch.setattr("colout_cli.runtime.workers.keep_freed_memory", lambda: None)
    save("set/images/a.png", noise(500, 400, 3))
    save("set/masks/a.png", mask := noise(500, 400) % 9)
    peaks = []
    for copies in (10, 10, 150):  # The first run also imports.
        tracemalloc.start()
        colout(
            f"collate set --p-row 0 --p-col 0 --copies {copies} --pad-mask --workers 1 --overwrite"
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 2_000_000 and os.path.getsize("batch.pt") > 150_000_000
    assert_same(load("batch.pt")["masks"][-1], torch.tensor(mask))
    assert sorted(os.listdir()) == ["batch.pt", "set"]


def test_an_entry_over_four_gibibytes():
    if not has_holes() or shutil.disk_usage(".").free < 10e9:
        pytest.skip("needs a file system with holes, and room")
    images = make_images("imgs", 3)
    colout("collate imgs --pad-to 22000x22000 --pad-side start")
    with zipfile.ZipFile("batch.pt") as archive:
        assert archive.infolist()[0].file_size > 1 << 32 and archive.testzip() is None
    expected = {key: chw(pixels) for key, pixels in images.items()}
    for mmap in (True, False) if psutil.virtual_memory().available > 12e9 else (True,):
        assert_same(unpadded(torch.load("batch.pt", weights_only=True, mmap=mmap)), expected)
    colout("augment batch.pt --no-colout")
    assert_same(unpadded(load_all("augmented")), expected)
    Path("batch.pt").unlink()


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_half_precision_rounds_as_torch_does(dtype):
    upper = np.arange(1 << 16, dtype=np.uint32)[:, None] << 16
    lower = np.array([0, 1, 0xFFF, 0x1000, 0x1001, 0x3000, 0x7FFF, 0x8000, 0x8001, 0xFFFF])
    values = (upper | lower).astype(np.uint32).view(np.float32)
    with np.errstate(all="ignore"):
        ours = torch.from_numpy(cast(values, dtype)).view(getattr(torch, dtype))
    torch.testing.assert_close(
        ours, torch.from_numpy(values).to(ours.dtype), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("source", ["uint8", "uint16"])
@pytest.mark.parametrize(("bands", "means"), [(1, 3), (3, 3), (3, 1), (3, 0)])
def test_half_precision_is_the_rounded_float32(dtype, source, bands, means):
    images = noise(2, bands, 30, 40, dtype=np.dtype(source).type)
    mean, std = [0.4, 0.5, 0.6][:means] or None, [0.2, 0.3, 0.25][:means] or None
    single = torch.from_numpy(Conversion(source, "float32", mean, std)(images))
    half = torch.from_numpy(Conversion(source, dtype, mean, std)(images))
    assert_same(half.view(getattr(torch, dtype)), single.to(getattr(torch, dtype)))


def test_the_loader_gives_what_the_files_hold(imgs):
    cut_short("imgs/cat/002.png")
    colout("collate imgs --batch-size 4 --order input --pad-mask --dtype bfloat16 --skip-bad")
    options = {"order": "input", "pad_mask": True, "dtype": "bfloat16", "skip_bad": True}
    with pytest.warns(UserWarning, match="002.png"):
        loaded = list(BatchLoader("imgs", 4, **options))
    for one, other in zip(loaded, load_all("batches"), strict=True):
        assert_same(one | {"meta": 0}, other | {"meta": 0})


@pytest.mark.parametrize("place", [0.01, 0.2, 0.99])
def test_checking_a_file_with_holes_finds_damage_in_them_and_around_them(imgs, place):
    colout("collate imgs --pad-to 900x500 --pad-side center")
    colout("inspect batch.pt --check")
    overwrite("batch.pt", int(os.path.getsize("batch.pt") * place), b"damage")
    problems = as_json("inspect batch.pt --check", code=1)["problems"]
    assert [problem["kind"] for problem in problems] == ["checksum"]


def test_waiting_masks_give_up_their_room_as_they_are_taken():
    with open("spool", "wb+") as file:
        pieces, masks = Pieces(file), noise(3, 1, 100, 100)
        for at, mask in enumerate(masks):
            pieces.append(np.array([at]), mask)
        for [at], mask in pieces.take():
            assert np.array_equal(mask, masks[at]) and os.path.getsize("spool") // 10_000 == at
    assert not os.path.getsize("spool")
