"""The pictures of a contact sheet: samples as a person can see them."""

import colorsys
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from colout_cli.errors import Unreadable
from colout_cli.formats.schema import Record
from colout_cli.formats.tensors import load_tensors
from colout_cli.ops.arrays import Array, Size, full_scale, interleaved
from colout_cli.ops.channels import on_white, to_rgb
from colout_cli.pipeline.cutting import draw_blocks
from colout_cli.pipeline.recipe import Recipe
from colout_cli.sources.samples import NO_LABEL, Samples, Source
from colout_cli.sources.splits import augmented_only

TILE_HEIGHT, LINE_HEIGHT, WIDEST = 168, 72, 1160
DROPPED = np.array([255, 45, 85])
HATCH, HATCH_GROUND = (176, 182, 194), (232, 235, 240)


class Tile(NamedTuple):
    pictures: list[Image.Image]
    captions: list[str]


def make_tiles(
    source: Source, samples: Samples, recipe: Recipe, skipped: list[Unreadable] | None
) -> list[Tile]:
    """A tile for each sample: with ColOut, the original with its dropped lines, then the result."""
    tiles: dict[int, Tile] = {}
    is_cut = augmented_only(samples.splits)
    for drawn in draw_blocks(samples, recipe, skipped):
        block, images, masks = drawn.block, drawn.images(), drawn.masks()
        for index, at in enumerate(block.positions.tolist()):
            before = _shown(block.images[index], block.alpha, source.record)
            before = _with_mask(before, None if block.masks is None else block.masks[index])
            size = "{}×{}".format(*before.shape[:2])
            if recipe.shares and is_cut[at]:
                after = _shown(images[index], block.alpha, source.record, like=block.images[index])
                after = _with_mask(after, None if masks is None else masks[index])
                scale = _scale(before.shape[:2], WIDEST // 2)
                marked = _with_dropped(before, drawn.rows[index], drawn.columns[index])
                pictures = [_scaled(marked, scale), _scaled(after, scale)]
                size += " to {}×{}".format(*after.shape[:2])
            else:
                pictures = [_in_padding(before, *_padding(samples, at, recipe))]
            label = int(samples.labels[at])
            facts = [size] if label == NO_LABEL else [source.class_name(label), size]
            text = [] if samples.texts[at] is None else [samples.texts[at]]
            tiles[at] = Tile(pictures, [samples.keys[at], "  ·  ".join(facts), *text])
    return [tiles[at] for at in sorted(tiles)]


def _shown(image: Array, alpha: bool, record: Record | None, like: Array | None = None) -> Array:
    """`H×W×3` bytes. Values in unknown units are stretched to the range of `like`, or their own."""
    values, whole = (
        _visible(each, alpha, record) for each in (image, image if like is None else like)
    )
    finite = whole[np.isfinite(whole)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low < -0.05 or high > 1.05 or (image.dtype == np.uint16 and high < 0.25):  # as 12 bits in 16
        values = (values - low) / ((high - low) or 1)
    return interleaved((np.nan_to_num(values).clip(0, 1) * 255).round().astype(np.uint8))


def _visible(image: Array, alpha: bool, record: Record | None) -> Array:
    values = image / np.float32(full_scale(image))
    if record and record["mean"] and len(record["mean"]) == len(image):
        values = values * np.reshape(record["std"], (-1, 1, 1)) + np.reshape(
            record["mean"], (-1, 1, 1)
        )
    values = on_white(values[None]) if alpha else values[None]
    return np.asarray(to_rgb(values[:, : 3 if values.shape[1] >= 3 else 1])[0])


def _with_mask(picture: Array, mask: Array | None) -> Array:
    """Each class tinted in a hue of its own; 0, the background, stays as it is."""
    if mask is None:
        return picture
    ids, places = np.unique(mask, return_inverse=True)
    hues = np.array([colorsys.hsv_to_rgb(int(each) * 0.618034 % 1, 0.85, 255) for each in ids])
    tinted = (picture * 0.5 + hues[places.reshape(mask.shape)] * 0.5).astype(np.uint8)
    return np.where(mask[..., None] == 0, picture, tinted)


def _with_dropped(picture: Array, rows: Array, columns: Array) -> Array:
    kept = np.zeros(picture.shape[:2], bool)
    kept[np.ix_(rows, columns)] = True
    return np.where(kept[..., None], picture, (picture * 0.3 + DROPPED * 0.7).astype(np.uint8))


def _padding(samples: Samples, at: int, recipe: Recipe) -> tuple[Size | None, Size]:
    """The size of the batch that a sample lies in, and its place there."""
    stack = samples.files[at]
    if samples.rows[at] < 0 or not stack.padded or recipe.geometry:
        return None, (0, 0)
    tree = load_tensors(stack.path).tree
    return tree["images"].shape[2:], tuple(tree["offsets"].raw[samples.rows[at]].tolist())


def _in_padding(picture: Array, size: Size | None, offset: Size) -> Image.Image:
    scale = _scale(size or picture.shape[:2], WIDEST)
    if size is None:
        return _scaled(picture, scale)
    height, width = (max(1, round(length * scale)) for length in size)
    canvas = Image.new("RGB", (width, height), HATCH_GROUND)
    pen = ImageDraw.Draw(canvas)
    for x in range(-height, width, 8):
        pen.line((x, height, x + height, 0), HATCH)
    canvas.paste(_scaled(picture, scale), (round(offset[1] * scale), round(offset[0] * scale)))
    return canvas


def _scale(size: tuple[int, ...], widest: int) -> float:
    height, width = size
    scale = min((LINE_HEIGHT if width > 4 * height else TILE_HEIGHT) / height, widest / width)
    return float(int(scale)) if scale > 2 else scale  # whole steps keep small images' pixels even


def _scaled(picture: Array, scale: float) -> Image.Image:
    size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
    method = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.LANCZOS
    return Image.fromarray(picture).resize((size[0], size[1]), method)
