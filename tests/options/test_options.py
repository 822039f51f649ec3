import inspect

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from colout_cli import BatchLoader, open_dataset
from colout_cli.options.batching import Batching
from colout_cli.options.reading import ReadOptions
from colout_cli.options.settings import Settings
from tests.helpers import assert_same, collated, refused

lengths = st.integers(1, 10**6)


@pytest.mark.parametrize(
    ("function", "groups", "own"),
    [
        (
            BatchLoader,
            [Settings, Batching, ReadOptions],
            "source transform balance weights skip_bad cache device workers rank world_size "
            "unknown",
        ),
        (open_dataset, [ReadOptions], "source transform pil channels unknown"),
    ],
)
def test_python_has_each_option_of_the_command_with_its_default(function, groups, own):
    parameters = inspect.signature(function).parameters
    defaults = {name: each.default for name, each in parameters.items() if name not in own.split()}
    options = {name: each.default for group in groups for name, each in group.options().items()}
    assert defaults == options


@given(lengths, lengths)
def test_each_way_to_write_a_size_means_the_same(height, width):
    spellings = [f"{height}x{width}", f"{height}X{width}", f"{height}×{width}", (height, width)]
    for size in [*spellings, torch.tensor([height, width])]:
        found = Settings(resize=size).resize, Settings(crop=size).crop, Batching(pad_to=size).pad_to
        assert found == (f"{height}x{width}",) * 3
    assert Settings(resize=(height, None)).resize == f"{height}x"
    assert Settings(crop=height).crop == f"{height}x{height}"
    assert Batching(pad_to=(None, width)).fixed_size == (0, width)


@pytest.mark.parametrize(
    ("name", "value"),
    [("crop", "5x"), ("pad_to", "64"), ("resize", "0x5"), ("mean", "a"), ("layout", "XYZ")],
)
def test_the_command_and_python_refuse_a_value_in_the_same_words(imgs, name, value):
    with pytest.raises(ValueError, match=value) as raised:
        BatchLoader("imgs", **{name: value})
    assert str(raised.value) in refused(f"collate imgs --{name.replace('_', '-')} {value}", code=2)


def test_a_size_has_at_most_nine_digits_and_the_longest_side_may_have_ten(imgs):
    assert "is not a size" in refused("collate imgs --pad-to 1000000000x", code=2)
    assert_same(
        collated("imgs --pad --max-side 2000000000")["images"], collated("imgs --pad")["images"]
    )


def test_the_command_and_python_read_a_list_of_numbers_alike(imgs):
    [batch] = BatchLoader("imgs", pad=True, mean="[0.1, 0.2, 0.3]", std="(0.5)")
    expected = collated("imgs --pad --mean .1,.2,.3 --std .5")
    assert_same(batch["images"], expected["images"])
