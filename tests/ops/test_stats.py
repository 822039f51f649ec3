import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from colout_cli.ops.stats import Tally

DTYPES = ["bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32"]


@given(arrays(st.sampled_from(DTYPES), st.integers(0, 300)), st.integers(1, 5))
def test_any_split_gives_the_float64_figures(values, pieces):
    total = Tally()
    for piece in np.array_split(values, pieces):
        part = Tally()
        part.add(piece)
        total.merge(part)
    finite = values[np.isfinite(values)].astype(np.float64)
    assert (total.count, total.nan) == (len(finite), np.isnan(values).sum())
    assert total.inf == np.isinf(values).sum()
    assert sum(total.histogram(16)) == len(finite)
    if len(finite):
        slack = 1e-12 * abs(finite).max()
        assert total.mean == pytest.approx(finite.mean(), rel=1e-9, abs=slack)
        assert total.std == pytest.approx(finite.std(), rel=1e-9, abs=slack)
        assert (float(total.low), float(total.high)) == (finite.min(), finite.max())


def test_a_sampled_histogram_says_so_and_is_close():
    values = np.random.default_rng(0).normal(size=5_000_000).astype(np.float32)
    tally = Tally()
    tally.add(values)
    assert tally.sampled
    np.testing.assert_allclose(tally.histogram(16), np.histogram(values, 16)[0], atol=100_000)


def test_a_histogram_of_many_merged_pieces_is_close():
    values, total = np.random.default_rng(0).normal(size=(6, 60_000)), Tally()
    for piece in values:
        part = Tally()
        part.add(piece)
        total.merge(part)
    assert total.sampled
    np.testing.assert_allclose(total.histogram(16), np.histogram(values, 16)[0], atol=200)


def test_histograms_of_integers_are_exact():
    values = np.random.default_rng(0).integers(0, 16, 500_000)
    tally = Tally()
    tally.add(values)
    assert not tally.sampled
    assert tally.histogram(16) == np.bincount(values).tolist()
