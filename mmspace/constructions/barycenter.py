"""Gromov-Wasserstein barycentres, by block coordinate descent (Peyré, Cuturi and Solomon, 2016).

A coupling carries a space's distances over to the barycentre's points, as an *image*. For given couplings the best
barycentre is the mean of the images, and for a given barycentre each coupling is a Gromov-Wasserstein problem.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.proofs import ZERO
from mmspace._runtime.reading.checks import check_integer, check_rng
from mmspace._runtime.reading.inputs import as_weights
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, row_spans, serial_blas
from mmspace._runtime.types import Array, ArrayLike, Seed
from mmspace.alignment.search.anchors import search_anchors
from mmspace.alignment.starts.matrices import Problem, lifted_plan
from mmspace.gromov.local.descent import Effort, Loss, descend
from mmspace.metrics.points.copies import Distinct
from mmspace.metrics.queries.landmarks import farthest_points
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space
from mmspace.transport.exact import Plan, Transport

# The effort, which `benchmarks/constructions.py` set.
_SEARCHES = 2
"""How often each space is matched afresh to the mean of the others."""
_ANCHORINGS, _ANCHORS, _BEAM = 4, 8, 32
"""The starts of one search, the points that each one matches, and the width of the beam that finds them."""
_SEARCHING, _REFINING = Effort(max_iter=30, tol=1e-3), Effort(max_iter=3, tol=1e-4)
"""The descents from fresh starts, and those that improve a plan in each sweep."""
_TOLERANCE = 1e-4
"""The descent ends when a sweep over all the spaces gains less than this share."""
_FEWEST_FOR_THREADS = 40_000
"""Smaller couplings are found sooner on one thread."""


@dataclass(frozen=True, eq=False)
class GromovBarycenter:
    """A mean of spaces, and its couplings with them.

    Attributes
    ----------
    space : MetricMeasureSpace
        The barycentre: a matrix of distances, with equal masses.
    value : float
        ``sqrt(sum_s weights[s] * distances[s]**2)``. It is attained by the `plans`, and is not proved least.
    distances : ndarray of shape (k,)
        The rooted loss of each plan: an upper bound on the Gromov-Wasserstein distance to that space.
    plans : tuple of k scipy.sparse.csr_array
        The couplings, each with a row for every point of the barycentre and a column for every point of its space.

    See Also
    --------
    barycenter : It returns one.

    Examples
    --------
    >>> import mmspace as mm
    >>> b = mm.barycenter([[0, 1, 4], [8, 0, 3]], n_points=3, rng=0)
    >>> len(b.space), [plan.shape for plan in b.plans]
    (3, [(3, 3), (3, 3)])
    """

    space: MetricMeasureSpace
    value: float
    distances: Array = field(repr=False)
    plans: tuple[sparse.csr_array, ...] = field(repr=False)


class _Member:
    """One of the spaces, with its weight, its coupling so far, and its image under that."""

    plan: Plan

    def __init__(self, space: MetricMeasureSpace, weight: float, size: int) -> None:
        self.space, self.weight = space, weight
        self.distinct = Distinct.of(space.operator, space.weights, massless=False)
        self.matrix = np.ascontiguousarray(space.operator.matrix_of(self.distinct.points), dtype=np.float64)
        self.masses, self.uniform = self.distinct.masses, np.full(size, 1 / size)
        self.image = np.zeros((size, size))

    def moment(self, order: float) -> float:
        return float(self.masses @ self.matrix**order @ self.masses)

    def problem(self, mean: Array) -> Problem:
        return Problem(mean, self.uniform, self.matrix, self.masses)

    def image_under(self, plan: Plan) -> Array:
        shape = len(self.uniform), len(self.masses)
        shares = sparse.csr_array((plan.masses * shape[0], (plan.rows, plan.cols)), shape)
        image = shares @ (shares @ self.matrix).T
        np.fill_diagonal(image, 0)
        return image

    def seed(self, rng: np.random.Generator) -> Plan:
        """A division of the space into compact parts of equal mass, around points that lie far apart."""
        first = rng.choice(len(self.masses), p=self.masses)
        rows = farthest_points(self.matrix.__getitem__, int(first), len(self.uniform))[1]
        return Transport(self.uniform, self.masses).solve(rows[np.arange(len(self.uniform)) % len(rows)] ** 2)

    def search(self, mean: Array) -> Plan:
        """The best descent from the anchor search's starts, and from the product coupling's gradient."""
        problem = self.problem(mean)
        starts: list[Plan | Array] = [-np.outer(mean @ self.uniform, self.matrix @ self.masses)]
        for found in search_anchors(*problem, _ANCHORINGS, n_anchors=_ANCHORS, width=_BEAM):
            starts.append(
                Plan(found.sources, found.images, np.full(len(found.sources), 1 / len(found.sources)))
            )
        threaded = math.prod(problem.shape) >= _FEWEST_FOR_THREADS
        minima = parallel_map(
            lambda start: descend(Loss(problem, 2), start, _SEARCHING), starts, threaded=threaded
        )
        return min(minima, key=lambda local: local.loss).plan

    def distance(self, mean: Array) -> float:
        """The rooted loss of the plan, term by term, because the short formula cancels near 0."""
        rows, cols, masses = self.plan
        strips = (
            masses[s] @ (mean[rows[s]][:, rows] - self.matrix[cols[s]][:, cols]) ** 2 @ masses
            for s in row_spans(len(masses), len(masses))
        )
        return math.sqrt(sum(strips))


def _share_a_unit(members: list[_Member]) -> Unit:
    """Rescale the matrices so that the largest distance is at most 1."""
    extended = [member for member in members if member.matrix.any()]
    sizes = [member.space.operator.unit.log2 + math.log2(member.matrix.max()) for member in extended]
    unit = Unit(exponent=math.ceil(max(sizes, default=0)))
    for member in extended:
        member.matrix *= float(member.space.operator.unit / unit)
    return unit


def _most_typical_first(members: list[_Member], weights: Array) -> list[_Member]:
    """By a few power means of their distances, so that the given order does not matter. Weightless ones come last."""
    profiles = np.array(
        [[member.moment(order) ** (1 / order) for order in (0.5, 1, 2)] for member in members]
    )
    oddness = np.linalg.norm(profiles - weights @ profiles, axis=1).astype(np.float32)
    return [members[s] for s in np.lexsort((profiles[:, 0], oddness, weights == 0))]


def _descend(members: list[_Member], rng: np.random.Generator) -> Array:
    """Find every member's plan, and return the mean of their images.

    The cost is a constant less the mean square of that mean, so a plan is better if it makes the mean larger.
    """
    total, placed = np.zeros_like(members[0].image), 0.0

    def adopt(member: _Member, plan: Plan, image: Array) -> None:
        total[:] += member.weight * (image - member.image)
        member.plan, member.image = plan, image

    def offer(member: _Member, plan: Plan) -> None:
        image = member.image_under(plan)
        change = image - member.image
        if np.vdot(change, 2 * total + member.weight * change) > 0:
            adopt(member, plan, image)

    for member in members:
        plan = member.search(total / placed) if placed else member.seed(rng)
        adopt(member, plan, member.image_under(plan))
        placed += member.weight
    for member in members * (_SEARCHES - 1):
        # A mean that held the member's own image would favour the plan that it has.
        others = np.maximum(total - member.weight * member.image, 0)
        offer(member, member.search(others / (1 - member.weight) if member.weight < 1 - ZERO else total))
    constant = sum(member.weight * member.moment(2) for member in members)
    before = math.inf
    while (cost := constant - np.mean(total**2)) < before * (1 - _TOLERANCE) - ZERO * constant:
        for member in members:
            offer(member, descend(Loss(member.problem(total), 2), member.plan, _REFINING).plan)
        before = cost
    mean = sum((member.weight * member.image for member in members), np.zeros_like(total))
    return (mean + mean.T) / 2


def _as_spaces(spaces: Iterable[SpaceLike]) -> list[MetricMeasureSpace]:
    is_one = (
        any(hasattr(spaces, name) for name in ("is_directed", "iloc", "keys"))
        or getattr(spaces, "ndim", 3) < 3
    )
    if is_one or not np.iterable(spaces):
        raise ValueError(
            f"spaces must be a list of spaces; got a {type(spaces).__name__}. For one, pass [it]."
        )
    found = [as_space(f"spaces[{s}]", space) for s, space in enumerate(spaces)]
    if not found:
        raise ValueError("spaces is empty; give at least one.")
    return found


def barycenter(
    spaces: Iterable[SpaceLike], n_points: int, weights: ArrayLike | None = None, rng: Seed = None
) -> GromovBarycenter:
    """A space B of equal masses that makes ``sum_s weights[s] GW(B, spaces[s])^2`` small, at p = 2.

    The problem is not convex. The spaces are matched one by one to the mean of those before them, starting from the
    most typical, and then once more to the mean of all the others. The couplings and the mean are then improved in
    turn. If every space obeys the triangle inequality, so does B.

    Parameters
    ----------
    spaces : sequence of k SpaceLike
        They may differ in size, in dimension and in kind. Their own masses count, and so do their scales.
    n_points : int
        The size of the barycentre.
    weights : array-like of shape (k,), optional
        Of any positive sum; equal by default.
    rng : int or numpy.random.Generator, optional
        It picks the point around which the first space is divided. Another seed may reach another local minimum.

    Returns
    -------
    GromovBarycenter
        The `space`, the root of the sum as `value`, and the couplings as `plans`.

    See Also
    --------
    interpolate : The barycentre of two spaces, from their coupling.
    wasserstein_kmeans : Barycentres of measures on one space.
    MetricMeasureSpace.coordinates : Points at which to draw the barycentre.

    References
    ----------
    G. Peyré, M. Cuturi and J. Solomon, Gromov-Wasserstein averaging of kernel and distance matrices, ICML (2016).

    Examples
    --------
    >>> import mmspace as mm
    >>> b = mm.barycenter([[0, 1, 4], [8, 0, 3]], n_points=3, rng=0)
    >>> sorted(b.space.distances().max(axis=1).round(6).tolist()), round(b.value, 6)
    ([4.0, 6.0, 6.0], 1.154701)
    """
    given = _as_spaces(spaces)
    size = check_integer("n_points", n_points)
    shares = as_weights("weights", weights, len(given))
    generator = check_rng(rng)
    counts = [int(np.count_nonzero(space.weights)) for space in given]
    entries = sum(n * n + size * size for n in counts) + 16 * max(*counts, size) * size + max(counts) ** 2
    reserve(8 * entries, f"A barycentre of {len(given)} spaces of up to {max(counts)} points")
    with serial_blas():
        members = [_Member(space, share, size) for space, share in zip(given, shares)]
        unit = _share_a_unit(members)
        mean = _descend(_most_typical_first(members, shares), generator)
        distances = np.array([member.distance(mean) for member in members])
    space = MetricMeasureSpace.from_matrix(unit.convert(mean.copy()))
    own = Distinct(np.arange(size), np.arange(size), space.weights)
    plans = tuple(
        lifted_plan(member.plan, (space, own), (member.space, member.distinct)) for member in members
    )
    value = unit.number(math.sqrt(shares @ distances**2))
    return GromovBarycenter(space, value, unit.convert(distances), plans)
