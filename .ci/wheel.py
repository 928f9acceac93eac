"""The main jobs, as a user who installed only the wheel would run them."""

import importlib.util

import numpy as np

import mmspace as mm

assert "site-packages" in mm.__file__
assert importlib.util.find_spec("matplotlib") is None
x = mm.datasets.heart(300, rng=0)
assert np.allclose(mm.gmmd(x, 3 * x[::-1, ::-1], rng=0).f(x), 3 * x[:, ::-1])
assert mm.kmeans([0, 1, 2, 10, 11, 12], 2).centers.tolist() == [1, 4]
