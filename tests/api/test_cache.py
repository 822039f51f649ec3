"""`cache=`. The reference is always a loader without one."""

import os
import pickle
import shutil
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from colout_cli import BatchLoader, ColoutError
from colout_cli.readers.images import ImageReader
from tests.helpers import (
    assert_same,
    colout,
    cut_short,
    make_images,
    noise,
    overwrite,
    save,
    script,
    times,
    tree,
    write,
)

TRAIN = {"random_resized_crop": 24, "flip": True, "normalize": "imagenet"}


def assert_cache_changes_nothing(source, **options):
    plain, cached = (BatchLoader(source, 5, cache=c, **options) for c in (None, "cache"))
    for _ in range(2):
        assert_same(list(cached), list(plain))


def cache_files():
    return sorted(Path("cache").glob("*/*.pixels"))


@pytest.fixture
def small_files(monkeypatch):
    monkeypatch.setattr("colout_cli.jobs.caching.FILE_SAMPLES", 4)


@pytest.fixture
def decoded(monkeypatch):
    """The paths that are decoded in this process."""
    paths, decode = [], ImageReader._image
    monkeypatch.setattr(ImageReader, "_image", lambda *a: paths.append(a[1]) or decode(*a))
    return paths


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "options",
    [
        TRAIN | {"p_row": 0.2, "interpolation": "bicubic"},
        TRAIN | {"max_side": 70, "normalize": "auto", "balance": True, "copies": 2},
        {"resize": 80, "crop": 70, "normalize": "clip", "dtype": "bfloat16"},
        {"resize": 80, "max_side": 90, "invert": True, "p_row": 0.1, "pad": True},
        {"fit": 32, "pad_to": "32x32", "channels": "gray", "flip": True},
        {"random_crop": 16, "channels": "rgba", "invert": True},
        {"pad_to": "50x50", "truncate": "center", "device": "cpu:0"},
    ],
)
def test_batches_are_the_same(imgs, small_files, workers, options):
    save("imgs/cat/photo.jpg", noise(90, 80, 3)), save("imgs/cat/grey.png", noise(70, 90))
    save("imgs/dog/clear.png", noise(40, 30, 4))
    for path in Path("imgs").glob("*/*"):
        size = Image.open(path).size[::-1]
        save(f"masks/{path.parent.name}/{path.stem}.png", noise(*size) % 5)
    assert_cache_changes_nothing("imgs", masks="masks", workers=workers, **options)


@pytest.mark.filterwarnings("ignore:.*no-data")
@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize("options", [{"normalize": "auto"}, {"interpolation": "bicubic"}])
def test_deep_pixels_with_gaps_and_wide_masks_are_the_same(dtype, options):
    for number in range(6):
        pixels = (noise(5, 70 + number, 80, seed=number) // 9).astype(dtype)
        no_data = [(42113, "s", 0, "0", True)]
        tifffile.imwrite(
            write(f"imgs/{number}.tif", b""), pixels, extratags=no_data, planarconfig="separate"
        )
        save(f"masks/{number}.png", noise(70 + number, 80, dtype=np.uint16))
    assert_cache_changes_nothing(
        "imgs", masks="masks", resize=66, random_resized_crop=20, **options
    )


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16])
def test_tensor_files_are_the_same(dtype):
    torch.save((torch.tensor(noise(30, 3, 12, 12)).to(dtype), torch.arange(30) % 3), "a.pt")
    assert_cache_changes_nothing("a.pt", resize=16, random_crop=12, flip=True)


def test_the_range_of_floats_is_judged_before_they_are_resized():
    pixels = (noise(4, 3, 40, 40) > 127).astype(np.float32)  # Bicubic overshoots at these edges.
    np.save("a.npy", pixels)
    assert_cache_changes_nothing("a.npy", resize=50, interpolation="bicubic", **TRAIN)
    pixels[...], pixels[2, 0, 9, 9] = 0.5, 1.5  # Shrinking hides this one.
    np.save("a.npy", pixels)
    BatchLoader("a.npy", resize=8, cache="cache")
    with pytest.raises(ValueError, match=r"meant for 0\.\.1"):
        list(BatchLoader("a.npy", resize=8, normalize="imagenet", cache="cache"))


def test_each_image_is_decoded_once_for_all_epochs_runs_and_random_steps(imgs, decoded, capsys):
    loader = BatchLoader("imgs", 4, cache="cache", workers=0, **TRAIN)
    assert "Filling the cache" in capsys.readouterr().err
    written = times("cache")
    list(loader), list(loader), list(pickle.loads(pickle.dumps(loader)))
    write("imgs/cat/000.txt", "a text does not change the pixels")
    list(BatchLoader("imgs", 3, cache="cache", workers=0, seed=5, p_row=0.3, pad=True))
    assert len(decoded) == len(imgs) and times("cache") == written and not capsys.readouterr().err


def test_a_state_holds_with_and_without_a_cache(imgs):
    plain, cached = (BatchLoader("imgs", 4, cache=c, **TRAIN) for c in (None, "cache"))
    batches = iter(plain)
    next(batches)
    cached.load_state_dict(plain.state_dict())
    assert_same(list(cached), list(batches))


def test_train_and_validation_share_a_folder(decoded):
    for split in ("train", "val"):  # Their files have the same names and sizes.
        make_images(f"set/{split}", 4, (30, 30))
    save("set/val/cat/000.png", noise(30, 30, 3, seed=9), compress_level=0)
    jobs = [("set/train", TRAIN), ("set/val", TRAIN), ("set/val", {"resize": 16})]
    for source, options in jobs:
        assert_cache_changes_nothing(source, workers=0, **options)
    decoded.clear()
    for source, options in jobs:
        list(BatchLoader(source, cache="cache", workers=0, **options))
    assert not decoded


def test_a_change_that_keeps_size_and_time_is_seen_and_the_old_pixels_go(monkeypatch):
    monkeypatch.setattr("colout_cli.samples.content.MOST_FILES", 2)  # As in a large source.
    for number in range(5):
        save(f"imgs/{number}.bmp", noise(30, 30, 3, seed=number))
    earlier = BatchLoader("imgs", cache="cache")
    [before] = earlier
    overwrite("imgs/2.bmp", 500, bytes(900))
    assert_cache_changes_nothing("imgs")
    assert len(cache_files()) == 1
    assert_same(list(earlier), [before])  # A run that is under way keeps what it has mapped.


@pytest.mark.parametrize(
    "damage",
    [Path.unlink, cut_short, lambda path: write(path, b""), lambda p: overwrite(p, 99, bytes(99))],
)
def test_only_a_missing_or_damaged_file_is_filled_again(imgs, small_files, decoded, damage):
    BatchLoader("imgs", cache="cache", workers=0, **TRAIN)
    whole = tree("cache")
    damage(cache_files()[1])
    decoded.clear()
    BatchLoader("imgs", cache="cache", workers=0, **TRAIN)
    assert len(decoded) == 4 and tree("cache") == whole


@pytest.mark.filterwarnings("ignore:.*left out")
def test_an_unreadable_image_raises_or_is_left_out_as_without_a_cache(imgs, small_files):
    cut_short("imgs/dog/003.png")
    with pytest.raises(ValueError, match=r"dog/003\.png"):
        BatchLoader("imgs", cache="cache", **TRAIN)
    assert_cache_changes_nothing("imgs", skip_bad=True, **TRAIN)
    with pytest.raises(ValueError, match=r"dog/003\.png"):
        list(BatchLoader("imgs", cache="cache", **TRAIN))
    write("imgs/cat/empty.png", b"")
    assert_cache_changes_nothing("imgs", skip_bad=True, **TRAIN)


def test_ranks_wait_for_the_one_that_fills_it(imgs):
    printed = script("""
        import multiprocessing, os, time
        from colout_cli import BatchLoader
        from colout_cli.readers.images import ImageReader

        def slowly(reader, path, decode=ImageReader._image):
            os.write(1, b"decoded\\n")
            time.sleep(0.05)
            return decode(reader, path)

        def run(rank):
            loader = BatchLoader("imgs", 2, pad=True, cache="cache", rank=rank, world_size=3)
            os.write(1, "".join(f"{key}\\n" for batch in loader for key in batch["keys"]).encode())

        ImageReader._image = slowly
        multiprocessing.set_start_method("fork")
        ranks = [multiprocessing.Process(target=run, args=[n]) for n in range(3)]
        for action in ("start", "join"):
            for rank in ranks:
                getattr(rank, action)()
    """)
    assert sorted(printed.split()) == sorted([*imgs, *["decoded"] * len(imgs)])


def test_nothing_is_written_where_it_cannot_or_should_not_go(imgs, monkeypatch):
    write("file", "mine")
    for place, words in (
        ("file", "needs a folder"),
        ("imgs/cache", "lies in the source"),
        ("", "an empty text"),
    ):
        with pytest.raises(ValueError, match=words):
            BatchLoader("imgs", cache=place, **TRAIN)
    with pytest.raises(ColoutError, match="Cannot write the cache"):
        BatchLoader("imgs", cache="file/below", **TRAIN)
    with pytest.raises(ValueError, match="Sizes differ"):
        BatchLoader("imgs", cache="cache")
    usage = namedtuple("Usage", "free")
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage(free=1000))
    with pytest.raises(ColoutError, match="smaller images with max_side="):
        BatchLoader("imgs", cache="cache", **TRAIN)
    assert not cache_files() and sorted(os.listdir("imgs")) == ["cat", "dog"]


def test_a_hidden_cache_in_the_source_is_no_data(imgs, decoded):
    before = colout("inspect imgs --json").stdout
    for _ in range(2):
        decoded.clear()
        BatchLoader("imgs", cache="imgs/.cache", workers=0, **TRAIN)
    assert not decoded and colout("inspect imgs --json").stdout == before
