"""A step, a reader and a field that exist only here. Each needs one line to be registered."""

import io
import json
import posixpath
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import v2

from colout_cli import BatchLoader, ToTensor, open_dataset
from colout_cli.fields import FIELDS
from colout_cli.fields.field import Found, GeometricField, PlainField
from colout_cli.formats.images import split_suffix
from colout_cli.formats.storage import Entries, Stamp, Storage
from colout_cli.ops.draws import random_numbers
from colout_cli.ops.moves import Lines
from colout_cli.readers import READERS
from colout_cli.readers.images import ImageReader
from colout_cli.samples.table import object_column
from colout_cli.steps import STEPS
from colout_cli.steps.colout import ColOut
from colout_cli.steps.step import GeometricStep
from tests.helpers import (
    as_json,
    assert_same,
    chw,
    collated,
    colout,
    load_all,
    make_images,
    noise,
    save,
    tree,
    unpadded,
    write,
)

UPSIDE_DOWN = "--seed 99"
"""A real step has an option of its own. This one borrows a seed."""


class UpsideDown(GeometricStep):
    name = "upside_down"
    is_random = only_picks_lines = True

    @classmethod
    def requested(cls, settings, batching):
        return cls() if settings.seed == 99 else None

    def move(self, size, drawn):
        rows, columns = (np.tile(np.arange(length), (len(drawn), 1)) for length in size)
        return Lines(np.where(random_numbers(drawn, 1) % 2, rows[:, ::-1], rows), columns)


@dataclass
class ZipStorage(Storage):
    archive: Path

    @cached_property
    def _members(self):
        with zipfile.ZipFile(self.archive) as opened:
            return {f"{self.archive}/{name}": opened.read(name) for name in opened.namelist()}

    def entries(self, folder):
        if not Path(folder).is_relative_to(self.archive):
            return super().entries(folder)
        below = [posixpath.relpath(n, folder) for n in self._members if n.startswith(f"{folder}/")]
        return Entries({name.partition("/")[0]: "/" in name for name in below}, [])

    def is_folder(self, path):
        return any(name.startswith(f"{path}/") for name in self._members) or super().is_folder(path)

    def stamp(self, path):
        if str(path) in self._members or self.is_folder(path):
            return Stamp(len(self._members.get(str(path), b"")), 0, str(path))
        return super().stamp(path)

    def open(self, path, buffering=4096):
        content = self._members.get(str(path))
        return super().open(path, buffering) if content is None else io.BytesIO(content)


class ZipReader(ImageReader):
    @classmethod
    def is_data_file(cls, name):
        return False

    @classmethod
    def claims(cls, name, start):
        return name.endswith(".zip")

    @classmethod
    def storage_at(cls, path):
        return ZipStorage(path)


class Corners(GeometricField):
    """The top left and bottom right corner of a rectangle, in `X.json` beside `X.png`."""

    name, item_name = "corners", "corner"
    folder, suffix = "corners", ".json"

    def find(self, listing, images, options):
        names = [f"{split_suffix(image)[0]}.json" for image in images]
        if not set(names) <= set(listing.names):
            return None
        values = [
            np.array(json.loads(listing.storage.read(listing.root / n)), float) for n in names
        ]
        return Found(object_column(values), {}, "the .json files")

    def restore(self, saved, count, record):
        if self.name not in saved:
            return None
        pairs = zip(saved[self.name], saved["offsets"].raw, strict=True)
        return object_column([tensor.raw - offset for tensor, offset in pairs])

    def follow(self, values, move):
        return object_column([np.sort(move.points(at, each), 0) for at, each in enumerate(values)])

    def collate(self, samples, pieces, placement):
        column = np.empty(len(samples), object)
        for positions, values in pieces:
            for at, corners in zip(positions, values, strict=True):
                column[at] = corners + placement.offsets[at]
        return {self.name: column}

    def file_content(self, value, key, size):
        return json.dumps(value.tolist()).encode()


class Weights(PlainField):
    name, item_name = "weights", "weight"

    def from_cell(self, cell):
        return float(cell)


@pytest.fixture(autouse=True)
def registered():
    lists = STEPS, READERS, FIELDS
    before = [list(each) for each in lists]
    STEPS.insert(STEPS.index(ColOut), UpsideDown)
    READERS.append(ZipReader)
    FIELDS.extend([Corners(), Weights()])
    yield
    for each, entries in zip(lists, before, strict=True):
        each[:] = entries


def zipped(folder):
    with zipfile.ZipFile(f"{folder}.zip", "w") as archive:
        for name, content in tree(folder).items():
            archive.writestr(name, content)
    return f"{folder}.zip"


def white_corners(plane):
    white = plane.nonzero()
    return [white.min(0).values.tolist(), (white.max(0).values + 1).tolist()]


@pytest.fixture
def rectangles():
    for number in range(8):
        pixels = np.zeros((40 + 4 * (number % 2), 60), np.uint8)
        pixels[6 + number : 30, 10 : 28 + 2 * number] = 255
        save(f"set/{number}.png", pixels)
        write(f"set/{number}.json", json.dumps([[6 + number, 10], [30, 28 + 2 * number]]))


@pytest.mark.parametrize("device", ["cpu", "cpu:0"])
def test_a_new_step_runs_on_any_device_and_masks_follow_it(imgs, device):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0])
    batch = collated(f"imgs --pad --masks masks --device {device} {UPSIDE_DOWN}")
    mirrored = 0
    for key, image in unpadded(batch).items():
        is_mirrored = not image.equal(chw(imgs[key]))
        assert_same(image.flip(-2) if is_mirrored else image, chw(imgs[key]))
        assert_same(unpadded(batch, "masks")[key], image[0])
        mirrored += is_mirrored
    assert 0 < mirrored < len(imgs) and batch["meta"]["steps"] == [{"step": "upside_down"}]


def test_a_new_step_spares_validation_data_and_is_not_inherited():
    images = {split: make_images(f"set/{split}", 10) for split in ("train", "val")}
    assert "upside down" in colout(f"augment set --no-colout {UPSIDE_DOWN}").stdout
    assert tree("augmented/val") == tree("set/val") and tree("augmented/train") != tree("set/train")
    batch = collated("set/val --pad --like augmented")
    assert_same(unpadded(batch), {key: chw(pixels) for key, pixels in images["val"].items()})
    colout(f"preview set {UPSIDE_DOWN}")


def test_a_step_whose_move_does_not_give_its_sizes_writes_nothing(imgs, monkeypatch):
    monkeypatch.setattr(UpsideDown, "sizes", lambda self, sizes: np.full_like(sizes, 17))
    for command in ("augment --no-colout", "collate"):
        with pytest.raises(AssertionError, match="gave the size"):
            colout(f"{command} imgs {UPSIDE_DOWN} -o out --workers 1")
        assert not Path("out").exists()


def test_a_new_reader_gets_the_layout_and_every_command():
    for split in ("train", "val"):
        for key, pixels in make_images(f"set/{split}/images", 4).items():
            save(f"set/{split}/masks/{key}", pixels[..., 0] % 3)
            write(f"set/{split}/images/{key[:-4]}.txt", f"text of {key}")
    archive = zipped("set")
    folder, packed = as_json("inspect set"), as_json(f"inspect {archive}")
    assert packed["splits"]["val"]["classes"] == {"cat": 2, "dog": 2} and packed["mask_classes"]
    assert packed | {"path": "set"} == folder
    assert_same(*(collated(f"{each}/val --pad") | {"meta": 0} for each in ("set", archive)))
    for source in ("set", archive):
        colout(f"augment {source} -o from-{source}-out")
        colout(f"preview {source} -o {source}.png")
    written = [tree(f"from-{source}-out") for source in ("set", archive)]
    assert written[0] | {"colout.json": b""} == written[1] | {"colout.json": b""}
    assert as_json(f"augment {archive} -o from-{archive}-out")["status"] == "up to date"


def test_tables_and_tensor_files_are_read_from_any_storage():
    images = noise(5, 3, 8, 9)
    Path("set").mkdir()
    np.save("set/a.npy", images[:2])
    torch.save(torch.tensor(images[2:]), "set/b.pt")
    write("set/metadata.csv", "file_name,label\na.npy#1,cat\nb.pt#0,dog\n")
    batch = collated(zipped("set"))
    assert_same(
        [batch["images"], batch["labels"].tolist()], [torch.tensor(images), [-1, 0, 1, -1, -1]]
    )


@pytest.mark.parametrize(
    "options",
    [
        "--p-row .3 --p-col .3 --pad-side center",
        f"--crop 36x40 --p-row .2 {UPSIDE_DOWN}",
        "--random-crop 36x50 --flip --p-col .2",
        f"--pad-to 24x24 --truncate center --device cpu:0 {UPSIDE_DOWN}",
    ],
)
def test_a_new_field_follows_every_step_and_the_padding(rectangles, options):
    batch = collated(f"set {options}")
    assert [each.tolist() for each in batch["corners"]] == [
        white_corners(i[0]) for i in batch["images"]
    ]


def test_a_new_field_follows_resizing(rectangles):
    assert collated("set --resize 80x30")["corners"][0].tolist() == [[12, 5], [60, 14]]


def test_a_new_field_follows_a_random_resized_crop(rectangles):
    batch = collated("set --random-resized-crop 200 --crop-scale .5,1 --interpolation nearest")
    for corners, image in zip(batch["corners"], batch["images"], strict=True):
        assert np.abs(corners.numpy() - white_corners(image[0])).max() <= 0.5


def test_a_new_field_comes_out_of_the_cache_as_it_went_in(rectangles):
    options = {"resize": 20, "flip": True, "pad": True}
    assert_same(*(list(BatchLoader("set", 3, cache=c, **options)) for c in (None, "cache")))
    with pytest.raises(ValueError, match="the corners of set would not follow"):
        BatchLoader("set", 3, transform=torch.clone, pad=True)


def test_a_new_field_reaches_each_kind_of_output(rectangles):
    colout("augment set -o pictures")
    corners = json.loads(Path("pictures/corners/3.json").read_text())
    assert corners == white_corners(chw(np.array(Image.open("pictures/images/3.png")))[0])
    assert as_json("augment set -o pictures")["status"] == "up to date"

    colout("augment set --shard-size 3")
    colout("collate --batch-size 4 --p-col .2 --pad-side start")
    for batch in [*load_all("batches"), *BatchLoader("batches", 3, p_row=0.1, pad=True)]:
        for image, corners in zip(batch["images"], batch["corners"], strict=True):
            assert corners.tolist() == white_corners(image[0])

    assert open_dataset("set")[1]["corner"].tolist() == [[7, 10], [30, 30]]
    report = as_json("inspect set")
    assert (report["corners"], report["layout"]) == (8, {"corners": "the .json files"})
    write("set/0.json", "[[0, 0], [1, 1]]")
    assert "other inputs" in colout("augment set -o pictures", code=1).stderr


def test_coordinates_are_neither_shared_with_the_source_nor_left_behind(rectangles):
    dataset = open_dataset("set", ToTensor())
    dataset[0]["corner"].zero_()
    assert dataset[0]["corner"].tolist() == [[6, 10], [30, 28]]
    with pytest.raises(ValueError, match="beside their coordinates"):
        open_dataset("set", v2.RandomHorizontalFlip())[0]


def test_a_plain_field_comes_from_a_table_and_survives_every_hop():
    save("set/a.png"), save("set/b.png")
    write("set/metadata.csv", "File name;Weight\na.png;0.5\nb.png;\n")
    colout("augment set -o pictures")
    colout("augment pictures --format pt")
    assert collated("augmented")["weights"] == [0.5, None]
    assert open_dataset("augmented")[0]["weight"] == 0.5
    write("set/metadata.csv", "file_name,weight\na.png,heavy\n")
    assert "line 2 has heavy as its weight" in colout("collate set", code=1).stderr
