"""The Gromov-Hausdorff-Prokhorov distance."""

import warnings
from dataclasses import dataclass, field, replace

import numpy as np
from scipy import sparse

from mmspace._runtime.proofs import GAP, ZERO, Request
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ConvergenceWarning
from mmspace.alignment.starts.init import Init, InitLike
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.summary import Summary
from mmspace.gromov.hausdorff import gromov_hausdorff
from mmspace.gromov.local.witnesses import Witness, Witnesses
from mmspace.gromov.prokhorov_bounds import by_laws
from mmspace.gromov.proofs.relations import MOST_PAIRS, RelationSearch
from mmspace.gromov.wasserstein import gromov_wasserstein
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space

_NEGLIGIBLE = 1e-24
"""The mass of a massless point. The simplex needs one, and does not resolve this."""
_MOST_ENTRIES_A_POINT = 4
"""The support of a denser plan is slow to rate, and distorts too much to be of use."""


@dataclass(frozen=True, eq=False)
class GromovHausdorffProkhorov:
    """Bounds on the Gromov-Hausdorff-Prokhorov distance, and the two objects that attain the upper one.

    Attributes
    ----------
    lower, upper : float
        The upper bound is the larger of half the distortion of `correspondence`, and the mass of `plan` outside it.
    is_exact : bool
        Whether the bounds meet.
    correspondence : scipy.sparse.csr_array of shape (n, m)
        True for each related pair. Every point is in one.
    plan : scipy.sparse.csr_array of shape (n, m)
        A coupling of the two measures.

    See Also
    --------
    gromov_hausdorff_prokhorov : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_hausdorff_prokhorov([0, 1], [0, 4])
    >>> r.lower, r.upper, r.plan.shape
    (1.5, 1.5, (2, 2))
    """

    lower: float
    upper: float
    is_exact: bool
    correspondence: sparse.csr_array = field(repr=False)
    plan: sparse.csr_array = field(repr=False)

    @property
    def value(self) -> float:
        """The upper bound."""
        return self.upper


def _relation(matrices: Matrices, rows: Array, cols: Array) -> Array:
    """Pairs of the user's points as a correspondence. A point in none shares a partner of the nearest that is."""
    related = np.zeros(matrices.problem.shape, dtype=bool)
    related[matrices.positions[0][rows], matrices.positions[1][cols]] = True
    for table, D in (related, matrices.problem.A), (related.T, matrices.problem.B):
        has_partner = table.any(axis=1)
        nearest = np.flatnonzero(has_partner)[D[~has_partner][:, has_partner].argmin(axis=1)]
        table[~has_partner, table[nearest].argmax(axis=1)] = True
    return related


def _relations(matrices: Matrices, start: InitLike) -> list[Array]:
    """The correspondences in a start: that of its two maps, the support of its plan, and any that it holds."""
    plan, f, g = Init.read(start, *matrices.spaces)
    i, j = np.flatnonzero(f >= 0), np.flatnonzero(g >= 0)
    pairs = [(np.append(i, g[j]), np.append(f[i], j))]
    if plan.nnz <= _MOST_ENTRIES_A_POINT * sum(plan.shape):
        pairs.append(plan.nonzero())
    if isinstance(start, GromovHausdorffProkhorov):
        pairs.append(start.correspondence.nonzero())
    return [_relation(matrices, rows, cols) for rows, cols in pairs]


def _neighbouring_problems(
    X: MetricMeasureSpace, Y: MetricMeasureSpace, request: Request
) -> tuple[float, list[InitLike]]:
    """A lower bound on the Gromov-Hausdorff distance, and its result and Gromov-Wasserstein's as starts."""
    if request.deadline.left == np.inf:
        hausdorff = gromov_hausdorff(X, Y)
        return hausdorff.lower, [hausdorff, gromov_wasserstein(X, Y)]
    # If the time runs out, it is the caller's to say so.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        hausdorff = gromov_hausdorff(X, Y, time_limit=request.deadline.left / 2)
        if request.deadline.passed:
            return hausdorff.lower, [hausdorff]
        return hausdorff.lower, [hausdorff, gromov_wasserstein(X, Y, time_limit=request.deadline.left / 2)]


def _solved(
    problem: Problem, half_unit: float, relations: list[Array], lower: float, request: Request
) -> tuple[Witness, float, bool]:
    """The best witness, a lower bound, and whether they meet."""

    def is_proved() -> bool:
        return best.value <= lower * (1 + GAP) + ZERO * min(half_unit, 1)

    witnesses = Witnesses(problem, half_unit)
    distinct = {related.tobytes(): related for related in relations}.values()
    starts = sorted(map(witnesses.rate, distinct), key=lambda witness: witness.half_distortion)
    best = min(starts, key=lambda witness: witness.value)
    for start in starts:
        if not is_proved():
            best = witnesses.improve(start, best, request.deadline)
    if not is_proved() and not request.deadline.passed:
        lower = by_laws(problem, half_unit, lower, best.value, request.deadline)
    if not is_proved() and best.related.size <= MOST_PAIRS:
        search, budget = RelationSearch(problem, half_unit), request.budget()
        while not is_proved() and not budget.spent:
            target = best.value * (1 - GAP / 2)
            if found := search.find(target, budget):
                best = witnesses.rate(*found)
            elif not budget.spent:
                lower = target
    return best, lower, is_proved()


def _lifted(matrices: Matrices, related: Array) -> sparse.csr_array:
    """The correspondence on all points. Copies have the same partners."""
    return sparse.csr_array(related)[matrices.positions[0]][:, matrices.positions[1]]


def gromov_hausdorff_prokhorov(
    X: SpaceLike, Y: SpaceLike, *, init: InitLike = None, exact: bool = False, time_limit: float | None = None
) -> GromovHausdorffProkhorov:
    """The least ``max(distortion(R) / 2, mass of T outside R)`` over correspondences R and couplings T.

    That is Miermont's convention: the least ``max(Hausdorff, Prokhorov)`` over isometric embeddings of both spaces in
    a third. The distance with the sum of the two lies between this and twice this. Massless points count in the
    Hausdorff part. Lengths are weighed against masses, so the value depends on the unit of length.

    The upper bound enlarges the correspondences of `gromov_hausdorff` and `gromov_wasserstein`. The lower bound is
    the larger of the former's, and one from each point's law of distances.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points.
    init : result, index map, tuple of maps or coupling, optional
        One more start, as in `gromov_wasserstein`. The result is no worse than an earlier one that is given here.
    exact : bool
        Whether to go on to a proof by branch and bound, for n m <= 1024. That can take exponential time. Up to about
        10 points a side are proved in any case.
    time_limit : float, optional
        Seconds after which the bounds so far are returned, with a warning.

    Returns
    -------
    GromovHausdorffProkhorov
        `lower` and `upper`, with the `correspondence` and the `plan` that attain the latter.

    See Also
    --------
    gromov_hausdorff : The same without masses, which is never larger.
    check_isometry : The defects of one given map.

    References
    ----------
    G. Miermont, Tessellations of random maps of arbitrary genus, Annales scientifiques de l'ENS 42 (2009), section 6.

    Examples
    --------
    >>> import mmspace as mm
    >>> X = mm.MetricMeasureSpace([0, 1])
    >>> mm.gromov_hausdorff_prokhorov(X, X.with_weights([1, 3]))
    GromovHausdorffProkhorov(lower=0.25, upper=0.25, is_exact=True)
    >>> mm.gromov_hausdorff_prokhorov(X, [0, 4]).value
    1.5
    """
    request = Request("gromov_hausdorff_prokhorov", exact, time_limit)
    X, Y = as_space("X", X), as_space("Y", Y)
    with serial_blas():
        matrices = Matrices.of(X, Y, tables=12, massless=True)
        x, y = (Summary(z.distances, np.maximum(z.masses, _NEGLIGIBLE)) for z in matrices.summaries)
        matrices = replace(matrices, summaries=(x, y))
        relations = [] if init is None else _relations(matrices, init)
        lower, results = _neighbouring_problems(X, Y, request)
        relations += [related for result in results for related in _relations(matrices, result)]
        best, lower, is_exact = _solved(matrices.problem, float(matrices.unit) / 2, relations, lower, request)
    request.conclude(is_exact, f"takes n m <= {MOST_PAIRS}, unless its bounds meet")
    correspondence, plan = _lifted(matrices, best.related), matrices.lift_plan(best.plan)
    return GromovHausdorffProkhorov(
        best.value if is_exact else lower, best.value, is_exact, correspondence, plan
    )
