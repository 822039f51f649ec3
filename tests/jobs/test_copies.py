"""Images that no step changes are copied, since encoding them again would lose detail."""

import pytest
from PIL import Image, ImageOps

from tests.helpers import as_json, colout, cut_short, noise, refused, save, tree

PHOTO = Image.fromarray(noise(30, 40, 3))


def copied(options):
    """The files of `imgs` that the output has byte for byte."""
    summary = as_json(f"augment imgs -o out {options}")
    same = sorted(name for name, _ in tree("imgs").items() & tree("out").items())
    assert summary["unchanged"] == len(same)
    return same


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--no-colout", ["grey.jpg", "rgb.jpg", "rgb.png", "rgb.tif"]),
        ("--p-row 0 --p-col 0", ["grey.jpg", "rgb.jpg", "rgb.png", "rgb.tif"]),
        ("--no-colout --max-side 40 --crop 30x40", ["grey.jpg", "rgb.jpg", "rgb.png", "rgb.tif"]),
        ("--no-colout --format jpeg", ["grey.jpg", "rgb.jpg"]),
        ("--no-colout --channels gray", ["grey.jpg"]),
        ("--no-colout --quality 95", []),
        ("--no-colout --invert", []),
        ("--no-colout --resize 60x80 --crop 30x40", []),
        ("", []),
    ],
)
def test_only_what_stays_the_same_is_copied(options, expected):
    for name in ("rgb.jpg", "rgb.png", "rgb.tif"):
        save(f"imgs/{name}", PHOTO)
    save("imgs/grey.jpg", PHOTO.convert("L"))
    assert copied(options) == expected


def test_files_that_programs_read_in_different_ways_are_encoded_anew():
    turned = Image.Exif()
    turned[274] = 3
    save("imgs/turned.png", PHOTO, exif=turned)
    save("imgs/cmyk.jpg", PHOTO.convert("CMYK"))
    save("imgs/palette.png", PHOTO.convert("P"))
    save("imgs/pages.tif", PHOTO, save_all=True, append_images=[PHOTO])
    assert copied("--no-colout") == []
    assert Image.open("out/turned.png").tobytes() == ImageOps.flip(ImageOps.mirror(PHOTO)).tobytes()


def test_the_splits_that_colout_leaves_alone_are_copied():
    for split in ("train", "val"):
        save(f"imgs/{split}/cat/a.jpg", PHOTO)
    assert copied("") == ["val/cat/a.jpg"]


def test_a_file_that_does_not_decode_is_not_copied():
    cut_short(save("imgs/bad.jpg", PHOTO))
    save("imgs/good.jpg", PHOTO)
    assert "bad.jpg" in refused("augment imgs -o out --no-colout")
    colout("augment imgs -o out --no-colout --skip-bad")
    assert list(tree("out")) == ["colout.json", "good.jpg"]


def test_an_image_that_gets_another_depth_is_not_copied():
    save("imgs/rgb.png", PHOTO)
    assert copied("--no-colout --dtype uint16") == []
