"""The loader's threads and processes, and the process that it is a guest in."""

import gc
import json
import logging
import multiprocessing
import pickle
import threading
import warnings
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, IterableDataset

from colout_cli import BatchLoader, ColoutError
from tests.helpers import assert_same, keys_of, make_images, noise, save, script


def new_children(before):
    return set(multiprocessing.active_children()) - before


@pytest.mark.parametrize(
    "options",
    [
        {"normalize": "imagenet"},
        {"device": "cpu:0", "dtype": "bfloat16"},
        {"resize": "20x"},
        {"device": "cpu:0", "p_col": 0.9},  # The uncut images do not fit in the shared memory.
    ],
)
def test_helper_processes_give_the_same_batches_and_end_with_the_loader(imgs, options):
    def loader(workers):
        return BatchLoader("imgs", 3, p_row=0.2, pad=True, workers=workers, **options)

    before, helped = new_children(set()), loader(4)
    kept = [list(helped), list(helped)]
    alone = loader(1)
    assert_same(kept, [list(alone), list(alone)])
    assert len(new_children(before)) == 4
    assert_same(list(pickle.loads(pickle.dumps(helped))), list(alone))
    del helped
    gc.collect()
    assert not new_children(before)


def test_helpers_that_died_are_back_in_the_next_pass(imgs):
    def kill_helpers():
        for child in new_children(before):
            child.kill()
            child.join()

    before = new_children(set())
    loader, alone = (BatchLoader("imgs", 1, copies=5, workers=n) for n in (3, 1))
    alone.set_epoch(1)
    running = iter(loader)
    next(running)
    kill_helpers()
    with pytest.raises(ColoutError, match="process died"):
        list(running)
    for _ in range(2):  # The second time, they die between two passes.
        assert_same(list(loader), list(alone))
        assert len(new_children(before)) == 3
        kill_helpers()


def test_breaking_early_leaves_no_thread(imgs):
    before = set(threading.enumerate())
    for _ in BatchLoader("imgs", 1, copies=50, workers=3):
        assert set(threading.enumerate()) - before
        break
    assert not set(threading.enumerate()) - before


def test_no_workers_means_no_thread(imgs):
    before = set(threading.enumerate())
    running = [set(threading.enumerate()) - before for _ in BatchLoader("imgs", 1, workers=0)]
    assert running == [set()] * 12


@pytest.mark.parametrize("taken", [0, 3])
def test_forks_and_their_parent_each_get_the_right_batches(taken):
    make_images("imgs", 60)
    printed = script(
        """
        import multiprocessing, os, sys, torch
        from itertools import islice
        from colout_cli import BatchLoader

        def plain(batches):
            return [(b["keys"], b["labels"].tolist(), b["images"].tolist()) for b in batches]

        # Small batches of one shape would be made as a single task, without any helper.
        loader, alone = (BatchLoader("imgs", 2, max_side=16, pad=True, workers=n) for n in (3, 0))
        list(loader), list(alone)
        assert len(multiprocessing.active_children()) == 3
        taken, running = int(sys.argv[1]), iter(loader)
        found, expected = plain(islice(running, taken)), plain(alone) + plain(alone)
        children = []
        for _ in range(2):
            children.append(os.fork())
            if not children[-1]:
                sys.exit(found + plain(running) + plain(loader) != expected)
        print(found + plain(running) + plain(loader) == expected)
        print([os.waitpid(child, 0)[1] for child in children], plain(loader) == plain(alone))
        """,
        taken,
    )
    assert printed.splitlines() == ["True", "[0, 0] True"]


class Wrapped(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return iter(self.loader)


def test_a_used_loader_inside_the_workers_of_a_dataloader():
    make_images("imgs", 40)
    loader, alone = (BatchLoader("imgs", 2, pad=True, workers=n) for n in (3, 0))
    list(loader), list(alone)
    found = list(DataLoader(Wrapped(loader), None, num_workers=2, timeout=60))
    expected = list(alone)
    assert_same([found[::2], found[1::2], list(loader)], [expected] * 3)


@pytest.mark.parametrize("moment", ["before", "after"])
def test_helpers_leave_signals_to_the_caller_and_let_it_exit_in_mid_pass(imgs, moment):
    printed = script(
        """
        import multiprocessing, os, signal, subprocess, sys
        from colout_cli import BatchLoader

        def handle(*numbers):
            for number in numbers:
                signal.signal(number, lambda *_: os.write(1, b"handled\\n"))

        warnings = (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1)
        handle(signal.SIGALRM, *warnings * (sys.argv[1] == "before"))
        loader = BatchLoader("imgs", 1, copies=5, workers=3)
        running = iter(loader)
        next(running)
        handle(*warnings)
        for number in (signal.SIGALRM, *warnings):  # Another process sends them, as a scheduler.
            subprocess.run(f"kill -{number:d} -{os.getpgrp()}", shell=True, process_group=0)
        print(len(list(running)))
        for helper in multiprocessing.active_children():
            helper.terminate()
            helper.join()
        running = iter(loader)
        next(running)
        """,
        moment,
    )
    assert printed.split() == ["handled"] * 4 + ["59"]


def test_a_spawned_worker_of_a_dataloader_serves_the_rank_of_its_parent(imgs, monkeypatch):
    loader, share = (
        BatchLoader("imgs", 2, pad=True, **o) for o in ({}, {"rank": 1, "world_size": 2})
    )
    with monkeypatch.context() as patch:
        for name, value in (("is_initialized", True), ("get_rank", 1), ("get_world_size", 2)):
            patch.setattr(torch.distributed, name, lambda *_, value=value: value)
        wrapped = DataLoader(Wrapped(loader), None, num_workers=1, multiprocessing_context="spawn")
        assert_same(list(wrapped), list(share))


def test_ranks_come_from_a_process_group_that_is_made_after_the_loader(imgs, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script(
        """
        import json, os
        from pathlib import Path
        from torch import distributed
        from colout_cli import BatchLoader

        given = [{}, {"world_size": 2}, {"world_size": 1}, {"rank": 0, "world_size": 1}]
        given.append({"rank": 1, "world_size": 3})
        loaders = [BatchLoader("imgs", 2, pad=True, **options) for options in given]
        child = os.fork()
        rank = int(not child)
        meeting = Path("meeting").absolute().as_uri()
        distributed.init_process_group("gloo", meeting, rank=rank, world_size=2)
        found = [[len(loader), [batch["keys"] for batch in loader]] for loader in loaders]
        try:
            BatchLoader("imgs", 2, pad=True, world_size=3)
        except ValueError as error:
            found.append(str(error))
        Path(f"{rank}.json").write_text(json.dumps(found))
        distributed.barrier()
        distributed.destroy_process_group()
        if child:
            os.waitpid(child, 0)
        """
    )
    whole = [batch["keys"] for batch in BatchLoader("imgs", 2, pad=True)]
    for rank in (0, 1):
        share = [3, whole[rank::2]]
        *found, error = json.loads(Path(f"{rank}.json").read_text())
        assert found == [share, share, [6, whole], [6, whole], [2, whole[1::3]]]
        assert "expected a rank with world_size=3" in error


def test_the_warning_filters_are_never_touched(monkeypatch):
    """`catch_warnings` restores what it found, so two threads can leave its filters for good."""
    for number in range(4):
        save(f"imgs/{number}.jpg", exif=b"Exif\0\0MM\0*\0\0\0\x08\xff\xff")
        torch.save(torch.tensor(noise(5, 3, 8, 9)), f"{number}.pt")
    loaders = [BatchLoader(source, 2, workers=2) for source in ("imgs", "0.pt")]
    entered = []
    with monkeypatch.context() as patch:
        enter = warnings.catch_warnings.__enter__
        patch.setattr(
            warnings.catch_warnings, "__enter__", lambda self: entered.append(1) or enter(self)
        )
        loaders.append(BatchLoader("1.pt", 2, workers=2))
        assert [len(keys_of(loader)) for loader in loaders] == [4, 5, 5]
    assert not entered


def test_the_callers_own_use_of_the_decoders_is_still_logged(imgs, caplog):
    list(BatchLoader("imgs", 4, pad=True))
    for name in ("imagecodecs", "tifffile"):
        logging.getLogger(name).warning(name)
        assert not logging.getLogger(name).handlers
    assert caplog.messages == ["imagecodecs", "tifffile"]


def test_the_state_of_the_process_is_as_it_was(imgs):
    printed = script(
        """
        import gc, logging, os, random, signal, sys, warnings
        import numpy as np, torch
        from PIL import Image, ImageFile

        def state():
            return {
                "warnings": list(warnings.filters),
                "environment": dict(os.environ),
                "signals": [signal.getsignal(n) for n in signal.valid_signals()],
                "blocked": signal.pthread_sigmask(signal.SIG_BLOCK, []),
                "logging": (list(logging.root.handlers), logging.root.level),
                "random": (random.getstate(), np.random.get_state()[1].tolist()),
                "numpy": np.geterr(),
                "torch": (torch.get_num_threads(), torch.get_rng_state().tolist()),
                "allowed": set(torch.serialization.get_safe_globals()),
                "pillow": (Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES),
                "python": (gc.isenabled(), gc.get_freeze_count(), sys.getswitchinterval()),
            }

        torch.set_num_threads(3)
        torch.save({"images": np.arange(1458).astype(np.uint8).reshape(6, 3, 9, 9)}, "a.pt")
        before = state()
        from colout_cli import BatchLoader, open_dataset

        for source in ("imgs", "a.pt"):
            list(BatchLoader(source, 2, resize="8x8", p_row=0.2, normalize="auto", workers=3))
            list(open_dataset(source))
        print([name for name, value in state().items() if value != before[name]])
        """
    )
    assert printed == "[]\n"
