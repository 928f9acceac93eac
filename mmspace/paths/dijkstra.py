"""Dijkstra's algorithm, on a four-way heap."""

from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, kernel
from mmspace._runtime.types import Array
from mmspace.paths.graph import Links

_ABSENT = np.uint32(2**32 - 1)
"""The place of a node that is not in the heap."""


class Workspace(NamedTuple):
    """What a search needs besides its labels. One can serve many searches in turn, at no cost in n."""

    keys: Array
    heap: Array
    places: Array
    settled: Array
    parents: Array

    @classmethod
    def of(cls, n: int) -> Workspace:
        nodes = [np.empty(n + 4, dtype=np.uint32) for _ in range(3)]
        return cls(np.full(n + 8, np.inf), nodes[0], np.full(n, _ABSENT), nodes[1], nodes[2])


@formula
def _lower(work: Workspace, size: int, node: Any, key: float) -> int:
    """Insert `node`, or lower its key. Return the heap's new size."""
    keys, heap, places = work.keys, work.heap, work.places
    hole = np.uint64(places[node])
    if hole == _ABSENT:
        hole = np.uint64(size)
        size += 1
    while hole:
        above = (hole - np.uint64(1)) >> np.uint64(2)
        if keys[above] <= key:
            break
        keys[hole], heap[hole] = keys[above], heap[above]
        places[heap[hole]] = hole
        hole = above
    keys[hole], heap[hole], places[node] = key, node, hole
    return size


@formula
def _drop_least(work: Workspace, size: int) -> None:
    """Remove the root of a heap that then has `size` entries. Keys past its end are infinite."""
    keys, heap, places = work.keys, work.heap, work.places
    places[heap[0]] = _ABSENT
    key, node = keys[size], heap[size]
    keys[size] = np.inf
    if size == 0:
        return
    one, two = np.uint64(1), np.uint64(2)
    hole, child = np.uint64(0), one
    while child < np.uint64(size):
        # Comparisons become arithmetic, since no branch predictor can guess the least child.
        a, b, c, d = keys[child], keys[child + one], keys[child + two], keys[child + two + one]
        left, right = child + np.uint64(b < a), child + two + np.uint64(d < c)
        low, high = min(a, b), min(c, d)
        child, least = left + (right - left) * np.uint64(high < low), min(low, high)
        if key <= least:
            break
        keys[hole], heap[hole] = least, heap[child]
        places[heap[hole]] = hole
        hole, child = child, (child << two) + one
    keys[hole], heap[hole], places[node] = key, node, hole


@kernel
def search(graph: Links, sources: Array, offsets: Array, labels: Array, work: Workspace) -> int:
    """Lower `labels` to the distances from `sources`, which start at `offsets`, wherever those are less.

    The search goes no further where it fails to lower a label, so finite labels prune it. That is exact if
    they change by no more than its length along any edge, as a constant or a distance does. The nodes that
    were lowered are ``work.settled[:count]``, nearest first; `count` is returned. A source is its own parent.
    """
    size = count = 0
    for k in range(len(sources)):
        if offsets[k] < labels[sources[k]]:
            labels[sources[k]], work.parents[sources[k]] = offsets[k], sources[k]
            size = _lower(work, size, sources[k], offsets[k])
    while size:
        u, distance = work.heap[0], work.keys[0]
        size -= 1
        _drop_least(work, size)
        work.settled[count] = u
        count += 1
        for e in range(np.uint64(graph.starts[u]), np.uint64(graph.starts[u + 1])):
            v, through = graph.targets[e], distance + graph.lengths[e]
            if through < labels[v]:
                labels[v], work.parents[v] = through, u
                size = _lower(work, size, v, through)
    return count


@kernel
def search_rows(graph: Links, sources: Links, wanted: Array, work: Workspace, out: Array) -> None:
    """``out[i, j]`` is the distance from row i of `sources` to the node ``wanted[j]``."""
    labels = np.empty(len(work.places))
    for i in range(len(out)):
        labels[:] = np.inf
        first, last = sources.starts[i], sources.starts[i + 1]
        search(graph, sources.targets[first:last], sources.lengths[first:last], labels, work)
        for j in range(len(wanted)):
            out[i, j] = labels[wanted[j]]


def distances_from(graph: Links, nodes: Array, limit: float = np.inf) -> tuple[Array, Array, Array]:
    """The distance to the nearest of `nodes`, capped at `limit`; the nodes within it, in order; all parents."""
    labels, work = np.full(graph.size, limit), Workspace.of(graph.size)
    count = search(graph, nodes.astype(np.uint32), np.zeros(len(nodes)), labels, work)
    return labels, work.settled[:count], work.parents


def shortest_path(graph: Links, source: int, target: int) -> Array:
    """The nodes of a shortest path, both ends included."""
    parents = distances_from(graph, np.array([target]))[2]
    path = [source]
    while path[-1] != target:
        path.append(int(parents[path[-1]]))
    return np.array(path)


def nearest_sources(graph: Links, sources: Array, tie: float) -> tuple[Array, Array]:
    """The position of each node's nearest source, and its distance. Within `tie`, the first source wins."""
    owners, work = np.zeros(graph.size, dtype=np.int64), Workspace.of(graph.size)
    labels, held = np.full((2, graph.size), np.inf)
    for position, source in enumerate(sources.astype(np.uint32).reshape(-1, 1)):
        lowered = work.settled[: search(graph, source, np.zeros(1), labels, work)]
        won = lowered[labels[lowered] * (1 + tie) < held[lowered]]
        owners[won], held[won] = position, labels[won]
    return owners, labels
