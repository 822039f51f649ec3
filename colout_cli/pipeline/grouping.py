"""Which samples share a batch."""

from collections.abc import Iterator

import numpy as np

from colout_cli.errors import UsageError
from colout_cli.ops.arrays import Array
from colout_cli.pipeline.draws import Draws
from colout_cli.pipeline.settings import Batching


def group(
    sizes: Array, names: list[str], batching: Batching, order: str, draws: Draws
) -> list[Array]:
    """The positions in each batch, given the padded size of each sample on its own."""
    count, batch_size = len(sizes), batching.batch_size or len(sizes)
    if order == "input":
        sequence = luck = np.arange(count)
    else:
        luck = draws.hashes("order", names)
        sequence = luck.argsort(kind="stable")
    if batching.drop_last:
        sequence = sequence[: count - count % batch_size]  # before bucketing: a random rest
    if order == "bucket" and len(sequence):
        typical = (batching.max_pixels or np.inf) / max(1, np.median(sizes.prod(axis=1)))
        sequence = np.concatenate(
            list(_by_size(sequence, sizes, int(np.clip(typical, 1, batch_size))))
        )
    groups = list(_cut(sequence, sizes, batch_size, batching.max_pixels))
    if order == "bucket" and groups:
        groups = [positions[luck[positions].argsort(kind="stable")] for positions in groups]
        short = [groups.pop()] if len(groups[-1]) < batch_size and not batching.max_pixels else []
        turns = draws.hashes("turn", (names[positions[0]] for positions in groups))
        groups = [groups[at] for at in turns.argsort(kind="stable")] + short
    return groups


def _by_size(positions: Array, sizes: Array, batch_size: int) -> Iterator[Array]:
    """Runs of similar height and width, found by splitting where that saves the most padding.

    Splits fall on whole batches, and in the middle half, which keeps the work near `n log n`.
    Equal sizes stay in their random order.
    """
    batches = -(-len(positions) // batch_size)
    own = sizes[positions]
    if batches == 1 or (own == own[0]).all():
        yield positions
        return
    margin = max(1, batches // 4)
    cuts = np.arange(margin, batches - margin + 1) * batch_size
    options = []
    for axis in (0, 1):
        ranks = np.lexsort((own[:, 1 - axis], own[:, axis]))
        left = np.maximum.accumulate(own[ranks]).prod(axis=1, dtype=float)
        right = np.maximum.accumulate(own[ranks[::-1]]).prod(axis=1, dtype=float)[::-1]
        costs = left[cuts - 1] * cuts + right[cuts] * (len(own) - cuts)
        options.append((costs.min(), cuts[costs.argmin()], ranks))
    _, cut, ranks = min(options, key=lambda option: option[0])
    for half in np.split(positions[ranks], [cut]):
        yield from _by_size(half, sizes, batch_size)


def _cut(sequence: Array, sizes: Array, batch_size: int, max_pixels: int | None) -> Iterator[Array]:
    start = 0
    while start < len(sequence):
        count = batch_size
        if max_pixels:
            most = min(batch_size, max_pixels // max(1, int(sizes[sequence[start]].prod())))
            areas = np.maximum.accumulate(sizes[sequence[start : start + most]]).prod(
                axis=1, dtype=float
            )
            count = max(1, int((areas * np.arange(1, len(areas) + 1) <= max_pixels).sum()))
        yield sequence[start : start + count]
        start += count


def in_equal_shares(groups: list[Array], shares: int, drop: bool) -> list[Array]:
    """A multiple of `shares` batches, by halving the largest, or if `drop` losing the last."""
    if drop and len(groups) >= shares:
        return groups[: len(groups) - len(groups) % shares]
    groups = list(groups)
    while len(groups) % shares:
        at = max(range(len(groups)), key=lambda index: (len(groups[index]), index))
        if len(groups[at]) == 1 or drop:
            raise UsageError(
                f"{len(groups):,} batches cannot be shared equally among {shares} ranks.",
                "Change the batch size, or use drop_last=True with at least one batch a rank.",
            )
        groups[at : at + 1] = np.array_split(groups[at], 2)
    return groups
