from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from colout_cli.ops.gaps import Gaps
from colout_cli.reports import sheet
from tests.helpers import as_json, collated, colout, noise, refused

KINDS = [
    ("int16", "-32768", -32768),
    ("uint8", "0", 0),
    ("uint16", "65535", 65535),
    ("float32", "nan", np.nan),
    ("float32", "-9999", -9999),
    ("float32", "-3.4028234663852886e+38", np.finfo("f4").min),
    ("float32", "-3.40282e+38", np.finfo("f4").min),
    ("float64", "-1.7976931348623157e+308", np.finfo("f8").min),
]


def geotiff(path, pixels, text, **options):
    Path(path).parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, pixels, extratags=[(42113, "s", 0, text, True)], **options)


def terrain(dtype, text, value):
    """Writes a file whose left third is missing, and gives the rest in the units of statistics."""
    pixels = (noise(24, 36) // 4 + 100).astype(dtype)
    pixels = pixels / 255 if "float" in dtype else pixels
    pixels[:, :12] = value
    geotiff("d/a.tif", pixels, text)
    return pixels[:, 12:].astype(float) / {"uint8": 255, "uint16": 65535}.get(dtype, 1)


def masked(path):
    with tifffile.TiffFile(path) as tiff:
        pixels, value = tiff.asarray(), float(tiff.pages.first.tags["GDAL_NODATA"].value)
    return np.ma.masked_where(np.isnan(pixels) | (pixels == value), pixels)


@pytest.mark.parametrize("kind", KINDS)
def test_statistics_leave_it_out(kind):
    present = terrain(*kind)
    report = as_json("inspect d --check")
    (channel,) = report["channels"]
    found = [channel[name] for name in ("mean", "std", "min", "max")]
    assert found == pytest.approx([present.mean(), present.std(), present.min(), present.max()])
    assert "no-data value" in str(report["notes"])
    batch = collated("d --normalize auto")
    assert batch["meta"]["mean"] + batch["meta"]["std"] == pytest.approx(found[:2])
    expected = (present - present.mean()) / present.std()
    np.testing.assert_allclose(batch["images"][0, 0, :, 12:], expected, atol=1e-4)
    assert not batch["images"].isinf().any()


@pytest.mark.parametrize("kind", KINDS)
def test_it_does_not_bleed_in_a_resize(kind):
    present = terrain(*kind)
    meta = collated("d --normalize auto --resize 11x15")["meta"]
    assert meta["mean"][0] == pytest.approx(present.mean(), rel=0.01)
    assert meta["std"][0] < present.std()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("more", ["", "--channels rgb"])
def test_it_survives_tiff_output(kind, more):
    terrain(*kind)
    colout(f"augment d --resize 11x15 --p-row .3 --p-col 0 --format tiff {more}")
    output = masked("augmented/a.tif")
    assert output.mask[:, :5].all() and not output.mask[:, 5:].any()
    assert np.ptp(output.compressed()) < 70


def test_each_file_has_its_own_value_in_its_own_depth():
    pixels = np.tile(np.uint8([255, 7, 9]), (4, 1))
    geotiff("d/a.tif", pixels, "255")
    geotiff("d/b.tif", pixels.astype("u2") * 257, str(7 * 257))
    geotiff("d/c.tif", np.tile(np.uint16([4095, 0, 0]), (4, 1)), "4095", bitspersample=12)
    geotiff("d/d.tif", pixels, "-9999")  # No byte has this value.
    expected = np.mean([7, 9, 255, 9, 0, 0, 255, 7, 9]) / 255
    assert collated("d --normalize auto")["meta"]["mean"] == pytest.approx([expected])
    assert as_json("inspect d")["channels"][0]["mean"] == pytest.approx(expected)
    colout("augment d --no-colout --invert")
    assert masked("augmented/a.tif")[0].tolist() == [None, 248, 246]


def test_bands_have_their_own_gaps_until_they_are_mixed():
    pixels = np.full((4, 4, 3), 50, np.int16)
    pixels[0, :, 1] = -9999
    geotiff("d/a.tif", pixels, "-9999", photometric="rgb")
    assert [each["min"] for each in as_json("inspect d")["channels"]] == [50] * 3
    colout("augment d --no-colout --channels gray")
    assert masked("augmented/a.tif")[:, 0].tolist() == [None, 50, 50, 50]


def test_a_file_that_is_missing_throughout():
    geotiff("d/a.tif", np.zeros((8, 8), np.uint8), "0")
    assert as_json("inspect d")["channels"][0]["mean"] is None


def test_an_undeclared_nan_is_still_a_problem():
    geotiff("d/a.tif", np.float32([[np.nan, -9999, 1]]), "-9999")
    assert "NaN" in colout("inspect d --check", code=1).stdout


@given(seed=st.integers(0, 99), size=st.tuples(st.integers(2, 40), st.integers(2, 40)))
def test_a_resize_is_the_weighted_mean_of_what_is_present(seed, size):
    def pillow(plane):
        return np.asarray(Image.fromarray(plane).resize(size[::-1], Image.Resampling.BILINEAR))

    values, present = noise(17, 19, seed=seed).astype("f4"), noise(17, 19, seed=seed + 1) > 80
    images = np.where(present, values, -9999)[None, None]
    resized = Gaps.find(images, np.float32([-9999]), False).resize(images, size, "bilinear")[0, 0]
    kept = resized != -9999
    expected = pillow(values * present)[kept] / pillow(present.astype("f4"))[kept]
    np.testing.assert_allclose(resized[kept], expected, atol=0.01)


def test_a_mean_never_becomes_the_no_data_value():
    geotiff("d/a.tif", np.tile(np.int16([-4, 4]), (8, 8)), "0")
    colout("augment d --no-colout --resize 4x4")
    assert masked("augmented/a.tif").count() == 16


@pytest.mark.parametrize("kind", KINDS)
def test_a_preview_shows_it_black_and_stretches_only_the_rest(kind):
    terrain(*kind)
    colout("preview d")
    row = np.asarray(Image.open("preview.png"))[sheet.HEADER + 9, sheet.MARGIN :][:252]
    assert not row[:84].any() and len(np.unique(row[84:])) > 9


def test_an_output_that_ignored_it_does_not_pass_for_up_to_date(monkeypatch):
    terrain(*KINDS[0])
    with monkeypatch.context() as earlier:
        earlier.setattr("colout_cli.readers.images._is_read_anew", lambda header: False)
        colout("collate d --normalize auto")
    assert "--overwrite" in refused("collate d --normalize auto")
