"""Which samples share a batch."""

from collections.abc import Iterator

import numpy as np

from colout_cli.errors import UsageError
from colout_cli.ops.arrays import Array
from colout_cli.ops.draws import Draws
from colout_cli.options.batching import Batching

SIZE_NOISE = 0.025
"""After the first epoch, each side counts as up to this much longer or shorter than it is.

That changes most of a sample's batch mates, for a few more points of padding.
"""
SWAP_ROUNDS = 16


def group_into_batches(
    sizes: Array,
    names: list[str],
    batching: Batching,
    order: str,
    draws: Draws,
    first_epoch: list[Array] | None = None,
) -> list[Array]:
    """The positions in each batch, given the padded size of each sample on its own.

    Buckets are as tight as can be, and thus the same for every draw. Given the batches of the
    `first_epoch`, they are a little looser, and have other members for each draw.
    """
    count, batch_size = len(sizes), batching.batch_size or len(sizes)
    if order == "input":
        sequence = randoms = np.arange(count)
    else:
        randoms = draws.hashes("order", names)
        sequence = randoms.argsort(kind="stable")
    if batching.drop_last:
        sequence = sequence[: count - count % batch_size]  # So a random rest is dropped.
    if order != "bucket" or not len(sequence):
        return list(_cut_into_batches(sequence, sizes, batch_size, batching.max_pixels))

    typical = (batching.max_pixels or np.inf) / max(1, np.median(sizes.prod(axis=1)))
    run_length = int(np.clip(typical, 1, batch_size))
    weights, cut_randoms = (sizes * _noise(randoms), randoms) if first_epoch else (sizes, None)
    sequence = np.concatenate(list(_by_size(sequence, weights, run_length, cut_randoms)))
    groups = list(_cut_into_batches(sequence, sizes, batch_size, batching.max_pixels))
    if first_epoch and batching.max_pixels and len(groups) != len(first_epoch):
        groups = _with_swaps(first_epoch, sequence, sizes, batching.max_pixels)
    groups = [positions[randoms[positions].argsort(kind="stable")] for positions in groups]
    short = [groups.pop()] if len(groups[-1]) < batch_size and not batching.max_pixels else []
    turns = draws.hashes("turn", (names[positions[0]] for positions in groups))
    return [groups[at] for at in turns.argsort(kind="stable")] + short


def _noise(randoms: Array) -> Array:
    """A factor near 1 for each height and width, from the two lowest bytes of a random number."""
    low_bytes = np.column_stack([randoms & 255, randoms >> 8 & 255])
    return np.asarray(1 + SIZE_NOISE * (low_bytes / 127.5 - 1))


def _by_size(
    positions: Array, sizes: Array, batch_size: int, randoms: Array | None = None
) -> Iterator[Array]:
    """Runs of similar height and width, found by splitting where that saves the most padding.

    Splits fall on whole batches, and in the middle half, which keeps the work near `n log n`.
    With `randoms`, a random number for each sample, only the axis of a split is the best one, and
    its place is random. Equal sizes stay in their random order.
    """
    batches = -(-len(positions) // batch_size)
    own = sizes[positions]
    if batches == 1 or (own == own[0]).all():
        yield positions
        return
    margin = max(1, batches // 4)
    cuts = np.arange(margin, batches - margin + 1) * batch_size
    if randoms is not None:
        cuts = cuts[[int(randoms[positions].sum()) % len(cuts)]]
    options = []
    for axis in (0, 1):
        ranks = np.lexsort((own[:, 1 - axis], own[:, axis]))
        left = np.maximum.accumulate(own[ranks]).prod(axis=1, dtype=float)
        right = np.maximum.accumulate(own[ranks[::-1]]).prod(axis=1, dtype=float)[::-1]
        costs = left[cuts - 1] * cuts + right[cuts] * (len(own) - cuts)
        options.append((costs.min(), cuts[costs.argmin()], ranks))
    _, cut, ranks = min(options, key=lambda option: option[0])
    for half in np.split(positions[ranks], [cut]):
        yield from _by_size(half, sizes, batch_size, randoms)


def _with_swaps(groups: list[Array], sequence: Array, sizes: Array, max_pixels: int) -> list[Array]:
    """Samples that are near each other in `sequence` trade batches, where both still fit.

    Cutting the sequence anew would change the number of batches, on which schedulers rely.
    """
    counts = np.array([len(positions) for positions in groups])
    shapes = np.array([sizes[positions].max(axis=0) for positions in groups])
    slack = np.sqrt(max_pixels / (counts * shapes.prod(axis=1, dtype=float)))
    room = np.floor(shapes * np.minimum(slack, 1 + 2 * SIZE_NOISE)[:, None])
    batch_of = np.full(len(sizes), -1)
    batch_of[np.concatenate(groups)] = np.arange(len(groups)).repeat(counts)
    sequence = sequence[batch_of[sequence] >= 0]  # Unreadable samples are in no batch.
    for distance in range(1, SWAP_ROUNDS + 1):
        places = np.arange(len(sequence) - distance)
        places = places[places // distance % 2 == 0]  # No sample is in two pairs.
        pairs = sequence[[places, places + distance]]
        pairs = pairs[:, (sizes[pairs] <= room[batch_of[pairs[::-1]]]).all(axis=(0, 2))]
        batch_of[pairs] = batch_of[pairs[::-1]]
    return np.split(sequence[batch_of[sequence].argsort(kind="stable")], counts.cumsum()[:-1])


def _cut_into_batches(
    sequence: Array, sizes: Array, batch_size: int, max_pixels: int | None
) -> Iterator[Array]:
    """Consecutive runs of `sequence`, each as long as both limits allow."""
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
    """Make the number of batches a multiple of `shares`.

    The largest batches are halved, or with `drop`, the last ones are left out.
    """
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
