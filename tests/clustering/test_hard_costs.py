"""High exponents, extreme weights, near ties and matrices that are not metrics, against exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import mmspace as mm

Space = mm.MetricMeasureSpace
N = 12
MATRICES = {
    "plane": lambda rng: pdist(rng.random((N, 2))),
    "many scales": lambda rng: pdist(10.0 ** rng.uniform(-6, 3, (N, 1))),
    "near ties": lambda rng: 1 + 1e-9 * rng.integers(4, size=N * (N - 1) // 2),
    "whole numbers": lambda rng: rng.integers(1, 5, N * (N - 1) // 2),
    "no triangle inequality": lambda rng: rng.random(N * (N - 1) // 2) ** 4,
    "zeros": lambda rng: rng.random(N * (N - 1) // 2) * (rng.random(N * (N - 1) // 2) > 0.1),
}
WEIGHTS = {
    "equal": lambda rng: None,
    "extreme": lambda rng: 10.0 ** rng.uniform(-250, 0, N),
    "uneven": lambda rng: 10.0 ** rng.uniform(-12, 0, N) * (np.arange(N) % 4 > 0),
}


def exact_costs(X, k, p):
    """The cost of every set of k centres, times one common factor, as whole numbers."""
    D = X.distances()
    whole = lambda values, bits: [int(Fraction(value) * 2**bits) for value in values]  # noqa: E731
    bits = 53 - int(np.frexp(D[D > 0].min())[1])
    weights = whole(X.weights, 1100)
    table = [[w * d**p for w, d in zip(weights, whole(row, bits))] for row in D]
    return {S: sum(map(min, zip(*(table[s] for s in S)))) for S in itertools.combinations(range(len(X)), k)}


def check(X, k, p, seed):
    costs = exact_costs(X, k, p)
    least = min(costs.values())
    found = mm.all_kmeans(X, k, p=p)
    listed = {tuple(S) for S in found.centers}
    assert found.is_complete
    assert all(costs[S] * 10**11 <= least * (10**11 + 1) for S in listed if len(S) == k)
    assert not least or listed >= {S for S, cost in costs.items() if cost * 10**13 <= least * (10**13 + 1)}
    for exact in False, True:
        c = mm.kmeans(X, k, p=p, exact=exact, rng=seed)
        cost = min(cost for S, cost in costs.items() if set(c.centers) <= set(S))
        assert c.is_exact or not exact
        assert cost * Fraction(c._lower_share) <= least * (1 + Fraction(2, 10**10))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("matrix", MATRICES)
@pytest.mark.parametrize("p", [1, 30, 1000])
def test_proofs_and_lists_are_right(matrix, weights, p):
    rng = np.random.default_rng([p, len(matrix), len(weights)])
    check(Space.from_matrix(squareform(MATRICES[matrix](rng)), WEIGHTS[weights](rng)), 3, p, 0)


@pytest.mark.parametrize("options", [{}, {"exact": True}, {"n_init": 3}, {"outliers": "auto"}])
def test_distinct_points_at_distance_zero(options):
    X = Space.from_matrix([[0, 1, 0, 1], [1, 0, 1, 1], [0, 1, 0, 0], [1, 1, 0, 0]])
    assert {mm.kmeans(X, 2, rng=seed, **options).cost for seed in range(10)} == {0}
    assert [S.tolist() for S in mm.all_kmeans(X, 2).centers] == [[1, 2]]
