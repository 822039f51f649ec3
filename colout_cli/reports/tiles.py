"""The pictures of a contact sheet: samples as a person can see them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from colout_cli.errors import Unreadable
from colout_cli.fields import fields_of, geometric_fields_of
from colout_cli.formats.record import Record
from colout_cli.ops.arrays import Array, Size, full_scale, interleaved
from colout_cli.ops.channels import on_white, to_rgb
from colout_cli.ops.moves import Lines
from colout_cli.pipeline.process import Prepared, draw_for, prepare_samples
from colout_cli.pipeline.recipe import Recipe
from colout_cli.samples.reader import Block
from colout_cli.samples.table import Samples
from colout_cli.sources.source import Source
from colout_cli.steps.random_resized_crop import RandomResizedCrop

TILE_HEIGHT, LINE_HEIGHT, WIDEST = 168, 72, 1160
DROPPED = np.array([255, 45, 85])
HATCH, HATCH_GROUND = (176, 182, 194), (232, 235, 240)


class Tile(NamedTuple):
    pictures: list[Image.Image]
    captions: list[str]


def make_tiles(
    source: Source, samples: Samples, recipe: Recipe, skipped: list[Unreadable] | None
) -> list[Tile]:
    """A tile for each sample. Where lines are dropped, it marks them, and then shows the result."""
    tiles: dict[int, Tile] = {}
    for positions, own_recipe in recipe.by_split(samples):
        part = samples[positions]
        wholes = _with_random_parts(part, own_recipe, source.record)
        for prepared in prepare_samples(part, own_recipe, skipped):
            for index, at in enumerate(prepared.block.positions.tolist()):
                padding = None if own_recipe.geometry else part.reader.stored_padding(part, at)
                sample = _one_of(prepared, index)
                pictures, size = _pictures(sample, part, source.record, padding, wholes.get(at))
                tiles[positions[at]] = Tile(pictures, _captions(part, at, source.classes, size))
    return [tiles[at] for at in sorted(tiles)]


class _Whole(NamedTuple):
    """An image before its random resized crop, with what that leaves out marked."""

    picture: Image.Image
    size: str


def _with_random_parts(
    samples: Samples, recipe: Recipe, record: Record | None
) -> dict[int, _Whole]:
    """By position. It is empty if the recipe has no random resized crop."""
    earlier = tuple(takewhile(lambda step: not isinstance(step, RandomResizedCrop), recipe.steps))
    if earlier == recipe.steps:
        return {}
    parts, wholes = draw_for(recipe, samples)[RandomResizedCrop.name], {}
    for prepared in prepare_samples(samples, replace(recipe, steps=earlier), []):
        for index, at in enumerate(prepared.block.positions.tolist()):
            picture = _drawn(_one_of(prepared, index), samples, record)
            top, left, height, width = parts[at]
            marked = _with_dropped(picture, np.arange(height) + top, np.arange(width) + left)
            wholes[at] = _Whole(
                _scaled(marked, _scale(picture.shape[:2], WIDEST // 3)), _size(picture)
            )
    return wholes


def _one_of(prepared: Prepared, index: int) -> Prepared:
    (positions, images, alpha, fields), lines = prepared
    one = slice(index, index + 1)
    block = Block(positions[one], images[one], alpha, {n: v[one] for n, v in fields.items()})
    return Prepared(block, lines and Lines(lines.rows[one], lines.columns[one]))


def _pictures(
    sample: Prepared,
    samples: Samples,
    record: Record | None,
    padding: tuple[Size, Size] | None,
    whole: _Whole | None,
) -> tuple[list[Image.Image], str]:
    """The pictures of one sample, and its size in words."""
    before = _drawn(Prepared(sample.block, None), samples, record)
    if sample.lines is None and whole is None:
        return [_in_padding(before, padding)], _size(before)
    after = _drawn(sample, samples, record)
    scale = _scale(before.shape[:2], WIDEST // (3 if whole else 2))
    pictures = [whole.picture] if whole else []
    if sample.lines and (whole is None or after.shape != before.shape):
        marked = _with_dropped(before, sample.lines.rows[0], sample.lines.columns[0])
        pictures.append(_scaled(marked, scale))
    sizes = f"{whole.size if whole else _size(before)} to {_size(after)}"
    return [*pictures, _scaled(after, scale)], sizes


def _drawn(sample: Prepared, samples: Samples, record: Record | None) -> Array:
    """The picture of one sample, with its fields marked in it."""
    image, uncut = _masked(sample.block._replace(images=sample.images())), _masked(sample.block)
    picture = _shown(image, sample.block.alpha, record, like=uncut)
    for field in geometric_fields_of(samples):
        if (values := sample.values(field)) is not None:
            picture = field.drawn_on(picture, values[0])
    return picture


def _size(picture: Array) -> str:
    return "{}×{}".format(*picture.shape[:2])


def _captions(samples: Samples, at: int, classes: Sequence[str], size: str) -> list[str]:
    """The key, then the short captions with the size, and then those that need a line."""
    short: list[str] = []
    lines: list[str] = []
    for field in fields_of(samples):
        if (text := field.caption(field.column(samples)[at], classes)) is not None:
            (lines if field.has_own_caption_line else short).append(text)
    return [samples.keys[at], "  ·  ".join([*short, size]), *lines]


def _masked(block: Block) -> Array:
    """Its one image, masked where pixels are missing."""
    return np.ma.masked_array(block.images[0], gaps.where[0] if (gaps := block.gaps()) else False)


def _shown(image: Array, alpha: bool, record: Record | None, like: Array) -> Array:
    """`H×W×3` bytes. Values in unknown units are stretched to the range that `like` has."""
    values, whole = (_visible(each, alpha, record) for each in (image, like))
    finite = whole[np.isfinite(whole)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    has_spare_bits = image.dtype == np.uint16 and high < 0.25  # Such as 12 bits stored in 16.
    if low < -0.05 or high > 1.05 or has_spare_bits:
        values = (values - low) / ((high - low) or 1)
    return interleaved((np.nan_to_num(values).clip(0, 1) * 255).round().astype(np.uint8))


def _visible(image: Array, alpha: bool, record: Record | None) -> Array:
    """The image as `3×H×W` floats, with any normalization undone, and NaN where it is masked."""
    values = np.ma.getdata(image) / np.float32(full_scale(image))
    values[np.ma.getmask(image)] = np.nan
    if record and record.mean and record.std and len(record.mean) == len(image):
        values = values * np.reshape(record.std, (-1, 1, 1)) + np.reshape(record.mean, (-1, 1, 1))
    values = on_white(values[None]) if alpha else values[None]
    return np.asarray(to_rgb(values[:, : 3 if values.shape[1] >= 3 else 1])[0])


def _with_dropped(picture: Array, rows: Array, columns: Array) -> Array:
    kept = np.zeros(picture.shape[:2], bool)
    kept[np.ix_(rows, columns)] = True
    return np.where(kept[..., None], picture, (picture * 0.3 + DROPPED * 0.7).astype(np.uint8))


def _in_padding(picture: Array, padding: tuple[Size, Size] | None) -> Image.Image:
    """The picture, on a hatched ground of its batch's size if it comes from a padded batch."""
    if padding is None:
        return _scaled(picture, _scale(picture.shape[:2], WIDEST))
    size, offset = padding
    scale = _scale(size, WIDEST)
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
    return float(int(scale)) if scale > 2 else scale  # Whole factors keep all pixels equally large.


def _scaled(picture: Array, scale: float) -> Image.Image:
    size = [max(1, round(length * scale)) for length in picture.shape[1::-1]]
    method = Image.Resampling.NEAREST if scale > 2 else Image.Resampling.LANCZOS
    return Image.fromarray(picture).resize((size[0], size[1]), method)
