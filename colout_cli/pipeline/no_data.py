"""Taking a block through the steps so that its missing pixels, and only they, stay marked."""

from typing import Any

import numpy as np

from colout_cli.ops.arrays import Array, full_scale
from colout_cli.ops.moves import Move, Resample
from colout_cli.ops.normalize import Conversion, largest
from colout_cli.samples.reader import NO_DATA, Block
from colout_cli.steps.step import PixelStep


def after_pixel_step(block: Block, step: PixelStep) -> Block:
    """The no-data value goes through the step too, since another depth has another scale."""
    images, alpha = step.pixels(block.images, block.alpha)
    if (gaps := block.gaps()) is None:
        return Block(block.positions, images, alpha, block.fields)
    missing_pixel = gaps.values.reshape(-1, 1, 1, 1).repeat(block.images.shape[1], axis=1)
    if block.alpha:
        missing_pixel[:, -1] = full_scale(missing_pixel)
    values = step.pixels(missing_pixel, block.alpha)[0][:, 0, 0, 0]
    images = gaps.in_channels(images.shape[1], alpha)._replace(values=values).filled(images)
    return Block(block.positions, images, alpha, {**block.fields, NO_DATA: values})


def moved_images(block: Block, move: Move) -> Array:
    if not isinstance(move, Resample) or (gaps := block.gaps()) is None:
        return move.images(block.images)

    def resized(part: tuple[Any, ...]) -> Array:
        own = gaps._replace(where=gaps.where[part], values=gaps.values[part[0]])
        return own.resize(block.images[part], move.size, move.interpolation)

    return move.by_part(resized)


def within_range(block: Block, conversion: Conversion) -> Block:
    """A no-data value that would overflow, such as -3.4e38, is brought as near as it can come."""
    if not conversion.computes or (gaps := block.gaps()) is None:
        return block
    reach = largest(conversion.target) / 2 * min(1.0, float(conversion.divisor.min()))
    values = gaps.values.copy()
    for at, value in enumerate(values.tolist()):
        if np.isfinite(value) and conversion.overflows(np.array([value]), np.array([value])):
            values[at] = conversion.shift.mean() + np.copysign(reach, value)
    images = gaps._replace(values=values).filled(block.images)
    return Block(block.positions, images, block.alpha, {**block.fields, NO_DATA: values})
