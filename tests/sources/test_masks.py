from pathlib import Path

import numpy as np
import png
import pytest
import torch
from PIL import Image

from tests.helpers import (
    as_json,
    assert_same,
    chw,
    collated,
    colout,
    load_all,
    noise,
    refused,
    save,
    tree,
    unpadded,
    write,
)


def pair(image, mask, size=(20, 24)):
    """An image whose red channel is its mask."""
    pixels = noise(*size, 3, seed=len(image)) % 200
    save(image, pixels)
    save(mask, pixels[..., 0])


def assert_aligned(batch, count):
    masks = unpadded(batch, "masks")
    assert len(masks) == count
    assert_same(masks, {key: image[0] for key, image in unpadded(batch).items()})


def test_masks_stay_aligned_through_every_hop():
    pair("imgs/cat/a.png", "truth/cat/a.png")
    pair("imgs/cat/b.b.bmp", "truth/cat/b.b.tif", (70, 80))
    colout("augment imgs --masks truth -o one --copies 2")
    assert {"images/cat/a-copy0.png", "masks/cat/b.b-copy1.png"} < set(tree("one"))
    colout("augment one -o two --format pt")
    colout("collate two --pad-side center --p-row .2 -o three.pt")
    colout("augment three.pt -o four --format png")
    for source in ("one", "one/images", "two", "three.pt", "four"):
        batch = collated(f"{source} --pad --p-col .3")
        assert_aligned(batch, 4)
        assert batch["meta"]["classes"] == ["cat"] and batch["masks"][0, -1, -1] == 255


@pytest.mark.parametrize("layout", ["{kind}/{split}", "{split}/{kind}"])
def test_masks_within_splits(layout):
    for split in ("train", "val"):
        pair(
            *(f"data/{layout.format(kind=kind, split=split)}/a.png" for kind in ("images", "masks"))
        )
    colout("augment data")
    for root in ("data", "augmented"):
        batch = collated(f"{root}/images/val" if layout.startswith("{kind}") else f"{root}/val")
        assert_aligned(batch, 1)
        assert "labels" not in batch and batch["images"].shape[2:] == (20, 24)
        assert "never mix" in refused(f"collate {root}")


def test_a_mask_folder_inside_the_source_is_no_class():
    pair("data/a.png", "data/truth/a.png")
    assert_aligned(collated("data --masks data/truth"), 1)


def test_images_of_one_stem_each_get_their_mask():
    pair("imgs/a.png", "masks/a.png")
    save("imgs/a.tif", Image.open("imgs/a.png"))
    colout("augment imgs --masks masks")
    assert_aligned(collated("augmented"), 2)


def test_palette_and_wide_masks_give_their_ids():
    ids = noise(8, 9) % 21
    palette = Image.fromarray(ids).convert("P")
    palette.putpalette(noise(21 * 3).tobytes())
    save("imgs/a.png")
    save("palette/a.png", palette)
    save("narrow/a.png", ids.astype(np.uint16))
    save("wide/a.png", ids.astype(np.uint16) * 300)
    for folder in ("palette", "narrow"):
        assert_same(collated(f"imgs --masks {folder}")["masks"], chw(ids))
    colout("augment imgs --masks wide --no-colout")
    assert_same(collated("augmented")["masks"], chw(ids).long() * 300)
    doubled = chw(ids.repeat(2, axis=0).repeat(2, axis=1))
    assert_same(collated("imgs --masks wide --resize 16x18")["masks"], doubled.long() * 300)
    assert (
        collated("imgs --masks palette --pad-to 9x9 --mask-pad-value -100")["masks"][0, 8, 0]
        == -100
    )


@pytest.mark.parametrize(
    ("mask", "words"),
    [(None, "has no mask"), (noise(5, 5), "its size is 5x5"), (noise(8, 9, 3), "RGB")],
)
def test_unfit_masks_are_errors_by_name(mask, words):
    pair("imgs/a.png", "masks/a.png")
    save("imgs/b.png")
    if mask is not None:
        save("masks/b.png", mask)
    message = refused("collate imgs --masks masks --pad")
    assert "b.png" in message and words in message
    assert_aligned(collated("imgs --masks masks --skip-bad"), 1)


def test_binary_masks_need_their_pad_value():
    save("imgs/a.png")
    save("masks/a.png", noise(8, 9) // 128 * 255)
    assert "--mask-pad-value" in refused("collate imgs --masks masks --pad-multiple 16")
    assert not collated("imgs --masks masks --pad-multiple 16 --mask-pad-value 0")["masks"][
        0, 8:
    ].any()


@pytest.mark.parametrize(
    ("photos", "masks"), [("photos", "masks"), ("voc/JPEGImages", "voc/SegmentationClass")]
)
def test_real_masks_lose_the_lines_that_their_images_lose(real, photos, masks):
    options = "--p-row .15 --p-col .15 --pad-multiple 32 --batch-size 8"
    colout(f"collate {options} --normalize imagenet", real(photos), "--masks", real(masks))
    # The same keys give the same draws, so masks that pose as the images show what must come out.
    for path in real(photos).iterdir():
        ids = np.asarray(Image.open(real(masks) / f"{path.stem}.png"))
        save(Path("posing", path.name), ids, format="PNG", compress_level=1)
    colout(f"collate posing {options} -o expected")
    expected = {key: image[0] for key, image in unpadded(load_all("expected")).items()}
    batches = load_all("batches")
    assert_same(unpadded(batches, "masks"), expected)
    assert all(
        b["masks"].shape[1:] == b["images"].shape[2:] and b["masks"].dtype == torch.uint8
        for b in batches
    )


def test_masks_inside_class_folders_are_never_samples():
    for name in ("covid", "normal"):
        pair(f"data/{name}/images/a.png", f"data/{name}/masks/a.png")
    colout("augment data")
    for source in ("data", "augmented"):
        assert_aligned(batch := collated(source), 2)
        assert batch["meta"]["classes"] == ["covid", "normal"]


def test_a_split_without_masks_invents_no_class():
    pair("data/train/images/a.png", "data/train/masks/a.png")
    save("data/test/images/b.png")
    assert as_json("augment data")["classes"] == 0
    assert not {"labels", "masks"} & set(collated("augmented/test"))


def test_shallow_grey_masks_give_their_stored_ids():
    ids = noise(8, 9) % 4
    save("imgs/a.png")
    write("pgm/a.pgm", b"P5 9 8 3\n" + ids.tobytes())
    png.from_array(ids.tolist(), "L;2").save(write("png/a.png", ""))
    for folder in ("pgm", "png"):
        assert_same(collated(f"imgs --masks {folder}")["masks"], chw(ids))


@pytest.mark.parametrize("with_masks", ["a", "b"])
def test_masks_in_only_some_tensor_files_are_refused(with_masks):
    Path("set").mkdir()
    for name in "ab":
        masks = {"masks": torch.tensor(noise(5, 8, 8) % 4)} if name == with_masks else {}
        torch.save({"images": torch.tensor(noise(5, 3, 8, 8))} | masks, f"set/{name}.pt")
    for job in ("collate set", "augment set", "augment set --format png"):
        assert f"{with_masks}.pt comes with masks" in refused(job)
    assert "comes with masks" in colout("inspect set").stdout


@pytest.mark.parametrize(
    ("source", "options"),
    [("wide.pt", ""), ("imgs", "--masks wide"), ("imgs", "--masks thin --pad --mask-pad-value -1")],
)
def test_wide_masks_are_planned_at_their_real_size(source, options):
    image, ids = noise(200, 200), noise(200, 200, dtype=np.uint16)
    save("imgs/a.png", image), save("wide/a.png", ids), save("thin/a.png", image % 4)
    masks = torch.tensor(ids.astype(np.int64))[None]
    torch.save({"images": chw(image)[None], "masks": masks}, "wide.pt")
    planned = as_json(f"collate {source} {options} --dry-run")["bytes"]
    assert planned == pytest.approx(as_json(f"collate {source} {options}")["bytes"], rel=0.05)
    assert planned >= 200 * 200 * 9


@pytest.mark.parametrize("value", [-1, 65536])
def test_ids_that_png_cannot_hold_are_refused(value):
    masks = torch.full((2, 8, 8), value)
    torch.save({"images": torch.tensor(noise(2, 3, 8, 8)), "masks": masks}, "a.pt")
    assert "outside 0..65535" in refused("augment a.pt --format png")


def test_an_image_with_several_masks_is_refused():
    pair("imgs/a.jpg", "masks/a.png"), pair("imgs/a.jpg", "masks/a.tif")
    assert "several masks" in refused("collate imgs --masks masks")
