"""Reading the pixels of samples, a few at a time."""

from collections.abc import Iterator

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.ops.arrays import SMALL_IMAGE
from colout_cli.samples.reader import Block
from colout_cli.samples.table import Samples

FULL_BLOCK = 64
"""A block of fewer small images than this waits to be joined with others."""
MOST_WAITING = 512


def read_blocks(
    samples: Samples, skipped: list[Unreadable] | None = None, verify: bool = True
) -> Iterator[Block]:
    """Every sample once, in any order. Unreadable ones raise, or are added to `skipped`.

    With `verify`, a file whose checksum is wrong is unreadable as a whole.
    """

    def on_error(error: Unreadable) -> None:
        if skipped is None:
            raise with_skip_advice(error)
        skipped.append(error)

    blocks = samples.reader.read(samples, on_error, verify) if len(samples) else iter(())
    return join_small(blocks) if len(samples) > 1 else blocks


def with_skip_advice(error: Unreadable, others: int = 0) -> Unreadable:
    """The error, with a word on --skip-bad and on how many `others` are unreadable."""
    more = f" {others:,} more cannot be read; `colout inspect` lists them." if others else ""
    fix = f"{error.fix} --skip-bad leaves out what cannot be read.{more}"
    return Unreadable(error.where, error.cause, fix)


def join_small(blocks: Iterator[Block]) -> Iterator[Block]:
    """Stack small images of equal shape and type, and pass large ones on at once."""
    waiting: dict[object, list[Block]] = {}
    count = 0
    for block in blocks:
        images = block.images
        if len(images) >= FULL_BLOCK or images.shape[2] * images.shape[3] > SMALL_IMAGE:
            yield block
            continue
        kind = (images.shape[1:], images.dtype, block.alpha, *block.fields)
        waiting.setdefault(kind, []).append(block)
        if (count := count + len(images)) >= MOST_WAITING:
            yield from map(_join, waiting.values())
            waiting, count = {}, 0
    yield from map(_join, waiting.values())


def _join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    positions, images, alpha, fields = zip(*blocks, strict=True)
    joined = np.empty((sum(map(len, images)), *images[0].shape[1:]), images[0].dtype)
    return Block(
        np.concatenate(positions),
        np.concatenate(images, out=joined),
        alpha[0],
        {name: np.concatenate([each[name] for each in fields]) for name in fields[0]},
    )
