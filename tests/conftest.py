import os

os.environ["OMP_NUM_THREADS"] = "1"  # as in the command, whose workers are forked

from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings

from tests.helpers import make_images

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.explicit, Phase.generate],  # shrinking a command line takes minutes
    max_examples=int(os.environ.get("COLOUT_TEST_EXAMPLES", 60)),
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLOUT_TRACEBACK", "1")  # so that an unexpected error fails its test
    monkeypatch.setenv("COLUMNS", "200")
    for name in ("FORCE_COLOR", "NO_COLOR", *(n for n in os.environ if "proxy" in n.lower())):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def imgs():
    """Twelve RGB PNGs of unequal sizes in `imgs/cat` and `imgs/dog`, as `{key: H×W×3}`."""
    return make_images("imgs", 12)


@pytest.fixture
def real():
    """A part of the real data, or a skip."""

    def find(name):
        root = os.environ.get("COLOUT_TEST_DATA")
        if not root or not Path(root, name).exists():
            pytest.skip(f"needs {name} in COLOUT_TEST_DATA")
        return Path(root, name)

    return find
