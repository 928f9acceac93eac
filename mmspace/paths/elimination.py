"""A contraction hierarchy, built by vertex elimination, which prepares a graph for many searches.

Nodes are removed in order of least degree, and shortcuts among their neighbours keep all other distances.
Every shortest path then climbs to later nodes, crosses the *core* that is left, and descends. On surfaces the
core is empty. Where shortcuts would multiply, as in high dimension, elimination stops early.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from mmspace._runtime.compile import helper, kernel
from mmspace._runtime.types import Array
from mmspace.paths.graph import Links

_FILL, _PEAK = 1.2, 2.5
"""As multiples of the graph's links: the live links at which elimination stops early, and at which it gives up."""
_DENSE_DEGREE = 256
"""From this mean degree, no node is eliminated."""
_WORK_PER_CALL = 10**8
"""About the links that one call of `_eliminate` touches before it returns."""
_FREE, _DONE, _LIVE, _LOWEST = range(4)
"""The counters: the pool's first free entry, the nodes eliminated, the links left, and the lowest bucket to look in."""


class Hierarchy(NamedTuple):
    """A graph renumbered by `ranks`. A node below `core` links to later nodes only; the rest, to each other."""

    links: Links
    ranks: Array
    core: int


class _State(NamedTuple):
    """Growable edge lists in one pool, and the live nodes in doubly linked buckets by degree."""

    starts: Array
    degrees: Array
    room: Array
    targets: Array
    lengths: Array
    following: Array
    preceding: Array
    order: Array
    counters: Array


@helper
def _enter_bucket(s: _State, u: int) -> None:
    head = len(s.degrees) + s.degrees[u]
    s.following[u], s.preceding[u] = s.following[head], head
    s.preceding[s.following[head]] = u
    s.following[head] = u
    s.counters[_LOWEST] = min(s.counters[_LOWEST], s.degrees[u])


@helper
def _leave_bucket(s: _State, u: int) -> None:
    s.following[s.preceding[u]] = s.following[u]
    s.preceding[s.following[u]] = s.preceding[u]


@helper
def _make_room(s: _State, u: int, wanted: int) -> None:
    if wanted > s.room[u]:
        old, new = s.starts[u], s.counters[_FREE]
        for k in range(s.degrees[u]):
            s.targets[new + k], s.lengths[new + k] = s.targets[old + k], s.lengths[old + k]
        s.starts[u], s.room[u] = new, 2 * wanted
        s.counters[_FREE] += 2 * wanted


@helper
def _detach(s: _State, v: int, near: Array, lengths: Array, around: Array) -> int:
    """Take `v` out of its neighbours' lists. Move to the front those that no detour reaches sooner."""
    for k in range(len(near)):
        around[near[k]] = lengths[k]
    needed = 0
    for k in range(len(near)):
        a, direct, detour = near[k], lengths[k], np.inf
        _leave_bucket(s, a)
        s.degrees[a] -= 1
        targets, steps = s.targets[s.starts[a] :], s.lengths[s.starts[a] :]
        last, place = s.degrees[a], 0
        for e in range(last + 1):
            detour = min(detour, around[targets[e]] + steps[e])
            place = e if targets[e] == v else place
        targets[place], steps[place] = targets[last], steps[last]
        if detour >= direct:
            near[k], lengths[k], near[needed], lengths[needed] = near[needed], lengths[needed], a, direct
            needed += 1
    for a in near:
        around[a] = np.inf
    return needed


@helper
def _add_shortcuts(s: _State, near: Array, lengths: Array, places: Array) -> None:
    for k in range(len(near)):
        a = near[k]
        _make_room(s, a, s.degrees[a] + len(near))
        targets, steps, degree = s.targets[s.starts[a] :], s.lengths[s.starts[a] :], s.degrees[a]
        for e in range(degree):
            places[targets[e]] = e
        for j in range(len(near)):
            b, e, through = near[j], places[near[j]], lengths[k] + lengths[j]
            if e < degree and targets[e] == b:
                steps[e] = min(steps[e], through)
            elif b != a:
                targets[degree], steps[degree] = b, through
                degree += 1
        s.counters[_LIVE] += degree - s.degrees[a]
        s.degrees[a] = degree


@kernel
def _eliminate(s: _State, most_edges: int, fresh: bool) -> int:
    """Eliminate for a while. Return -1 at the end, and otherwise the size that the pool must have."""
    n = len(s.degrees)
    around, places, work = np.full(n, np.inf), np.zeros(n, dtype=np.uint32), 0
    for u in range(n if fresh else 0):
        _enter_bucket(s, u)
    while s.counters[_DONE] < n and s.counters[_LIVE] <= most_edges:
        while s.following[n + s.counters[_LOWEST]] >= n:
            s.counters[_LOWEST] += 1
        v = s.following[n + s.counters[_LOWEST]]
        span = slice(s.starts[v], s.starts[v] + s.degrees[v])
        near, lengths, growth = s.targets[span], s.lengths[span], 0
        for a in near:
            growth += 2 * (s.degrees[a] + len(near))
        work += growth
        if s.counters[_FREE] + growth > len(s.targets) or work > _WORK_PER_CALL + growth:
            return s.counters[_FREE] + growth
        _leave_bucket(s, v)
        needed = _detach(s, v, near, lengths, around)
        _add_shortcuts(s, near[:needed], lengths[:needed], places)
        for a in near:
            _enter_bucket(s, a)
        s.degrees[v], s.order[s.counters[_DONE]] = needed, v
        s.counters[_DONE] += 1
        s.counters[_LIVE] -= 2 * len(near)
    return -1


def _gather(s: _State, nodes: Array, names: Array) -> Links:
    counts = s.degrees[nodes]
    entries = np.arange(counts.sum()) + (s.starts[nodes] - (np.cumsum(counts) - counts)).repeat(counts)
    return Links.counted(counts, names[s.targets[entries]], s.lengths[entries])


def eliminate(graph: Links) -> Hierarchy:
    n, edges, degrees = graph.size, len(graph.targets), np.diff(graph.starts)
    counters = np.array([edges, 0, edges, 0])
    s = _State(
        starts=graph.starts[:-1].copy(),
        degrees=degrees,
        room=degrees.copy(),
        targets=graph.targets.copy(),
        lengths=graph.lengths.copy(),
        following=np.arange(2 * n + 1),
        preceding=np.arange(2 * n + 1),
        order=np.arange(n),
        counters=counters,
    )
    # A dense graph has few hops between any two nodes, and gains nothing.
    s = _until(s, int(_FILL * edges) if edges < _DENSE_DEGREE * n else -1, fresh=True)
    early = _hierarchy(s)
    if early.core in (0, n):
        return early
    # On a surface the edges peak and then dwindle. Elsewhere they only grow, and the early stop is the better.
    s = _until(s, int(_PEAK * edges), fresh=False)
    return _hierarchy(s) if counters[_DONE] == n else early


def _until(s: _State, most_edges: int, fresh: bool) -> _State:
    while (size := _eliminate(s, most_edges, fresh)) >= 0:
        fresh = False
        if size > len(s.targets):
            s = s._replace(targets=np.pad(s.targets, (0, size)), lengths=np.pad(s.lengths, (0, size)))
    return s


def _hierarchy(s: _State) -> Hierarchy:
    n, done = len(s.degrees), int(s.counters[_DONE])
    core = np.setdiff1d(np.arange(n), s.order[:done], assume_unique=True)
    ranks = np.empty(n, dtype=np.int64)
    if len(core):
        # In breadth-first order, a sweep carries a distance across many edges at once.
        ranks[core] = np.arange(len(core))
        s.order[done:] = core[reverse_cuthill_mckee(_gather(s, core, ranks).pattern(), symmetric_mode=True)]
    ranks[s.order] = np.arange(n)
    return Hierarchy(_gather(s, s.order, ranks), ranks, done)
