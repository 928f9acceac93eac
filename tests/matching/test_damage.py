"""Saved files with one part changed and valid checksums: each is refused on loading, or works.

``MMSPACE_FUZZ=20000 pytest tests/matching/test_damage.py`` is the long run.
"""

import copy
import json
import os
import stat
import warnings
from pathlib import Path

import numpy as np
import pytest

import mmspace as mm
from mmspace._runtime.reading.archive import read_archive
from tests.catalogue import SPACES

VALUES = [
    None,
    True,
    0,
    -1,
    1,
    3,
    2**40,
    0.5,
    1e-300,
    1e300,
    float("nan"),
    float("inf"),
    "",
    "x",
    [],
    [1, 2],
    {},
    {"array": "array_0"},
]
KINDS = (
    "euclidean",
    "matrix",
    "kernel",
    "isomap",
    "fermat",
    "diffusion",
    "graph",
    "mesh",
    "samples",
    "passage",
    "torus",
    "cityblock",
)


def fit(kind):
    rng = np.random.default_rng(0)
    X = SPACES[kind](rng.integers(1, 10, (9, 2))).subspace(range(8)).normalized()
    return mm.gmmd(X, mm.MetricMeasureSpace(rng.random((6, 2))), maps=mm.MLP(3), max_iter=0, rng=0)


def places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from places(tree[key])


def damaged(header, arrays, rng):
    header, arrays = copy.deepcopy((header, arrays))
    if rng.random() < 0.5:
        tree, key = (options := list(places(header)))[rng.integers(len(options))]
        tree[key] = VALUES[rng.integers(len(VALUES))]
        if rng.random() < 0.1:
            del tree[key]
        return header, arrays
    array = arrays[name := rng.choice(list(arrays))]
    if rng.random() < 0.6:
        array.flat[rng.integers(array.size)] = rng.choice(
            [-1, 0, 2, 99, 2**31 - 1]
            if array.dtype.kind == "i"
            else [-1, 0, 1e-300, 1e12, 1e300, np.nan, np.inf]
        )
    else:
        arrays[name] = [
            array[:-1],
            array[:0],
            array[None],
            array.T,
            array[::-1],
            np.r_[array, array],
            array.astype(np.int8),
            array + 0.5,
            np.array(1.0),
        ][rng.integers(9)]
    return header, arrays


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_file_is_refused_or_works(kind, rng):
    fit(kind).save("saved")
    whole, refused = read_archive("saved"), 0
    for _ in range(count := int(os.environ.get("MMSPACE_FUZZ", 480)) // len(KINDS)):
        with np.errstate(all="ignore"):
            header, arrays = damaged(*whole, rng)
        np.savez("bad.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
        with (
            mm.configure(memory_budget=2**26),
            warnings.catch_warnings(action="ignore", category=mm.ConvergenceWarning),
        ):
            try:
                m = mm.load_matching("bad.npz")
            except ValueError, MemoryError:
                refused += 1
                continue
            numbers = [
                m.value,
                m.evaluate().value,
                m.cycle_error(),
                *m.f(m.X.points).ravel(),
                *m.inverse().match(),
            ]
            assert np.isfinite(
                [*numbers, *m.X.distances().ravel(), m.alignment.plan.sum() if m.alignment else 0]
            ).all()
    assert refused > count / 2


def test_a_file_that_expands_past_the_budget():
    np.savez_compressed("bomb.npz", header=np.zeros(2**25, np.uint8))
    with mm.configure(memory_budget=2**24), pytest.raises(MemoryError, match=r"Opening bomb\.npz"):
        mm.load_matching("bomb.npz")


def test_saving_keeps_the_mode_and_refuses_a_pipe():
    m, path = fit("euclidean"), Path("private")
    path.touch(0o600)
    m.save(path)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    os.mkfifo("pipe")
    for action in m.save, mm.load_matching:
        with pytest.raises(ValueError, match="pipe"):
            action("pipe")


def test_version_1_with_merged_siblings_gets_its_true_value():
    """Version 1 wrote this file for ``gmmd(X, X)`` on a path with 40 leaves at one end, with a value of 0."""
    m = mm.load_matching(Path(__file__).parents[1] / "data" / "merged-v1-broom.npz")
    assert m.terms.distortion == pytest.approx(mm.distortion(m.X, m.Y, m.f(), m.g()))
    assert m.terms.distortion > 0.01
    m.save("again")
    assert mm.load_matching("again").value == m.value
