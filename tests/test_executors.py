"""Many-task jobs give one answer wherever they run."""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from distributed import Client, LocalCluster

import mmspace as mm

Space = mm.MetricMeasureSpace


@pytest.fixture(scope="module", params=["processes", "dask"])
def executor(request):
    if request.param == "processes":
        with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
            yield pool
    else:
        with (
            LocalCluster(
                n_workers=2,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False},
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client.get_executor()


@pytest.mark.parametrize("distance", ["gh", mm.gromov_wasserstein, "gmmd"])
def test_pairwise(rng, executor, distance):
    spaces = [Space(rng.random((n, 2))) for n in (8, 12, 15)]
    there, here = mm.pairwise(spaces, distance, executor, rng=0), mm.pairwise(spaces, distance, rng=0)
    # Two compilations of the training loops may add in different orders, and training magnifies that.
    np.testing.assert_allclose(there, here, rtol=1e-3 if distance == "gmmd" else 0)


def test_matrices_and_stability(rng, executor):
    samples = list(rng.random((7, 10, 2)))
    np.testing.assert_array_equal(
        Space.from_samples(samples).distances(executor=executor), Space.from_samples(samples).distances()
    )
    X = Space(rng.random((60, 2)), mm.Fermat())
    there, here = (mm.stability(X, [2, 3], n_resamples=4, rng=0, executor=e) for e in (executor, None))
    np.testing.assert_array_equal(there.confidence, here.confidence)


def noisy(n, rng):
    return rng.random() / n


def test_studies(executor):
    there, here = (mm.studies.convergence(noisy, [2, 4], 3, rng=0, executor=e) for e in (executor, None))
    np.testing.assert_array_equal(there.values, here.values)


def test_a_failed_task_is_named_and_the_rest_are_kept(executor):
    for where in executor, None:
        with pytest.raises(mm.TaskError, match=r"2 of the 3 .* first \(0, 1\), with ValueError") as caught:
            mm.pairwise([[0, 1], [np.nan], [0, 3]], "gh", where)
        assert caught.value.finished == {(0, 2): 1}


def test_one_penalty_serves_all_pairs():
    spaces = [Space([0, 1]), Space([0, 1, 3]), Space([0, 50])]
    penalty = np.mean([X.distances().mean() for X in spaces])
    assert mm.pairwise(spaces, functools.partial(mm.ubgm, p=2))[0, 1] == pytest.approx(
        mm.ubgm(*spaces[:2], 2, penalty=penalty).value
    )


def test_an_asymmetric_distance_is_taken_both_ways():
    np.testing.assert_allclose(mm.pairwise([[0], [0, 2]], "gm"), [[0, np.inf], [np.sqrt(2), 0]])
