"""`--dtype`, and bringing images of different depths to one."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from colout_cli.ops.arrays import Array
from colout_cli.ops.channels import widen
from colout_cli.ops.normalize import Conversion
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples, distinct
from colout_cli.steps.step import History, Incoming, Step


@dataclass(frozen=True)
class Dtype(Step):
    name = "dtype"
    can_run_on_device = True

    to: str

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        return cls(settings.dtype) if settings.dtype else None

    def fitted(self, incoming: Incoming) -> Self | None:
        return self if incoming.conversion and incoming.conversion.target != self.to else None

    def conversion(self, earlier: Conversion) -> Conversion:
        return replace(earlier, target=self.to)

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        if "dtype" not in options or "like" in options:
            return {}
        normalizes = options.get("normalize") or options.get("mean")
        usual = ["float32"] if normalizes else distinct(samples.dtypes)
        return {"dtype": None} if usual == [options["dtype"]] else {}

    @classmethod
    def inherited(
        cls, own: Self | None, settings: Settings, model: History, past: History
    ) -> Self | None:
        dtype = model.record and model.record.dtype
        return own or (cls(dtype) if dtype else None)


@dataclass(frozen=True)
class CommonDepth(Step):
    """It runs first wherever all images need one dtype. No option asks for it."""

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
