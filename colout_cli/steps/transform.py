"""The loader's `transform=`: a function of the user's that changes colours and the like."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
lazy import torch

from colout_cli.errors import UsageError
from colout_cli.formats.record import StepEntry
from colout_cli.ops.arrays import Array, planar
from colout_cli.options.batching import Batching
from colout_cli.options.settings import Settings
from colout_cli.steps.step import Step


@dataclass(frozen=True)
class Transform(Step):
    """It uses the global generators of its process, so no other thread may be running there."""

    name = "transform"
    is_random = True

    function: Callable[[Any], Any] | None = None
    """A record keeps only the fact that there was one."""

    @classmethod
    def requested(cls, settings: Settings, batching: Batching) -> None:
        return None

    def entry(self) -> StepEntry:
        return {"step": self.name}

    @classmethod
    def from_entry(cls, entry: StepEntry) -> Self:
        return cls()

    def in_words(self) -> str:
        return self.name

    def applied(self, images: Array, streams: Array, keys: Array) -> Array:
        """Each image is transformed with generators that are seeded by its own stream."""
        assert self.function
        results = np.empty(images.shape, images.dtype)
        with _generators_restored():
            for at, stream in enumerate(streams.tolist()):
                torch.default_generator.manual_seed(stream)
                random.seed(stream)
                np.random.seed(stream >> 32)
                image = torch.from_numpy(np.array(planar(images[at])))
                given = _described(image)
                try:
                    result = self.function(image)
                except Exception as error:
                    error.add_note(f"transform= got {keys[at]} as {given}.")
                    raise
                if _described(result) != given:
                    raise UsageError(
                        f"transform= must keep an image's size, channels and dtype, but it turned "
                        f"{keys[at]} from {given} into {_described(result)}.",
                        "Leave those to resize=, random_resized_crop=, channels= and normalize=.",
                    )
                results[at] = result.numpy(force=True)
        return results


@contextmanager
def _generators_restored() -> Iterator[None]:
    for_torch, for_python, for_numpy = (
        torch.get_rng_state(),
        random.getstate(),
        np.random.get_state(),
    )
    try:
        yield
    finally:
        torch.set_rng_state(for_torch)
        random.setstate(for_python)
        np.random.set_state(for_numpy)


def _described(value: object) -> str:
    if not isinstance(value, torch.Tensor):
        return f"a value of the type {type(value).__name__}"
    shape, dtype = "×".join(map(str, value.shape)), str(value.dtype).removeprefix("torch.")
    return f"a {shape} {dtype} tensor"
