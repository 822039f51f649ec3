"""Segmentation masks. Their column says where they are, and the reader loads them with images."""

import colorsys
from collections import Counter
from collections.abc import Buffer, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from colout_cli.errors import DataError
from colout_cli.fields.field import Fact, GeometricField
from colout_cli.fields.pieces import Pieces
from colout_cli.fields.planes import Placement
from colout_cli.formats.images import png_writer
from colout_cli.formats.record import Record
from colout_cli.ops.arrays import Array, Size
from colout_cli.ops.mask_levels import WHITE, WhiteEvidence
from colout_cli.ops.moves import Move
from colout_cli.ops.normalize import holds
from colout_cli.ops.stats import count_levels
from colout_cli.options.batching import Batching
from colout_cli.samples.blocks import read_blocks
from colout_cli.samples.reader import Block
from colout_cli.samples.table import Samples, distinct

MASKS_TO_CHECK = 1000
HUE_STEP = 0.618034
"""Steps of the golden ratio give neighbouring ids hues that are far apart."""


class Masks(GeometricField):
    name, item_name = "masks", "mask"
    folder, suffix = "masks", ".png"

    def restore(self, saved: Mapping[str, Any], count: int, record: Record) -> Array | None:
        return None  # The reader finds them, since it loads them.

    def check(self, samples: Samples, source: Path) -> None:
        """In each split, either every sample has a mask or none has."""
        has_mask, readable = self.is_present(self.column(samples)), samples.readable
        for split in distinct(samples.splits) or [None]:
            among = readable & (samples.splits == split)
            if (among & has_mask).any() and (among & ~has_mask).any():
                examples = np.array([(among & kind).argmax() for kind in (has_mask, ~has_mask)])
                one, other = samples[examples].file_names()
                raise DataError(
                    f"In {source}, {one} comes with masks and {other} does not.",
                    "Give every sample a mask, or keep those without one in another folder.",
                )

    def for_fingerprint(self, samples: Samples) -> list[Any]:
        return []  # The stamps and the sampled content of their files already count.

    def values_in(self, block: Block, samples: Samples) -> Array | None:
        return block.fields.get(self.name)

    def follow(self, values: Array, move: Move) -> Array:
        return move.masks(values)

    def bytes_per_pixel(self, samples: Samples, batching: Batching) -> int:
        """Headers do not tell whether the ids of a wide mask would fit into a byte."""
        return 8 if samples.wide_masks.any() or not holds("uint8", batching.mask_padding) else 1

    def check_padding(self, samples: Samples, batching: Batching) -> None:
        if batching.mask_pad_value is None and self._is_white_a_class(samples.only_readable()):
            raise DataError(
                "The masks use 255 as a class, as black-and-white ones do, so the usual padding, "
                "255, would read as foreground.",
                "Give --mask-pad-value: 0 for background, or a value that your loss ignores.",
            )

    def collate(self, samples: Samples, pieces: Pieces, placement: Placement) -> dict[str, Any]:
        padding = placement.batching.mask_padding
        fit = [_fit_bytes(masks) for _, masks in pieces]
        if not fit:
            return {}
        planes = placement.planes(
            "uint8" if all(fit) and holds("uint8", padding) else "int64", padding
        )
        for positions, masks in pieces.take():
            planes.put(positions, masks)
        return {self.name: planes.finish()}

    def item(self, value: Any, classes: Sequence[str]) -> dict[str, Any]:
        return {self.item_name: value.astype(np.uint8 if value.dtype == np.uint8 else np.int64)}

    def file_content(self, value: Any, key: str, size: Size) -> Buffer:
        if value.dtype != np.uint8:
            if value.min() < 0 or value.max() > 65535:
                raise DataError(
                    f"The mask of {key} has ids outside 0..65535, which PNG cannot hold.",
                    "Use --format pt.",
                )
            value = value.astype(np.uint8 if value.max() <= 255 else np.uint16)
        return png_writer.encode(value[None])

    def drawn_on(self, picture: Array, value: Any) -> Array:
        """Each class is tinted in a hue of its own. The background, 0, stays as it is."""
        ids, places = np.unique(value, return_inverse=True)
        hues = np.array([colorsys.hsv_to_rgb(int(each) * HUE_STEP % 1, 0.85, 255) for each in ids])
        tinted = (picture * 0.5 + hues[places.reshape(value.shape)] * 0.5).astype(np.uint8)
        return np.where(value[..., None] == 0, picture, tinted)

    def tally(self, block: Block) -> Mapping[int, int]:
        """How many pixels have each id."""
        if (masks := block.fields.get(self.name)) is None:
            return {}
        if masks.dtype == np.uint8:
            counts = count_levels(masks)
            ids = counts.nonzero()[0]
            counts = counts[ids]
        else:
            ids, counts = np.unique(masks, return_counts=True)
        return dict(zip(ids.tolist(), counts.tolist(), strict=True))

    def facts(self, samples: Samples, tally: Counter[int], classes: Sequence[str]) -> list[Fact]:
        total = tally.total()
        shares = {str(label): count / total for label, count in sorted(tally.items())}
        return [Fact("mask_classes", "mask classes, by share of pixels", shares)]

    def _is_white_a_class(self, samples: Samples) -> bool:
        """Whether masks that are spread over the set hold 255, and no usual class ids beside it."""
        if WHITE in samples.reader.known_mask_classes():
            return True
        evidence = WhiteEvidence()
        for block in read_blocks(samples[:: -(-len(samples) // MASKS_TO_CHECK)], []):
            if (masks := block.fields.get(self.name)) is not None:
                evidence.add(masks)
                if evidence.shows_class_ids:
                    return False
        return evidence.white > 0


def _fit_bytes(masks: Array) -> bool:
    return masks.dtype == np.uint8 or all(holds("uint8", end) for end in (masks.min(), masks.max()))


MASKS = Masks()
