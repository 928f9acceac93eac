import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmspace as mm
from mmspace._runtime.reading.archive import read_archive, write_archive
from tests import reference as ref

Space = mm.MetricMeasureSpace
POINTS = np.random.default_rng(0).gamma(2, size=(40, 2))
SPACES = {
    "bare": lambda: POINTS,
    "view": lambda: (
        Space(POINTS, mm.KernelInduced(mm.Laplace()), np.arange(40)).subspace(range(30)).scaled(2)
    ),
    "named": lambda: Space(POINTS, "seuclidean", np.arange(40)).normalized(),
    "matrix": lambda: Space.from_matrix(ref.cycle(9)).subspace([8, 1, 2, 5]),
}


def fit(X=POINTS, **options):
    return mm.gmmd(X, POINTS[:25] ** 1.5, n_init=1, tol=0.5, rng=0, **options)


@pytest.mark.parametrize("name", SPACES)
def test_round_trip(name):
    m = fit(SPACES[name](), objective=mm.Tables() if name == "view" else None)
    m.save("saved")
    loaded = mm.load_matching("saved")
    new = m.X.points[:3] + (0.1 if m.X.points.ndim == 2 else 0)
    for method in "f", "match", "cycle_error":
        assert_array_equal(getattr(loaded, method)(new), getattr(m, method)(new))
    assert_array_equal(loaded.g(POINTS), m.g(POINTS))
    assert_array_equal(loaded.history, m.history)
    assert (loaded.terms, loaded.penalty, loaded.converged, repr(loaded)) == (
        m.terms,
        m.penalty,
        m.converged,
        repr(m),
    )
    assert loaded.evaluate().value == pytest.approx(m.value, rel=1e-12)


def test_column_names_are_kept():
    frame = pd.DataFrame(POINTS, columns=["a", "b"])
    m = fit(frame)
    m.save("saved")
    assert_array_equal(mm.load_matching("saved").f(frame[["b", "a"]]), m.f(POINTS))


def test_a_users_kernel_is_needed_only_to_evaluate():
    m = fit(Space(POINTS, mm.KernelInduced(ref.polynomial)).scaled(0.25))
    m.save("saved")
    loaded = mm.load_matching("saved")
    assert_array_equal(loaded.f(POINTS), m.f(POINTS))
    assert loaded.value == m.value
    with pytest.raises(ValueError, match=r"polynomial.*kernel="):
        loaded.evaluate()
    assert mm.load_matching("saved", kernel=ref.polynomial).evaluate() == m.terms


def test_a_users_metric_must_be_passed_again():
    def taxicab(u, v):
        return abs(u - v).sum()

    m = fit(Space(POINTS, taxicab))
    m.save("saved")
    with pytest.raises(ValueError, match=r"taxicab.*metric="):
        mm.load_matching("saved")
    assert_array_equal(mm.load_matching("saved", metric=taxicab).f(POINTS + 0.1), m.f(POINTS + 0.1))


def test_damaged_foreign_and_newer_files():
    fit().save("saved")
    whole, (header, arrays) = Path("saved").read_bytes(), read_archive("saved")
    middle = len(whole) // 2
    for damaged in (
        b"",
        b"text",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
    ):
        Path("bad").write_bytes(damaged)
        with pytest.raises(ValueError, match="bad is damaged"):
            mm.load_matching("bad")
    for changed, message in (
        ({**header, "version": 99}, "version 99.*Upgrade"),
        ({**header, "sides": []}, "damaged"),
        ([], "not a matching"),
    ):
        write_archive("bad", changed, arrays)
        with pytest.raises(ValueError, match=message):
            mm.load_matching("bad")


def test_a_failed_save_leaves_the_old_file_whole(monkeypatch):
    Path("saved").write_bytes(b"old")

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*saved"):
        fit().save("saved")
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [("saved", b"old")]


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[1] / "data").glob("matching-v*.npz")), ids=lambda p: p.stem
)
def test_files_of_every_released_format_open(path):
    """Each file holds an exact match: point i of X is point n - 1 - i of Y."""
    m = mm.load_matching(path)
    assert_array_equal(m.match(m.X.points), np.arange(len(m.X))[::-1])
    assert abs(m.f(m.X.points) - m.Y.points[::-1]).max() < 1e-6
    assert m.evaluate().value == pytest.approx(m.value, abs=1e-6)
    assert (m.is_trained is None) == (m.alignment is None) == ("v1" in path.stem)


def test_the_alignment_is_saved_with_its_rivals():
    x, y = mm.datasets.heart(300, 0), mm.datasets.heart(300, 1)
    m = mm.gmmd(x, y, max_iter=0, rng=0)
    m.save("saved")
    loaded = mm.load_matching("saved")
    assert loaded.is_trained is False
    for ours, theirs in zip(
        (m.alignment, *m.alignment.rivals), (loaded.alignment, *loaded.alignment.rivals), strict=True
    ):
        assert_array_equal([ours.f, ours.g, ours.confidence], [theirs.f, theirs.g, theirs.confidence])
        assert_array_equal(ours.transfer(y), theirs.transfer(y))
