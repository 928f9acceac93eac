"""`wasserstein_kmeans`, and its result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mmspace._runtime.numerics.rows import merge_copies
from mmspace._runtime.numerics.ties import first_least
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.proofs import Request
from mmspace._runtime.reading.checks import check_flag, check_integer, check_number, check_rng
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ArrayLike, Seed
from mmspace.clustering.barycenters.atoms import MOST_DISTANCES, Atoms, operator_of
from mmspace.clustering.barycenters.lloyd import Lloyd, seeded
from mmspace.clustering.barycenters.partitions import MOST_TO_PARTITION, proved
from mmspace.clustering.cells import Cost
from mmspace.clustering.solve import kmeans
from mmspace.metrics.points.measures import as_items, from_masses
from mmspace.space import MetricMeasureSpace, as_new_points, as_space

_MOST_LINEAR = 30_000
"""Up to this many unknowns, the last barycentres solve their linear programs unasked."""
_BYTES_AN_UNKNOWN = 500
_STARTS, _SEVERAL_STARTS_UP_TO = 3, 300_000
"""The default number of starts, and the unknowns beyond which there is only one."""
_MEDOIDS_UP_TO = 15_000
"""With no more atoms than this in all the measures, the first start is from their best medoids."""
_ROUGH_STEPS, _FINE_STEPS = 100, 1500
"""The proximal steps for a barycentre, in each start and in the last rounds of the best."""


@dataclass(frozen=True, eq=False, repr=False)
class Barycenters:
    """Measures on the ground that centre the clusters.

    Attributes
    ----------
    barycenters : ndarray of shape (k, size of the ground)
        One row of masses a cluster. There are fewer than were asked for if those already have no cost.
    labels : ndarray of int, shape (n,)
        The nearest barycentre of each measure; the first, at a tie.
    is_exact : bool
        Whether the cost is proved the least, as it is for one cluster when the linear program was solved.
    converged : bool
        Whether the rounds ended before `max_iter` and the time did.
    X : MetricMeasureSpace
        The space of measures.

    See Also
    --------
    wasserstein_kmeans : Makes one.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace.from_samples([[0, 1], [0, 2], [8, 9]])
    >>> b = mm.wasserstein_kmeans(X, 2, rng=0)
    >>> b.labels, b.predict([[1, 2], [9, 9]])
    (array([0, 0, 1]), array([0, 1]))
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
        """The cost after each round. It never rises."""
        return np.array([float(cost) for cost in self._costs])

    def predict(self, samples: ArrayLike | Sequence[ArrayLike]) -> Array:
        """Put new measures in the clusters, by exact transport costs.

        Parameters
        ----------
        samples : array-like of shape (m, size of the ground), or list of array-like
            Rows of masses; or samples of points, if the space came from `from_samples`.

        Returns
        -------
        ndarray of int, shape (m,)
            The label of each one's nearest barycentre.
        """
        operator = operator_of(self.X)[0]
        new = as_new_points("samples", samples, self.X)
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


def _check_provable(table: Atoms, k: int, request: Request) -> None:
    n_distinct = len(merge_copies(as_items(table.rows[table.weights > 0])).first)
    if not table.is_whole:
        request.refuse(f"takes a ground of up to {math.isqrt(MOST_DISTANCES)} points")
    if k > 1 and n_distinct > max(k, MOST_TO_PARTITION):
        request.refuse(
            f"takes one cluster, or up to {MOST_TO_PARTITION} measures; see linear_programs=True for more"
        )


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

    This is Lloyd's method with Wasserstein barycentres [1]_. The exponent is the metric's, and costs are exact whatever
    its regularization. On a ground of more than 7745 points, barycentres use 6e7 / n of them that are spread over it.

    Parameters
    ----------
    X : MetricMeasureSpace
        A space with a `Wasserstein` metric.
    n_clusters : int
        The most barycentres.
    n_init : int, optional
        The number of starts: by default three on small problems, and one on large. Where all the distances are
        cheap, the first is from the best medoids, so the result is no worse than theirs.
    exact : bool, default False
        Whether to go on to a proof, to HiGHS's tolerance of 1e-6. That takes one cluster, or up to 10 measures.
    linear_programs : bool, default False
        Whether the last barycentres solve their linear programs at any size. They do up to 30,000 unknowns.
    time_limit : float, optional
        Seconds after which the best barycentres so far are returned. With `exact`, the default is five minutes.
    max_iter : int, default 100
        The most rounds.
    tol : float, default 1e-3
        The share of its cost that a cluster must gain to be worked on again.
    rng : int or numpy.random.Generator, optional
        The seed. One seed gives one answer on any number of threads, unless time runs out.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Barycenters
        The barycentres, the labels and the cost.

    See Also
    --------
    kmeans : Centres among the measures themselves.
    MetricMeasureSpace.from_samples : A space of measures, from samples of points.

    References
    ----------
    .. [1] Agueh and Carlier, "Barycenters in the Wasserstein space", SIAM Journal on Mathematical Analysis 43, 2011.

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
    X = as_space("X", X)
    k = check_integer("n_clusters", n_clusters)
    starts = None if n_init is None else check_integer("n_init", n_init)
    check_flag("linear_programs", linear_programs)
    check_integer("max_iter", max_iter)
    check_number("tol", tol, 0)
    generator = check_rng(rng)
    deadline = request.deadline_for_highs() if exact else request.deadline
    with serial_blas(), progress_bar(None, "wasserstein_kmeans", progress) as bar:
        table = Atoms(X, generator, deadline)
        unknowns = len(table.measures.atoms) * len(table.atoms)
        if exact:
            _check_provable(table, k, request)
        if exact or linear_programs:
            reserve(_BYTES_AN_UNKNOWN * unknowns, f"A linear program of {unknowns} unknowns")
        linear = exact or linear_programs or unknowns <= _MOST_LINEAR

        def settle(run: Lloyd, steps: int, linear: bool = False) -> Lloyd:
            run.stale[:] = True
            while run.stale.any() and len(run.history) <= max_iter and not deadline.passed:
                run.advance(steps, linear, tol)
                bar.update()
            return run

        def start(turn: int) -> Array:
            if turn or len(table.measures.atoms) > _MEDOIDS_UP_TO or deadline.passed:
                return seeded(table, k, generator)
            medoids = kmeans(X, k, p=table.p, rng=generator, progress=False).centers
            return np.array([table.snapped(i) for i in medoids])

        if starts is None:
            starts = _STARTS if unknowns <= _SEVERAL_STARTS_UP_TO else 1
        turns = (turn for turn in range(1 if k == 1 else starts) if turn == 0 or not deadline.passed)
        runs = (settle(Lloyd(table, start(turn)), _ROUGH_STEPS) for turn in turns)
        best = min(runs, key=lambda run: run.radius)
        # For one cluster, the linear program is itself the proof.
        proves = exact or (k == 1 and linear and table.is_whole)
        if not proves:
            settle(best, _FINE_STEPS, linear)
        converged = not best.stale.any()
        best, is_exact = proved(table, k, best) if proves else (best, not best.radius)
    request.conclude(
        is_exact, "cannot prove this cost, as HiGHS failed on a linear program", converged=converged
    )
    used, labels = np.unique(best.labels, return_inverse=True)
    barycenters = np.zeros((len(used), len(table.snap)))
    barycenters[:, table.atoms] = best.centers[used]
    costs = [Cost.of(X, own, table.p) for own in best.history]
    return Barycenters(barycenters, labels, is_exact, converged or is_exact, X, costs)
