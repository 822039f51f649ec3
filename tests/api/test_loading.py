import pickle
from dataclasses import dataclass
from functools import partial, wraps
from itertools import combinations

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2

from colout_cli import (
    BatchLoader,
    ColOutTransform,
    PaddingCollater,
    ToTensor,
    open_dataset,
)
from tests.helpers import (
    assert_same,
    chw,
    colout,
    cut_short,
    keys_of,
    load_all,
    make_images,
    noise,
    save,
    unpadded,
    write,
)


def test_epoch_zero_equals_collate(imgs):
    colout(
        "collate imgs --batch-size 5 --p-row .2 --copies 2 --pad-to x90 --max-side 60 "
        "--normalize auto --dtype float16 --seed 4"
    )
    loader = BatchLoader(
        "imgs",
        5,
        p_row=0.2,
        copies=2,
        pad_to=(None, 90),
        max_side=60,
        normalize="auto",
        dtype=torch.float16,
        seed=4,
    )
    assert len(loader) == 5 and loader.classes == ["cat", "dog"]
    assert_same(list(loader), load_all("batches"))


def test_small_batches_that_are_made_together_equal_collate():
    torch.save((torch.tensor(noise(5000, 28, 28)), torch.arange(5000) % 7), "a.pt")
    colout("collate a.pt --batch-size 128 --p-row .2 --normalize mnist --pad-mask")
    loader = BatchLoader("a.pt", 128, p_row=0.2, normalize="mnist", pad_mask=True)
    assert_same(list(loader), load_all("batches"))


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--crop 16 --p-row .3 --per batch", {"crop": 16, "p_row": 0.3, "per": "batch"}),
        ("--pad-to 99x99", {"pad_to": (99, 99)}),
    ],
)
def test_batches_of_one_shape_keep_their_own_draw_and_share_of_padding(imgs, line, options):
    colout(f"collate imgs --batch-size 4 {line}")
    assert_same(list(BatchLoader("imgs", 4, **options)), load_all("batches"))


def test_each_pass_redraws_and_set_epoch_picks_one(imgs):
    loader = BatchLoader("imgs", 3, p_row=0.3, pad=True)
    first, second = list(loader), list(loader)
    assert keys_of(first) != keys_of(second) and sorted(keys_of(second)) == list(imgs)
    assert not any(
        torch.equal(image, unpadded(second)[key]) for key, image in unpadded(first).items()
    )
    loader.set_epoch(1)
    assert_same(list(loader), second)


@pytest.mark.parametrize(
    ("world_size", "options"),
    [(2, {"batch_size": 5}), (5, {"batch_size": 12}), (3, {"max_pixels": 25_000})],
)
def test_ranks_get_equally_many_batches_and_every_sample_once(imgs, world_size, options):
    loaders = [
        BatchLoader("imgs", pad=True, rank=n, world_size=world_size, **options)
        for n in range(world_size)
    ]
    for _ in range(2):
        lengths, shares = set(map(len, loaders)), list(map(list, loaders))
        assert len(lengths) == 1 and set(map(len, shares)) == lengths
        assert sorted(key for share in shares for key in keys_of(share)) == list(imgs)


def test_ranks_with_drop_last_get_only_full_batches(imgs):
    loader = BatchLoader("imgs", 4, pad=True, rank=1, world_size=2, drop_last=True)
    assert [len(batch["keys"]) for batch in loader] == [4]
    with pytest.raises(ValueError, match="shared equally"):
        BatchLoader("imgs", 1, world_size=5)
    with pytest.raises(ValueError, match="shared equally"):
        BatchLoader("imgs", 12, pad=True, world_size=2, drop_last=True)


@pytest.mark.filterwarnings("ignore:left out")
@pytest.mark.parametrize(("world_size", "counts"), [(1, [1, 2, 2]), (2, [0, 2])])
def test_bad_samples_shorten_their_batch_and_only_ranks_get_an_empty_one(world_size, counts):
    for key in list(make_images("imgs", 8, (20, 20)))[:3]:
        cut_short(f"imgs/{key}")
    loader = BatchLoader("imgs", 2, order="input", skip_bad=True, rank=0, world_size=world_size)
    assert [len(batch["keys"]) for batch in loader] == counts


@pytest.mark.filterwarnings("ignore:.*left out")
def test_empty_files_do_not_upset_the_batches_of_later_epochs(imgs):
    for number in range(4):
        write(f"imgs/cat/empty{number}.png", "")
    loader = BatchLoader("imgs", max_pixels=25_000, pad=True, skip_bad=True)
    for batches in (list(loader) for _ in range(3)):
        assert sorted(keys_of(batches)) == list(imgs)
        assert max(batch["images"][:, 0].numel() for batch in batches) <= 25_000


@pytest.mark.parametrize("workers", [1, 3])
def test_errors_reach_the_caller_with_the_key(imgs, workers):
    cut_short("imgs/dog/003.png")
    with pytest.raises(ValueError, match=r"dog/003\.png"):
        list(BatchLoader("imgs", 4, pad=True, workers=workers))
    with pytest.warns(UserWarning, match=r"dog/003\.png"):
        assert len(keys_of(BatchLoader("imgs", 4, pad=True, skip_bad=True, workers=workers))) == 11


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"padd": True}, TypeError, "did you mean pad="),
        ({"shuffle": True}, TypeError, 'order="shuffle"'),
        ({"num_workers": 2}, TypeError, "write workers="),
        ({"sampler": object(), "pin_memory": True}, TypeError, 'order=.*device="cuda"'),
        ({"order": "up"}, ValueError, "bucket"),
        ({"rank": 1}, ValueError, "rank < world_size"),
        ({"rank": 2, "world_size": 2}, ValueError, "rank < world_size"),
        ({"workers": -1}, ValueError, "at least 0 for workers="),
        ({"max_pixels": 2.5}, ValueError, "whole number for max_pixels="),
        ({"copies": True}, ValueError, "whole number for copies="),
        ({"no_colout": True, "p_row": 0.2}, ValueError, "--no-colout"),
        ({"skip_bad": "no"}, ValueError, "True or False for skip_bad="),
        ({"drop_last": "no"}, ValueError, "True or False for drop_last="),
        ({"p_row": "half"}, ValueError, "a number for p_row="),
        ({"normalize": ([0.5], [0.5])}, ValueError, "mean= and std="),
        ({"pad": False}, ValueError, "--pad"),
    ],
)
def test_wrong_options_raise_at_once_and_say_what_to_write(imgs, options, error, words):
    with pytest.raises(error, match=words):
        BatchLoader("imgs", 4, **{"pad": True} | options)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ({"workers": 0}, {"workers": 1}),
        ({"max_pixels": 2e4}, {"max_pixels": 20_000}),
        (
            {"batch_size": np.int64(5), "seed": torch.tensor(3), "p_row": np.float32(0.3)},
            {"batch_size": 5, "seed": 3, "p_row": 0.3},
        ),
        (
            {"resize": [16, 20], "mean": torch.tensor([0.5]), "std": 0.25, "dtype": np.float16},
            {"resize": "16x20", "mean": [0.5], "std": [0.25], "dtype": "float16"},
        ),
    ],
)
def test_other_ways_to_write_an_option(imgs, written, meant):
    assert_same(*(list(BatchLoader("imgs", pad=True, **each)) for each in (written, meant)))


def varied_sizes(kind, count):
    luck = np.random.default_rng(7)
    return {
        "any": luck.integers(16, 65, (count, 2)),
        "lines": np.column_stack([np.full(count, 8), luck.integers(20, 400, count)]),
        "photos": luck.permuted((luck.normal(1, 0.15, (count, 1)) * [36, 48]).astype(int), axis=1),
    }[kind]


@pytest.mark.parametrize("kind", ["any", "lines", "photos"])
@pytest.mark.parametrize("options", [{"batch_size": 16}, {"max_pixels": 30_000}])
def test_batch_mates_change_between_epochs_for_little_padding(kind, options):
    sizes = varied_sizes(kind, 2000).tolist()
    torch.save([torch.zeros(1, *size, dtype=torch.uint8) for size in sizes], "a.pt")
    loader = BatchLoader("a.pt", pad=True, **options)
    epochs = [list(loader) for _ in range(3)]
    mates = [{k: set(b["keys"]) - {k} for b in epoch for k in b["keys"]} for epoch in epochs]
    for one, other in combinations(mates, 2):
        assert len(one) == len(other) == 2000
        assert np.mean([len(one[k] & other[k]) / len(one[k]) for k in one if one[k]]) < 0.5
    areas = [[batch["images"].numel() for batch in epoch] for epoch in epochs]
    padding = [1 - np.prod(sizes, axis=1).sum() / sum(each) for each in areas]
    assert max(padding) <= padding[0] + 0.05
    assert len(set(map(len, epochs))) == 1  # Schedulers count on it.
    assert max(map(max, areas)) <= options.get("max_pixels", np.inf)


def test_a_pixel_limit_that_never_binds_does_not_change_the_batch_mates(imgs):
    plain, limited = (
        BatchLoader("imgs", 3, pad=True, copies=9, **o) for o in ({}, {"max_pixels": 1e9})
    )
    for _ in range(2):
        assert sorted(b["keys"] for b in plain) == sorted(b["keys"] for b in limited)


def test_batches_that_need_no_padding_stay_so_in_later_epochs():
    torch.save([torch.zeros(1, 100 + n % 3, 100, dtype=torch.uint8) for n in range(96)], "a.pt")
    loader = BatchLoader("a.pt", 8)
    assert len({frozenset(batch["keys"]) for _ in range(3) for batch in loader}) == 36


@pytest.mark.parametrize("source", ["imgs", "batch.pt"])
def test_dataset_items(imgs, source):
    write("imgs/dog/011.txt", "woof")
    colout("collate imgs --pad")
    dataset = pickle.loads(pickle.dumps(open_dataset(source)))
    assert_same(
        {item["key"]: item["image"] for item in dataset}, {k: chw(v) for k, v in imgs.items()}
    )
    dataset[-1]["image"].zero_()
    expected = {
        "image": chw(imgs["dog/011.png"]),
        "index": 11,
        "key": "dog/011.png",
        "label": 1,
        "class_name": "dog",
        "text": "woof",
    }
    assert_same(dataset[-1], expected)


def test_dataset_in_a_dataloader(imgs):
    dataset = open_dataset("imgs", ColOutTransform())
    loader = DataLoader(
        dataset, 6, num_workers=2, collate_fn=PaddingCollater({"image": (3, None, None)})
    )
    heights = [height for batch in loader for height in batch["image"].sizes[:, 1].tolist()]
    assert heights == [len(image) * 85 // 100 for image in imgs.values()]


@dataclass(slots=True)
class MyAugment:
    steps: object

    def __call__(self, image):
        return image

    def colour(self, image):
        return image


class Pipe:
    def __init__(self, step):
        self.step = step

    def apply(self, image):
        return self.step(image)


class GroupRandomHorizontalFlip:
    def __call__(self, image):
        return image.flip(-1)


FLIP = transforms.RandomHorizontalFlip()


@pytest.mark.parametrize(
    "transform",
    [
        transforms.RandomApply([FLIP]),
        transforms.Lambda(FLIP),
        torch.nn.Sequential(FLIP),
        FLIP.forward,
        Pipe(FLIP).apply,
        wraps(FLIP)(lambda image: FLIP(image)),
        GroupRandomHorizontalFlip(),
        partial(MyAugment.__call__, FLIP),
        MyAugment(FLIP),
        MyAugment({"first": [FLIP]}),
    ],
)
def test_a_flip_is_refused_beside_a_mask_also_inside_another_transform(transform):
    save("set/images/a.png"), save("set/masks/a.png", noise(8, 9))
    with pytest.raises(ValueError, match=r"got \w*RandomHorizontalFlip"):
        open_dataset("set", transform)[0]


@pytest.mark.parametrize(
    "transform", [MyAugment(transforms.RandomInvert(0)), MyAugment(FLIP).colour]
)
def test_a_harmless_transform_is_accepted_whatever_its_name_or_neighbours(transform):
    save("set/images/a.png", noise(8, 9)), save("set/masks/a.png", noise(8, 9))
    item = open_dataset("set", transform)[0]
    assert_same(item["image"][0], item["mask"])


def test_dataset_transforms_keep_masks_aligned(imgs):
    for key, pixels in imgs.items():
        save(f"masks/{key}", pixels[..., 0])
    for transform in (
        transforms.Compose([ColOutTransform(), torch.Tensor.clone]),
        v2.Compose([v2.RandomHorizontalFlip(1), ColOutTransform()]),
        ColOutTransform(),
    ):
        item = open_dataset("imgs", transform, masks="masks")[0]
        assert_same(item["mask"], item["image"][0])
    for transform in (
        transforms.CenterCrop(9),
        transforms.RandomHorizontalFlip(),
        transforms.Compose([transforms.FiveCrop(5), torch.stack]),
    ):
        with pytest.raises(ValueError, match="beside their mask"):
            open_dataset("imgs", transform, masks="masks")[0]
    scaled = open_dataset("imgs", transforms.Compose([ToTensor()]), masks="masks")[0]
    assert_same(scaled["image"][0], scaled["mask"] / 255)
