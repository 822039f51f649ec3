"""One pass over the pixels of a dataset, in pieces that merge."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
import xxhash

from colout_cli.errors import Unreadable
from colout_cli.fields import fields_of
from colout_cli.ops.arrays import Array, rgbx_behind
from colout_cli.ops.channels import on_white
from colout_cli.ops.stats import ChannelTallies
from colout_cli.samples.blocks import read_blocks
from colout_cli.samples.table import Samples

NOT_READ = 0
"""The digest of a sample that could not be read."""


@dataclass
class Survey:
    by_bands: dict[int, ChannelTallies] = field(default_factory=dict)
    digests: list[Array] = field(default_factory=list)
    """A digest of each sample's pixels, in the samples' order."""
    field_tallies: dict[str, Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    constant: list[str] = field(default_factory=list)
    with_nan: list[str] = field(default_factory=list)
    with_inf: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    def merge(self, other: Survey) -> None:
        for bands, tallies in other.by_bands.items():
            self.by_bands.setdefault(bands, ChannelTallies(bands)).merge(tallies)
        for name, tally in other.field_tallies.items():
            self.field_tallies[name] += tally
        for name in ("digests", "constant", "with_nan", "with_inf", "unreadable"):
            getattr(self, name).extend(getattr(other, name))

    def channels(self) -> ChannelTallies:
        """The tallies of the commonest kind of image. Grey beside RGB counts in all three."""
        kinds = {
            bands: 3 if bands == 1 and 3 in self.by_bands else bands for bands in self.by_bands
        }
        totals = {kind: ChannelTallies(kind) for kind in sorted(kinds.values())}
        for bands, tallies in self.by_bands.items():
            totals[kinds[bands]].merge(tallies)
        return max(totals.values(), key=lambda t: t.tallies()[0].count, default=ChannelTallies(0))


def survey(samples: Samples) -> Survey:
    digests = np.full(len(samples), NOT_READ, np.uint64)
    result = Survey(digests=[digests])
    fields = fields_of(samples)
    # The report tells of wrong checksums on its own, and still describes such a file.
    for block in read_blocks(samples, result.unreadable, verify=False):
        keys, images = samples.keys[block.positions], samples.reader.comparable(block.images)
        digests[block.positions] = _digests(images)
        images = on_white(images) if block.alpha else images
        if (bands := images.shape[1]) not in result.by_bands:
            result.by_bands[bands] = ChannelTallies(bands)
        gaps = block.gaps()
        if not result.by_bands[bands].add(images, gaps.where[:, :bands] if gaps else None):
            present = block.without_no_data()
            result.with_nan += keys[np.isnan(present).any(axis=(1, 2, 3))].tolist()
            result.with_inf += keys[np.isinf(present).any(axis=(1, 2, 3))].tolist()
        result.constant += keys[_constant(images)].tolist()
        for each in fields:
            result.field_tallies[each.name].update(each.tally(block))
    for tallies in result.by_bands.values():
        tallies.tallies()  # This makes them small, for the way back from a worker.
    return result


def _digests(images: Array) -> list[int]:
    seed = xxhash.xxh3_64_intdigest(f"{images.shape[1:]} {images.dtype}".encode())
    pixels = rgbx_behind(images[0]) if len(images) == 1 else None
    ordered = np.ascontiguousarray(images if pixels is None else pixels[None])
    return [xxhash.xxh3_64_intdigest(image.data, seed) for image in ordered]


def _constant(images: Array) -> list[int]:
    """Which images have only one colour. A look at one row rules out almost all others."""
    if images[0, 0].size == 1:
        return []
    corner = images[:, :, :1, :1]
    middle = images[:, :, images.shape[2] // 2, None]
    suspects = (middle == corner).all(axis=(1, 2, 3)).nonzero()[0]
    return [at for at in suspects.tolist() if (images[at] == corner[at]).all()]
