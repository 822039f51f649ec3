import gc
import multiprocessing
import pickle
import threading

import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import transforms
from torchvision.transforms import v2

from colout_cli import (
    BatchLoader,
    ColoutError,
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
    load_all,
    noise,
    save,
    unpadded,
    write,
)


def keys_of(batches):
    return [key for batch in batches for key in batch["keys"]]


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


@pytest.mark.parametrize(
    "options",
    [{"normalize": "imagenet"}, {"device": "cpu:0", "dtype": "bfloat16"}, {"resize": "20x"}],
)
def test_helper_processes_give_the_same_batches_and_end_with_the_loader(imgs, options):
    def loader(workers):
        return BatchLoader("imgs", 3, p_row=0.2, pad=True, workers=workers, **options)

    before, helped = set(multiprocessing.active_children()), loader(4)
    kept = [list(helped), list(helped)]
    alone = loader(1)
    assert_same(kept, [list(alone), list(alone)])
    assert len(set(multiprocessing.active_children()) - before) == 4
    assert_same(list(pickle.loads(pickle.dumps(helped))), list(alone))
    del helped
    gc.collect()
    assert not set(multiprocessing.active_children()) - before


def test_a_dead_helper_is_a_clear_error(imgs):
    before, loader = set(multiprocessing.active_children()), BatchLoader("imgs", 1, workers=3)
    list(loader)
    for child in set(multiprocessing.active_children()) - before:
        child.kill()
    with pytest.raises(ColoutError, match="process died"):
        list(loader)


def test_breaking_early_leaves_no_thread(imgs):
    before = set(threading.enumerate())
    for _ in BatchLoader("imgs", 1, copies=50, workers=3):
        assert set(threading.enumerate()) - before
        break
    assert not set(threading.enumerate()) - before


@pytest.mark.parametrize("workers", [1, 3])
def test_errors_reach_the_caller_with_the_key(imgs, workers):
    cut_short("imgs/dog/003.png")
    with pytest.raises(ValueError, match=r"dog/003\.png"):
        list(BatchLoader("imgs", 4, pad=True, workers=workers))
    with pytest.warns(UserWarning, match=r"dog/003\.png"):
        assert len(keys_of(BatchLoader("imgs", 4, pad=True, skip_bad=True, workers=workers))) == 11


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"padd": True}, TypeError),
        ({"order": "up"}, ValueError),
        ({"rank": 1}, ValueError),
        ({}, ValueError),
    ],
)
def test_wrong_options_raise_at_once(imgs, options, error):
    with pytest.raises(error):
        BatchLoader("imgs", 4, **options)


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
    for transform in (transforms.CenterCrop(9), transforms.RandomHorizontalFlip()):
        with pytest.raises(ValueError, match="beside their mask"):
            open_dataset("imgs", transform, masks="masks")[0]
    scaled = open_dataset("imgs", transforms.Compose([ToTensor()]), masks="masks")[0]
    assert_same(scaled["image"][0], scaled["mask"] / 255)
