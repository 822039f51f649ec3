"""Any source as a map-style dataset."""

import os
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Never

from PIL import Image
from torch.utils.data import Dataset

from colout_cli.api.keywords import refuse_keywords
from colout_cli.api.with_masks import transform_in_place, transform_with_mask
from colout_cli.errors import DataError, counted
from colout_cli.fields import LABELS, MASKS, fields_of, geometric_fields_of
from colout_cli.fields.field import GeometricField
from colout_cli.fields.labels import handed_out
from colout_cli.ops.arrays import Array, interleaved, planar
from colout_cli.ops.tensors import as_tensor, from_numpy
from colout_cli.options import values
from colout_cli.options.batching import Batching
from colout_cli.options.reading import MAX_IMAGE_PIXELS, FolderMeaning, LabelType, ReadOptions
from colout_cli.options.settings import ChannelChoice, Settings
from colout_cli.pipeline.like import reference_record
from colout_cli.pipeline.process import prepare_samples
from colout_cli.pipeline.recipe import Recipe
from colout_cli.pipeline.resolve import resolve
from colout_cli.runtime.workers import Workers
from colout_cli.samples.table import Samples
from colout_cli.sources.opening import open_source
from colout_cli.sources.source import Source

PathLike = str | os.PathLike[str]
Column = str | int

_PIL_CHANNELS = {"uint8": (1, 3), "uint16": (1,), "int32": (1,), "float32": (1,)}


class SourceDataset(Dataset[dict[str, Any]]):
    """What `open_dataset` returns. `classes` has the class names, by id."""

    def __init__(
        self, source: Source, recipe: Recipe, transform: Callable[..., Any] | None, pil: bool
    ) -> None:
        if pil:
            _check_fits_pil(recipe)
        self._samples, self._fields = source.samples, fields_of(source.samples)
        self._recipe, self._pil = recipe, pil
        self._has_coordinates = any(f is not MASKS for f in geometric_fields_of(source.samples))
        self.transform, self.classes = transform, list(source.classes)

    @cached_property
    def targets(self) -> list[Any]:
        """Each sample's label, without reading any image: a class id, a number, or a list."""
        return targets_of(self._samples)

    def __len__(self) -> int:
        return len(self._samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        sample, recipe = self._samples[index : index + 1], self._recipe
        [prepared] = prepare_samples(sample, recipe)
        pixels = recipe.conversion(prepared.block.images[0])
        image = _as_pil(pixels) if self._pil else from_numpy(planar(pixels).copy(), recipe.dtype)
        item: dict[str, Any] = {"image": image, "index": index, "key": sample.keys[0]}
        for field in self._fields:
            column = (
                prepared.values(field)
                if isinstance(field, GeometricField)
                else field.column(sample)
            )
            if column is not None:
                for key, value in field.item(column[0], self.classes).items():
                    item[key] = as_tensor(value)
        if self.transform and self._has_coordinates:  # No transform knows how to move them.
            item["image"] = transform_in_place(
                self.transform, image, pixels.shape[1:], "coordinates"
            )
        elif self.transform and (mask := item.get(MASKS.item_name)) is not None:
            item["image"], item[MASKS.item_name] = transform_with_mask(self.transform, image, mask)
        elif self.transform:
            item["image"] = self.transform(image)
        return item


def open_dataset(
    source: PathLike,
    transform: Callable[..., Any] | None = None,
    *,
    pil: bool = False,
    channels: ChannelChoice | None = None,
    split: str | None = None,
    folders: FolderMeaning | None = None,
    labels: PathLike | None = None,
    file_column: Column | None = None,
    label_column: Column | Sequence[Column] | None = None,
    text_column: Column | None = None,
    label_type: LabelType | None = None,
    masks: PathLike | None = None,
    mask_suffix: str | None = None,
    only_masked: bool = False,
    no_masks: bool = False,
    tensor: str | None = None,
    layout: str | None = None,
    max_image_pixels: int = MAX_IMAGE_PIXELS,
    **unknown: Never,
) -> SourceDataset:
    """Open a source as a map-style dataset, for torch's `DataLoader`.

    Args:
        source: An image, a tensor file, a folder of either, or an earlier output.
        transform: A function that gets each image. `ColOutTransform` and torchvision's v2
            transforms also get the mask. Any other must leave pixels in place if there is a mask.
        pil: Give each image as a PIL image, for transforms such as timm's and torchvision's v1.
        channels: By default, images have 1 channel if all are grey, and else 3.
        split: The one split to read, such as "train".
        folders: What the source's folders stand for, where that cannot be inferred.
        labels: A CSV or JSONL table of files and their labels or texts.
        file_column: The table's column that names the files, by name or by position from 1.
        label_column: Its column of labels, or a list of several.
        text_column: Its column of texts.
        label_type: Whether a sample has one class, several classes, or numbers to predict.
        masks: A folder of segmentation masks that are named like the images.
        mask_suffix: Among several kinds of mask, use those whose names end so.
        only_masked: Leave out the images that have no mask.
        no_masks: Read the images without their masks.
        tensor: The part of a tensor file that holds the images.
        layout: The axes of that tensor, such as "NHWC", or a flat row's shape, such as "1x28x28".
        max_image_pixels: Larger images are refused.

    Returns:
        A dataset of dicts with `image` (`C×H×W`, in its stored dtype), `index` and `key`, and
        with `label`, `class_name`, `text` and `mask` where the source has them. Its `targets`
        lists the labels, and its `classes` the class names.

    Example:
        >>> dataset = open_dataset("sample_data")
        >>> dataset[0]["key"], dataset[0]["class_name"]
        ('boat/0.png', 'boat')
    """
    reading = ReadOptions.picked_from(locals())
    refuse_keywords(open_dataset, unknown, {})
    opened, recipe = open_resolved(source, reading, Settings(channels=channels), Batching(), False)
    return SourceDataset(opened, recipe, transform, values.switch("pil", pil))


def open_resolved(
    path: PathLike, reading: ReadOptions, settings: Settings, batching: Batching, skip_bad: bool
) -> tuple[Source, Recipe]:
    """A source of one split, and its recipe. What a command's summary would note is a warning."""
    place = values.path("source", path)
    reference = reference_record(settings.like) if settings.like else None
    source = open_source(place, reading, Workers(1), skip_bad=skip_bad, like=reference)
    source.require_one_split()
    source, recipe = resolve(source, settings, batching, reading, uniform=True)
    for note in [*source.notes, *(f"left out {e.where}: {e.cause}" for e in source.unreadable)]:
        warnings.warn(f"{path}: {note}", stacklevel=3)
    return source, recipe


def targets_of(samples: Samples) -> list[Any]:
    if LABELS not in fields_of(samples):
        raise AttributeError("There are no targets, since the source has no labels.")
    return list(handed_out(LABELS.column(samples)).tolist())


def _check_fits_pil(recipe: Recipe) -> None:
    """Pillow would take any fourth band for alpha, and scale the others by it."""
    colours = 3 if recipe.channels == "rgba" else recipe.bands
    if colours not in _PIL_CHANNELS.get(recipe.conversion.target, ()):
        raise DataError(
            f"A PIL image cannot hold {counted(recipe.bands or 1, 'channel')} of {recipe.dtype}.",
            "Leave out pil=True, and use transforms that take tensors, such as torchvision's v2.",
        )


def _as_pil(image: Array) -> Image.Image:
    return Image.fromarray(image[0].copy() if len(image) == 1 else interleaved(image).copy())
