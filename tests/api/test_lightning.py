"""Real fits, whose ranks meet on 127.0.0.1."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest

from colout_cli import BatchLoader
from tests.helpers import script

pytestmark = pytest.mark.skipif(not find_spec("lightning"), reason="needs lightning")

STEPS_DONE = {"step=2": 2, "step=4": 4, "step=6": 6, "epoch=0": 3, "val-epoch=0": 3}
"""An epoch has three steps, so `step=6` is saved right after the last batch of one."""


@pytest.mark.parametrize("devices", [1, 2])
def test_a_resumed_fit_sees_the_batches_of_an_unbroken_one(imgs, monkeypatch, devices):
    def seen(name, rank):
        return list(json.loads(Path(f"{name}-{rank}.json").read_text()).items())

    monkeypatch.setenv("MASTER_PORT", "0")  # Otherwise Lightning looks for a free port.
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    script(Path(__file__).with_name("lightning_fit.py").read_text(), devices, *STEPS_DONE)
    for rank in range(devices):
        whole = seen("whole", rank)
        loader = BatchLoader(
            "imgs", 4 // devices, p_row=0.2, pad=True, rank=rank, world_size=devices
        )
        expected = [[epoch, batch["keys"]] for epoch in range(3) for batch in loader]
        assert [step[:2] for _, step in whole] == expected
        for name, done in STEPS_DONE.items():
            assert seen(name, rank) == whole[done:], name
        assert seen("short", rank) + seen("longer", rank) == whole
        # Here Lightning numbers the epochs in another way, and the batches are still the same.
        assert [s[1:] for _, s in seen("by-steps", rank)] == [s[1:] for _, s in whole[3:]]
