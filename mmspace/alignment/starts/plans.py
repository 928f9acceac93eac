"""The starts of every solver that compares two spaces."""

import itertools
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.memo import remembered
from mmspace._runtime.types import Array
from mmspace.alignment.copies import find_copy
from mmspace.alignment.known import Known
from mmspace.alignment.outcome import has_telling_edges, search_softly, search_spaces
from mmspace.alignment.search.anchors import search_anchors
from mmspace.alignment.side import Side
from mmspace.alignment.starts.init import Init
from mmspace.alignment.starts.isomorphism import find_isometry
from mmspace.alignment.starts.matrices import Matrices, Problem
from mmspace.alignment.starts.summary import Summary
from mmspace.alignment.statistics import FEW, inliers, standardised
from mmspace.alignment.structures.distances import are_low_dimensional
from mmspace.kernels.squared import Targets
from mmspace.metrics.graph import PathLength
from mmspace.transport.exact import Plan

_ALL = slice(None)
_FLIPS = np.array(list(itertools.product((1.0, -1.0), repeat=3)))[:, ::-1]
"""The eight choices of signs for three axes."""
_MOST_NODES = 10_000
"""The nodes up to which graphs are compared by their edges too, which takes a table."""
_FEWEST_FOR_SOFT = 16
"""Among fewer points, the anchor search leaves nothing for a soft one to find."""


class Starts:
    """A start is a `Plan` whose pairs should go together, whatever its marginals, or a table of costs.

    Unlike `align`, these keep the two spaces' scales. Each is found when it is first asked for.
    """

    def __init__(self, matrices: Matrices, init: Any = None, *, thorough: bool = False) -> None:
        """If `thorough`, the soft search runs in few dimensions too, where it helps under heavy noise."""
        self._thorough = thorough
        self.matrices, self.problem, self.summaries = matrices, matrices.problem, matrices.summaries
        self._init = None if init is None else Init.read(init, *matrices.spaces)

    @cached_property
    def given(self) -> Plan | None:
        """The user's plan."""
        return _given(self._init, self.matrices.positions)

    @cached_property
    def given_maps(self) -> tuple[Array, Array] | None:
        """The user's maps both ways, with -1 where an image was not given."""
        if self._init is None or self.given is None:
            return None
        x, y = self.matrices.points
        in_x, in_y = (np.append(places, -1) for places in self.matrices.positions)
        return in_y[self._init.f[x]], in_x[self._init.g[y]]

    @cached_property
    def isometry(self) -> Array | None:
        x, y = self.summaries
        return find_isometry(self.problem) if abs(x.signature - y.signature) < 1e-9 else None

    @cached_property
    def is_easy(self) -> bool:
        """Whether a space is one point, or the two are copies up to scale, so that bounds will meet."""
        A, a, B, b = self.problem
        return (
            min(len(a), len(b)) == 1
            or find_isometry(Problem(A / (A.max() or 1), a, B / (B.max() or 1), b)) is not None
        )

    @property
    def may_need_search(self) -> bool:
        if min(self.problem.shape) < _FEWEST_FOR_SOFT:
            return False
        on_graphs = all(isinstance(space.metric, PathLength) for space in self.matrices.spaces)
        return self._thorough or on_graphs or not all(z.is_low_dimensional for z in self.summaries)

    @cached_property
    def searched(self) -> list[Plan]:
        """The maps that the soft search finds where anchors commit too soon: on graphs, and in many dimensions."""
        if not self.may_need_search:
            return []
        matrices, problem = self.matrices, self.problem
        parts = zip(matrices.spaces, matrices.points, matrices.positions, problem[1::2], problem[::2])
        outcome = search_softly(*(Side(*part[:4], matrix=part[4]) for part in parts))
        plans = []
        for candidate in outcome.candidates:
            level = candidate.level
            f = np.where(candidate.matching < 0, candidate.plan.argmax(axis=1), candidate.matching)
            plans.append(Plan(level.x.points, level.y.points[f], level.x.masses))
        return plans

    def anchored(self, count: int, width: int = 256) -> list[Plan]:
        """Up to `count` distinct matchings of a few far-apart points, best first. `width` is the beam's."""
        x, y = self.summaries
        found = x.anchors(16 if width >= 256 else 8).match(
            y.distances, y.profiles, count, 3 * width if count > 32 else width
        )
        return [_evenly(anchoring.sources, anchoring.images) for anchoring in found]

    def inside(self, count: int) -> list[Plan]:
        """Matchings of far-apart points of the space of smaller diameter, which may lie whole inside the other."""
        if self.problem.A.max() <= self.problem.B.max():
            return [_evenly(a.sources, a.images) for a in search_anchors(*self.problem, count, whole=False)]
        return [
            _evenly(a.images, a.sources) for a in search_anchors(*self.problem.swapped, count, whole=False)
        ]

    def without_outliers(self, count: int) -> list[Plan]:
        """Matchings of far-apart points among those that are not far from everything. None, unless some are."""
        A, a, B, b = self.problem
        i, j = np.flatnonzero(inliers(A, a)), np.flatnonzero(inliers(B, b))
        if min(len(i), len(j)) <= FEW or (len(i), len(j)) == self.problem.shape:
            return []
        found = search_anchors(A[np.ix_(i, i)], a[i] / a[i].sum(), B[np.ix_(j, j)], b[j] / b[j].sum(), count)
        return [_evenly(i[anchoring.sources], j[anchoring.images]) for anchoring in found]


class LargeStarts:
    """Starts for spaces that are too large for their matrices. Plans are between the points of the two sides."""

    def __init__(self, x: Side, y: Side, init: Any) -> None:
        self._sides = x, y
        self.init = None if init is None else Init.read(init, x.space, y.space)

    @cached_property
    def given(self) -> Plan | None:
        x, y = (np.where(side.space.weights > 0, side.positions, -1) for side in self._sides)
        return _given(self.init, (x, y))

    @cached_property
    def copy(self) -> Array | None:
        """A map that keeps masses, and distances up to one factor."""
        return find_copy(*self._sides)

    def in_one_frame(self, points: Array, masses: Array) -> Plan | None:
        """Some points of X with their nearest in Y, if the two have the same columns, each standardised."""
        x, y = self._sides
        if x.vectors is None or y.vectors is None or x.vectors.shape[1] != y.vectors.shape[1]:
            return None
        sources = standardised(x.vectors[points], x.masses, x.vectors)
        targets = standardised(y.vectors, y.masses)
        return Plan(points, Targets(targets).nearest(sources), masses)

    @cached_property
    def searched(self) -> list[Plan]:
        """The candidates of `align`, where coarse spaces say too little: on graphs, and in many dimensions."""
        x, y = self._sides
        by_edges = has_telling_edges(x, y)
        if (by_edges and len(x) * len(y) > _MOST_NODES**2) or (not by_edges and are_low_dimensional(x, y)):
            return []
        outcome = search_spaces(x.space, y.space, Known.read((x.space, y.space)))
        if outcome.structure.one_to_one and len(x) == len(y):
            found = outcome.structure
            plan = Plan(found.x.points, found.y.points[outcome.partners(0).f], found.x.masses)
        else:
            plan = outcome.plan(0)
        return [Plan(x.positions[plan.rows], y.positions[plan.cols], plan.masses)]


def independent(x: Summary, y: Summary) -> Array:
    """The costs at the product coupling, from which plain conditional gradients would start."""
    return x.eccentricities[:, None] * -y.eccentricities


def usual_costs(x: Summary, y: Summary, n_flips: int) -> Array:
    """Tables of costs from what each space is by itself.

    The first pairs the points whose distances have like laws, as Mémoli's third bound does. Each of up to eight more
    is for one way to pair the ends of the longest axes.
    """
    return _start_features(x, n_flips, True) @ _start_features(y, n_flips, False)


@remembered
def _start_features(z: Summary, n_flips: int, is_source: bool) -> Array:
    flips = _FLIPS[:n_flips]
    features = np.zeros((1 + len(flips), *z.laws.shape))
    features[0] = z.laws
    if n_flips:
        features[1:, :, 0] = z.eccentricities
        features[1:, :, 1:4] = z.axes * (flips[:, None] if is_source else 1)
    return -features if is_source else features.transpose(0, 2, 1).copy()


def costs_near(
    x: Summary, y: Summary, plan: Plan, rows: Array | slice = _ALL, cols: Array | slice = _ALL
) -> Array:
    """The gradient of the squared loss at a plan, but for the terms that marginals fix, at some rows and columns."""
    left, right = x.distances.take(plan.rows, axis=0)[:, rows], y.distances.take(plan.cols, axis=0)[:, cols]
    return (left.T * -plan.masses) @ right


def _given(init: Init | None, positions: tuple[Array, Array]) -> Plan | None:
    """The user's plan, between the points at `positions`."""
    if init is None:
        return None
    entries = init.plan.tocoo()
    rows, cols = positions[0][entries.row], positions[1][entries.col]
    if not (kept := (rows >= 0) & (cols >= 0) & (entries.data > 0)).any():
        return None
    merged = sparse.csr_array((entries.data[kept], (rows[kept], cols[kept]))).tocoo()
    return Plan(merged.row.astype(np.int64), merged.col.astype(np.int64), merged.data / merged.data.sum())


def _evenly(rows: Array, cols: Array) -> Plan:
    return Plan(rows, cols, np.full(len(rows), 1 / len(rows)))
