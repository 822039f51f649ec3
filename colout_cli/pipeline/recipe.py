"""Settings made definite for one source: what is done to a sample, and doing it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from colout_cli.errors import DataError
from colout_cli.ops import channels
from colout_cli.ops.arrays import Array, full_scale
from colout_cli.ops.colout import kept_count
from colout_cli.ops.normalize import Conversion, largest
from colout_cli.ops.resize import centre_crop, resize, resize_masks
from colout_cli.pipeline.draws import Draws
from colout_cli.pipeline.geometry import Reshape
from colout_cli.sources.blocks import Block
from colout_cli.sources.samples import Samples

BANDS = {"gray": 1, "rgb": 3, "rgba": 4}
UNIT_RANGE_SLACK = 1e-3
"""Resampled floats overshoot 0..1 by rounding."""


@dataclass(frozen=True)
class Recipe:
    draws: Draws
    channels: str | None = None
    """`gray`, `rgb`, `rgba`, or `bands` for all there are but alpha. None leaves each as is."""
    chosen_channels: bool = False
    depth: str | None = None
    """The dtype that all images are brought to first. None leaves each as is."""
    bands: int | None = None
    """The channels of the result, where all images have as many."""
    geometry: tuple[Reshape, ...] = ()
    invert: bool = False
    shares: tuple[float, float] | None = None
    copies: int = 1
    per: str = "sample"
    mean: list[float] | None = None
    std: list[float] | None = None
    preset: str | None = None
    measures: bool = False
    """Whether mean and std are to be measured."""
    dtype: str | None = None
    device: str | None = None
    """Where torch cuts, normalizes and pads. None is numpy, on the CPU."""

    @cached_property
    def conversion(self) -> Conversion:
        assert self.depth is not None and self.dtype is not None
        return Conversion(self.depth, self.dtype, self.mean, self.std)

    @property
    def needs_torch(self) -> bool:
        return bool(self.device) or any(step.kind != "crop" for step in self.geometry)

    def in_epoch(self, epoch: int) -> "Recipe":
        return replace(self, draws=Draws(self.draws.seed, epoch))

    def prepared_sizes(self, sizes: Array) -> Array:
        """The sizes that ColOut meets."""
        for step in self.geometry:
            sizes = step(sizes)
        return sizes

    def cut_sizes(self, prepared: Array) -> Array:
        """The sizes that ColOut leaves."""
        if self.shares is None:
            return prepared
        result = np.empty_like(prepared)
        for axis, p in enumerate(self.shares):
            lengths, places = np.unique(prepared[:, axis], return_inverse=True)
            result[:, axis] = np.array([kept_count(n, p) for n in lengths.tolist()], int)[places]
        return result

    def prepare(self, block: Block, samples: Samples) -> Block:
        """Everything that comes before ColOut."""
        images, alpha = self._with_channels(block.images, block.alpha)
        if self.dtype and self.conversion.computes and full_scale(images) == 1:
            self._check_range(images, samples.keys[block.positions])
        masks = block.masks
        size = np.array([images.shape[2:]]) if self.geometry else None
        for step, following in zip(self.geometry, [*self.geometry[1:], None], strict=False):
            assert size is not None
            size = step(size)
            height, width = size[0].tolist()
            if step.kind == "crop":
                images = centre_crop(images, (height, width))
                masks = None if masks is None else centre_crop(masks, (height, width))
            elif following is None or following.kind != "max_side":  # the two resample as one
                images = resize(images, (height, width))
                masks = None if masks is None else resize_masks(masks, (height, width))
        if self.invert:
            images = channels.invert(images, alpha)
        return Block(block.positions, images, masks, alpha)

    def _with_channels(self, images: Array, alpha: bool) -> tuple[Array, bool]:
        if self.depth == "uint16" and images.dtype == np.uint8:
            images = channels.widen(images)
        elif self.depth not in (None, "bfloat16"):
            images = images.astype(self.depth, copy=False)
        if self.channels is None:
            return images, alpha
        if self.channels == "rgba":
            return channels.to_rgba(images, alpha), True
        if alpha:
            images = channels.on_white(images)
        if self.channels == "gray":
            return channels.to_gray(images), False
        return channels.to_rgb(images) if self.channels == "rgb" else images, False

    def _check_range(self, images: Array, keys: Array) -> None:
        """Refuse values that the preset is not meant for, or that would become infinite."""
        low, high = images.min(axis=(2, 3)), images.max(axis=(2, 3))
        if not (np.isfinite(low).all() and np.isfinite(high).all()):  # those stay what they are
            finite = np.where(np.isfinite(images), images, 0)
            low, high = finite.min(axis=(2, 3)), finite.max(axis=(2, 3))
        outside = (low < -UNIT_RANGE_SLACK) | (high > 1 + UNIT_RANGE_SLACK)
        if self.preset and outside.any():
            at = outside.any(axis=1).argmax()
            raise DataError(
                f"{keys[at]} has values from {low[at].min():g} to {high[at].max():g}, and "
                f"--normalize {self.preset} is meant for 0..1.",
                "Use --normalize auto, or --mean and --std in the data's own units.",
            )
        if self.conversion.overflows(low, high):
            at = np.maximum(-low.astype(float), high).max(axis=1).argmax()
            raise self.overflow(keys[at])

    def overflow(self, where: str) -> DataError:
        assert self.dtype is not None
        return DataError(
            f"Values of {where} would overflow {self.dtype} (at most {largest(self.dtype):g}).",
            "Choose a wider --dtype, or normalize with a larger --std.",
        )

    def steps(self) -> list[dict[str, Any]]:
        """What it does, for the record."""
        steps: list[dict[str, Any]] = []
        if self.chosen_channels:
            steps.append({"step": "channels", "to": self.channels})
        steps += [{"step": step.kind, "size": step.size} for step in self.geometry]
        if self.invert:
            steps.append({"step": "invert"})
        if self.shares:
            shares = dict(zip(("p_row", "p_col"), self.shares, strict=True))
            steps.append(
                {
                    "step": "colout",
                    **shares,
                    "seed": self.draws.seed,
                    "copies": self.copies,
                    "per": self.per,
                }
            )
        normalizes = self.mean is not None or self.measures
        if normalizes:
            steps.append(
                {"step": "normalize", "mean": self.mean, "std": self.std, "preset": self.preset}
            )
        if self.dtype != ("float32" if normalizes else self.depth):
            steps.append({"step": "dtype", "to": self.dtype})
        return steps
