"""Putting the pixels of samples, and the fields that follow them, through a recipe."""

from collections.abc import Iterator, Mapping, Sequence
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
from colout_cli.samples.table import NOT_CACHED, Samples
from colout_cli.steps.step import GeometricStep, PixelStep, Step
from colout_cli.steps.transform import Transform
lazy from colout_cli.pipeline.device import finish_on_device

Drawn = Mapping[str, Array]
"""For each random step, by its name, what it drew for each sample."""

_NOTHING_DRAWN = np.empty(0, np.uint64)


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


def draw_for(recipe: Recipe, batch: Samples) -> Drawn:
    drawn, sizes = {}, batch.sizes
    for step in recipe.steps if recipe.random_steps else ():
        if step.is_random:
            drawn[step.name] = step.draw(recipe.draws, batch, sizes)
        sizes = step.sizes(sizes)
    return drawn


def prepare_samples(
    samples: Samples,
    recipe: Recipe,
    skipped: list[Unreadable] | None = None,
    drawn: Drawn | None = None,
) -> Iterator[Prepared]:
    """Every sample once, in any order. Unreadable ones raise, or are added to `skipped`.

    `drawn` is needed only if the samples are a part of a batch, which may share its draws.
    """
    drawn = draw_for(recipe, samples) if drawn is None else drawn
    followers = geometric_fields_of(samples)
    for block, is_cached in _blocks(samples, recipe, skipped):
        own_drawn = {name: each[block.positions] for name, each in drawn.items()}
        steps = recipe.early_steps[recipe.cache.steps_done if recipe.cache and is_cached else 0 :]
        block = _through(steps, block, samples, recipe, own_drawn, followers, is_cached)
        block = within_range(block, recipe.conversion) if recipe.dtype else block
        lines = _kept_lines(block.images, recipe, own_drawn) if recipe.geometry else None
        yield Prepared(block, lines)


def blocks_to_cache(
    samples: Samples, recipe: Recipe, skipped: list[Unreadable] | None
) -> Iterator[Block]:
    """The samples after the recipe's fixed steps."""
    followers = geometric_fields_of(samples)
    for block in _from_source(samples, skipped):
        yield _through(recipe.fixed_steps, block, samples, recipe, {}, followers, False)


def _blocks(
    samples: Samples, recipe: Recipe, skipped: list[Unreadable] | None
) -> Iterator[tuple[Block, bool]]:
    """Each block, and whether it comes from the cache, which lacks what could not be read."""
    if recipe.cache is None:
        yield from ((block, False) for block in _from_source(samples, skipped))
        return
    yield from ((block, True) for block in recipe.cache.blocks(samples))
    if len(others := np.flatnonzero(samples.cache_rows == NOT_CACHED)):
        for block in _from_source(samples[others], skipped):
            yield block._replace(positions=others[block.positions]), False


def _from_source(samples: Samples, skipped: list[Unreadable] | None) -> Iterator[Block]:
    followers = geometric_fields_of(samples)
    for block in read_blocks(samples, skipped):
        if followers:
            found = {field.name: field.values_in(block, samples) for field in followers}
            present = {name: values for name, values in found.items() if values is not None}
            block = block._replace(fields={**block.fields, **present})
        yield block


def _through(
    steps: Sequence[Step],
    block: Block,
    samples: Samples,
    recipe: Recipe,
    drawn: Drawn,
    followers: list[GeometricField],
    is_checked: bool,
) -> Block:
    """The block after some early steps. Its range of values is checked, unless it `is_checked`."""

    def moved(block: Block, move: Move | None) -> Block:
        if move is None:
            return block
        present = (field for field in followers if field.name in block.fields)
        fields = {field.name: field.follow(block.fields[field.name], move) for field in present}
        return Block(
            block.positions, moved_images(block, move), block.alpha, {**block.fields, **fields}
        )

    waiting: Move | None = None  # A move waits for the next step, which may join it.
    for step in steps:
        if isinstance(step, PixelStep):
            block, waiting = after_pixel_step(moved(block, waiting), step), None
            continue
        if not is_checked:  # Resampling would hide single values that are out of range.
            _check_range(block, samples, recipe)
            is_checked = True
        if isinstance(step, Transform):
            block, waiting = moved(block, waiting), None
            images = step.applied(block.images, drawn[step.name], samples.keys[block.positions])
            block = block._replace(images=gaps.filled(images) if (gaps := block.gaps()) else images)
            continue
        assert isinstance(step, GeometricStep), "conversion steps must come last in STEPS"
        size = waiting.size if waiting else _size_of(block.images)
        move = _move_of(step, size, drawn)
        if step.joins_resampling and isinstance(waiting, Resample):
            waiting = waiting._replace(size=move.size)
        else:
            block, waiting = moved(block, waiting), move
    if not is_checked:
        _check_range(block, samples, recipe)
    return moved(block, waiting)


def _kept_lines(images: Array, recipe: Recipe, drawn: Drawn) -> Lines | None:
    """The moves of the last steps as one move, or None if there are none."""
    lines = None
    for step in recipe.last_steps:
        if isinstance(step, GeometricStep):
            size = lines.size if lines else _size_of(images)
            move = _move_of(step, size, drawn)
            assert isinstance(move, Lines | Window), f"{step.name} does not only pick lines"
            if lines is None and isinstance(move, Lines):
                lines = move
            else:
                lines = (lines or Lines.all_of(images)).then(move)
    return lines


def _move_of(step: GeometricStep, size: Size, drawn: Drawn) -> Move:
    move = step.move(size, drawn.get(step.name, _NOTHING_DRAWN))
    assert not (step.is_random and isinstance(move, Window)), "images would share one random window"
    return move


def _check_range(block: Block, samples: Samples, recipe: Recipe) -> None:
    if recipe.dtype and recipe.conversion.computes and full_scale(block.images) == 1:
        recipe.check_range(block.without_no_data(), samples.keys[block.positions])


def _size_of(images: Array) -> Size:
    return images.shape[2], images.shape[3]
