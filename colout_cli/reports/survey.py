"""One pass over the pixels of a dataset, in pieces that merge."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import xxhash

from colout_cli.errors import Unreadable
from colout_cli.ops.arrays import SMALL_IMAGE, Array, add_filler, with_filler
from colout_cli.ops.channels import on_white
from colout_cli.ops.stats import ChannelTallies, count_levels
from colout_cli.sources.blocks import read_blocks
from colout_cli.sources.samples import Samples

NOT_READ = 0


@dataclass
class Survey:
    by_bands: dict[int, ChannelTallies] = field(default_factory=dict)
    digests: list[Array] = field(default_factory=list)
    """Of each sample's pixels, in the samples' order."""
    mask_pixels: Counter[int] = field(default_factory=Counter)
    constant: list[str] = field(default_factory=list)
    with_nan: list[str] = field(default_factory=list)
    with_inf: list[str] = field(default_factory=list)
    unreadable: list[Unreadable] = field(default_factory=list)

    def merge(self, other: "Survey") -> None:
        for bands, tallies in other.by_bands.items():
            self.by_bands.setdefault(bands, ChannelTallies(bands)).merge(tallies)
        self.mask_pixels += other.mask_pixels
        for name in ("digests", "constant", "with_nan", "with_inf", "unreadable"):
            getattr(self, name).extend(getattr(other, name))

    def channels(self) -> ChannelTallies:
        """Of the commonest kind of image. As in a tensor, grey beside RGB counts in all three."""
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
    from_files = samples.rows[0] < 0
    # The report tells of wrong checksums on its own, and still describes such a file.
    for positions, images, masks, alpha in read_blocks(samples, result.unreadable, verify=False):
        keys = samples.keys[positions]
        if from_files:
            images = _in_one_layout(images)
        digests[positions] = _digests(images)
        images = on_white(images) if alpha else images
        if (bands := images.shape[1]) not in result.by_bands:
            result.by_bands[bands] = ChannelTallies(bands)
        if not result.by_bands[bands].add(images):
            result.with_nan += keys[np.isnan(images).any(axis=(1, 2, 3))].tolist()
            result.with_inf += keys[np.isinf(images).any(axis=(1, 2, 3))].tolist()
        result.constant += keys[_constant(images)].tolist()
        if masks is not None:
            result.mask_pixels.update(_count_ids(masks))
    for tallies in result.by_bands.values():
        tallies.tallies()  # which shrinks them for the way back
    return result


def _in_one_layout(images: Array) -> Array:
    """Whichever decoder they came from. RGB photos go the way of JPEGs, the fastest to count."""
    if images[0, 0].size <= SMALL_IMAGE:
        return np.ascontiguousarray(images)
    return (
        add_filler(images[0])[None] if images.shape[1] == 3 and images.dtype == np.uint8 else images
    )


def _digests(images: Array) -> list[int]:
    seed = xxhash.xxh3_64_intdigest(f"{images.shape[1:]} {images.dtype}".encode())
    pixels = with_filler(images[0]) if len(images) == 1 else None
    ordered = np.ascontiguousarray(images) if pixels is None else pixels[None]
    return [xxhash.xxh3_64_intdigest(image.data, seed) for image in ordered]


def _constant(images: Array) -> list[int]:
    """The images of one colour. One row clears almost all of the others."""
    if images[0, 0].size == 1:
        return []
    corner = images[:, :, :1, :1]
    middle = images[:, :, images.shape[2] // 2, None]
    suspects = (middle == corner).all(axis=(1, 2, 3)).nonzero()[0]
    return [at for at in suspects.tolist() if (images[at] == corner[at]).all()]


def _count_ids(masks: Array) -> dict[int, int]:
    if masks.dtype == np.uint8:
        counts = count_levels(masks)
        ids = counts.nonzero()[0]
        counts = counts[ids]
    else:
        ids, counts = np.unique(masks, return_counts=True)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))
