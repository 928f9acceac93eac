"""Settings shared by the tests and the doctests."""

import importlib.util
import os
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

if not importlib.util.find_spec("torch"):
    collect_ignore = ["mmspace/torch.py", "mmspace/matching/models/torch_map.py", "docs/torch.md"]

matplotlib.use("agg")
settings.register_profile(
    "quick",
    max_examples=20,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("deep", settings.get_profile("quick"), max_examples=1000, derandomize=False)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data_folder():
    """Public data sets that are not part of the repository. docs/benchmarks.md lists them."""
    folder = Path(os.environ.get("MMSPACE_DATA", Path(__file__).parents[1] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set MMSPACE_DATA to the folder of data sets")
    return folder


@pytest.fixture(autouse=True)
def _leave_nothing_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
