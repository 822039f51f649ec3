import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2

from colout_cli import ColOutTransform, Normalize, ToTensor, colout_batch, normalize, to_tensor
from tests.helpers import assert_same, chw, coordinates, noise, save


def seeded(x, *options):
    return colout_batch(x, *options, generator=torch.Generator().manual_seed(0))


def lines_kept(height, width, *options):
    grid = seeded(torch.arange(height * width).view(height, width), *options)
    return grid[:, 0] // width, grid[0] % width


@given(
    st.sampled_from([(), (3,), (2, 3), (0, 1), (40, 3)]),
    st.integers(1, 120),
    st.integers(1, 120),
    st.sampled_from(
        [torch.uint8, torch.uint16, torch.bool, torch.bfloat16, torch.float32, torch.int64]
    ),
    st.sampled_from([0, 0.15, 0.999, 1]),
)
def test_any_tensor_loses_the_same_ordered_lines(front, height, width, dtype, p):
    x = torch.tensor(noise(*front, width, height)).transpose(-1, -2)
    rows, columns = lines_kept(height, width, p, p)
    assert (rows.diff() > 0).all() and (columns.diff() > 0).all() and len(rows) and len(columns)
    assert_same(seeded(x.to(dtype), p, p), x[..., rows, :][..., columns].to(dtype))


def test_a_large_batch_and_the_exact_size():
    x = torch.rand(30, 3, 224, 90)
    rows, columns = lines_kept(224, 90, 0.15, 0.3)
    assert (len(rows), len(columns)) == (190, 63)
    assert_same(seeded(x, 0.15, 0.3), x[..., rows, :][..., columns])


def test_lines_are_kept_equally_often():
    torch.manual_seed(0)
    rows = torch.cat([colout_batch(torch.arange(10)[:, None], 0.3) for _ in range(4000)])
    assert (rows.flatten().bincount() / 4000 - 0.7).abs().max() < 0.03


def test_gradients_reach_the_kept_pixels():
    x = torch.rand(2, 20, 20, requires_grad=True)
    (result := colout_batch(x)).sum().backward()
    assert_same(x[x.grad == 1], result.flatten())


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr", "HSV", "I", "I;16", "F"]
)
def test_pil_images_keep_mode_and_palette(mode):
    image = Image.fromarray(noise(21, 35, 3))
    image = image.convert("L").convert(mode) if mode == "I;16" else image.convert(mode)
    rows, columns = lines_kept(21, 35)
    result = seeded(image)
    assert (result.mode, result.getpalette()) == (mode, image.getpalette())
    np.testing.assert_array_equal(np.asarray(result), np.asarray(image)[np.ix_(rows, columns)])


def test_pil_subclasses():
    assert colout_batch(Image.open(save("a.jpg", noise(20, 40, 3)))).size == (34, 17)


def test_targets():
    image = chw(coordinates(20, 30))
    for mask in (image[2], image[2:], image[2].numpy(), Image.fromarray(image[2].numpy())):
        cut, target = colout_batch((image, mask))
        assert isinstance(target, type(mask))
        np.testing.assert_array_equal(np.squeeze(np.asarray(target)), cut[2])
    for target in (3, None, "cat", torch.ones(4), torch.ones(5, 5)):
        assert colout_batch((image, target))[1] is target
    assert colout_batch((image, image[0]), resize_target=False)[1].shape == (20, 30)
    with pytest.raises(ValueError, match=r"expected a target of size 20×30, got shape \(5, 5\)"):
        colout_batch((image, torch.ones(5, 5)), resize_target=True)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ((torch.ones(5),), ValueError),
        ((torch.ones(0, 5),), ValueError),
        ((np.ones((5, 5)),), TypeError),
        (("a.png",), TypeError),
        (((torch.ones(5, 5),) * 3,), ValueError),
        ((torch.ones(5, 5), 1.5), ValueError),
        ((torch.ones(5, 5), 0.1, 0.1, "yes"), ValueError),
    ],
)
def test_wrong_input(arguments, error):
    with pytest.raises(error, match=r"expected .* got"):
        colout_batch(*arguments)


def test_the_transform_in_compose_v1_and_v2():
    transform = pickle.loads(pickle.dumps(ColOutTransform(0.5, 0.25)))
    chain = transforms.Compose([transform, ToTensor(), Normalize(0.5, 0.5)])
    assert chain(Image.fromarray(noise(20, 20, 3))).shape == (3, 10, 15)
    image = tv_tensors.Image(chw(coordinates(20, 20)))
    chain = v2.Compose([v2.RandomHorizontalFlip(1), transform])
    for cut, mask in (
        chain(image, tv_tensors.Mask(image[2])),
        chain({"image": image, "mask": tv_tensors.Mask(image[2])}).values(),
    ):
        assert (type(cut), type(mask)) == (tv_tensors.Image, tv_tensors.Mask)
        assert mask.shape == (10, 15) and torch.equal(cut[2], mask)
    assert chain(image, tv_tensors.Mask(image[2]), 7)[2] == 7
    boxes = tv_tensors.BoundingBoxes([[0, 0, 5, 5]], format="XYXY", canvas_size=(20, 20))
    for target in (boxes, {"boxes": boxes}, tv_tensors.KeyPoints([[1, 1]], canvas_size=(20, 20))):
        with pytest.raises(TypeError, match="cannot move"):
            transform(image, target)


def test_dataloader_workers_draw_differently_and_follow_the_seed():
    def epoch():
        torch.manual_seed(1)
        images = [chw(coordinates(30, 30))] * 4
        return torch.stack(
            list(DataLoader(images, None, num_workers=2, collate_fn=ColOutTransform()))
        )

    assert_same(epoch(), epoch())
    assert len(epoch().unique(dim=0)) == 4


def test_to_tensor():
    for pixels in (noise(5, 6), noise(5, 6, 3)[::-1], noise(5, 6, 4)):
        expected = transforms.functional.to_tensor(pixels.copy())
        assert_same([to_tensor(pixels), to_tensor(Image.fromarray(pixels))], [expected] * 2)
    deep = noise(5, 6, dtype=np.uint16)
    assert_same(
        [to_tensor(Image.fromarray(deep)), to_tensor(deep.astype(">u2"))],
        [chw(deep).float() / 65535] * 2,
    )
    assert_same(to_tensor(deep.astype(np.int32)), chw(deep).int())
    with pytest.raises(TypeError, match="got Tensor"):
        to_tensor(torch.ones(5, 5))


def test_normalize():
    x, mean, std = torch.rand(2, 3, 4, 5), (0.1, 0.2, 0.3), (0.5, 0.6, 0.7)
    expected = transforms.functional.normalize(x, mean, std)
    assert_same(normalize(x, mean, std), expected)
    assert normalize(x, mean, std, inplace=True) is x and torch.equal(x, expected)
    for arguments, error in [
        ((x.byte(), 0, 1), TypeError),
        ((x, 0, 0), ValueError),
        ((x, (0, 0), 1), ValueError),
    ]:
        with pytest.raises(error, match="expected"):
            normalize(*arguments)
