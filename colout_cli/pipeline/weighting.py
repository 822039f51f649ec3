"""Drawing an epoch's samples by weight, so that some come several times and others not at all."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import xxhash

from colout_cli.errors import DataError, UsageError
from colout_cli.fields import LABELS
from colout_cli.ops.arrays import Array
from colout_cli.ops.draws import Draws, random_fractions
from colout_cli.samples.table import Samples
from colout_cli.sources.source import Source


class Weighting(NamedTuple):
    weights: Array
    """One for each sample of the source. It is 0 for those that are known to be unreadable."""
    groups: Array
    """Each group gets its share of an epoch to within one sample."""

    @classmethod
    def by_class(cls, source: Source) -> Weighting:
        """Every class gets the same share."""
        samples, fix = source.samples, "Give weights= instead, with a number for each sample."
        if source.label_type != "class":
            has = f"labels of the type {source.label_type}" if source.label_type else "no labels"
            raise DataError(f"balance=True needs classes, and {source.path} has {has}.", fix)
        labels, readable = LABELS.column(samples), samples.readable
        if key := samples.first_key(readable & ~LABELS.is_present(labels)):
            raise DataError(f"balance=True needs classes, and {key} has no label.", fix)
        groups = np.unique(labels, return_inverse=True)[1]
        return cls(readable / np.bincount(groups, readable).clip(1)[groups], groups)

    @classmethod
    def given(cls, source: Source, weights: Any) -> Weighting:
        samples = source.samples
        try:
            values = np.array(weights.tolist() if hasattr(weights, "tolist") else weights, float)
        except TypeError, ValueError:
            raise UsageError("expected a sequence of numbers for weights=") from None
        if values.shape != (len(samples),):
            raise UsageError(
                f"expected weights= with one number for each of the {len(samples):,} samples, "
                f"got the shape {values.shape}",
                "A loader without weights= lists their labels in `targets`, unreadable ones too.",
            )
        if key := samples.first_key(wrong := ~np.isfinite(values) | (values < 0)):
            raise UsageError(
                f"expected finite weights= of at least 0, got {values[wrong][0]} for {key}"
            )
        if not (values := values * samples.readable).any():
            raise UsageError("expected weights= of which at least one is above 0")
        return cls(values / values.max(), np.unique(values, return_inverse=True)[1])

    @property
    def digest(self) -> str:
        """For the fingerprint. Rounding errors in the user's arithmetic hardly change it."""
        return xxhash.xxh3_64_hexdigest(self.weights.astype("<f4").data)

    def drawn(self, samples: Samples, draws: Draws) -> Samples:
        """As many samples as are readable. Each comes as often as it is due, rounded up or down.

        The weights lie end to end in a random order, and are hit at equal distances. Independent
        draws would repeat some samples needlessly, and leave out many others.
        """
        order = np.lexsort((draws.hashes("weight", samples.keys), self.groups))
        ends, total = self.weights[order].cumsum(), int(samples.readable.sum())
        offset = random_fractions(draws.hashes("offset", [""]), 1).item()
        hits = np.floor(ends / ends[-1] * total + offset).astype(int).clip(max=total)
        counts = np.empty(len(samples), int)
        counts[order] = np.diff(hits, prepend=0)
        chosen, repeats = samples.repeated(counts)
        return replace(chosen, repeats=repeats)
