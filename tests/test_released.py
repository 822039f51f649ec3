"""What version 0.1.0 gives, as literals. A seed must mean the same in every later release.

Never renew these values from the code under test.
"""

import hashlib

import numpy as np
import pytest
import torch

from colout_cli import BatchLoader
from tests.helpers import collated, colout, coordinates, load_all, save, unpadded


def kept_lines(image):
    return image[0, :, 0].tolist(), image[1, 0].tolist()


def members(batches):
    return " ".join("".join(key[-5] for key in batch["keys"]) for batch in batches)


def digest(files):
    """Of every key and tensor, with its dtype and shape."""
    total = hashlib.sha256()
    for file in files:
        total.update(" ".join(file["keys"]).encode())
        for field in ("images", "masks", "labels", "sizes", "offsets", "pad_mask"):
            value = file.get(field, [])
            for tensor in value if isinstance(value, list) else [value]:
                total.update(f"{field} {tensor.dtype} {tuple(tensor.shape)}".encode())
                total.update(tensor.flatten().view(torch.uint8).numpy())
    return total.hexdigest()[:16]


@pytest.fixture
def letters():
    """Twenty images of unequal sizes, named `a.png` to `t.png`, with masks."""
    for number, letter in enumerate("abcdefghijklmnopqrst"):
        pixels = coordinates(12 + number * 7 % 23, 10 + number * 11 % 29) * 5 + np.uint8(number)
        save(f"letters/{'xy'[number % 2]}/{letter}.png", pixels)
        save(f"masks/{'xy'[number % 2]}/{letter}.png", pixels[..., 2] % 5)


@pytest.mark.parametrize(
    ("options", "key", "expected"),
    [
        ("", "cat/a.png", ([0, 2, 3, 4, 9], [1, 3, 8, 9, 10, 11])),
        ("--seed 1", "cat/a.png", ([1, 3, 5, 8, 9], [1, 4, 5, 6, 8, 10])),
        ("--seed -7", "cat/é.png", ([1, 3, 4, 5, 9], [2, 3, 4, 5, 7, 11])),
        ("--seed 1 --copies 2", "cat/a-copy0.png", ([1, 3, 5, 8, 9], [1, 4, 5, 6, 8, 10])),
        ("--seed 1 --copies 2", "cat/a-copy1.png", ([2, 5, 6, 8, 9], [0, 2, 3, 6, 7, 11])),
        ("--seed 1 --per batch", "cat/a.png", ([1, 3, 4, 5, 8], [1, 2, 3, 7, 10, 11])),
    ],
)
def test_the_lines_that_a_seed_keeps(options, key, expected):
    for name in ("a", "é"):
        save(f"imgs/cat/{name}.png", coordinates(10, 12))
    assert kept_lines(unpadded(collated(f"imgs --p-row .5 --p-col .5 {options}"))[key]) == expected


@pytest.mark.parametrize(
    ("epoch", "expected"),
    [
        (0, ([2, 4, 5, 6, 7], [1, 2, 5, 7, 9, 11])),
        (1, ([0, 3, 4, 6, 9], [0, 3, 4, 5, 6, 11])),
        (9, ([3, 4, 5, 7, 9], [4, 6, 7, 8, 10, 11])),
    ],
)
def test_the_lines_that_a_tensor_row_keeps_in_each_epoch(epoch, expected):
    np.save("a.npy", np.stack([coordinates(10, 12)] * 2))
    loader = BatchLoader("a.npy", p_row=0.5, p_col=0.5, seed=3)
    loader.set_epoch(epoch)
    assert kept_lines(unpadded(list(loader))["a.npy#1"]) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--batch-size 6", "khmcsp leobar jitgqd nf"),
        ("--batch-size 6 --seed 1", "qidgjt aleorb mhsckp nf"),
        ("--batch-size 3 --seed 2 --p-row .3", "mcp rhk abo ltg diq esf jn"),
        ("--batch-size 6 --drop-last", "khcnsp litqda ejmogb"),
        ("--batch-size 6 --widest-first", "skcphm erbola jgtdqi nf"),
        ("--batch-size 6 --pad-multiple 16", "kgsbpf lihtar ejmocq nd"),
        ("--batch-size 6 --order input", "acegik moqsbd fhjlnp rt"),
        ("--batch-size 6 --order shuffle", "lejkih mtocgn sbqpda rf"),
        ("--batch-size 6 --order shuffle --seed 5", "ifbapg tdnoce mqrjsh kl"),
        ("--max-pixels 4000", "kog litqda jn ehsbr mcpf"),
    ],
)
def test_the_order_of_batches(letters, options, expected):
    colout(f"collate letters --pad {options}")
    assert members(load_all("batches")) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("collate --batch-size 6 --pad --p-row .15", "769f4d36658cd8e5"),
        (
            "collate --batch-size 6 --pad --p-row .15 --seed 1 --normalize imagenet",
            "c882cce557d43c79",
        ),
        (
            "collate --batch-size 8 --masks masks --p-col .3 --pad-side center --pad-mask",
            "7d37b07c4efe7c89",
        ),
        (
            "collate --batch-size 8 --crop 9x8 --channels gray --invert --dtype bfloat16",
            "e8fcc89231847355",
        ),
        (
            "collate --batch-size 8 --pad-to 16x16 --truncate center --p-row .1 --seed 2",
            "f0823e7cf5524d6c",
        ),
        ("collate --batch-size 8 --resize 16x20 --p-row .2 --per batch", "0493287d516ff705"),
        ("augment --shard-size 7 --masks masks --copies 2 --seed 3", "b29352c89bbf3bcc"),
        ("augment --max-side 20 --mean .5 --std .25 --dtype float16", "f469006392b90269"),
    ],
)
def test_tensors(letters, line, expected):
    colout(f"{line} letters -o out")
    assert digest(load_all("out")) == expected


@pytest.mark.parametrize(("seed", "expected"), [(0, "8aa520d8be00150a"), (4, "d7334ad8ca21ca71")])
def test_augmented_images(letters, seed, expected):
    colout(f"augment letters --masks masks --seed {seed}")
    assert digest([collated("augmented --pad")]) == expected
