"""`--normalize`, `--mean` and `--std`."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from colout_cli.errors import DataError, counted
from colout_cli.ops.arrays import FULL_SCALE, Array, is_float
from colout_cli.ops.normalize import Conversion
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.blocks import read_blocks
from colout_cli.samples.content import spread_samples
from colout_cli.samples.table import Samples
from colout_cli.steps.step import ConversionStep, History, Incoming

PRESETS = {
    "imagenet": ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    "clip": ([0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]),
    "mnist": ([0.1307], [0.3081]),
}
UNIT_RANGE_SLACK = 1e-3
"""Resampled floats overshoot 0..1 by rounding."""
RAW_STD = 16
"""Values in 0..1 have a std of at most 0.5. One this large can only be meant for raw pixels."""
IMAGES_TO_CHECK = 64


@dataclass(frozen=True)
class Normalize(ConversionStep):
    name = "normalize"

    mean: list[float] | None
    """With `--normalize auto`, mean and std are None until they have been measured."""
    std: list[float] | None
    preset: str | None = None

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> Self | None:
        if settings.normalize in PRESETS:
            return cls(*PRESETS[settings.normalize], settings.normalize)
        return cls(settings.mean, settings.std) if settings.normalize or settings.mean else None

    def fitted(self, incoming: Incoming) -> Self:
        """It gets one mean and one std for each channel. Three of them turn grey into RGB."""
        source = incoming.source
        if source.record and source.record.mean:
            raise DataError(
                f"{source.path} is already normalized, and a second time would give wrong values.",
                "Leave out the normalization, or start from the original source.",
            )
        if self.mean is None or self.std is None:
            return self
        # Numbers from --like are not doubted, since a network was trained with them.
        if incoming.settings.mean and incoming.conversion:
            _check_units(self.mean, self.std, incoming.conversion.source, incoming.samples)
        count = max(len(self.mean), len(self.std))
        bands = 3 if (incoming.bands, count) == (1, 3) else incoming.bands or count
        if count not in (1, bands):
            raise DataError(
                f"The images have {counted(bands, 'channel')}, and mean and std have {count} "
                "values.",
                "Give one value, or one for each channel, or use --normalize auto.",
            )
        return replace(self, mean=_for_each(self.mean, bands), std=_for_each(self.std, bands))

    def conversion(self, earlier: Conversion) -> Conversion:
        return replace(earlier, target="float32", mean=self.mean, std=self.std)

    def check_range(self, low: Array, high: Array, keys: Array) -> None:
        outside = (low < -UNIT_RANGE_SLACK) | (high > 1 + UNIT_RANGE_SLACK)
        if self.preset and outside.any():
            at = outside.any(axis=1).argmax()
            raise DataError(
                f"{keys[at]} has values from {low[at].min():g} to {high[at].max():g}, and "
                f"--normalize {self.preset} is meant for 0..1.",
                "Use --normalize auto, or --mean and --std in the data's own units.",
            )

    def in_words(self) -> str:
        return f"{self.name} {self.preset}" if self.preset else self.name

    @classmethod
    def standard_options(
        cls, options: dict[str, Any], samples: Samples, bands: int
    ) -> dict[str, Any]:
        """One value means that value for each channel, and a preset's numbers mean the preset."""
        if not options.get("mean") or not options.get("std"):
            return {}
        mean, std = _for_each(options["mean"], bands), _for_each(options["std"], bands)
        for preset, numbers in PRESETS.items():
            if [mean, std] == [_for_each(values, bands) for values in numbers]:
                return {"normalize": preset, "mean": None, "std": None}
        return {"mean": mean, "std": std}

    @classmethod
    def inherited(
        cls, own: Self | None, settings: Settings, reference: History, past: History
    ) -> Self | None:
        assert reference.record is not None
        mean, std = reference.record.mean, reference.record.std
        if past.record and past.is_normalized:
            if (past.record.mean, past.record.std) != (mean, std):
                raise DataError(
                    f"{past.path} is already normalized, and not as {reference.path} is.",
                    "Start from the original source.",
                )
            return own
        if own or settings.dtype in FULL_SCALE or not mean:
            return own
        preset = next((step.preset for step in reference.of_kind(cls)), None)
        return cls(*PRESETS[preset], preset) if preset in PRESETS else cls(mean, std)


def _for_each(values: list[float], bands: int) -> list[float]:
    return values * bands if len(values) == 1 else values


def _check_units(mean: list[float], std: list[float], depth: str, samples: Samples) -> None:
    """Refuse numbers in 0..255 for pixels in 0..1, which would all come out nearly equal."""
    if -RAW_STD < min(mean) <= max(mean) <= 1 and max(std) < RAW_STD:
        return
    if depth in FULL_SCALE or (is_float(depth) and _are_scaled(samples)):
        is_deep = max(*mean, *std) > 255
        scales = [65535] if is_deep else [255, 65535] if depth == "uint16" else [255]
        advice = (
            f"For numbers in 0..{scale}, divide by {scale}: "
            f"--mean {_listed(mean, scale)} --std {_listed(std, scale)}"
            for scale in scales
        )
        raise DataError(
            f"The pixels are scaled to 0..1, and --mean {_listed(mean)} --std {_listed(std)} "
            "are not in those units.",
            ". ".join(advice),
        )


def _are_scaled(samples: Samples) -> bool:
    """Whether float images that are spread over the set lie within 0..1, and are not all black."""
    highest = 0.0
    for block in read_blocks(spread_samples(samples, IMAGES_TO_CHECK), [], verify=False):
        images = block.without_no_data()
        values = images[np.isfinite(images)]
        highest = max(highest, float(np.abs(values).max(initial=0)))
        if highest > 1 + UNIT_RANGE_SLACK:
            return False
    return highest > 0


def _listed(values: list[float], divisor: int = 1) -> str:
    """Values that are all within 0..1 are in the right units already, and are not divided."""
    divisor = divisor if max(map(abs, values)) > 1 else 1
    return ",".join(f"{value / divisor:.4g}" for value in values)
