"""`--dtype`: the type that the values are cast to."""

from dataclasses import dataclass, replace
from typing import Any, Self

from colout_cli.ops.normalize import Conversion
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.samples.table import Samples, distinct
from colout_cli.steps.step import ConversionStep, History, Incoming


@dataclass(frozen=True)
class Dtype(ConversionStep):
    name = "dtype"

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
        cls, own: Self | None, settings: Settings, reference: History, past: History
    ) -> Self | None:
        dtype = reference.record and reference.record.dtype
        return own or (cls(dtype) if dtype else None)
