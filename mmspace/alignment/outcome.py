"""The search between two spaces, under the structure that suits them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from mmspace._runtime.settings import reserve
from mmspace.alignment.isomorphism import find_isometry
from mmspace.alignment.matrices import Problem
from mmspace._runtime.types import Array
from mmspace.alignment.hints import Hints
from mmspace.alignment.known import Known
from mmspace.alignment.partners import Partners, find_partners, has_twins
from mmspace.alignment.search import Search
from mmspace.alignment.side import Side
from mmspace.alignment.structures.base import Candidate, Features, Level, Structure
from mmspace.alignment.structures.distances import MOST_HELD, Distances, is_low_dimensional
from mmspace.alignment.structures.graphs import Graphs
from mmspace.alignment.structures.surfaces import FEWEST_VERTICES, Surfaces
from mmspace.alignment.structures.vectors import FEWEST_DIMENSIONS, Vectors
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan

_FEW_VECTORS = 300
"""Fewer vectors than this may be too few to fix a linear map, so their distances are tried too."""

_SMALL_GRAPH = 50
_MOST_FOR_ISOMORPHISM = 3000


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best candidate and its rivals, on the points that the search held."""

    structure: Structure
    hints: Hints
    candidates: list[Candidate]

    def plan(self, k: int) -> Plan:
        """Candidate k, between positions of the two sides."""
        (x, y), entries = self.candidates[k].level, self.candidates[k].plan.tocoo()
        kept = entries.data > 1e-4 * self.candidates[k].marginals[0][entries.row]
        masses = entries.data[kept].astype(np.float64)
        return Plan(x.points[entries.row[kept]], y.points[entries.col[kept]], masses / masses.sum())

    def features(self, k: int) -> Features:
        """Candidate k as first scores for a search on all points."""
        structure, candidate = self.structure, self.candidates[k]
        found = structure.rescore(candidate, Level(structure.x.everyone, structure.y.everyone), structure.last_step)
        assert isinstance(found, Features)
        return Features.joined([(1 / (candidate.residual + 1e-4), found)])

    def partners(self, k: int) -> Partners:
        """Candidate k, extended to all points of the two sides."""
        return find_partners(self.structure, self.hints, self.candidates[k])


def _searched(structure: Structure, known: Known) -> Outcome:
    hints = Hints(known, structure.x, structure.y)
    return Outcome(structure, hints, Search(structure, hints).run())


def _if_twins(outcome: Outcome) -> Outcome | None:
    """The outcome, if it gives the points partners of their own. That leaves no doubt that it is right."""
    structure, best = outcome.structure, outcome.candidates[0]
    features = structure.rescore(best, best.level, structure.last_step)
    assert isinstance(features, Features)
    return outcome if has_twins(features) else None


def _by_points(x: Side, y: Side, known: Known) -> Outcome:
    """Each way that could pair the points one by one is tried. Failing those, the spaces are matched as samples."""
    size = min(len(x), len(y))
    columns = 0 if x.vectors is None or y.vectors is None else min(x.vectors.shape[1], y.vectors.shape[1])
    many_columns = min(columns, size) >= FEWEST_DIMENSIONS
    if is_low_dimensional(x, y):
        return _searched(Distances(x, y, known.partial, is_low=True), known)
    if many_columns:
        pairs = np.column_stack([x.positions[known.pairs[:, 0]], y.positions[known.pairs[:, 1]]])
        if found := _if_twins(_searched(Vectors(x, y, pairs), known)):
            return found
    elif size > MOST_HELD and (found := _if_twins(_searched(Distances(x, y, False, is_low=False, rim=True), known))):
        return found
    if not many_columns or size < _FEW_VECTORS:
        found = _searched(Distances(x, y, known.partial, is_low=False), known)
        if not many_columns or _if_twins(found):
            return found
    return _searched(Distances(x.denoised(), y.denoised(), known.partial, is_low=False), known)


def _isomorphism(structure: Graphs) -> Candidate | None:
    """The exact match of two graphs that have one, however symmetric they are."""
    (x, y), n = structure.graphs, len(structure.x)
    if n > _MOST_FOR_ISOMORPHISM or not np.array_equal(np.sort(x.degrees), np.sort(y.degrees)):
        return None
    A, B = np.zeros((2, n, n))
    A[x.owners, x.targets], B[y.owners, y.targets] = 1 + x.lengths, 1 + y.lengths
    if (f := find_isometry(Problem(A, structure.level.x.masses, B, structure.level.y.masses))) is None:
        return None
    plan = np.zeros((n, n), np.float32)
    plan[np.arange(n), f] = 1 / n
    return Candidate(structure.level, plan, np.zeros(n, np.float32))


def _by_edges(x: Side, y: Side, known: Known) -> Outcome:
    """From the nodes' local counts. Where those cannot tell places apart, distances give more starts."""
    structure = Graphs(x, y)
    exact = _isomorphism(structure) if known.is_empty else None
    structure.seeds = [exact] if exact else []
    found = _searched(structure, known)
    everyone, size = x.everyone.points, min(len(x), len(y))
    if not (
        size <= _SMALL_GRAPH
        or any(graph.is_weighted or graph.is_regular for graph in structure.graphs)
        or x.distances(everyone[:1], everyone).max() > 1.5 * np.log2(size) * x.distances(*structure.graphs[0].first_edge).max()
    ):
        return found
    rough = _searched(Distances(x, y, known.partial, is_low=is_low_dimensional(x, y)), known)
    structure.seeds = [
        *(replace(candidate, plan=candidate.plan.toarray()) for candidate in found.candidates),
        *(rough.features(k) for k in range(len(rough.candidates))),
    ]
    reserve(4 * (len(structure.seeds) + 6) * len(x) * len(y), f"Aligning graphs of {len(x)} and {len(y)} nodes")
    return _searched(structure, known)


def search_sides(x: Side, y: Side, known: Known) -> Outcome:
    if x.edges is not None and y.edges is not None:
        return _by_edges(x, y, known)
    if x.triangles is not None and y.triangles is not None and min(len(x), len(y)) >= FEWEST_VERTICES:
        return _searched(Surfaces(x, y, known.partial), known)
    return _by_points(x, y, known)


def search_spaces(X: MetricMeasureSpace, Y: MetricMeasureSpace, known: Known) -> Outcome:
    return search_sides(Side.of(X, known.tags(0, len(X))), Side.of(Y, known.tags(1, len(Y))), known)
