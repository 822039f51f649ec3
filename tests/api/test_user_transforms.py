"""The user's own transforms: in the loader, in a dataset, and beside ours in a `Compose`."""

import random
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision import datasets, transforms
from torchvision.transforms import v2

import colout_cli
from colout_cli import BatchLoader, ColOutTransform, Normalize, ToTensor, open_dataset
from tests.helpers import assert_same, chw, collated, noise, save, unpadded, write


def with_every_generator(image):
    return v2.RandAugment()(image) ^ random.randrange(256) ^ int(np.random.randint(256))


@pytest.mark.parametrize("workers", [0, 1, 3])
def test_it_gets_each_image_after_crops_and_before_colout_and_normalizing(imgs, workers):
    def darken(image):  # It cannot be pickled, and works in place.
        assert (image.shape, image.dtype) == ((3, 16, 16), torch.uint8)
        return image.floor_divide_(2)

    options = {"random_crop": 16, "flip": True, "p_row": 0.25, "workers": workers, "cache": "cache"}
    plain = unpadded(list(BatchLoader("imgs", 4, **options)))
    loader = BatchLoader("imgs", 4, transform=darken, mean=0, std=0.5, **options)
    torch.testing.assert_close(
        unpadded(list(loader)), {k: v // 2 / 127.5 for k, v in plain.items()}
    )


def test_its_draws_are_keyed_by_sample_and_leave_the_programs_generators_alone():
    np.save("a.npy", np.tile(noise(1, 3, 20, 20), (12, 1, 1, 1)))
    states = torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist()
    one, *others = loaders = [
        BatchLoader("a.npy", size, transform=with_every_generator, workers=workers)
        for size, workers in ((3, 0), (4, 2), (5, 1))
    ]
    first = unpadded(list(one))
    for other in others:
        assert_same(unpadded(list(other)), first)
    both_epochs = [*first.values(), *unpadded(list(loaders[1])).values()]
    assert len(torch.stack(both_epochs).unique(dim=0)) == 24
    assert_same(
        [torch.get_rng_state(), random.getstate(), np.random.get_state()[1].tolist()], [*states]
    )


def test_a_change_to_it_counts_from_the_next_pass(imgs):
    level = [1]
    loader = BatchLoader("imgs", 4, crop=9, transform=lambda image: image.fill_(level[0]))
    for level[0] in (5, 6):
        assert {int(batch["images"].unique()) for batch in loader} == set(level)


def test_like_does_not_ask_for_it(imgs):
    [batch] = BatchLoader("imgs", crop=9, transform=torch.bitwise_not)
    torch.save(batch, "saved.pt")
    assert_same(collated("imgs --like saved.pt")["images"], ~batch["images"])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    ("transform", "error", "words"),
    [
        (v2.CenterCrop(5), ValueError, r"from a 3×9×9 uint8 tensor into a 3×5×5 uint8"),
        (v2.ToDtype(torch.float32), ValueError, "into a 3×9×9 float32"),
        (v2.ToPILImage(), ValueError, "into a value of the type Image"),
        (lambda image: sys.exit("enough"), SystemExit, "enough"),
        (lambda image: 1 // 0, ZeroDivisionError, r"transform= got \w+/\d+\.png"),
    ],
)
def test_what_goes_wrong_in_it_reaches_the_caller(imgs, workers, transform, error, words):
    with pytest.raises(error, match=words):
        list(BatchLoader("imgs", 4, crop=9, transform=transform, workers=workers))


def test_an_error_that_cannot_be_pickled_does_not_kill_the_helper(imgs):
    class LocalError(Exception):
        pass

    def failing(image):
        raise LocalError("my own words")

    with pytest.raises(RuntimeError, match="my own words"):
        list(BatchLoader("imgs", 4, crop=9, transform=failing))


def test_it_is_refused_beside_masks():
    save("set/images/a.png"), save("set/masks/a.png", noise(8, 9))
    with pytest.raises(ValueError, match="the masks of set would not follow"):
        BatchLoader("set", transform=v2.ColorJitter(0.5))
    with pytest.raises(TypeError, match="expected a function"):
        BatchLoader("set", transform=[v2.ColorJitter(0.5)])


def test_a_dataset_with_pil_images_equals_image_folder(imgs):
    save("imgs/cat/photo.jpg", noise(70, 80, 3)), save("imgs/dog/grey.png", noise(20, 30))
    transform = transforms.Compose([transforms.Resize(16), transforms.ToTensor()])
    ours, theirs = (
        open_dataset("imgs", transform, pil=True),
        datasets.ImageFolder("imgs", transform),
    )
    assert ours.targets == theirs.targets and ours.classes == theirs.classes
    assert_same([item["image"] for item in ours], [image for image, _ in theirs])


def test_pil_images_keep_their_depth_or_are_refused():
    save("deep.png", pixels := noise(8, 9, dtype=np.uint16)), save("grey.png", noise(8, 9))
    assert (np.array(open_dataset("deep.png", pil=True)[0]["image"]) == pixels).all()
    modes = [open_dataset("grey.png", pil=True, channels=c)[0]["image"].mode for c in (None, "rgb")]
    assert modes == ["L", "RGB"]
    with pytest.raises(ValueError, match="cannot hold 3 channels of uint16"):
        open_dataset("deep.png", pil=True, channels="rgb")
    np.save("bands.npy", noise(2, 4, 8, 9))
    with pytest.raises(ValueError, match="cannot hold 4 channels"):
        open_dataset("bands.npy", pil=True)
    assert open_dataset("grey.png", pil=True, channels="rgba")[0]["image"].mode == "RGBA"


def test_targets_of_other_types_and_of_none():
    save("set/a.png"), save("set/b.png")
    assert not hasattr(open_dataset("set"), "targets")
    write("set/metadata.csv", "file_name,label\na.png,0.5\nb.png,1.25\n")
    assert open_dataset("set").targets == [0.5, 1.25]


@pytest.mark.parametrize("kind", [Image.fromarray, lambda pixels: chw(pixels).squeeze(0)])
def test_a_mask_goes_through_a_compose_and_keeps_its_ids(kind):
    pixels = noise(20, 20, 3)
    image, mask = kind(pixels), kind(pixels[..., 0])
    compose = v2.Compose([ColOutTransform(), ToTensor(), Normalize(0.5, 0.5)])
    in_dict = compose({"mask": mask, "image": image})
    for scaled, ids in (compose(image, mask), compose((image, mask)), [*in_dict.values()][::-1]):
        assert (ids.shape, ids.dtype) == ((17, 17), torch.uint8)
        torch.testing.assert_close(scaled[0], ids / 127.5 - 1)


def test_later_transforms_of_torchvision_still_move_the_mask():
    pixels = noise(20, 20, 3)
    image, mask = Image.fromarray(pixels), Image.fromarray(pixels[..., 0])
    compose = v2.Compose([ToTensor(), v2.RandomHorizontalFlip(1)])
    scaled, target = compose([image, {"mask": mask}])
    assert_same(scaled[0], target["mask"] / 255)
    assert_same(*ToTensor()(image, v2.ToImage()(image)))  # A second image is no target.
    assert_same(Normalize(0, 1)(x=ToTensor()(image=image)), scaled.flip(-1))


@pytest.mark.parametrize(
    ("name", "keywords", "value", "more"),
    [
        ("colout_batch", "input sample x", torch.ones(3, 10, 10), {"p_row": 0.5}),
        ("pad_sequence", "tensors arrays", [torch.ones(1), torch.ones(2)], {"pad_value": 3}),
        ("pad_all", "tensors arrays", [torch.ones(1), torch.ones(2)], {}),
        ("to_tensor", "image pic", noise(2, 2), {}),
        ("normalize", "x tensor", torch.ones(1, 2, 2), {"mean": 0.5, "std": 2}),
    ],
)
def test_the_first_argument_has_the_names_of_other_libraries(name, keywords, value, more):
    function = getattr(colout_cli, name)
    for keyword in keywords.split():
        assert_same(function(**{keyword: value}, **more), function(value, **more))
        with pytest.raises(TypeError):
            function(value, **{keyword: value}, **more)
