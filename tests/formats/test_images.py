import io
import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps, PngImagePlugin

from colout_cli.formats.images import decode_header, decode_image, encode
from colout_cli.formats.images.header import exif_orientation
from tests.helpers import as_json, assert_same, chw, collated, colout, noise, refused, save, write


def read(path):
    """`H×W×C` pixels, checked against the header."""
    with open(path, "rb") as file:
        header = decode_header(file, str(path))
    image = decode_image(Path(path).read_bytes(), str(path))
    assert (image.shape, image.dtype) == ((header.bands + header.alpha, *header.size), header.dtype)
    return image.transpose(1, 2, 0)


def assert_reads_as(path, expected):
    np.testing.assert_array_equal(read(path), np.atleast_3d(expected), strict=True)


def pypng(path):
    width, height, rows, info = png.Reader(bytes=Path(path).read_bytes()).read()
    stored, depth = np.array(list(rows)).reshape(height, width, -1), info["bitdepth"]
    if "palette" in info and not info["greyscale"] and info["planes"] == 1:
        return np.array(info["palette"], np.uint8)[stored[..., 0]]
    dtype = np.uint16 if depth == 16 else np.uint8
    pixels = stored * (np.iinfo(dtype).max // (2**depth - 1))
    if "transparent" in info:
        pixels = np.dstack([pixels, (stored != info["transparent"]).any(2) * np.iinfo(dtype).max])
    return pixels.astype(dtype)


def pillow(path):
    image = ImageOps.exif_transpose(Image.open(path))
    visible = {"1": "L", "P": "RGB", "CMYK": "RGB"}
    return np.asarray(image.convert(visible.get(image.mode, image.mode)))


def jpeg(**options):
    file = io.BytesIO()
    Image.fromarray(noise(80, 90, 3)).save(file, "JPEG", **options)
    return file.getvalue()


@given(
    depth=st.sampled_from([1, 2, 4, 8, 16]),
    planes=st.integers(1, 4),
    is_interlaced=st.booleans(),
    chunk_limit=st.sampled_from([5000, 1 << 20]),
)
def test_large_pngs_of_every_kind_give_their_values(depth, planes, is_interlaced, chunk_limit):
    planes = planes if depth >= 8 else 1
    height, width = 2200 // (depth * planes) + 40, 123
    values = noise(height, width, planes, dtype=np.uint16) >> (16 - depth)
    kind = {"greyscale": planes < 3, "alpha": planes % 2 == 0, "bitdepth": depth}
    with open("a.png", "wb") as file:
        writer = png.Writer(
            width, height, **kind, interlace=is_interlaced, chunk_limit=chunk_limit, compression=1
        )
        writer.write(file, values.reshape(height, -1).tolist())
    dtype = np.uint16 if depth == 16 else np.uint8
    assert_reads_as("a.png", (values * (np.iinfo(dtype).max // (2**depth - 1))).astype(dtype))


@pytest.mark.parametrize("fault", ["checksum", "stream", "short", "gap"])
def test_damage_in_a_large_png_is_noticed(fault):
    rows = b"".join(b"\0" + row.tobytes() for row in noise(300, 200))
    packed = bytearray(zlib.compress(rows[:-201] if fault == "short" else rows))
    packed[999] ^= fault == "stream"
    header = (b"IHDR", struct.pack(">2I2B3x", 200, 300, 8, 0))
    between = [(b"tEXt", b"a\0b")] * (fault == "gap")
    chunks = [header, (b"IDAT", packed[:5000]), *between, (b"IDAT", packed[5000:]), (b"IEND", b"")]
    png.write_chunks(file := io.BytesIO(), chunks)
    data = bytearray(file.getvalue())
    data[-13] ^= fault == "checksum"
    assert "damaged" in refused("collate", write("a.png", data))


@given(
    bands=st.integers(1, 4),
    dtype=st.sampled_from([np.uint8, np.uint16]),
    shape=st.sampled_from([(1, 1100), (1100, 1), (40, 37), (3, 50_000)]),
    smooth_along=st.sampled_from([(), (0,), (1,), (0, 1)]),
)
def test_the_pngs_that_we_write_equal_an_independent_decoder(bands, dtype, shape, smooth_along):
    pixels = noise(*shape, bands, dtype=dtype) % 16
    for axis in smooth_along:
        pixels = pixels.cumsum(axis, dtype)
    write("a.png", encode(pixels.transpose(2, 0, 1), "png", bands % 2 == 0, 95))
    np.testing.assert_array_equal(pypng("a.png"), pixels, strict=True)


@pytest.mark.parametrize("folder", ["photos", "masks", "lines"])
def test_our_pngs_are_little_larger_than_pillows(real, folder):
    ours = theirs = 0
    for path in [p for p in sorted(real(folder).rglob("*")) if p.suffix in (".jpg", ".png")][:12]:
        pixels = pillow(path)
        ours += len(encode(np.atleast_3d(pixels).transpose(2, 0, 1), "png", False, 95))
        theirs += save("a.png", pixels).stat().st_size
    assert 0 < ours < 1.15 * theirs


def test_real_pngs_equal_an_independent_decoder(real):
    paths = sorted(real("formats/png").iterdir())
    assert paths
    for path in paths:
        assert_reads_as(path, pypng(path))


@pytest.mark.parametrize("folder", ["exif", "jpeg", "webp"])
def test_real_photos_equal_pillow(real, folder):
    paths = sorted(real(f"formats/{folder}").iterdir())
    assert paths
    for path in paths:
        assert_reads_as(path, pillow(path))


def test_real_tiffs_equal_libtiff_or_pillow(real):
    paths = sorted(real("formats/tiff").iterdir())
    assert paths
    for path in paths:
        deep = any(word in path.name for word in ("16bit", "32bit", "hyper"))
        assert_reads_as(path, imagecodecs.tiff_decode(path.read_bytes()) if deep else pillow(path))


def test_real_files_of_every_kind_pass_through_augment(real):
    summary = as_json("augment --no-colout", real("formats"))
    assert any("multipage.tiff" in note for note in summary["notes"])
    for path in [*real("formats/png").iterdir(), *real("formats/tiff").iterdir()]:
        assert_reads_as(Path("augmented", path.parent.name, path.name), read(path))


@pytest.mark.parametrize(
    "suffix", ["jpg", "png", "tif", "webp", "bmp", "gif", "avif", "ppm", "jp2"]
)
@pytest.mark.parametrize("size", [(21, 34), (1, 1), (1, 500)])
def test_every_format_equals_pillow_whatever_its_name(suffix, size):
    path = save(f"a.{suffix}", noise(*size, 3))
    renamed = write("imgs/A.JPEG", path.read_bytes())
    assert_reads_as(renamed, pillow(path))
    colout("augment imgs")
    assert collated("augmented")["images"].shape[:2] == (1, 3)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(f"a.{suffix}", noise(70, 81, 3), exif=exif)
    assert_reads_as(path, pillow(path))
    assert_same(collated(f"{path} --p-row 0 --p-col 0")["images"][0], chw(pillow(path)))
    assert read(path).shape[:2] == ((81, 70) if orientation > 4 else (70, 81))


@given(
    orientation=st.none() | st.integers(1, 8),
    endian=st.sampled_from("<>"),
    others=st.dictionaries(st.sampled_from([270, 271, 272, 305, 315]), st.text("abc", max_size=9)),
    length=st.integers(0, 60),
)
def test_the_orientation_that_pillow_wrote_is_found(orientation, endian, others, length):
    exif = Image.Exif()
    exif.endian = endian
    exif.update(others | ({274: orientation} if orientation else {}))
    assert exif_orientation(exif.tobytes()) == (orientation or 1)
    assert exif_orientation(exif.tobytes()[:length]) in (orientation, 1)


def test_odd_metadata_does_no_harm():
    plain = jpeg()
    expected = pillow(io.BytesIO(plain))
    scan = plain.index(b"\xff\xda")
    for data in (
        jpeg(exif=b"Exif\0\0II*\0\xff\xff\xff\xffbroken"),
        plain[:scan] + b"\0\0junk" + plain[scan:],
        plain[:-2] + b"\0" * 40 + plain[-2:] + b"trailer",
        plain[:11] + b"\x07" + plain[12:],  # an unknown JFIF version
    ):
        assert_reads_as(write("a.jpg", data), expected)
    info = PngImagePlugin.PngInfo()
    info.add_text("comment", "x" * 5_000_000, zip=True)
    assert_reads_as(save("a.png", noise(5, 5), pnginfo=info), noise(5, 5))


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
def test_cmyk_gives_visible_colours(suffix):
    path = save(f"a.{suffix}", Image.frombytes("CMYK", (9, 8), noise(8, 9, 4).tobytes()))
    np.testing.assert_allclose(read(path), pillow(path), atol=1)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_shallow_grey_spans_the_full_range(depth):
    levels = np.arange(2**depth)[None]
    png.from_array(levels.tolist(), f"L;{depth}").save("a.png")
    assert_reads_as("a.png", (levels * 255 // levels.max()).astype(np.uint8))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_is_composited_on_white(mode):
    image = Image.fromarray(noise(9, 9, 4))
    save("a.png", image.quantize(16) if mode == "P" else image.convert(mode))
    rgba = Image.open("a.png").convert("RGBA")
    expected = Image.alpha_composite(Image.new("RGBA", (9, 9), "white"), rgba)
    expected = chw(expected.convert("L" if mode == "LA" else "RGB"))
    torch.testing.assert_close(collated("a.png")["images"][0], expected, rtol=0, atol=1)
    assert_same(collated("a.png --channels rgba")["images"][0], chw(rgba))


@pytest.mark.parametrize("suffix", ["png", "tif", "ppm", "jp2"])
def test_sixteen_bit_colour_keeps_every_bit(suffix):
    pixels = noise(40, 41, 3, dtype=np.uint16)
    png.from_array(pixels.reshape(40, -1).tolist(), "RGB;16").save("a.png")
    tifffile.imwrite("a.tif", pixels, byteorder=">")
    write("a.ppm", b"P6 41 40 65535\n" + pixels.astype(">u2").tobytes())
    write("a.jp2", imagecodecs.jpeg2k_encode(pixels, level=0))
    assert_same(collated(f"a.{suffix}")["images"][0], chw(pixels))
    colout(f"augment a.{suffix} --no-colout --format png")
    np.testing.assert_array_equal(pypng("augmented/a.png"), pixels)
    assert "JPEG cannot hold" in refused(f"augment a.{suffix} --format jpeg -o x")


@pytest.mark.parametrize("dtype", ["float32", "int16", "uint8", "float64"])
@pytest.mark.parametrize("bands", [2, 4, 7])
def test_multi_band_tiff_keeps_bands_and_dtype(dtype, bands):
    planes = noise(bands, 12, 13).astype(dtype)
    tifffile.imwrite("a.tif", planes, photometric="minisblack", planarconfig="separate")
    colout("augment a.tif --no-colout")
    assert_same(collated("augmented")["images"][0], torch.tensor(planes))
    assert "keep its bands" in refused("collate a.tif --channels rgb")


@pytest.mark.parametrize("suffix", ["gif", "tif", "png", "webp", "mpo"])
def test_the_first_of_several_frames_is_read_and_told(suffix):
    frames = [Image.new("RGB", (8, 8), colour) for colour in ("black", "white")]
    save(f"a.{suffix}", frames[0], save_all=True, append_images=frames[1:])
    assert "several frames" in colout(f"collate a.{suffix}").stdout
    assert read(f"a.{suffix}")[..., :3].max() < 5


def huge_png():
    header = b"IHDR" + struct.pack(">IIBBBBB", 90_000, 90_000, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + zlib.crc32(header).to_bytes(4)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (jpeg()[:3000], "cut off"),
        (jpeg()[:3000] + b"\xff\xd9", "cut off"),
        (jpeg(progressive=True)[:3000] + b"\xff\xd9", "cut off"),
        (jpeg()[:20] + b"junk" + jpeg()[20:3000] + b"\xff\xd9", "cut off"),
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "PostScript"),
        (huge_png(), "--max-image-pixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_files_are_named_with_their_cause(content, cause):
    write("imgs/bad.jpg", content)
    for command in ("augment imgs", "collate imgs"):
        message = refused(command)
        assert "bad.jpg" in message and cause in message


def test_the_pixel_limit_is_an_option():
    save("a.png", noise(20, 20))
    assert "over the limit" in refused("collate a.png --max-image-pixels 399")
    colout("collate a.png --max-image-pixels 400")


def test_a_progressive_jpeg_that_is_cut_between_scans_is_unreadable():
    data = jpeg(progressive=True)
    assert_reads_as(write("a.jpg", data), pillow(io.BytesIO(data)))
    write("a.jpg", data[: data.rindex(b"\xff\xc4")] + b"\xff\xd9")
    assert "cut off" in refused("collate a.jpg")


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_fourth_band_of_signed_or_float_pixels_is_no_alpha(dtype):
    pixels = noise(9, 9, 4).astype(dtype) * 9
    tifffile.imwrite("a.tif", pixels, photometric="rgb")
    assert_same(collated("a.tif")["images"][0], chw(pixels))


@pytest.mark.parametrize("shape", [(16, 16, 3), (16, 16)])
def test_deep_avif_keeps_its_bits(shape):
    pixels = noise(*shape, dtype=np.uint16) >> 4
    write("a.avif", imagecodecs.avif_encode(pixels, level=100, bitspersample=12))
    np.testing.assert_array_equal(
        (read("a.avif") / 65535 * 4095).round()[..., 0], np.atleast_3d(pixels)[..., 0]
    )


def test_deep_grey_avif_with_alpha():
    pixels = noise(16, 16, 2, dtype=np.uint16) >> 4
    write("a.avif", imagecodecs.avif_encode(pixels, level=100, bitspersample=12))
    found = collated("a.avif --channels rgba")["images"][0].numpy() / 65535 * 4095
    np.testing.assert_array_equal(found.round(), chw(pixels[..., [0, 0, 0, 1]]))


def test_lab_in_jpeg_2000_does_not_pass_for_rgb():
    data = save("a.jp2").read_bytes()
    write("a.jp2", data.replace(b"colr\1\0\0\0\0\0\x10", b"colr\1\0\0\0\0\0\x0e"))
    assert "Lab colours" in refused("collate a.jp2")


def test_an_unsupported_kind_is_not_called_damaged():
    save("a.tif", Image.new("LAB", (5, 5)))
    message = refused("collate a.tif")
    assert "not supported" in message and "damaged" not in message
