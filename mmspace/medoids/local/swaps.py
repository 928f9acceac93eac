"""The compiled swap step of FasterPAM for k-medoids, written once over two questions that a *scan* answers.

Each point keeps its two nearest centres. Only the points nearer to a candidate than to their second centre
bear on the candidate's *price*, the change in cost from swapping it in. They give that for every centre at once.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.types import TIE, Array
from mmspace.paths.dijkstra import Workspace, search
from mmspace.paths.graph import Links

PRICE, IMPROVE, FORCE = -1, -2, -3
"""What to do with a candidate. A mode of 0 or more puts it in that place among the centres."""

HUGE = 1e280
"""The cap on a cost per unit of mass. A point with no centre pays it."""


class Assignment(NamedTuple):
    """A point's cost is ``weight * (scale * distance) ** exponent``. Row 0 is for the nearest centre."""

    weights: Array
    scale: float
    exponent: float
    centers: Array
    owners: Array
    distances: Array
    costs: Array
    losses: Array
    """What removing each centre would cost."""
    sizes: Array
    """The number of points with mass in each cluster."""
    total: Array
    """The whole cost, as an array of one entry that kernels can write to."""


class TableScan(NamedTuple):
    """The distances from point c are ``table[rows[c]]``."""

    table: Array
    rows: Array


class GraphScan(NamedTuple):
    """Between calls, `labels` equal the distances to the second centres."""

    graph: Links
    labels: Array
    work: Workspace


def _closer(scan: Any, a: Assignment, c: int, found: Array, lengths: Array) -> int:
    """List the points nearer to `c` than to their second centre, with their distances. Return how many."""
    return (_closer_in_table if isinstance(scan, TableScan) else _closer_in_graph)(scan, a, c, found, lengths)


def _find_seconds(scan: Any, a: Assignment, lacking: Array, lengths: Array) -> None:
    """Find the second centre of the points that lost theirs."""
    (_seconds_in_table if isinstance(scan, TableScan) else _seconds_in_graph)(scan, a, lacking, lengths)


def _closer_in_table(scan: Any, a: Assignment, c: int, found: Array, lengths: Array) -> int:
    row, bounds, count = scan.table[scan.rows[c]], a.distances[1], np.uint64(0)
    for j in range(len(row)):
        found[count] = j
        count += np.uint64(row[j] < bounds[j])
    for k in range(count):
        lengths[k] = row[found[k]]
    return np.int64(count)  # type: ignore[return-value]


def _closer_in_graph(scan: Any, a: Assignment, c: int, found: Array, lengths: Array) -> int:
    found[0], lengths[0] = c, 0.0
    count = search(scan.graph, found[:1], lengths[:1], scan.labels, scan.work)
    for k in range(count):
        j = scan.work.settled[k]
        found[k], lengths[k], scan.labels[j] = j, scan.labels[j], a.distances[1, j]
    return count


def _seconds_in_table(scan: Any, a: Assignment, lacking: Array, lengths: Array) -> None:
    for m in range(len(a.centers)):
        row = scan.table[scan.rows[a.centers[m]]]
        for j in lacking:
            if row[j] < a.distances[1, j] and a.owners[0, j] != m:
                a.distances[1, j], a.owners[1, j] = row[j], m


def _seconds_in_graph(scan: Any, a: Assignment, lacking: Array, lengths: Array) -> None:
    # A path from a second centre enters the point's cell for the last time from a node of another cell. So
    # these distances are those of one search, from the cells' borders and from the points that kept theirs.
    graph, work = scan.graph, scan.work
    for k in range(len(lacking)):
        v, lengths[k] = lacking[k], np.inf
        for e in range(graph.starts[v], graph.starts[v + 1]):
            u = graph.targets[e]
            rank = int(a.owners[0, u] == a.owners[0, v])
            if a.distances[rank, u] + graph.lengths[e] < lengths[k]:
                lengths[k], a.owners[1, v] = a.distances[rank, u] + graph.lengths[e], a.owners[rank, u]
    for j in range(len(scan.labels)):
        scan.labels[j] = a.distances[1, j]
    for v in work.settled[: search(graph, lacking, lengths, scan.labels, work)]:
        u, a.distances[1, v] = work.parents[v], scan.labels[v]
        a.owners[1, v] = a.owners[int(a.owners[0, u] == a.owners[0, v]), u]


_OPTIONS = {"error_model": "numpy", "_nrt": False}


@overload(_closer, jit_options=_OPTIONS)
def _choose_closer(scan: Any, a: Assignment, c: int, found: Array, lengths: Array) -> Any:
    return _closer_in_table if scan.instance_class is TableScan else _closer_in_graph


@overload(_find_seconds, jit_options=_OPTIONS)
def _choose_seconds(scan: Any, a: Assignment, lacking: Array, lengths: Array) -> Any:
    return _seconds_in_table if scan.instance_class is TableScan else _seconds_in_graph


@formula
def unit_cost(distance: float, scale: float, exponent: float) -> float:
    x = distance * scale
    return min(np.sqrt(np.sqrt(x)) if exponent == 0.25 else power(x, exponent), HUGE)


@helper
def _price(a: Assignment, found: Array, lengths: Array, sums: Array) -> tuple[float, int]:
    """The least change in cost from exchanging the candidate with a centre, and that centre."""
    owners, first, second, saving = a.owners[0], a.costs[0], a.costs[1], 0.0
    sums[:] = 0
    for k in range(len(found)):
        j = found[k]
        m, change = owners[j], a.weights[j] * unit_cost(lengths[k], a.scale, a.exponent) - first[j]
        saving += min(change, 0.0)
        sums[m, 0] += max(change, 0.0)
        sums[m, 1] += second[j] - first[j]
        sums[m, 2] += a.weights[j] > 0
    best, place = np.inf, 0
    for m in range(len(a.centers)):
        # The loss of a far cluster can dwarf the whole cost, so it must cancel exactly when it should.
        stranded = 0.0 if sums[m, 2] == a.sizes[m] else a.losses[m] * (1 + TIE) - sums[m, 1]
        if sums[m, 0] + stranded < best:
            best, place = sums[m, 0] + stranded, m
    return saving + best, place


@helper
def _put(scan: Any, a: Assignment, m: int, c: int, found: Array, lengths: Array, count: int) -> None:
    """Make `c` the centre in place m, given the points that `_closer` listed."""
    owners, distances, replacing = a.owners, a.distances, a.centers[m] >= 0
    a.centers[m] = c
    for j in range(len(a.weights) if replacing else 0):
        if owners[0, j] == m:
            owners[0, j], distances[0, j], a.costs[0, j] = owners[1, j], distances[1, j], a.costs[1, j]
            distances[1, j] = np.inf
        elif owners[1, j] == m:
            distances[1, j] = np.inf
    for k in range(count):
        j, rank = found[k], 1
        if lengths[k] < distances[0, j]:
            owners[1, j], distances[1, j], a.costs[1, j] = owners[0, j], distances[0, j], a.costs[0, j]
            rank = 0
        owners[rank, j], distances[rank, j] = m, lengths[k]
        a.costs[rank, j] = a.weights[j] * unit_cost(lengths[k], a.scale, a.exponent)
    lacking = 0
    for j in range(len(a.weights) if replacing else 0):
        if distances[1, j] == np.inf:
            found[lacking] = j
            lacking += 1
    _find_seconds(scan, a, found[:lacking], lengths[:lacking])
    for j in found[:lacking]:
        a.costs[1, j] = a.weights[j] * unit_cost(distances[1, j], a.scale, a.exponent)
    a.losses[:], a.sizes[:], total = 0, 0, 0.0
    for j in range(len(a.weights)):
        a.losses[owners[0, j]] += a.costs[1, j] - a.costs[0, j]
        a.sizes[owners[0, j]] += a.weights[j] > 0
        total += a.costs[0, j]
    a.total[0] = total


@kernel
def visit(scan: Any, a: Assignment, candidates: Array, mode: int) -> Array:
    """Take the candidates in turn, and return each one's price.

    `PRICE` changes nothing, `IMPROVE` makes each swap that gains, and `FORCE` the best swap, gain or not.
    """
    found, lengths = np.empty(len(a.weights) + 1, dtype=np.uint32), np.empty(len(a.weights))
    sums, prices = np.empty((len(a.centers), 4)), np.zeros(len(candidates))
    for k, c in enumerate(candidates):
        if mode < 0 and a.centers[a.owners[0, c]] == c:
            continue
        count, place = _closer(scan, a, c, found, lengths), mode
        if mode < 0:
            prices[k], place = _price(a, found[:count], lengths[:count], sums)
        if mode >= 0 or mode == FORCE or (mode == IMPROVE and prices[k] < -TIE * a.total[0]):
            _put(scan, a, place, c, found, lengths, count)
    return prices


def unassigned(weights: Array, scale: float, exponent: float, k: int) -> Assignment:
    n = len(weights)
    owners, distances = np.zeros((2, n), dtype=np.uint32), np.full((2, n), np.inf)
    costs = np.tile(HUGE * weights, (2, 1))
    return Assignment(
        weights,
        scale,
        exponent,
        np.full(k, -1),
        owners,
        distances,
        costs,
        np.zeros(k),
        np.zeros(k),
        np.full(1, np.inf),
    )
