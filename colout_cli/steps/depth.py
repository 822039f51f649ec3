"""Bringing images of different depths to one. No option asks for it, and it is not recorded."""

from dataclasses import dataclass

import numpy as np

from colout_cli.ops.arrays import Array
from colout_cli.ops.channels import widen
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples
from colout_cli.steps.step import PixelStep


@dataclass(frozen=True)
class CommonDepth(PixelStep):
    name = "depth"

    to: str

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> None:
        return None

    def pixels(self, images: Array, alpha: bool) -> tuple[Array, bool]:
        if self.to == "uint16" and images.dtype == np.uint8:
            return widen(images), alpha
        # Numpy has no bfloat16, so such pixels are read as float32, and stay so until the cast.
        return images if self.to == "bfloat16" else images.astype(self.to, copy=False), alpha

    def leaves_unchanged(self, samples: Samples) -> Array:
        return np.asarray(samples.dtypes == self.to)
