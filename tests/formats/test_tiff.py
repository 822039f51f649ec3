import logging
import struct
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from tests.formats.test_images import assert_reads_as, read
from tests.helpers import as_json, assert_same, chw, collated, colout, noise, refused, save, write


def first_frame(array, axes):
    kept = [axis for axis in axes if axis in "YXC"]
    frame = array[tuple(slice(None) if axis in kept else 0 for axis in axes)]
    return frame.transpose([kept.index(axis) for axis in "YXC" if axis in kept])


def tells_of_frames(path):
    return any("several frames" in note for note in as_json(f"collate {path} --dry-run")["notes"])


@given(
    kind=st.sampled_from(["ome", "imagej", "shaped"]),
    order=st.permutations("TZC"),
    lengths=st.tuples(st.integers(1, 2), st.integers(1, 3), st.integers(1, 6)),
    compression=st.sampled_from([None, "zlib"]),
)
def test_channels_are_bands_and_the_other_axes_frames(kind, order, lengths, compression):
    axes = ("TZC" if kind == "imagej" else "".join(order)) + "YX"
    sizes = dict(zip("TZCYX", (*lengths, 7, 9), strict=True))
    array = noise(*(sizes[axis] for axis in axes), dtype=np.uint16)
    options = {"photometric": "minisblack", "compression": compression, kind: True}
    tifffile.imwrite("a.tif", array, metadata={"axes": axes}, **options)
    assert_reads_as("a.tif", first_frame(array, axes))
    assert tells_of_frames("a.tif") == (sizes["T"] * sizes["Z"] > 1)


@pytest.mark.parametrize(("axes", "shape"), [("CZYX", (2, 3, 7, 9)), ("TYX", (4, 7, 9))])
def test_frames_that_are_stored_as_colours_stay_frames(axes, shape):
    options = {"photometric": "rgb", "planarconfig": "separate", "metadata": {"axes": axes}}
    tifffile.imwrite("a.tif", noise(*shape), **options)
    assert_reads_as("a.tif", first_frame(noise(*shape), axes))
    assert tells_of_frames("a.tif")


@pytest.mark.parametrize("kind", ["imagej", "shaped"])
def test_channels_that_follow_one_page_of_tags(kind):
    array = noise(2, 5, 7, 9, dtype=np.uint16)
    options = {"truncate": True, "byteorder": ">", "photometric": "minisblack", kind: True}
    tifffile.imwrite("a.tif", array, metadata={"axes": "ZCYX"}, **options)
    assert_reads_as("a.tif", first_frame(array, "ZCYX"))


@pytest.mark.parametrize(
    ("shape", "axes", "is_one_image"),
    [
        ((40, 30, 2), None, True),
        ((64, 64, 10), None, True),
        ((1, 30, 40, 6), None, True),
        ((130, 140, 31), None, True),
        ((6, 7, 20), "YXC", True),
        ((6, 30, 40), None, False),
        ((70, 64, 48), None, False),
        ((200, 16, 16), None, False),
        ((64, 64, 10), "ZYX", False),
    ],
)
def test_a_recorded_shape_with_the_bands_last(shape, axes, is_one_image):
    array = noise(*shape)
    tifffile.imwrite("a.tif", array, metadata={"axes": axes} if axes else {})
    expected = chw(array.squeeze() if is_one_image else array[0])
    assert tells_of_frames("a.tif") != is_one_image
    colout("augment a.tif --no-colout")
    assert_same(collated("augmented")["images"][0], expected)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"imagej": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9, 0.99])
def test_channels_that_are_cut_off_are_found(options, share):
    tifffile.imwrite("a.tif", noise(5, 40, 50), metadata={"axes": "CYX"}, **options)
    data = Path("a.tif").read_bytes()
    write("a.tif", data[: int(share * len(data))])
    assert "cut off" in refused("collate a.tif")


@pytest.mark.parametrize("share", [0.3, 0.6, 0.99])
def test_channels_that_are_cut_off_behind_one_page_of_tags(share):
    options = {"imagej": True, "truncate": True, "metadata": {"axes": "CYX"}}
    tifffile.imwrite("a.tif", noise(5, 40, 50), **options)
    data = Path("a.tif").read_bytes()
    write("a.tif", data[: int(share * len(data))])
    assert "cut off" in refused("collate a.tif")


@pytest.mark.parametrize("compression", [None, "tiff_lzw"])
def test_a_channel_that_was_saved_with_the_description_of_its_stack(compression):
    description = "ImageJ=1.53\nimages=3\nchannels=3\n"
    save("a.tif", noise(7, 9), description=description, compression=compression)
    assert_reads_as("a.tif", noise(7, 9))


@pytest.mark.parametrize("is_log_off", [False, True])
@pytest.mark.parametrize("compression", ["lzw", "packbits"])
@pytest.mark.parametrize("parts", [{"rowsperstrip": 16}, {"tile": (16, 16)}])
def test_a_short_strip_or_tile_is_not_filled_up(monkeypatch, parts, compression, is_log_off):
    monkeypatch.setattr(logging.getLogger("tifffile"), "disabled", is_log_off)
    pixels = noise(40, 50, 3)
    tifffile.imwrite("a.tif", pixels, compression=compression, **parts)
    assert_reads_as("a.tif", pixels)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        page = tiff.pages.first
        first, *others = page.databytecounts
        page.tags[325 if page.is_tiled else 279].overwrite([first // 2, *others])
    assert "cut off" in refused("collate a.tif")


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("height", [44, 80])
def test_rows_that_no_strip_holds(compression, height):
    tifffile.imwrite("a.tif", noise(40, 50), compression=compression, rowsperstrip=16)
    with tifffile.TiffFile("a.tif", mode="r+") as tiff:
        tiff.pages.first.tags["ImageLength"].overwrite(height)
    assert "cut off" in refused("collate a.tif")


def test_a_depth_that_is_cut_off_at_the_end_of_the_file():
    write("a.tif", save("a.tif", compression="tiff_lzw").read_bytes()[:-3])
    assert "cut off" in refused("collate a.tif")


def test_an_ome_tiff_whose_channels_lie_in_other_files_is_read_alone():
    planes = "".join(
        f'<TiffData FirstC="{n}" IFD="0"><UUID FileName="{n}.tif">urn:{n}</UUID></TiffData>'
        for n in range(2)
    )
    sizes = 'DimensionOrder="XYCZT" SizeX="9" SizeY="7" SizeC="2" SizeZ="1" SizeT="1"'
    for n in range(2):
        text = f'<OME UUID="urn:{n}"><Image><Pixels {sizes}>{planes}</Pixels></Image></OME>'
        with tifffile.TiffWriter(f"{n}.tif") as tiff:
            tiff.write(noise(7, 9, seed=n), description=text, metadata=None)
            tiff.write(noise(7, 9, seed=5), metadata=None)
    assert_reads_as("1.tif", noise(7, 9, seed=1))


@pytest.mark.parametrize("place", ["before", "after", "above", "unmarked"])
@pytest.mark.parametrize("metadata", [None, {}])
def test_the_main_image_wins_over_a_thumbnail(place, metadata):
    main = noise(40, 60, 3)
    small = {"subfiletype": int(place != "unmarked"), "subifds": int(place == "above") or None}
    pages = [(main[::5, ::5], small), (main, {})]
    with tifffile.TiffWriter("a.tif") as tiff:
        for pixels, options in pages[:: -1 if place == "after" else 1]:
            tiff.write(pixels, metadata=metadata, **options)
    assert not tells_of_frames("a.tif")
    colout("augment a.tif --no-colout")
    np.testing.assert_array_equal(tifffile.imread("augmented/a.tif"), main)


@pytest.mark.parametrize("bits", [4, 10, 12, 14])
@pytest.mark.parametrize("suffix", ["tif", "jp2"])
def test_a_declared_depth_is_stretched_as_that_of_pnm(bits, suffix):
    top, dtype = 2**bits - 1, np.dtype("u1" if bits < 8 else "u2")
    stored = np.linspace(0, top, 40 * 48).astype(dtype).reshape(40, 48)
    write("a.pgm", b"P5 48 40 %d\n" % top + stored.astype(dtype.newbyteorder(">")).tobytes())
    tifffile.imwrite("a.tif", stored, bitspersample=bits)
    write("a.jp2", imagecodecs.jpeg2k_encode(stored, bitspersample=bits, reversible=True))
    assert_reads_as(f"a.{suffix}", read("a.pgm"))
    assert collated(f"a.{suffix} --dtype float32")["images"].max() == 1


def test_a_compression_without_a_decoder_is_named():
    tifffile.imwrite("a.tif", noise(8, 9))
    none, thunderscan = (struct.pack("<HHIH", 259, 3, 1, code) for code in (1, 32809))
    write("a.tif", Path("a.tif").read_bytes().replace(none, thunderscan))
    assert "THUNDERSCAN, which is not supported" in refused("collate a.tif")


def retag(path, **values):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for name, value in values.items():
            tiff.pages.first.tags[name].overwrite(value)


def test_jpeg_planes_of_rgb():
    planes = np.stack([np.full((16, 24), level, np.uint8) for level in (40, 120, 200)])
    options = {"photometric": "minisblack", "planarconfig": "separate", "metadata": None}
    tifffile.imwrite("a.tif", planes, compression="jpeg", **options)
    retag("a.tif", PhotometricInterpretation=2, ExtraSamples=())
    assert_reads_as("a.tif", planes.transpose(1, 2, 0))


def test_three_bands_in_jpeg_are_not_taken_for_ycbcr():
    """Libtiff writes them as they are, without a marker that says so."""
    pixels = np.full((16, 24, 3), (40, 120, 200), np.uint8)
    data = imagecodecs.jpeg_encode(pixels, 100, colorspace="UNKNOWN", outcolorspace="UNKNOWN")
    options = {"photometric": "minisblack", "planarconfig": "contig", "compression": "jpeg"}
    tifffile.imwrite("a.tif", iter([bytes(data)]), shape=pixels.shape, dtype="u1", **options)
    assert_reads_as("a.tif", pixels)


def test_lerc_keeps_nan():
    pixels = noise(20, 24).astype(np.float32)
    pixels[3:18, 9:19] = np.nan
    whole = np.pad(pixels, [(0, 12), (0, 8)])
    tiles = (whole[y : y + 16, x : x + 16].copy() for y in (0, 16) for x in (0, 16))
    data = (bytes(imagecodecs.lerc_encode(np.nan_to_num(t), masks=~np.isnan(t))) for t in tiles)
    tifffile.imwrite("a.tif", data, shape=(20, 24), dtype="f4", tile=(16, 16), compression="lerc")
    np.testing.assert_array_equal(collated("a.tif")["images"][0, 0], pixels)


def test_lerc_keeps_bands_with_different_gaps_apart():
    bands = noise(2, 20, 24).astype(np.float32)
    bands[0, :5], bands[1, :, :7] = np.nan, np.nan
    data = imagecodecs.lerc_encode(np.nan_to_num(bands), masks=~np.isnan(bands), planar=True)
    options = {"planarconfig": "contig", "compression": "lerc", "rowsperstrip": 20}
    tifffile.imwrite("a.tif", iter([bytes(data)]), shape=(20, 24, 2), dtype="f4", **options)
    np.testing.assert_array_equal(collated("a.tif")["images"][0], bands)


def test_a_sparse_file_whose_only_strip_is_omitted():
    tifffile.imwrite("a.tif", np.ones((8, 9), np.int16), extratags=[(42113, "s", 0, "-99", True)])
    retag("a.tif", StripOffsets=0, StripByteCounts=0)
    assert (collated("a.tif")["images"] == -99).all()
