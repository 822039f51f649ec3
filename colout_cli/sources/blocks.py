"""Reading the pixels of samples, a few at a time."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.formats.images import read_image, read_mask
from colout_cli.formats.tensors import verify_checksums
from colout_cli.ops.arrays import SMALL_IMAGE, Array
from colout_cli.sources.opening import skippable
from colout_cli.sources.probe import blame
from colout_cli.sources.samples import Samples
from colout_cli.sources.stacks import FULL_STACK, Stack

MOST_WAITING = 512


class Block(NamedTuple):
    """Images of one shape, so that one call serves them all."""

    positions: Array
    """Which of the samples they are."""
    images: Array
    masks: Array | None
    alpha: bool


def read_blocks(
    samples: Samples, skipped: list[Unreadable] | None = None, verify: bool = True
) -> Iterator[Block]:
    """Every sample once, in any order. Unreadable ones raise, or are added to `skipped`.

    To `verify` a tensor file is to check its CRCs. One that fails is unreadable as a whole.
    """

    def fail(error: Unreadable) -> None:
        if skipped is None:
            raise skippable(error)
        skipped.append(error)

    from_files = len(samples) and samples.rows[0] < 0
    return _stack_small(_decode(samples, fail) if from_files else _read_rows(samples, fail, verify))


def _decode(samples: Samples, fail: Callable[[Unreadable], None]) -> Iterator[Block]:
    positions = np.arange(len(samples))
    image_at = lru_cache(1)(read_image) if samples.copies.max() > 0 else read_image
    shapes = np.column_stack([samples.bands + samples.alpha, samples.sizes]).tolist()
    columns = zip(samples.files, samples.masks, samples.alpha.tolist(), samples.dtypes, strict=True)
    for at, (path, mask_path, alpha, dtype) in enumerate(columns):
        try:
            image = image_at(path)
            mask = read_mask(mask_path)[None] if mask_path else None
            if list(image.shape) != shapes[at] or image.dtype != dtype:
                raise Unreadable(path, "its pixels do not match its header, or it has just changed")
            if mask is not None and mask.shape[1:] != image.shape[1:]:
                raise Unreadable(mask_path, "its pixels do not match its header")
        except Unreadable as error:
            fail(blame(samples.keys[at], path, error))
        else:
            yield Block(positions[at : at + 1], image[None], mask, alpha)


def _read_rows(
    samples: Samples, fail: Callable[[Unreadable], None], verify: bool
) -> Iterator[Block]:
    by_stack: dict[Stack, list[int]] = {}
    for at, stack in enumerate(samples.files.tolist()):
        by_stack.setdefault(stack, []).append(at)
    for stack, places in by_stack.items():
        try:
            if verify:
                verify_checksums(stack.path)
        except Unreadable as error:
            fail(Unreadable(stack.file_name, error.cause, error.fix))
            continue
        positions = np.array(places)
        for run, images, masks in stack.read(samples.rows[positions]):
            yield Block(positions[run], images, masks, bool(samples.alpha[positions[run][0]]))


def _stack_small(blocks: Iterator[Block]) -> Iterator[Block]:
    """Join small images of equal shape."""
    waiting: dict[object, list[Block]] = {}
    count = 0
    for block in blocks:
        images = block.images
        if len(images) >= FULL_STACK or images.shape[2] * images.shape[3] > SMALL_IMAGE:
            yield block
            continue
        kind = (images.shape[1:], images.dtype, block.alpha, block.masks is None)
        waiting.setdefault(kind, []).append(block)
        if (count := count + len(images)) >= MOST_WAITING:
            yield from map(_join, waiting.values())
            waiting, count = {}, 0
    yield from map(_join, waiting.values())


def _join(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    positions, images, masks, alpha = zip(*blocks, strict=True)
    joined = np.empty((sum(map(len, images)), *images[0].shape[1:]), images[0].dtype)
    return Block(
        np.concatenate(positions),
        np.concatenate(images, out=joined),
        None if masks[0] is None else np.concatenate(masks),
        alpha[0],
    )
