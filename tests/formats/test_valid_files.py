"""A valid file is read, or is said to be unsupported, with a way forward."""

import bz2
import io
import re
import struct
import tarfile
import zipfile
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import torch
from PIL import Image
from safetensors.numpy import save_file

from tests.formats.test_images import assert_reads_as, jpeg, pillow
from tests.helpers import assert_same, chw, collated, colout, noise, refused, save, write


def tar():
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        archive.addfile(tarfile.TarInfo("a.png"))
    return file.getvalue()


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


DEEP = noise(16, 16, dtype=np.uint16) >> 4
UNSUPPORTED = {
    "12-bit JPEG": imagecodecs.jpeg_encode(DEEP, bitspersample=12),
    "JPEG-LS": imagecodecs.jpegls_encode(noise(9, 9)),
    "2 channels": imagecodecs.jpeg_encode(noise(9, 9, 2)),
    "rare variant": jpeg().replace(b"\xff\xc0", b"\xff\xc5", 1),
    "JPEG XL": imagecodecs.jpegxl_encode(noise(9, 9)),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "MATLAB": b"MATLAB 5.0 MAT-file".ljust(200),
    "NetCDF": b"CDF\x01" + bytes(28),
    "Parquet": b"PAR1" + bytes(9) + b"PAR1",
    "DICOM": bytes(128) + b"DICM" + bytes(99),
    "NIfTI": (348).to_bytes(344, "little") + b"n+1\0",
    "SVG": b'<?xml version="1.0"?>\n<svg/>',
    "archive": tar(),
    "compressed": bz2.compress(b"pixels"),
    "colout supports": b"BMI,age,height,weight\n",
}


@pytest.mark.parametrize("kind", UNSUPPORTED)
@pytest.mark.parametrize("name", ["a.jpg", "a.data"])
def test_an_unsupported_file_is_named_with_what_to_do(kind, name):
    message = refused("collate", write(name, UNSUPPORTED[kind]))
    assert kind in message and re.search("Convert it|Save its|Unpack it", message)
    assert not re.search("damaged|remove|delete", message, re.I)


@pytest.mark.parametrize(("sampling", "size"), [(0x14, (64, 16)), (0x41, (16, 64))])
def test_rare_subsampling(sampling, size):
    """Each of these has four blocks of brightness in a unit, as 4:2:0 has."""
    data = bytearray(save("a.jpg", noise(32, 32, 3), subsampling=2).read_bytes())
    at = data.index(b"\xff\xc0")
    data[at + 5 : at + 9], data[at + 11] = struct.pack(">HH", *size), sampling
    assert_reads_as(write("a.jpg", data), pillow("a.jpg"))
    assert "cut off" in refused("collate", write("a.jpg", data[:-200] + b"\xff\xd9"))


def test_a_lossless_jpeg():
    write("a.jpg", imagecodecs.jpeg_encode(noise(9, 8, 3), lossless=True))
    assert_reads_as("a.jpg", noise(9, 8, 3))


def test_a_progressive_jpeg_that_omits_coefficients():
    """One block, with only its mean. The one code, 0, says that four bits of it follow."""
    parts = [
        segment(0xDB, b"\0" + bytes([8] * 64)),
        segment(0xC2, struct.pack(">BHHB3B", 8, 8, 8, 1, 1, 0x11, 0)),
        segment(0xC4, b"\0\1" + bytes(15) + b"\4"),
        segment(0xDA, b"\1\1\0\0\0\0"),
    ]
    data = b"\xff\xd8" + b"".join(parts) + bytes([0b0_1010_111])
    assert_reads_as(write("a.jpg", data + b"\xff\xd9"), np.full((8, 8), 128 + 0b1010, np.uint8))
    assert "damaged or cut off" in refused("collate", write("a.jpg", data))


def test_an_arithmetic_jpeg_that_omits_its_refining_scans():
    parts = [
        segment(0xDB, b"\0" + bytes([8] * 64)),
        segment(0xCA, struct.pack(">BHHB3B", 8, 8, 8, 1, 1, 0x11, 0)),
        segment(0xDA, b"\1\1\0\0\0\1"),
    ]
    write("a.jpg", b"\xff\xd8" + b"".join(parts) + b"\xff\xd9")
    assert_reads_as("a.jpg", pillow("a.jpg"))


def test_a_progressive_jpeg_without_its_last_scan_is_not_called_damaged():
    data = jpeg(progressive=True)
    message = refused("collate", write("a.jpg", data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9"))
    assert "not supported" in message and "damaged" not in message


@pytest.mark.parametrize("container", ["jp2", "j2k"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_jpeg_2000_with_many_bands(container, dtype):
    pixels = noise(20, 24, 5, dtype=dtype)
    data = imagecodecs.jpeg2k_encode(pixels, codecformat=container, reversible=True)
    assert_same(collated("", write("a.jp2", data))["images"][0], chw(pixels))
    assert "cut off" in refused("collate", write("a.jp2", data[:-500]))


def test_jpeg_2000_with_long_metadata():
    data = imagecodecs.jpeg2k_encode(noise(9, 9), codecformat="jp2", reversible=True)
    at, box = data.index(b"jp2c") - 4, (2_000_008).to_bytes(4) + b"xml " + bytes(2_000_000)
    assert_reads_as(write("a.jp2", data[:at] + box + data[at:]), noise(9, 9))


@pytest.mark.parametrize("shape", [(1, 1_000_001), (1_000_001, 1, 3)])
def test_a_very_long_png(shape):
    save("a.png", noise(*shape), compress_level=1)
    colout("augment a.png --no-colout --invert")
    np.testing.assert_array_equal(Image.open("augmented/a.png"), ~noise(*shape))
    assert "cut off" in refused("collate", write("a.png", Path("a.png").read_bytes()[:-999]))


def test_a_very_long_png_never_loses_bits():
    png.from_array([[0] * 3_000_003], "RGB;16").save("a.png")
    assert "not supported" in refused("collate a.png")


def test_several_arrays_in_one_npy():
    images = noise(5, 3, 8, 9)
    with open("a.npy", "wb") as file:
        np.save(file, images), np.save(file, np.arange(5))
    batch = collated("a.npy")
    assert_same([batch["images"], batch["labels"]], [torch.tensor(images), torch.arange(5)])
    with open("b.npy", "wb") as file:
        np.save(file, images), np.save(file, ~images)
    assert "--tensor" in refused("collate b.npy")
    assert_same(collated("b.npy --tensor arr_1")["images"], torch.tensor(~images))
    assert "cut off" in refused("collate", write("c.npy", Path("b.npy").read_bytes()[:-1]))


@pytest.mark.parametrize("name", ["a.safetensors", "a.npz", "a.pt"])
def test_any_tensor_file_alone_in_a_zip(name):
    images = noise(5, 3, 8, 9)
    save_file({"images": images}, "a.safetensors"), np.savez("a.npz", images=images)
    torch.save(torch.tensor(images), "a.pt", _use_new_zipfile_serialization=False)
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.write(name)
    assert_same(collated("a.zip")["images"], torch.tensor(images))


@pytest.mark.parametrize(
    ("shape", "labels", "result"),
    [
        ((64, 64, 6), None, (1, 6, 64, 64)),
        ((60, 90, 2), None, (1, 2, 60, 90)),
        ((64, 64, 6), 64, (64, 1, 64, 6)),
        ((6, 64, 64), None, (6, 1, 64, 64)),
        ((6, 64, 64), 1, (1, 6, 64, 64)),
        ((28, 28, 28), None, (28, 1, 28, 28)),
        ((32, 32, 100), None, (32, 1, 32, 100)),
        ((500, 16, 8), None, (500, 1, 16, 8)),
        ((24, 32, 13), None, None),
        ((70, 70, 100), None, None),
    ],
)
def test_three_axes_with_an_unusual_number_of_bands(shape, labels, result):
    np.savez("a.npz", x=noise(*shape), **({"y": np.arange(labels)} if labels else {}))
    if result is None:
        assert "could be NHW or HWC" in refused("collate a.npz")
    else:
        assert collated("a.npz")["images"].shape == result


@pytest.mark.parametrize(("bands", "space"), [(2, 17), (3, 17), (4, 17), (4, 16)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_bands_of_a_jp2_that_are_not_declared_as_alpha(bands, space, dtype):
    """GDAL calls bands grey (17), or sRGB (16) if the first three are."""
    pixels = noise(20, 24, bands, dtype=dtype)
    data = bytearray(imagecodecs.jpeg2k_encode(pixels, reversible=True, mct=False))
    data[data.index(b"colr") + 10] = space
    data = data.replace(b"cdef", b"free")
    assert_same(collated("", write("a.jp2", data))["images"][0], chw(pixels))


def test_long_doubles():
    np.save("a.npy", noise(5, 3, 8, 9).astype(np.longdouble))
    assert_same(collated("a.npy")["images"], torch.tensor(noise(5, 3, 8, 9)).double())
