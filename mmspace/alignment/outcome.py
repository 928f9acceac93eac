"""The search between two spaces, under the structure that suits them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.alignment.hints import Hints
from mmspace.alignment.isomorphism import find_isometry
from mmspace.alignment.known import Known
from mmspace.alignment.matrices import Problem
from mmspace.alignment.partners import Partners, find_partners, has_twins
from mmspace.alignment.search import RIVAL, Search
from mmspace.alignment.side import Side
from mmspace.alignment.structures.base import Candidate, Features, Level, Structure
from mmspace.alignment.structures.distances import MOST_HELD, Annealing, Distances, is_low_dimensional
from mmspace.alignment.structures.graphs import Graphs
from mmspace.alignment.structures.surfaces import FEWEST_VERTICES, Surfaces
from mmspace.alignment.structures.vectors import FEWEST_DIMENSIONS, Vectors
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan

_FEW_VECTORS = 300
"""Fewer vectors than this may be too few to fix a linear map, so their distances are tried too."""

_SMALL = 50
_EXACT = 1e-3
"""The residual of a candidate that is an isometry but for the softness of its plan."""

_MOST_FOR_ISOMETRY = 1500
_MOST_FOR_ISOMORPHISM = 3000


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best candidate and its rivals, on the points that the search held."""

    structure: Structure
    hints: Hints
    candidates: list[Candidate]

    @property
    def is_oriented(self) -> bool:
        return isinstance(self.structure, Surfaces)

    def plan(self, k: int) -> Plan:
        """Candidate k, between points of the two spaces."""
        (x, y), entries = self.candidates[k].level, self.candidates[k].plan.tocoo()
        kept = entries.data > 1e-4 * self.candidates[k].marginals[0][entries.row]
        masses, structure = entries.data[kept].astype(np.float64), self.structure
        rows, cols = (
            structure.x.points[x.points[entries.row[kept]]],
            structure.y.points[y.points[entries.col[kept]]],
        )
        return Plan(rows, cols, masses / masses.sum())

    def isometry(self) -> Array | None:
        """The best candidate as an index map between the two spaces, if it keeps distances, scale and all."""
        x, y = self.structure.x, self.structure.y
        if len(x) != len(y) or not (self.candidates[0].is_isometry or self.is_oriented):
            return None
        f, few = y.points[self.partners(0).f[x.positions]], x.points[:: -(-len(x) // 64)]
        ours, theirs = x.space.distances(few, x.points), y.space.distances(f[few], f[x.points])
        return f if np.allclose(ours, theirs, rtol=0, atol=1e-9 * ours.max()) else None

    def features(self, k: int) -> Features:
        """Candidate k as first scores for a search on all points."""
        structure, candidate = self.structure, self.candidates[k]
        found = structure.rescore(
            candidate, Level(structure.x.everyone, structure.y.everyone), structure.last_step
        )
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


def _has_many_columns(x: Side, y: Side) -> bool:
    return (
        x.vectors is not None
        and y.vectors is not None
        and min(*x.vectors.shape, *y.vectors.shape) >= FEWEST_DIMENSIONS
    )


def _by_vectors(x: Side, y: Side, known: Known) -> Outcome | None:
    pairs = np.column_stack([x.positions[known.pairs[:, 0]], y.positions[known.pairs[:, 1]]])
    return _if_twins(_searched(Vectors(x, y, pairs), known))


def _by_points(x: Side, y: Side, known: Known) -> Outcome:
    """Each way that could pair the points one by one is tried. Failing those, the spaces are matched as samples."""

    def by_distances(x: Side, y: Side, *, is_low: bool = False, rim: bool = False) -> Outcome:
        return _searched(Distances(x, y, known.partial, is_low=is_low, rim=rim), known)

    size = min(len(x), len(y))
    if is_low_dimensional(x, y):
        return by_distances(x, y, is_low=True)
    if not _has_many_columns(x, y):
        return (size > MOST_HELD and _if_twins(by_distances(x, y, rim=True))) or by_distances(x, y)
    return (
        _by_vectors(x, y, known)
        or (size < _FEW_VECTORS and _if_twins(by_distances(x, y)))
        or by_distances(x.denoised(), y.denoised())
    )


def _isometry(x: Side, y: Side) -> Array | None:
    """An exact match up to scale, however symmetric the spaces are. Coordinates need no such help."""
    if len(x) != len(y) or (x.vectors is not None and y.vectors is not None and len(x) > _SMALL):
        return None
    if x.edges is not None and y.edges is not None:
        degrees = (np.sort(np.diff(edges.indptr)) for edges in (x.edges, y.edges))
        if len(x) > _MOST_FOR_ISOMORPHISM or not np.array_equal(*degrees):
            return None
        A, B = x.edges.toarray(), y.edges.toarray()
    elif len(x) <= _MOST_FOR_ISOMETRY:
        A, B = (side.distances(*[side.everyone.points] * 2) for side in (x, y))
    else:
        return None
    return find_isometry(Problem(A / (A.max() or 1), x.masses, B / (B.max() or 1), y.masses))


def _led_by(outcome: Outcome, f: Array) -> Outcome:
    """With an isometry first. Its rivals are the other candidates that are as good and are not the same."""
    x, y = outcome.structure.x, outcome.structure.y
    plan = sparse.csr_array((x.masses, f, np.arange(len(f) + 1)), (len(f), len(f)))
    exact = Candidate(Level(x.everyone, y.everyone), plan, np.empty(0), 0.0, 0.0, is_isometry=True)
    positions = outcome.structure.scaled_positions(y.everyone)

    def differs(other: Candidate) -> bool:
        masses, (rows, cols) = other.marginals[0], other.level
        images = other.plan @ positions[cols.points] / masses[:, None]
        return bool(masses @ ((images - positions[f[rows.points]]) ** 2).sum(axis=1) > RIVAL**2)

    return replace(
        outcome, candidates=[exact, *(c for c in outcome.candidates if c.residual < _EXACT and differs(c))]
    )


def _is_spread_out(graph: Side) -> bool:
    """Whether it is far wider than a random graph of its size, as lattices, roads and trees are."""
    assert graph.edges is not None
    steps = shortest_path(graph.edges, unweighted=True, indices=int(np.diff(graph.edges.indptr).argmax()))
    return bool(steps[steps < np.inf].max() > 1.2 * np.log2(len(graph)))


def _by_edges(x: Side, y: Side, known: Known) -> Outcome:
    """From the nodes' local counts. Where those cannot tell places apart, distances give more starts."""
    structure = Graphs(x, y)
    found = _searched(structure, known)
    alike = any(graph.is_weighted or graph.is_regular for graph in structure.graphs)
    if not (alike or min(len(x), len(y)) <= _SMALL or _is_spread_out(x)):
        return found
    rough = _searched(Distances(x, y, known.partial, is_low=is_low_dimensional(x, y)), known)
    structure.seeds = [
        *(replace(candidate, plan=candidate.plan.toarray()) for candidate in found.candidates),
        *(rough.features(k) for k in range(len(rough.candidates))),
    ]
    reserve(
        4 * (len(structure.seeds) + 6) * len(x) * len(y), f"Aligning graphs of {len(x)} and {len(y)} nodes"
    )
    return _searched(structure, known)


def search_softly(x: Side, y: Side, *, thorough: bool) -> Outcome | None:
    """The part of the search that adds to the anchors, or None where they suffice."""
    known = Known.read((x.space, y.space))
    if x.edges is not None and y.edges is not None:
        return _searched(Graphs(x, y), known)
    if not thorough and is_low_dimensional(x, y):
        return None
    found = _by_vectors(x, y, known) if _has_many_columns(x, y) else None
    return found or _searched(Annealing(x, y, False, is_low=False), known)


def search_spaces(X: MetricMeasureSpace, Y: MetricMeasureSpace, known: Known) -> Outcome:
    x, y = Side.of(X, known.tags(0, len(X))), Side.of(Y, known.tags(1, len(Y)))
    if x.triangles is not None and y.triangles is not None and min(len(x), len(y)) >= FEWEST_VERTICES:
        return _searched(Surfaces(x, y, known.partial), known)
    outcome = (_by_edges if x.edges is not None and y.edges is not None else _by_points)(x, y, known)
    f = _isometry(x, y) if known._replace(partial=False).is_empty else None
    return outcome if f is None else _led_by(outcome, f)
