"""The lattice Z^d with random edge times, explored a box at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mmspace._runtime.compile import formula, helper, kernel
from mmspace._runtime.settings import reserve
from mmspace._runtime.threads import parallel_map, spans
from mmspace._runtime.types import Array
from mmspace.paths.graph import Links, undirected

_PIECE = 2**15
"""The sites whose edges are drawn in one piece of work."""
_BUCKETS_A_STEP = 6
"""The buckets of a search that span the time of a typical step."""
_FIRST_SITES = 4096
"""About the number of sites in the first cube that is searched for a ball."""


@formula
def _mix(z: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    z += np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def _uniforms(seed: np.uint64, low: Array, side: int, first: int, out: Array) -> None:
    """A number in (0, 1) for each edge leaving sites ``first, first + 1, ...`` of a cube upwards.

    It is a function of the seed, the site and the axis alone. Saved spaces rely on this never changing.
    """
    dim, i = len(low), 0
    while i < len(out):
        rest, along = divmod(first + i, side)
        line = _mix(seed)
        for k in range(dim - 2, -1, -1):
            rest, digit = divmod(rest, side)
            line = _mix(line ^ np.uint64(low[k] + digit))
        for step in range(min(side - along, len(out) - i)):
            site = _mix(line ^ np.uint64(low[dim - 1] + along + step))
            for k in range(dim):
                out[i, k] = ((_mix(site + np.uint64(k)) >> np.uint64(12)) + 0.5) * 2.0**-52
            i += 1


@kernel
def _grow(times: Array, side: int, width: float, labels: Array) -> None:
    """Lower `labels` to the times from the cube's centre, wherever those are less.

    On a lattice, times are of one order and neighbours need no list. So sites wait in first-in first-out
    buckets of the given width, at a third of a heap's cost, and one that is reached sooner is visited again.
    """
    n, dim = times.shape
    strides = side ** np.arange(dim - 1, -1, -1)
    last = 32 * side * dim
    # Entries up to `last` head the buckets, and entry 0 doubles as the end of every list.
    following = np.zeros(2 * last, dtype=np.int64)
    sites = np.empty(2 * last, dtype=np.int64)
    keys = np.empty(2 * last)
    tails, free, used = np.arange(last + 1), 0, last + 2
    # The centre is the one entry of the first bucket.
    following[1], tails[1] = last + 1, last + 1
    sites[last + 1], keys[last + 1] = n // 2, 0.0
    labels[n // 2] = 0.0
    bucket = 1
    while bucket <= last:
        following, sites, keys = _doubled(following), _doubled(sites), _doubled(keys)
        bucket, free, used = _drain(
            times, strides, 1 / width, labels, following, sites, keys, tails, bucket, free, used
        )


@kernel
def _doubled(array: Array) -> Array:
    return np.concatenate((array, array))


@helper
def _drain(
    times: Array,
    strides: Array,
    rate: float,
    labels: Array,
    following: Array,
    sites: Array,
    keys: Array,
    tails: Array,
    bucket: int,
    free: int,
    used: int,
) -> tuple[int, int, int]:
    """Empty the buckets in order, until they end or the pool of entries runs low."""
    last = len(tails) - 1
    while bucket <= last and used + 2 * len(strides) <= len(sites):
        entry = following[bucket]
        if entry == 0:
            bucket += 1
            continue
        u, time = sites[entry], keys[entry]
        following[bucket], following[entry], free = following[entry], free, entry
        if tails[bucket] == entry:
            tails[bucket] = bucket
        for k in range(2 * len(strides) if time == labels[u] else 0):
            v = u - strides[k >> 1] if k & 1 else u + strides[k >> 1]
            if v < 0 or v >= len(labels):
                continue
            through = time + times[np.uint64(min(u, v)), k >> 1]
            if through < labels[np.uint64(v)]:
                labels[v] = through
                target = int(min(1 + through * rate, last))
                entry, free, used = (free, following[free], used) if free else (used, 0, used + 1)
                sites[entry], keys[entry], following[entry] = v, through, 0
                following[tails[target]], tails[target] = entry, entry
    return bucket, free, used


class Ball(NamedTuple):
    """A search from the centre of the cube with the given `reach`. Nodes are its sites in row-major order."""

    centre: Array
    reach: int
    edges: Array
    """The time from each site to the next along each axis; infinite where that would leave the cube."""
    times: Array
    """The time from the centre to each site, capped at the search's limit."""

    @property
    def cube(self) -> Array:
        return self.times.reshape((2 * self.reach + 1,) * len(self.centre))

    @property
    def escape(self) -> float:
        """The time to the cube's surface. Times below it are those of the whole lattice."""
        return min(float(self.cube.take([0, -1], axis).min()) for axis in range(len(self.centre)))

    def nodes(self, sites: Array) -> Array:
        return np.ravel_multi_index(tuple((sites - self.centre + self.reach).T), self.cube.shape)

    def sites(self, nodes: Array) -> Array:
        sites, side = np.empty((len(nodes), len(self.centre))), 2 * self.reach + 1
        for k in reversed(range(len(self.centre))):
            above = nodes // side
            sites[:, k] = nodes - above * side + (self.centre[k] - self.reach)
            nodes = above
        return sites

    def graph(self, inside: Array) -> Links:
        """The lattice on the nodes where `inside` is true, none of which is on the cube's surface."""
        nodes, names = np.flatnonzero(inside), np.cumsum(inside, dtype=np.uint32) - np.uint32(1)
        above = nodes[:, None] + (2 * self.reach + 1) ** np.arange(len(self.centre))[::-1]
        kept = inside[above]
        return undirected(len(nodes), np.nonzero(kept)[0], names[above[kept]], self.edges[nodes][kept])


@dataclass(frozen=True)
class Environment:
    """Edge times ``quantile(u)``, for uniform numbers u that depend on the seed and the edge alone."""

    quantile: Callable[[Array], Array]
    seed: int
    pace: float
    """The order of the time that a geodesic takes for a step."""

    def search(self, centre: Array, reach: int, limit: float = np.inf) -> Ball:
        dim, side = len(centre), 2 * reach + 1
        n = side**dim
        reserve(n * (8 * dim + 24), f"Exploring {side}^{dim} sites of the lattice")
        times, pieces = np.empty((n, dim)), spans(n, _PIECE)

        def draw(rows: slice) -> None:
            _uniforms(np.uint64(self.seed), centre - reach, side, rows.start, times[rows])
            times[rows] = self.quantile(times[rows])

        parallel_map(draw, pieces)
        for k in range(dim):
            times.reshape(side**k, side, -1, dim)[:, -1, :, k] = np.inf
        labels = np.full(n, limit)
        _grow(times, side, self.pace / _BUCKETS_A_STEP, labels)
        return Ball(centre, reach, times, labels)

    def ball(self, centre: Array, limit: float) -> Ball:
        """A search whose cube holds every site nearer than `limit`."""
        found = self.search(centre, max(2, int(_FIRST_SITES ** (1 / len(centre))) // 2), limit)
        while (escape := found.escape) < limit:
            # The ball grows linearly in time. Creep up on a far limit, so that the last guess is a good one.
            guess = found.reach * limit / escape if escape else 2 * found.reach
            if found.reach > 16:
                reserve(min(guess, 1e30) ** len(centre) * 32, f"Exploring the lattice up to time {limit:g}")
            close = guess < 6 * found.reach
            reach = guess * (1.03 + 0.6 / found.reach**0.5) if close else min(guess / 4, 8 * found.reach)
            found = self.search(centre, math.ceil(reach), limit)
        return found

    def upper_times(self, centre: Array, sites: Array) -> Array:
        """Times from `centre` within the least cube around the sites, which bound those of the lattice."""
        found = self.search(centre, int(np.abs(sites - centre).max()) + 1)
        return found.times[found.nodes(sites)]
