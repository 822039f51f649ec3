"""Randomness as a pure function of the seed, the epoch, a sample's key and its copy number."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xxhash

from colout_cli.ops.arrays import Array
from colout_cli.ops.colout import lowest

_STEP = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Draws:
    seed: int
    epoch: int = 0

    def hashes(self, purpose: str, keys: Iterable[str]) -> Array:
        """A 64-bit number for each key, unrelated between seeds, epochs and purposes."""
        salt = xxhash.xxh3_64_intdigest(f"{purpose} {self.seed} {self.epoch}".encode())
        digest = xxhash.xxh3_64_intdigest
        return np.array(
            [digest(key.encode("utf-8", "surrogatepass"), salt) for key in keys], np.uint64
        )

    def per_sample(self, keys: Iterable[str], copies: Array) -> Array:
        """Each sample's stream, from which `lines` draws."""
        return _mix(self.hashes("colout", keys) + copies.clip(0).astype(np.uint64) * _STEP)

    def per_batch(self, keys: Iterable[str]) -> Array:
        return self.hashes("batch", ["\0".join(sorted(keys))])


def lines(streams: Array, size: tuple[int, ...], kept: Iterable[int]) -> tuple[Array, Array]:
    """The rows and the columns that each stream keeps of an image of `size`."""
    (height, width), (rows, columns) = size, kept
    counters = np.arange(1, height + width + 1, dtype=np.uint64) * _STEP
    scores = _mix(streams[:, None] + counters)
    return lowest(scores[:, :height], rows), lowest(scores[:, height:], columns)


def _mix(x: Array) -> Array:
    """SplitMix64's output function, in place. It is one-to-one, so scores never tie."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
