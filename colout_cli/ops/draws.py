"""Randomness as a pure function of the seed, the epoch, a sample's key and its copy number.

A stream is one 64-bit number from which any amount of random numbers follows. Nothing has state.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xxhash

from colout_cli.ops.arrays import Array

_STEP = np.uint64(0x9E3779B97F4A7C15)


class Draws(NamedTuple):
    seed: int
    epoch: int = 0

    def hashes(self, purpose: str, keys: Iterable[str]) -> Array:
        """A 64-bit number for each key, unrelated between seeds, epochs and purposes."""
        salt = xxhash.xxh3_64_intdigest(f"{purpose} {self.seed} {self.epoch}".encode())
        digest = xxhash.xxh3_64_intdigest
        return np.array(
            [digest(key.encode("utf-8", "surrogatepass"), salt) for key in keys], np.uint64
        )

    def per_sample(self, purpose: str, keys: Iterable[str], variants: Array) -> Array:
        """A stream for each sample, which is another for each of its numbered variants."""
        return _mix(self.hashes(purpose, keys) + variants.astype(np.uint64) * _STEP)

    def per_batch(self, keys: Iterable[str]) -> Array:
        """One stream for all the keys together, whatever their order."""
        return self.hashes("batch", ["\0".join(sorted(keys))])


def random_numbers(streams: Array, count: int) -> Array:
    """The first `count` numbers of each stream, as uint64. Those of one stream all differ."""
    return _mix(streams[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _STEP)


def random_fractions(streams: Array, count: int) -> Array:
    """Like `random_numbers`, as floats from 0 up to, but without, 1."""
    return np.asarray((random_numbers(streams, count) >> np.uint64(11)) * 2.0**-53)


def _mix(x: Array) -> Array:
    """SplitMix64's output function, in place. It never maps two numbers to the same one."""
    x ^= x >> np.uint64(30)
    x *= np.uint64(0xBF58476D1CE4E5B9)
    x ^= x >> np.uint64(27)
    x *= np.uint64(0x94D049BB133111EB)
    x ^= x >> np.uint64(31)
    return x
