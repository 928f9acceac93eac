"""The search between two spaces, under the structure that suits them."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse.csgraph import shortest_path

from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.alignment.copies import exact_candidates, find_copy
from mmspace.alignment.known import Known
from mmspace.alignment.partners import Partners, find_partners, has_twins, keeps_neighbours
from mmspace.alignment.search.hints import Hints
from mmspace.alignment.search.loop import Search
from mmspace.alignment.side import Side
from mmspace.alignment.structures.base import Candidate, Features, Level, Structure
from mmspace.alignment.structures.distances import MOST_HELD, Annealing, Distances, are_low_dimensional
from mmspace.alignment.structures.geometry import outside_specks
from mmspace.alignment.structures.graphs import Graphs
from mmspace.alignment.structures.surfaces import FEWEST_VERTICES, Surfaces
from mmspace.alignment.structures.vectors import FEWEST_DIMENSIONS, Vectors
from mmspace.space import MetricMeasureSpace
from mmspace.transport.exact import Plan

_FEW_VECTORS = 300
"""Fewer vectors than this may be too few to fix a linear map, so their distances are tried too."""

_HELD_OUT = 4
"""Where a fitted map could make up twins, they are sought for one point in so many, which the fit leaves out."""
_FITTED_LEAD = 3
"""The lead that those must show. Made-up twins still reach about 1.7, and real ones over 4."""
_DECISIVE = 0.2
"""Evened masses are believed if they leave under this share of the misfit. The cells of single points are noisy."""

_MOST_WIDE_NODES = 5000
"""Up to this many nodes a side, even spread-out graphs are compared by adjacency."""
_SMALL = 50
"""Up to this many nodes, local counts say too little about a graph."""
_LEAST_SHARE = 1e-4
"""An entry of a plan is dropped unless it holds more than this share of its row."""
_PROBES = 64
"""At most so many points have their distances checked, to confirm an isometry."""
_SPREAD_OUT = 1.2
"""A graph of n nodes is spread out if some node is over this many times log2(n) edges from its largest hub."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """The best candidate and its rivals, on the points that the search held."""

    structure: Structure
    hints: Hints
    candidates: list[Candidate]

    @property
    def misfit(self) -> float:
        return self.candidates[0].misfit

    def plan(self, k: int) -> Plan:
        """Candidate k, between points of the two spaces."""
        candidate = self.candidates[k]
        x, y = candidate.level
        entries = candidate.plan.tocoo()
        kept = entries.data > _LEAST_SHARE * candidate.marginals[0][entries.row]
        masses = entries.data[kept].astype(np.float64)
        rows = self.structure.x.points[x.points[entries.row[kept]]]
        cols = self.structure.y.points[y.points[entries.col[kept]]]
        return Plan(rows, cols, masses / masses.sum())

    def isometry(self) -> Array | None:
        """The best candidate as an index map between the two spaces, if it keeps distances, scale and all."""
        x, y = self.structure.x, self.structure.y
        are_whole = x.counted is None and y.counted is None
        if len(x) != len(y) or self.candidates[0].certainty is None or not are_whole:
            return None
        f = y.points[self.partners(0).f[x.positions]]
        few = x.points[:: -(-len(x) // _PROBES)]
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
    """The outcome, if it gives the points partners of their own."""
    structure, best = outcome.structure, outcome.candidates[0]
    if structure.may_overfit:
        plan = best.plan.copy()
        plan.data[plan.tocoo().row % _HELD_OUT == 0] = 0
        best = replace(best, plan=plan)
    features = structure.rescore(best, best.level, structure.last_step)
    assert isinstance(features, Features)
    leads = has_twins(features, _HELD_OUT, _FITTED_LEAD) if structure.may_overfit else has_twins(features)
    return outcome if leads or keeps_neighbours(features) else None


def _has_many_columns(x: Side, y: Side) -> bool:
    return (
        x.vectors is not None
        and y.vectors is not None
        and min(*x.vectors.shape, *y.vectors.shape) >= FEWEST_DIMENSIONS
    )


def _by_vectors(x: Side, y: Side, known: Known) -> Outcome | None:
    return _if_twins(_searched(Vectors(x, y, known.positions(x, y)), known))


def _by_points(x: Side, y: Side, known: Known) -> Outcome:
    """Each way that could pair the points one by one is tried. Failing those, the spaces are matched as samples."""

    def by_distances(x: Side, y: Side, *, is_low: bool = False, rim: bool = False) -> Outcome:
        return _searched(Distances(x, y, known.partial, is_low=is_low, rim=rim), known)

    def as_samples(x: Side, y: Side, *, is_low: bool = False) -> Outcome:
        """If types come in other proportions, the masses pull against the hints, so they are also evened out."""
        found = by_distances(x, y, is_low=is_low)
        sides = found.hints.rebalanced()
        evened = sides and by_distances(*sides, is_low=is_low)
        return evened if evened and evened.misfit < _DECISIVE * found.misfit else found

    size = min(len(x), len(y))
    if are_low_dimensional(x, y):
        return as_samples(x, y, is_low=True)
    if not _has_many_columns(x, y):
        if size > MOST_HELD and (outcome := _if_twins(by_distances(x, y, rim=True))):
            return outcome
        return as_samples(x, y)
    if size < _FEW_VECTORS and (outcome := _if_twins(by_distances(x, y))):
        return outcome
    return _by_vectors(x, y, known) or as_samples(x.denoised(), y.denoised())


def _is_spread_out(graph: Side) -> bool:
    """Whether it is far wider than a random graph of its size, as lattices, roads and trees are."""
    assert graph.edges is not None
    steps = shortest_path(graph.edges, unweighted=True, indices=int(np.diff(graph.edges.indptr).argmax()))
    return bool(steps[steps < np.inf].max() > _SPREAD_OUT * np.log2(len(graph)))


def has_telling_edges(x: Side, y: Side) -> bool:
    """Whether two graphs are compared by adjacency, which takes a table. Wide ones, if large, go by distances."""
    if x.edges is None or y.edges is None:
        return False
    return len(x) * len(y) <= _MOST_WIDE_NODES**2 or not _is_spread_out(x)


def _by_edges(x: Side, y: Side, known: Known) -> Outcome:
    """From the nodes' local counts. Where those cannot tell places apart, distances give more starts."""
    structure = Graphs(x, y)
    found = _searched(structure, known)
    if found.hints.proportions_may_differ:
        # Edges cannot guide a plan that crowds onto the hubs, as a loose one does when most nodes have partners.
        strict = Graphs(x, y)
        strict.mass_penalty = np.inf
        found = min(_searched(strict, known), found, key=lambda outcome: outcome.misfit)
        structure.mass_penalty = found.structure.mass_penalty
    alike = any(graph.is_weighted or graph.is_regular for graph in structure.graphs)
    if not (alike or min(len(x), len(y)) <= _SMALL or _is_spread_out(x)):
        return found
    rough = _searched(Distances(x, y, known.partial, is_low=are_low_dimensional(x, y)), known)
    structure.seeds = [
        *(replace(candidate, plan=candidate.plan.toarray()) for candidate in found.candidates),
        *(rough.features(k) for k in range(len(rough.candidates))),
    ]
    reserve(
        4 * (len(structure.seeds) + 6) * len(x) * len(y), f"Aligning graphs of {len(x)} and {len(y)} nodes"
    )
    return _searched(structure, known)


def search_softly(x: Side, y: Side) -> Outcome:
    """The annealed search alone, for solvers that run the anchor search themselves."""
    known = Known.read((x.space, y.space))
    if x.edges is not None and y.edges is not None:
        return _searched(Graphs(x, y), known)
    found = _by_vectors(x, y, known) if _has_many_columns(x, y) else None
    return found or _searched(Annealing(x, y, False, is_low=False), known)


def _like_with_like(side: Side, other: Side) -> Side:
    """Beside a cloud in 3-D, such as a scan, a mesh is taken as a cloud too."""
    if side.triangles is None or other.vectors is None or other.vectors.shape[1] != 3:
        return side
    return replace(side, coordinates=side.space.points[side.points])


def _without_specks(x: Side, y: Side, known: Known) -> tuple[Side, Side]:
    """Two meshes less their tiny separate parts, which scans often have. Exact copies stay whole."""

    def trimmed(side: Side, k: int) -> Side:
        assert side.triangles is not None
        kept = outside_specks(side.space.points[side.points], side.triangles)
        if kept.all() or kept.sum() < FEWEST_VERTICES or find_copy(x, y) is not None:
            return side
        return Side.of(side.space, known.tags(k, len(side.space)), kept[side.positions])

    return trimmed(x, 0), trimmed(y, 1)


def search_spaces(X: MetricMeasureSpace, Y: MetricMeasureSpace, known: Known) -> Outcome:
    """Search by surfaces, edges or points. An exact isometry that fits the hints replaces what is found."""
    x, y = Side.of(X, known.tags(0, len(X))), Side.of(Y, known.tags(1, len(Y)))
    x, y = _like_with_like(x, y), _like_with_like(y, x)
    if x.triangles is not None and y.triangles is not None and min(len(x), len(y)) >= FEWEST_VERTICES:
        x, y = _without_specks(x, y, known)
        outcome = _searched(Surfaces(x, y, known.partial), known)
    else:
        outcome = (_by_edges if has_telling_edges(x, y) else _by_points)(x, y, known)
    exact = [] if known.features else exact_candidates(outcome.structure, x, y, outcome.candidates)
    exact = [candidate for candidate in exact if outcome.hints.allow(candidate.plan.indices)]
    return replace(outcome, candidates=exact) if exact and exact[0].certainty is not None else outcome
