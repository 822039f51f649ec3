from collections import namedtuple
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from colout_cli import (
    PaddedTensor,
    PaddingCollater,
    by_descending_width,
    collate,
    collate_non_null,
    pad_all,
    pad_sequence,
)
from tests.helpers import assert_same, noise

SHAPES = st.lists(st.tuples(st.integers(0, 6), st.integers(1, 6)), min_size=1, max_size=5)
KINDS = st.sampled_from([np.asarray, torch.tensor, lambda x: torch.tensor(x).bfloat16()])


def reference(array, lengths, left_pad=False, left_truncate=False, value=0):
    for axis, length in lengths.items():
        kept = list(range(array.shape[axis]))
        array = array.take(kept[::-1][:length][::-1] if left_truncate else kept[:length], axis)
        widths, missing = [(0, 0)] * array.ndim, length - array.shape[axis]
        widths[axis] = (missing, 0) if left_pad else (0, missing)
        array = np.pad(array, widths, constant_values=value)
    return array


def assert_equal(found, expected):
    assert type(found) is type(expected) and found.dtype == expected.dtype
    assert found.shape == expected.shape and (found == expected).all()


@given(
    SHAPES,
    KINDS,
    st.sampled_from([0, 1, -1, None]),
    st.none() | st.integers(0, 7),
    st.booleans(),
    st.booleans(),
)
def test_padding_equals_numpy(shapes, kind, dim, max_length, left_pad, left_truncate):
    arrays = [noise(*shape) for shape in shapes]
    function = pad_all if dim is None else partial(pad_sequence, dim=dim)
    found = function(
        [kind(a) for a in arrays],
        max_length=max_length,
        left_pad=left_pad,
        left_truncate=left_truncate,
        pad_value=9,
    )
    longest = np.minimum(np.max(shapes, axis=0), 99 if max_length is None else max_length)
    lengths = {axis: longest[axis] for axis in ((0, 1) if dim is None else (dim,))}
    for result, array in zip(found, arrays, strict=True):
        assert_equal(result, kind(reference(array, lengths, left_pad, left_truncate, 9)))


@given(SHAPES, KINDS)
def test_collate_stacks_and_concatenates(shapes, kind):
    arrays, (height, width) = [noise(*shape) for shape in shapes], np.max(shapes, axis=0)
    stacked = np.stack([reference(a, {0: height, 1: width}) for a in arrays])
    items = list(map(kind, arrays))
    assert_equal(collate(items, pad=True), kind(stacked))
    assert_equal(
        collate(items, "concat", True),
        kind(np.concatenate([reference(a, {1: width}) for a in arrays])),
    )
    padded = PaddingCollater((None, None))(items)
    assert_same(padded.data, torch.as_tensor(kind(stacked)))
    assert padded.sizes.tolist() == list(map(list, shapes))


def test_collate_recurses_and_keeps_key_order():
    Point = namedtuple("Point", "x y")

    @dataclass(frozen=True)
    class Item:
        name: str
        values: np.ndarray

    def item(n):
        return {
            "z": n,
            "a": Point(n / 2, [np.ones(2), True]),
            "m": Item(f"i{n}", np.ones(n)),
            "none": None,
            "pil": Image.new("RGB", (n, 3)),
        }

    batch = collate([item(1), item(2)], pad=True)
    assert list(batch) == ["z", "a", "m", "none", "pil"]
    assert (batch["z"].tolist(), batch["a"].x.tolist(), batch["a"].y[1].dtype) == (
        [1, 2],
        [0.5, 1],
        bool,
    )
    assert (batch["m"].name, batch["m"].values.tolist()) == (["i1", "i2"], [[1, 0], [1, 1]])
    assert batch["none"] is None and batch["pil"].shape == (2, 3, 2, 3)


def test_callables_gradients_and_nothing():
    x = [torch.ones(1, requires_grad=True), torch.ones(3)]
    assert collate(x, pad=partial(pad_all, left_pad=True)).tolist() == [[0, 0, 1], [1, 1, 1]]
    assert collate(x, mode=sum, pad=True).tolist() == [2, 1, 1]
    collate(x, pad=True).sum().backward()
    assert x[0].grad.tolist() == [1]
    assert collate([]) is None and collate([None, None]) is None and pad_all([]) == []
    assert collate_non_null([1]).tolist() == [1]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: collate_non_null([None]), ValueError),
        (lambda: collate([None, np.ones(1)]), ValueError),
        (lambda: collate([np.ones(1), np.ones(2)]), ValueError),
        (lambda: collate([np.ones(1), torch.ones(1)]), TypeError),
        (lambda: collate([np.ones(1), np.ones(1, int)]), TypeError),
        (lambda: collate([{"a": 1}, {"b": 1}]), ValueError),
        (lambda: collate([1], "join"), ValueError),
        (lambda: pad_all([np.ones(1), np.ones((1, 1))]), ValueError),
        (lambda: pad_all([noise(1), noise(2)], pad_value=-1), ValueError),
        (lambda: pad_sequence([np.ones(1)], dim=2), ValueError),
        (lambda: PaddingCollater((1, None))([torch.ones(2, 3)]), ValueError),
        (lambda: PaddingCollater((None,))([torch.ones(2, 3)]), ValueError),
        (lambda: PaddingCollater((None,))(["a"]), TypeError),
        (lambda: PaddingCollater((None,))([]), ValueError),
        (lambda: PaddingCollater.collate_tensors([torch.ones(3)], (1, 2)), ValueError),
    ],
)
def test_wrong_input(call, error):
    with pytest.raises(error, match=r"expected .* got"):
        call()


def test_padding_collater_specs():
    items = [{"id": n, "img": noise(1, 4, n)} for n in (2, 5, 3)]
    batch = PaddingCollater({"img": (1, None, None)}, by_descending_width)(items)
    assert batch["id"] == [5, 3, 2] and isinstance(batch["img"], PaddedTensor)
    assert batch["img"].sizes.tolist() == [[1, 4, 5], [1, 4, 3], [1, 4, 2]]
    fixed, varying = PaddingCollater([(2,), (None,)])(
        [[torch.ones(2)] * 3, [torch.ones(1), torch.ones(4)]]
    )
    assert fixed.shape == (3, 2) and varying.data.shape == (2, 4)
    tensors = [torch.ones(1, 2), torch.ones(3, 1)]
    assert PaddingCollater.get_max_sizes(tensors) == (2, 3, 2)
    assert PaddingCollater.collate_tensors(tensors, (2, 4, 4)).sum((1, 2)).tolist() == [2, 3]
