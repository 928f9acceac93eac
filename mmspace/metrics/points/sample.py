"""The distinct points of a sample under a base metric, on which a learned metric is built."""

from dataclasses import dataclass

import numpy as np

from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.choose import MetricLike, as_metric, fit_metric
from mmspace.metrics.queries.landmarks import farthest_points
from mmspace.metrics.queries.sets import finder_of
from mmspace.neighbours.finders import Finder, TreeFinder
from mmspace.neighbours.kdtree import Tree, build_tree
from mmspace.paths.graph import Links

_POLES = 6
"""Under a base that has no k-d tree, the nodes are ordered by their distances to this many far-apart points."""


@dataclass(frozen=True, eq=False)
class Nodes:
    """Point i is node ``of_point[i]``, and node u is point ``finder.members[u]``.

    Points at distance zero are one node. Near nodes have near numbers, which keeps searches in the cache,
    and the numbering does not depend on the order of the points.
    """

    base: Operator
    base_metric: Metric | None
    finder: Finder
    of_point: Array
    tree: Tree | None
    """The nodes' k-d tree, if the base is Euclidean in low dimension."""

    @classmethod
    def fit(cls, points: Array, base: MetricLike | None) -> Nodes:
        metric = as_metric("base", base)
        operator = fit_metric(metric, points)
        first, inverse = operator.copies()
        finder = finder_of(operator, first)
        euclidean = isinstance(finder, TreeFinder)
        if isinstance(finder, TreeFinder):
            tree = build_tree(finder.locate(first))
        else:  # The distances to a few points serve as coordinates.
            poles = farthest_points(
                lambda i: operator.block(first[i : i + 1], operator.indices)[0, first], 0, _POLES
            )[1]
            tree = build_tree(np.ascontiguousarray(poles.T))
        resolved = None if base is None else operator.resolved or metric
        return cls(
            operator,
            resolved,
            finder.among(first[tree.order]),
            np.argsort(tree.order)[inverse],
            tree if euclidean else None,
        )

    def __len__(self) -> int:
        return len(self.finder)

    def link_all(self, new_points: Array) -> Links:
        """Links from each new point to every node."""
        block = self.finder.measure(new_points, self.finder.members)
        return Links.counted(
            np.full(len(block), len(self)), np.tile(np.arange(len(self)), len(block)), block.reshape(-1)
        )
