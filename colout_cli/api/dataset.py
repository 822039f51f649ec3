"""Any source as a map-style dataset."""

import os
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from colout_cli.api.colout import ColOutTransform, size_of
from colout_cli.api.options import as_options, as_path
from colout_cli.ops.tensors import from_numpy
from colout_cli.pipeline.plan import require_one_split
from colout_cli.pipeline.resolve import resolve
from colout_cli.pipeline.settings import Settings
from colout_cli.runtime.workers import Workers
from colout_cli.sources.blocks import read_blocks
from colout_cli.sources.opening import open_source
from colout_cli.sources.options import ReadOptions
from colout_cli.sources.samples import NO_LABEL, Source

_MOVES_PIXELS = re.compile(
    r"Random\w*(Flip|Rotation|Affine|Perspective|Crop)\(|(Elastic|Augment)\w*\("
)
"""torchvision's v1 transforms that can do so without a change of size."""


class SourceDataset(Dataset[dict[str, Any]]):
    def __init__(
        self, source: Source, reading: ReadOptions, transform: Callable[..., Any] | None
    ) -> None:
        require_one_split(source)
        self.source, self.transform, self.classes = source, transform, source.classes
        self.recipe = resolve(Settings(), source, reading.max_image_pixels, uniform=True)
        self.has_texts = source.samples.has_texts

    def __len__(self) -> int:
        return len(self.source.samples)

    def __getitem__(self, index: int) -> dict[str, Any]:
        index = range(len(self))[index]
        sample = self.source.samples[index : index + 1]
        [block] = (self.recipe.prepare(block, sample) for block in read_blocks(sample))
        image = from_numpy(self.recipe.conversion(block.images[0]).copy(), self.recipe.dtype)
        item: dict[str, Any] = {"image": image, "index": index, "key": sample.keys[0]}
        if self.source.labelled_by:
            item["label"] = label = int(sample.labels[0])
            item["class_name"] = None if label == NO_LABEL else self.source.class_name(label)
        if self.has_texts:
            item["text"] = sample.texts[0]
        if block.masks is not None:
            mask = block.masks[0]
            item["mask"] = from_numpy(mask.astype(np.uint8 if mask.dtype == np.uint8 else np.int64))
        if self.transform and "mask" in item:
            item["image"], item["mask"] = _with_mask(self.transform, image, item["mask"])
        elif self.transform:
            item["image"] = self.transform(image)
        return item


def open_dataset(
    source: str | os.PathLike[str], transform: Callable[..., Any] | None = None, **options: Any
) -> SourceDataset:
    """A dataset of dicts: `image`, `index`, `key`, and any `label`, `class_name`, `text`, `mask`.

    `image` is `C×H×W` in its stored dtype, and is what `transform` gets. `options` are those for
    reading: `labels`, `masks`, `tensor`, `layout` and `max_image_pixels`.
    """
    reading = as_options("open_dataset", options, ReadOptions)[ReadOptions]
    return SourceDataset(open_with_warnings(source, reading, Workers(1)), reading, transform)


def open_with_warnings(
    path: str | os.PathLike[str], reading: ReadOptions, workers: Workers, skip_bad: bool = False
) -> Source:
    """What a command would say in its summary comes as warnings."""
    source = open_source(as_path("source", path), reading, workers, skip_bad=skip_bad)
    for note in [*source.notes, *(f"left out {e.where}: {e.cause}" for e in source.unreadable)]:
        warnings.warn(f"{path}: {note}", stacklevel=3)
    return source


def _with_mask(
    transform: Callable[..., Any], image: Any, mask: torch.Tensor
) -> tuple[Any, torch.Tensor]:
    """Transforms that know masks get both. Any other gets the image, and must keep its size."""
    if isinstance(transform, ColOutTransform):
        return transform(image, mask)  # type: ignore[no-any-return]
    v1, v2 = (sys.modules.get(f"torchvision.transforms{name}") for name in ("", ".v2"))
    if (v1 and isinstance(transform, v1.Compose)) or (v2 and isinstance(transform, v2.Compose)):
        for step in transform.transforms:
            image, mask = _with_mask(step, image, mask)
        return image, mask
    if v2 and isinstance(transform, v2.Transform):
        image, mask = transform(image, sys.modules["torchvision.tv_tensors"].Mask(mask))
        return image, mask.as_subclass(torch.Tensor)
    if _MOVES_PIXELS.search(repr(transform)) or size_of(image := transform(image)) not in (
        None,
        mask.shape,
    ):
        raise ValueError(
            f"expected a transform that leaves pixels beside their mask, got {transform!r}; "
            "torchvision's v2 transforms move the mask alike"
        )
    return image, mask
