"""k-barycentres of measures, by Lloyd's method on exact transport costs."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number, check_rng
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.powers import power_mean
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request
from mmspace._runtime.rows import merge_copies
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.ties import first_least
from mmspace._runtime.types import TIE, Array, Seed
from mmspace.clustering.cells import Cost
from mmspace.clustering.solve import kmeans
from mmspace.medoids.search import quick_centers
from mmspace.metrics.measures import as_items, from_masses, to_masses
from mmspace.metrics.view import unviewed
from mmspace.metrics.wasserstein import WassersteinOperator, in_batches, packed
from mmspace.space import MetricMeasureSpace, as_new_points, as_space
from mmspace.transport.barycenter import by_linear_program, by_moving, by_proximal_steps
from mmspace.transport.exact import Measures, wasserstein_pairs

_TABLE = 6 * 10**7
_PROXIMAL = 4 * 10**6
_LINEAR = 30_000
_MOST_TO_PARTITION = 10


@dataclass(frozen=True, eq=False, repr=False)
class Barycenters:
    """Measures on the ground that centre the clusters.

    Attributes
    ----------
    barycenters
        One row of masses a cluster. There are fewer than were asked for if those already have no cost.
    labels
        The nearest barycentre of each measure; the first, at a tie.
    history
        The cost after each round. It never rises.
    is_exact
        Whether the cost is proved the least, as it is for one cluster when the linear program was solved.
    """

    barycenters: Array
    labels: Array
    is_exact: bool
    converged: bool
    X: MetricMeasureSpace
    _costs: list[Cost] = field(repr=False)

    @property
    def cost(self) -> float:
        """The exact ``sum_i w_i W_p(measure_i, barycentres)^p``: an upper bound on the least."""
        return float(self._costs[-1])

    @property
    def lower(self) -> float:
        """A lower bound on the least cost: the cost if that is proved, and otherwise 0."""
        return self.cost if self.is_exact else 0.0

    @property
    def history(self) -> Array:
        return np.array([float(cost) for cost in self._costs])

    def predict(self, samples: Any) -> Array:
        """The label of each new measure: a row of masses, or a sample of points."""
        operator, new = _operator_of(self.X)[0], as_new_points("samples", samples, self.X)
        if not len(new):
            return self.labels[:0].copy()
        centers = from_masses("barycenters", self.barycenters, len(operator.ground))
        exactly = replace(operator.metric, regularization=0).fit(centers)
        return first_least(exactly.block_to(new, exactly.indices))[0]

    def __repr__(self) -> str:
        return (
            f"<Barycenters: {len(self.barycenters)} of them, cost {self._costs[-1]} "
            f"({'exact' if self.is_exact else 'an upper bound'})>"
        )


def _operator_of(X: MetricMeasureSpace) -> tuple[WassersteinOperator, Array]:
    operator, kept = unviewed(X.operator)
    if not isinstance(operator, WassersteinOperator):
        raise ValueError(
            f"X must have a Wasserstein metric; got {X.metric!r}. Use from_samples, or mm.kmeans."
        )
    return operator, kept


class _Table:
    """The measures, the atoms that barycentres may use, and the ground distances from those to all points."""

    def __init__(self, X: MetricMeasureSpace, rng: np.random.Generator, deadline: Deadline) -> None:
        self.deadline = deadline
        operator, kept = _operator_of(X)
        ground, self.p, self.weights = operator.ground, operator.p, X.weights
        self.rows, self.measures = operator.measures[kept], packed(operator.measures[kept])
        self.atoms = self.snap = ground.indices
        if len(ground) ** 2 > _TABLE:
            pooled = X.weights @ to_masses(self.rows, len(ground))
            self.atoms = quick_centers(
                ground, pooled / 2 + 0.5 / len(ground), max(_TABLE // len(ground), 128), self.p, rng
            )
            self.snap = ground.nearest(self.atoms)[0]
            reserve(
                8 * len(self.atoms) * len(ground),
                f"The distances from {len(self.atoms)} atoms to {len(ground)} points",
            )
        self.distances = (
            operator.ground_matrix
            if self.atoms is ground.indices
            else np.ascontiguousarray(ground.block(self.atoms, ground.indices), dtype=np.float64)
        )
        self.prunes = ground.obeys_triangle or _obeys_triangle(self.distances)

    def snapped(self, i: int) -> Array:
        places, masses = self.measures.row(i)
        return np.bincount(self.snap[places], masses, len(self.atoms))

    def between(self, centers: Array, first: Array, second: Array, others: Measures | None = None) -> Array:
        solve = functools.partial(wasserstein_pairs, self.distances)
        return in_batches(solve, Measures.of(centers), first, others or self.measures, second, self.p)

    def from_center(self, center: Array, members: Array) -> Array:
        return self.between(center[None], np.zeros_like(members), members)

    def shifts(self, before: Array, after: Array) -> Array:
        moved, each = Measures.of(after), np.arange(len(after))
        return self.between(before, each, each, moved._replace(atoms=self.atoms[moved.atoms]))


def _obeys_triangle(D: Array) -> bool:
    return len(D) == D.shape[1] <= 256 and all((row[:, None] + row >= D * (1 - TIE)).all() for row in D)


class _Lloyd:
    """``bounds[i, c]`` is at most the distance from measure i to centre c, and equal to it where `known`."""

    def __init__(self, table: _Table, centers: Array) -> None:
        self.table, self.centers, n = table, centers, len(table.weights)
        self.bounds, self.known = np.zeros((n, len(centers))), np.zeros((n, len(centers)), dtype=bool)
        self.labels, self.stale = np.zeros(n, dtype=np.int64), np.ones(len(centers), dtype=bool)
        self.solved = False
        self._assign()
        self.history = [self.own]

    @property
    def own(self) -> Array:
        return self.bounds[np.arange(len(self.labels)), self.labels]

    @property
    def radius(self) -> float:
        return power_mean(self.own, self.table.weights, self.table.p)

    def _learn(self, rows: Array, cols: Array) -> None:
        self.bounds[rows, cols], self.known[rows, cols] = self.table.between(self.centers, cols, rows), True

    def _assign(self) -> None:
        rows = np.flatnonzero(~self.known[np.arange(len(self.labels)), self.labels])
        self._learn(rows, self.labels[rows])
        self._learn(*np.nonzero(~self.known & (self.bounds <= self.own[:, None] * (1 + 1e-9))))
        before, self.labels = self.labels, first_least(np.where(self.known, self.bounds, np.inf))[0]
        self.stale[np.append(before, self.labels)[np.tile(before != self.labels, 2)]] = True

    def _better_center(self, c: int, steps: int, linear: bool) -> tuple[Array, Array, Array, float] | None:
        """A centre for cluster c that costs less, with the members, their distances, and the share saved."""
        table, p = self.table, self.table.p
        members = np.flatnonzero((self.labels == c) & (table.weights > 0))
        if not self.bounds[members, c].any():
            return None
        weights, others = table.weights[members] / table.weights[members].sum(), packed(table.rows[members])
        radius = power_mean(self.bounds[members, c], weights, p)
        arguments, center = (table.distances, others, weights, p, radius), None
        if len(members) == 1:
            center = table.snapped(members[0])
        elif linear:
            center = by_linear_program(*arguments, table.deadline)
            self.solved = center is not None
        if center is None and len(others.atoms) * len(table.atoms) <= _PROXIMAL:
            center = by_proximal_steps(
                *arguments, min(steps, steps * 500_000 // (len(others.atoms) * len(table.atoms)) + 20)
            )
        elif center is None:
            center = by_moving(*arguments, self.centers[c])
        distances = table.from_center(center, members)
        saved = 1 - min(power_mean(distances, weights, p) / radius, 1) ** p
        return (center, members, distances, saved) if saved > 0 else None

    def advance(self, steps: int, linear: bool, tol: float) -> None:
        """Recentre the clusters that have changed, and reassign."""
        table, before, todo = self.table, self.centers.copy(), np.flatnonzero(self.stale)
        found = dict(zip(todo, parallel_map(lambda c: self._better_center(c, steps, linear), todo.tolist())))
        self.stale[:] = False
        for c, better in found.items():
            if better:
                self.centers[c] = better[0]
                self.stale[c] = (
                    better[3] > tol and table.measures.sizes[better[1]].sum() * len(table.atoms) > _PROXIMAL
                )
        costs = table.weights * (self.own / (self.own.max() or 1)) ** table.p
        for c in np.flatnonzero(np.bincount(self.labels, table.weights, len(before)) == 0):
            self.centers[c], costs[costs.argmax()] = table.snapped(int(costs.argmax())), 0
        moved = np.flatnonzero((before != self.centers).any(axis=1))
        if len(moved):
            shifts = table.shifts(before[moved], self.centers[moved]) if table.prunes else np.inf
            self.bounds[:, moved], self.known[:, moved] = np.maximum(self.bounds[:, moved] - shifts, 0), False
        for c, better in found.items():
            if better:
                self.bounds[better[1], c], self.known[better[1], c] = better[2], True
        self._assign()
        self.history.append(self.own)


def _seeded(table: _Table, k: int, rng: np.random.Generator) -> Array:
    """k-means++, taking the best of three draws each time."""
    everyone = np.arange(len(table.weights))
    centers: list[Array] = []
    nearest, chances = np.full(len(everyone), np.inf), table.weights
    while len(centers) < k and chances.any():
        options = [table.snapped(i) for i in np.unique(rng.choice(everyone, 3, p=chances / chances.sum()))]
        outcomes = ((center, np.minimum(nearest, table.from_center(center, everyone))) for center in options)
        center, nearest = min(outcomes, key=lambda outcome: power_mean(outcome[1], table.weights, table.p))
        centers.append(center)
        chances = table.weights * (nearest / (nearest.max() or 1)) ** table.p
    return np.array(centers)


def _best_partition(table: _Table, k: int, radius: float) -> Array | None:
    """The best barycentres of all, or None if HiGHS fails. Each set of the measures is tried as one cluster."""
    massive = np.flatnonzero(table.weights)
    groups = merge_copies(as_items(table.rows[massive]))
    rows, weights, n = massive[groups.first], groups.total(table.weights[massive]), len(groups.first)

    def solved(subset: int) -> tuple[float, list[Array]] | None:
        inside = np.array([subset >> i & 1 for i in range(n)], dtype=bool)
        members, masses = rows[inside], weights[inside]
        others = packed(table.rows[members])
        center = by_linear_program(
            table.distances, others, masses / masses.sum(), table.p, radius, table.deadline
        )
        return (
            None
            if center is None
            else (float(masses @ (table.from_center(center, members) / radius) ** table.p), [center])
        )

    subsets = range(1, 2**n)
    clusters = {subset: found for subset, found in zip(subsets, parallel_map(solved, subsets)) if found}
    if len(clusters) < len(subsets):
        return None
    best = dict(clusters)
    for _ in range(k - 1):  # Each round allows one more cluster.
        for whole in reversed(subsets):
            splits = (
                (clusters[part][0] + best[whole ^ part][0], clusters[part][1] + best[whole ^ part][1])
                for part in range(1, whole)
                if part & whole == part
            )
            best[whole] = min([best[whole], *splits], key=lambda option: option[0])
    return np.array(best[subsets[-1]][1])


def wasserstein_kmeans(
    X: MetricMeasureSpace,
    n_clusters: int,
    *,
    n_init: int | None = None,
    exact: bool = False,
    linear_programs: bool = False,
    time_limit: float | None = None,
    max_iter: int = 100,
    tol: float = 1e-3,
    rng: Seed = None,
    progress: bool | None = None,
) -> Barycenters:
    """Choose at most `n_clusters` measures on the ground to minimise ``sum_i w_i W_p(measure_i, centres)^p``.

    The exponent is the metric's, and costs are exact whatever its regularization. On a ground of more than 7745
    points, barycentres use 6e7 / n of them that are spread over it.

    Parameters
    ----------
    X
        A space with a `Wasserstein` metric.
    n_init
        The number of starts: by default three on small problems, and one on large. Where all the distances are
        cheap, the first is from the best medoids, so the result is no worse than theirs.
    exact
        Whether to go on to a proof, to HiGHS's tolerance of 1e-6. That takes one cluster, or up to 10 measures.
    linear_programs
        Whether the last barycentres solve their linear programs at any size. They do up to 30,000 unknowns.
    time_limit
        Seconds after which the best barycentres so far are returned. With `exact`, the default is five minutes.
    max_iter, tol
        The most rounds, and the share of its cost that a cluster must gain to be worked on again.

    Examples
    --------
    >>> import mmspace as mm
    >>> metric = mm.Wasserstein(mm.MetricMeasureSpace(range(5)))
    >>> X = mm.MetricMeasureSpace([[1, 0, 0, 0, 0], [0, 0, 0, 0, 1]], metric, weights=[1, 3])
    >>> b = mm.wasserstein_kmeans(X, 1)
    >>> b, b.barycenters
    (<Barycenters: 1 of them, cost 3 (exact)>, array([[0., 0., 0., 1., 0.]]))
    """
    request = Request("wasserstein_kmeans", exact, time_limit)
    k, generator = check_integer("n_clusters", n_clusters), check_rng(rng)
    check_integer("max_iter", max_iter), check_number("tol", tol, 0)
    with serial_blas(), progress_bar(None, "wasserstein_kmeans", progress) as bar:
        table = _Table(
            X := as_space("X", X), generator, request.deadline_for_highs() if exact else request.deadline
        )
        unknowns, cheap = len(table.measures.atoms) * len(table.atoms), len(table.measures.atoms) <= 15_000
        count = len(merge_copies(as_items(table.rows[table.weights > 0])).first)
        if exact and count > k and len(table.atoms) < len(table.snap):
            request.refuse(f"takes a ground of up to {math.isqrt(_TABLE)} points")
        if exact and count > max(k, _MOST_TO_PARTITION) and k > 1:
            request.refuse(
                f"takes one cluster, or up to {_MOST_TO_PARTITION} measures; see linear_programs=True for more"
            )
        if exact or linear_programs:
            reserve(500 * unknowns, f"A linear program of {unknowns} unknowns")

        def settle(run: _Lloyd, steps: int, linear: bool = False) -> _Lloyd:
            run.stale[:] = True
            while run.stale.any() and len(run.history) <= max_iter and not request.deadline.passed:
                run.advance(steps, linear, tol)
                bar.update()
            return run

        def start(turn: int) -> Array:
            if turn or not cheap:
                return _seeded(table, k, generator)
            return np.array(
                [table.snapped(i) for i in kmeans(X, k, p=table.p, rng=generator, progress=False).centers]
            )

        count = (3 if unknowns <= 10 * _LINEAR else 1) if n_init is None else check_integer("n_init", n_init)
        best = min(
            (settle(_Lloyd(table, start(turn)), 100) for turn in range(count if k > 1 else 1)),
            key=lambda run: run.radius,
        )
        settle(best, 1500, exact or linear_programs or unknowns <= _LINEAR)
        is_exact = not best.radius or (k == 1 and best.solved and len(table.atoms) == len(table.snap))
        converged = not best.stale.any()
        if (
            exact
            and k > 1
            and not is_exact
            and (centers := _best_partition(table, k, best.radius)) is not None
        ):
            proved, is_exact = _Lloyd(table, centers), True
            proved.history[:0] = best.history
            best = min(best, proved, key=lambda run: run.radius)
    request.conclude(
        is_exact, "cannot prove this cost, as HiGHS failed on a linear program", converged=converged
    )
    used, labels = np.unique(best.labels, return_inverse=True)
    barycenters = np.zeros((len(used), len(table.snap)))
    barycenters[:, table.atoms] = best.centers[used]
    return Barycenters(
        barycenters,
        labels,
        is_exact,
        converged or is_exact,
        X,
        [Cost.of(X, own, table.p) for own in best.history],
    )
