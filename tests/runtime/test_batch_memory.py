"""The memory of a batch is used again, but never while anything can still see it."""

import numpy as np
import pytest
import torch

from colout_cli import BatchLoader
from colout_cli.runtime.batch_memory import LEAST_BYTES, Recycler
from tests.helpers import assert_same, make_images, script

OPTIONS = {"resize": "450x450", "flip": True, "normalize": "imagenet"}
"""Two such images are enough for their memory to be recycled."""


def test_a_block_comes_back_only_after_its_last_view():
    memory = Recycler(2)
    first = memory.empty((2, LEAST_BYTES), np.uint8)
    address, corner = first.ctypes.data, torch.from_numpy(first)[1, :1]
    del first
    second = memory.empty((2, LEAST_BYTES), np.uint8)
    assert second.ctypes.data != address
    del corner
    assert memory.empty((LEAST_BYTES // 4,), np.float32).ctypes.data == address


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_parts_of_batches_that_are_kept_stay_as_they_were(workers):
    make_images("imgs", 40)
    kept, copied = [], []
    for number, batch in enumerate(BatchLoader("imgs", 2, workers=workers, **OPTIONS)):
        if number % 3:
            kept.append(batch["images"][1, 0].numpy())
            copied.append(batch["images"][1, 0].clone())
    assert_same(list(map(torch.from_numpy, kept)), copied)


def test_a_forked_process_keeps_the_batch_that_it_was_given():
    make_images("imgs", 24)
    printed = script(f"""
        import os
        from colout_cli import BatchLoader

        loader = BatchLoader("imgs", 2, workers=2, **{OPTIONS})
        images = next(iter(loader))["images"].numpy()
        copy, (wait, go) = images.copy(), os.pipe()
        if not os.fork():
            os.read(wait, 1)
            print((images == copy).all(), flush=True)
            os._exit(0)
        del images
        print(sum(len(batch["keys"]) for batch in loader), flush=True)
        os.write(go, b"!")
        os.wait()
    """)
    assert printed.split() == ["24", "True"]
