from decimal import Decimal

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli.ops.arrays import as_rgbx_view
from colout_cli.ops.colout import cut, kept_count
from tests.helpers import noise


@pytest.mark.parametrize(
    ("length", "p", "kept"),
    [(28, 0.15, 23), (224, 0.15, 190), (90, 0.3, 63), (5, 1, 1), (5, 0, 5), (1, 0.5, 1)],
)
def test_kept_count(length, p, kept):
    assert kept_count(length, p) == kept


@given(st.integers(1, 10_000), st.decimals(0, 1, places=3))
def test_kept_count_is_decimal_arithmetic(length, p):
    assert kept_count(length, float(p)) == max(1, int((Decimal(1) - p) * length))


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 4), st.integers(1, 90), st.integers(1, 90)),
    st.sampled_from(["planar", "interleaved", "filled", "cropped", "alpha first", "torch's"]),
    st.sampled_from([np.uint8, np.uint16]),
)
def test_cut_equals_plain_indexing_in_every_layout(shape, layout, dtype):
    count, bands, height, width = shape
    images = noise(*shape, dtype=dtype)
    if layout == "interleaved":
        images = noise(count, height, width, bands, dtype=dtype).transpose(0, 3, 1, 2)
    elif layout == "filled":
        images = as_rgbx_view(noise(3, height, width))[None]
    elif layout == "cropped":
        images = as_rgbx_view(noise(3, height + 2, width))[None, :, 1:-1]
    elif layout == "alpha first":
        images = noise(height, width, 4).transpose(2, 0, 1)[None, 1:]
    elif layout == "torch's":
        channels_last = torch.from_numpy(noise(1, height, width, 4)).permute(0, 3, 1, 2)
        images = channels_last.numpy()[:, :3]
    luck = np.random.default_rng(0)
    rows, columns = (np.sort(luck.integers(0, n, (len(images), n // 2 + 1))) for n in shape[2:])
    expected = [image[:, r][:, :, c] for image, r, c in zip(images, rows, columns, strict=True)]
    np.testing.assert_array_equal(cut(images, rows, columns), expected)
