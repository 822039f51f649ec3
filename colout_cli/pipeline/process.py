"""Putting the pixels of samples, and the fields that follow them, through a recipe."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from colout_cli.errors import Unreadable
from colout_cli.fields import geometric_fields_of
from colout_cli.fields.field import GeometricField
from colout_cli.ops.arrays import Array, Size, full_scale
from colout_cli.ops.moves import Lines, Move, Resample, Window
from colout_cli.ops.normalize import Conversion
from colout_cli.pipeline.no_data import after_pixel_step, moved_images, within_range
from colout_cli.pipeline.recipe import Recipe
from colout_cli.samples.blocks import read_blocks
from colout_cli.samples.reader import Block
from colout_cli.samples.table import Samples
from colout_cli.steps.step import GeometricStep, PixelStep
lazy from colout_cli.pipeline.device import finish_on_device

Streams = Mapping[str, Array]
"""For each random step, by its name, the stream of each sample."""

_NO_STREAMS = np.empty(0, np.uint64)


class Prepared(NamedTuple):
    """A block after the early steps, and the lines that the last steps keep of it.

    The lines are not cut yet, so that a device can cut them, or a preview can mark them.
    """

    block: Block
    lines: Lines | None

    def images(self) -> Array:
        """The images after all moves, and before the conversion."""
        images = self.block.images
        return self.lines.images(images) if self.lines and self._cuts else images

    def values(self, field: GeometricField) -> Array | None:
        """The values of a field that follows geometry, after all moves."""
        values = self.block.fields.get(field.name)
        if values is None or self.lines is None or not self._cuts:
            return values
        return field.follow(values, self.lines)

    def converted(self, recipe: Recipe) -> Array:
        """The images after all steps, which the recipe's device does. Bfloat16 comes as int16."""
        own = self.block.images.dtype.name
        conversion = recipe.conversion if recipe.dtype else Conversion(own, own)
        if recipe.device is None:
            return conversion(self.images())
        return finish_on_device(recipe.device, self.block.images, self.lines, conversion)

    def check_size(self, planned: Array) -> None:
        """Stop if a step's `move` and its `sizes` disagree, since the output would be wrong."""
        size = self.lines.size if self.lines else _size_of(self.block.images)
        assert size == tuple(planned.tolist()), f"the steps gave the size {size}, not {planned}"

    @property
    def _cuts(self) -> bool:
        return self.lines is not None and not self.lines.keeps_all(self.block.images)


def random_streams(recipe: Recipe, batch: Samples) -> Streams:
    return {s.name: s.streams(recipe.draws, batch) for s in recipe.random_steps}


def prepare_samples(
    samples: Samples,
    recipe: Recipe,
    skipped: list[Unreadable] | None = None,
    streams: Streams | None = None,
) -> Iterator[Prepared]:
    """Every sample once, in any order. Unreadable ones raise, or are added to `skipped`.

    `streams` is needed only if the samples are a part of a batch, which may share its draws.
    """
    streams = random_streams(recipe, samples) if streams is None else streams
    followers = geometric_fields_of(samples)
    for block in read_blocks(samples, skipped):
        if followers:
            found = {field.name: field.values_in(block, samples) for field in followers}
            present = {name: values for name, values in found.items() if values is not None}
            block = block._replace(fields={**block.fields, **present})
        own_streams = {name: each[block.positions] for name, each in streams.items()}
        block = _through_early_steps(block, samples, recipe, own_streams, followers)
        lines = _kept_lines(block.images, recipe, own_streams) if recipe.geometry else None
        yield Prepared(block, lines)


def _through_early_steps(
    block: Block,
    samples: Samples,
    recipe: Recipe,
    streams: Streams,
    followers: list[GeometricField],
) -> Block:
    def moved(block: Block, move: Move | None) -> Block:
        if move is None:
            return block
        present = (field for field in followers if field.name in block.fields)
        fields = {field.name: field.follow(block.fields[field.name], move) for field in present}
        return Block(
            block.positions, moved_images(block, move), block.alpha, {**block.fields, **fields}
        )

    waiting: Move | None = None  # A move waits for the next step, which may join it.
    is_checked = False
    for step in recipe.early_steps:
        if isinstance(step, PixelStep):
            block, waiting = after_pixel_step(moved(block, waiting), step), None
            continue
        assert isinstance(step, GeometricStep), "conversion steps must come last in STEPS"
        if not is_checked:  # Resampling would hide single values that are out of range.
            _check_range(block, samples, recipe)
            is_checked = True
        size = waiting.size if waiting else _size_of(block.images)
        move = _move_of(step, size, streams)
        if step.joins_resampling and isinstance(waiting, Resample):
            waiting = Resample(waiting.before, move.size)
        else:
            block, waiting = moved(block, waiting), move
    if not is_checked:
        _check_range(block, samples, recipe)
    block = moved(block, waiting)
    return within_range(block, recipe.conversion) if recipe.dtype else block


def _kept_lines(images: Array, recipe: Recipe, streams: Streams) -> Lines | None:
    """The moves of the last steps as one move, or None if there are none."""
    lines = None
    for step in recipe.last_steps:
        if isinstance(step, GeometricStep):
            size = lines.size if lines else _size_of(images)
            move = _move_of(step, size, streams)
            assert isinstance(move, Lines | Window), f"{step.name} does not only pick lines"
            if lines is None and isinstance(move, Lines):
                lines = move
            else:
                lines = (lines or Lines.all_of(images)).then(move)
    return lines


def _move_of(step: GeometricStep, size: Size, streams: Streams) -> Move:
    move = step.move(size, streams.get(step.name, _NO_STREAMS))
    assert not (step.is_random and isinstance(move, Window)), "images would share one random window"
    return move


def _check_range(block: Block, samples: Samples, recipe: Recipe) -> None:
    if recipe.dtype and recipe.conversion.computes and full_scale(block.images) == 1:
        recipe.check_range(block.without_no_data(), samples.keys[block.positions])


def _size_of(images: Array) -> Size:
    return images.shape[2], images.shape[3]
