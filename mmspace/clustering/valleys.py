"""How far the cells of a clustering are parted by valleys of the measure, and not just cut from one hill.

Two cells are laid on a line by the difference of the squared distances to their centres, which in Euclidean space is
the projection on the line through those. The mass in a window midway between the cells' medians is compared with the
lesser of the masses in like windows at the medians.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.clustering.cells import weighted_quantile
from mmspace.clustering.solve import Clustering
from mmspace.metrics.choose import Learned, as_metric
from mmspace.metrics.points.copies import Distinct
from mmspace.metrics.queries.sets import finder_of
from mmspace.space import MetricMeasureSpace, relearned

_EACH_SCORE, _POOLED_SCORE = 1.0, 2.5
"""By how many standard errors each valley, and all together, must be lower than the peaks."""
_NEIGHBOURS = 10
"""The neighbours of each point in the graph of `base_components`."""


class _Valley(NamedTuple):
    """The masses in the window at the lower peak and in the one between the peaks, as numbers of points."""

    peak: float
    floor: float

    @property
    def score(self) -> float:
        """The difference in standard errors, were the two Poisson counts."""
        return (self.peak - self.floor) / ((self.peak + self.floor) ** 0.5 or 1)


def _valley(positions: list[Array], counts: list[Array]) -> _Valley:
    """The valley between two cells whose points have these positions on a line."""
    start, end = (weighted_quantile(own, masses, 0.5) for own, masses in zip(positions, counts))
    line, masses = np.concatenate(positions), np.concatenate(counts)
    first, middle, last = (
        float(masses[np.abs(line - place) < abs(end - start) / 4].sum())
        for place in (start, (start + end) / 2, end)
    )
    return _Valley(min(first, last), middle)


def valley_depth(c: Clustering) -> float:
    """How deep each cell's weakest valley is, pooled: 1 if they are empty, and 0 if chance may explain any of them."""
    operator = c.X.operator
    counts = c.X.weights * np.count_nonzero(c.X.weights)
    members = (np.flatnonzero((c.labels == m) & (counts > 0)) for m in range(len(c.centers)))
    cells = {m: cell for m, cell in enumerate(members) if len(cell)}
    if len(cells) < 2:
        return 0.0
    reserve(
        16 * len(c.centers) * len(counts),
        f"The distances from {len(c.centers)} centres to {len(counts)} points",
    )
    distances = operator.block(c.centers, operator.indices)
    squares = (distances / (distances.max() or 1)) ** 2
    valleys = {
        (a, b): _valley(
            [squares[a, cells[m]] - squares[b, cells[m]] for m in (a, b)], [counts[cells[m]] for m in (a, b)]
        )
        for a, b in itertools.combinations(cells, 2)
    }
    weakest = {
        min(((min(a, b), max(a, b)) for b in cells if b != a), key=lambda pair: valleys[pair].score)
        for a in cells
    }
    pooled = _Valley(*np.sum([valleys[pair] for pair in sorted(weakest)], axis=0))
    # A handful of points can score no higher than with nothing at all between them.
    is_sure = pooled.score >= _POOLED_SCORE or not pooled.floor
    if not is_sure or min(valleys[pair].score for pair in weakest) < _EACH_SCORE:
        return 0.0
    return float(1 - pooled.floor / pooled.peak)


def base_components(X: MetricMeasureSpace) -> Array | None:
    """For a learned metric, each point's component in the graph of mutual neighbours under its base; else None.

    The learned metric widens chance gaps too, but only a real one is too wide for these links. Massless points, and
    those of components that are no larger than a neighbourhood, get -1.
    """
    if not isinstance(X.metric, Learned) or X.metric.for_resample() is None:
        return None
    operator = relearned(X, as_metric("base", X.metric.base), X.operator.indices, None).operator
    points, positions, _ = Distinct.of(operator, X.weights, massless=False)
    n = len(points)
    near = finder_of(operator, points).nearest(points, min(_NEIGHBOURS + 1, n))[1]
    links = sparse.csr_array((np.ones(near.size), near.ravel(), np.arange(n + 1) * near.shape[1]), (n, n))
    components = connected_components(links.multiply(links.T), directed=False)[1]
    components[np.bincount(components)[components] <= _NEIGHBOURS] = -1
    return np.where(positions >= 0, components[positions], -1)


def follows_gaps(c: Clustering, components: Array | None) -> bool:
    """Whether each cell holds some of the `base_components`, and no cell's border cuts one."""
    if components is None:
        return False
    pairs = np.unique(np.column_stack([components, c.labels])[components >= 0], axis=0)
    return len(set(pairs[:, 0])) == len(pairs) and len(set(pairs[:, 1])) == len(c.centers)
