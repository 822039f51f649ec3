from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from colout_cli.reports import sheet, tiles
from tests.helpers import as_json, colout, coordinates, noise, refused, save

LEFT, TOP = sheet.MARGIN, sheet.HEADER


def pixels(line):
    colout(f"preview {line} --overwrite")
    return np.asarray(Image.open("preview.png"))


def has(picture, colour):
    return (picture == colour).all(axis=2).any()


def test_the_result_is_what_augment_writes_and_dropped_lines_are_marked():
    original = coordinates(168, 100)  # a tile's own height, so that it is not scaled
    save("imgs/a.png", original)
    colout("augment imgs --p-row .3 --seed 4")
    result = np.asarray(Image.open("augmented/a.png"))
    shown = pixels("imgs --p-row .3 --seed 4")[TOP : TOP + 168]
    after = shown[-len(result) :, LEFT + 100 + sheet.PAIR_GAP :][:, : result.shape[1]]
    np.testing.assert_array_equal(after, result)
    untouched = (shown[:, LEFT : LEFT + 100] == original).all(axis=2)
    assert untouched.any(axis=1).nonzero()[0].tolist() == result[:, 0, 0].tolist()
    assert untouched.any(axis=0).nonzero()[0].tolist() == result[0, :, 1].tolist()


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_normalization_is_undone_and_padding_hatched(dtype):
    save("imgs/a.png", np.full((20, 30, 3), (200, 100, 50), np.uint8))
    assert not has(pixels("imgs"), tiles.HATCH)
    colout(f"collate imgs --normalize imagenet --pad-to 40x40 --dtype {dtype}")
    shown = pixels("batch.pt")
    assert shown[TOP + 5, LEFT + 5].tolist() == [200, 100, 50] and has(shown, tiles.HATCH)


def test_masks_tint_all_but_the_background():
    save("data/images/a.png", np.full((168, 100, 3), 128, np.uint8))
    save("data/masks/a.png", np.repeat(np.uint8([0, 1, 2]), 56)[:, None].repeat(100, axis=1))
    colours = [tuple(pixels("data")[TOP + row, LEFT]) for row in (10, 70, 140)]
    assert colours[0] == (128, 128, 128) and len(set(colours)) == 3


@pytest.mark.parametrize(
    "array", [noise(9, 7, 20, 20) * 1e3, noise(5, 1, 1, 900), np.full((5, 6, 6), np.nan)]
)
def test_any_pixels_can_be_shown(array):
    np.save("a.npy", array)
    assert as_json("preview a.npy --count 4 --p-col .2")["samples"] == 4
    assert Image.open("preview.png").width < 1300


def test_only_its_own_sheet_is_replaced(imgs):
    colout("preview imgs")
    assert "up to date" in colout("preview imgs").stdout
    assert "--overwrite" in refused("preview imgs --p-row .2")
    mine = save("mine.png").read_bytes()
    assert "never replaced" in refused("preview imgs -o mine.png --overwrite")
    assert Path("mine.png").read_bytes() == mine
