"""Exact statistics that can be gathered in pieces and merged."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
lazy from PIL import Image

from colout_cli.ops.arrays import Array, full_scale, rgbx_behind

CHUNK = 1 << 16
"""So many values are taken at a time, so that the float64 copy stays in the processor's cache."""
STRIDES = ((1 << 16, 1), (1 << 20, 31), (math.inf, 1021))
"""Up to so many values, a histogram takes every n-th one.

The strides are prime, so that they do not keep hitting the same few columns of an image.
"""
MOST_LEVELS = 1 << 18


@dataclass
class Tally:
    """Count, moments, range and distribution of finite values, and how many were not finite."""

    count: int = 0
    mean: float = 0.0
    squares: float = 0.0
    """The sum of squared distances from the mean, which merges without cancellation."""
    low: float = math.inf
    high: float = -math.inf
    nan: int = 0
    inf: int = 0
    sampled: bool = False
    """Whether the distribution is an estimate. Everything else is always exact."""
    _levels: list[tuple[Array, Array]] = field(default_factory=list)
    """The distribution, as pairs of values and how often each occurs."""
    _level_count: int = 0

    @property
    def std(self) -> float:
        return math.sqrt(self.squares / self.count)

    def add(self, values: Array) -> None:
        """Take in real numbers of any type and shape."""
        if values.dtype.char in "?BH":
            self.add_counts(count_levels(values.view(f"u{values.itemsize}")))
        else:
            stride = next(step for most, step in STRIDES if self.count + values.size <= most)
            for chunk in chunks(values, CHUNK):
                self._add_chunk(chunk, stride)

    def add_counts(self, counts: Array, lowest: int = 0, scale: int = 1) -> None:
        """Take in a histogram whose bin `i` counts the value `(lowest + i) / scale`."""
        present = counts.nonzero()[0]
        if len(present):
            levels, weights = (present + lowest) / scale, counts[present].astype(np.float64)
            count = int(counts.sum())
            mean = float(levels[0] + (levels - levels[0]) @ weights / count)
            squares = float((levels - mean) ** 2 @ weights)
            self._add_moments(count, mean, squares, levels[0].item(), levels[-1].item())
            self._add_levels(levels, weights)

    def merge(self, other: Tally) -> None:
        self._add_moments(other.count, other.mean, other.squares, other.low, other.high)
        self.nan += other.nan
        self.inf += other.inf
        self.sampled |= other.sampled
        for levels in other._levels:
            self._add_levels(*levels)

    def histogram(self, bins: int) -> list[int]:
        """Counts in equal bins from `low` to `high`."""
        if not self.count:
            return []
        levels, weights = map(np.concatenate, zip(*self._levels, strict=True))
        span = self.high / 2 - self.low / 2  # The whole span could overflow.
        places = (levels / 2 - self.low / 2) / (span or 1) * bins
        counts = np.bincount(places.astype(int).clip(0, bins - 1), weights, bins)
        return [round(count) for count in counts]

    def _add_chunk(self, values: Array, stride: int) -> None:
        if values.dtype == np.float16:
            values = values.astype(np.float32)
        low, high = values.min().item(), values.max().item()
        if not (math.isfinite(low) and math.isfinite(high)):
            self.nan += int(np.isnan(values).sum())
            self.inf += int(np.isinf(values).sum())
            if len(finite := values[np.isfinite(values)]):
                self._add_chunk(finite, stride)
            return
        if values.dtype.kind != "f" and high - low < CHUNK and max(-low, high) < 1 << 53:
            self.add_counts(np.bincount(values.astype(np.int64) - low), low)
            return
        centred = values.astype(np.float64)
        sample = centred[::stride].copy()
        self.sampled |= stride > 1
        self._add_levels(sample, np.full(len(sample), len(values) / len(sample)))
        with np.errstate(over="ignore", invalid="ignore"):
            mean = float(low) if low == high else float(centred.sum()) / len(values)
            centred -= mean
            self._add_moments(len(values), mean, float(centred @ centred), low, high)

    def _add_moments(
        self, count: int, mean: float, squares: float, low: float, high: float
    ) -> None:
        if count:
            share, gap = count / (self.count + count), mean - self.mean
            self.squares += squares + self.count * share * gap * gap
            self.mean += gap * share
            self.count += count
            self.low, self.high = min(self.low, low), max(self.high, high)

    def _add_levels(self, levels: Array, weights: Array) -> None:
        self._levels.append((levels, weights))
        self._level_count += len(levels) + 32  # The 32 stands for an array's own overhead.
        if self._level_count > MOST_LEVELS:
            self._compact()

    def _compact(self) -> None:
        """Join equal levels; of too many different ones, keep evenly spaced quantiles."""
        levels, weights = map(np.concatenate, zip(*self._levels, strict=True))
        levels, places = np.unique(levels, return_inverse=True)
        weights = np.bincount(places, weights)
        if len(levels) > MOST_LEVELS // 2:
            total, kept = weights.cumsum(), MOST_LEVELS // 64
            levels = levels[total.searchsorted((np.arange(kept) + 0.5) / kept * total[-1])]
            weights = np.full(kept, total[-1] / kept)
            self.sampled = True
        self._levels, self._level_count = [(levels, weights)], len(levels)


class ChannelTallies:
    """A tally for each channel of images, with 8- and 16-bit pixels scaled to 0..1."""

    def __init__(self, bands: int) -> None:
        self._tallies = [Tally() for _ in range(bands)]
        self._counts: dict[int, Array] = {}
        """For each value of white, how often each level occurs. Counts are the cheapest to add."""

    def add(self, images: Array, gaps: Array | None = None) -> bool:
        """Take in `N×C×H×W` pixels, less those in `gaps`, and tell whether they were all finite."""
        bands = (
            images[:, band] if gaps is None else images[:, band][~gaps[:, band]]
            for band in range(len(self._tallies))
        )
        if (scale := full_scale(images)) == 1:
            before = sum(tally.nan + tally.inf for tally in self._tallies)
            for tally, values in zip(self._tallies, bands, strict=True):
                tally.add(values)
            return sum(tally.nan + tally.inf for tally in self._tallies) == before
        if scale not in self._counts:
            self._counts[scale] = np.zeros((len(self._tallies), scale + 1), np.int64)
        if gaps is None and len(images) == 1 and (pixels := rgbx_behind(images[0])) is not None:
            self._counts[scale] += _count_bytes(np.ascontiguousarray(pixels))[:3]
        else:
            for counts, values in zip(self._counts[scale], bands, strict=True):
                counts += count_levels(values)
        return True

    def merge(self, other: ChannelTallies) -> None:
        """Take in images with as many channels, or grey ones, which count in every channel."""
        theirs = other.tallies()
        for band, tally in enumerate(self._tallies):
            tally.merge(theirs[band % len(theirs)])

    def tallies(self) -> list[Tally]:
        while self._counts:
            scale, counts = self._counts.popitem()
            for tally, row in zip(self._tallies, counts, strict=True):
                tally.add_counts(row, scale=scale)
        return self._tallies


def count_levels(values: Array) -> Array:
    """How often each 8- or 16-bit value occurs. Pillow counts bytes far faster than numpy."""
    counts = np.zeros(full_scale(values) + 1, np.int64)
    for chunk in chunks(values, CHUNK * 16):
        # Read as RGBA, each level has four counters, which keeps runs of one value fast.
        whole = len(chunk) // 4 * 4 if values.itemsize == 1 and len(chunk) > CHUNK // 4 else 0
        if whole:
            counts += _count_bytes(chunk[:whole]).sum(axis=0)
        counts += np.bincount(chunk[whole:], minlength=len(counts))
    return counts


def _count_bytes(pixels: Array) -> Array:
    image = Image.frombuffer("RGBA", (pixels.size // 4, 1), pixels, "raw", "RGBA", 0, 1)
    return np.array(image.histogram()).reshape(4, 256)


def chunks(values: Array, size: int) -> Iterator[Array]:
    """Flat, contiguous pieces of at most `size` values, with no larger copy made."""
    if values.size <= size:
        if values.size:
            yield np.ascontiguousarray(values).reshape(-1)
    elif values[0].size > size:
        for part in values:
            yield from chunks(part, size)
    else:
        step = size // values[0].size
        for start in range(0, len(values), step):
            yield from chunks(values[start : start + step], size)
