"""The Wasserstein metric over any ground space."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from scipy import sparse

from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.rows import Items, Rows, joined
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.reading.inputs import as_points, column_names, plain
from mmspace._runtime.settings import reserve, settings
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace._runtime.types import Array
from mmspace.metrics.base import Metric, Operator, measure
from mmspace.metrics.points.measures import Ground, Masses, Measure, OutsideMeasure, moved_to
from mmspace.metrics.points.readers import Reader
from mmspace.metrics.queries.sets import ambient_of, line_of, whole_matrix
from mmspace.transport.entropic import sinkhorn
from mmspace.transport.exact import Measures, batches, wasserstein_pairs
from mmspace.transport.line import line_pairs

_TABLE = 2**25
"""The entries of the ground's matrix that are held at a time."""
_MOST_ROW_ATOMS, _MOST_COLUMN_ATOMS = 2**16, 2**17
"""About the most atoms on each side of one table of ground distances."""
_ONE_BLOCK_UP_TO = 2000
"""The matrix of up to this many measures is computed as one block."""


@dataclass(frozen=True, eq=False)
class Wasserstein(Metric):
    """The p-Wasserstein distance between measures on a ground space. Pairs are computed on demand, and kept.

    A point is a row of masses, one for each point of the ground, and is divided by its sum. The rows may be a SciPy
    sparse matrix. New points may also be a list of samples of the ground, each with one row a point.

    Parameters
    ----------
    ground : MetricMeasureSpace
        The space that the measures lie on. Its own weights play no part.
    p : float, default 2
        The exponent, at least 1.
    regularization : float, default 0
        If positive, the distance is the p-th root of the debiased Sinkhorn divergence with this weight, in ground
        distances to the power p. That need not obey the triangle inequality. Unless the ground is Euclidean or
        kernel-induced, the points of a new sample then move to the nearest of the ground's.
    quantization_error : float, optional
        Set by `MetricMeasureSpace.from_samples`: the largest distance from a sample to the measure that stands for
        it. Each distance is within twice that of the one between the samples themselves.

    See Also
    --------
    wasserstein : The distance between two measures, with its coupling.
    MetricMeasureSpace.from_samples : A space of measures, from samples of points.
    wasserstein_kmeans : Barycentres of such a space.

    References
    ----------
    G. Peyré and M. Cuturi, Computational Optimal Transport (2019).

    Examples
    --------
    >>> import mmspace as mm
    >>> ground = mm.MetricMeasureSpace([0, 1, 3])
    >>> mm.MetricMeasureSpace([[1, 0, 0], [0, 1, 1]], metric=mm.Wasserstein(ground, p=1)).distances([0])
    array([[0., 2.]])
    """

    ground: Ground
    p: float = 2
    _: KW_ONLY
    regularization: float = 0
    quantization_error: float | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.ground, Ground):
            raise ValueError(f"ground must be a MetricMeasureSpace; got {type(self.ground).__name__}.")
        check_number("p", self.p, 1)
        check_number("regularization", self.regularization, 0)

    def fit(self, points: Rows) -> WassersteinOperator:
        return WassersteinOperator(points, self)

    def for_resample(self) -> None:
        return None

    def read(self, name: str, data: object) -> tuple[Reader, Rows]:
        data = plain(data)
        if sparse.issparse(data):
            reader = Masses(self.ground)
        else:
            as_points(name, data)
            reader = Masses(self.ground, shown_dense=True, columns=column_names(data))
        points = reader.read(name, data)
        if not len(points):
            raise ValueError(f"{name} has no rows; give at least one.")
        return reader, points


def packed(measures: Array, atoms: Array | None = None) -> Measures:
    """The measures in compressed rows, with `atoms` in place of their own if that is given."""
    starts = np.cumsum([0, *(len(m.masses) for m in measures)])
    atoms = np.concatenate([m.atoms for m in measures]) if atoms is None else atoms
    return Measures(starts, atoms.astype(np.int64), np.concatenate([m.masses for m in measures]))


def _compact(measures: Array) -> tuple[Array, Measures]:
    """The places that the measures occupy, and the measures on those."""
    places = joined([m.atoms for m in measures])
    if isinstance(measures[0], OutsideMeasure):
        atoms = np.arange(len(places))
    else:
        places, atoms = np.unique(places, return_inverse=True)
    return places, packed(measures, atoms)


def _runs(measures: Array, wanted: Array, most: int) -> list[Array]:
    """`wanted`, cut into runs of about `most` atoms."""
    totals = np.cumsum([len(m.masses) for m in measures[wanted]])
    return np.split(wanted, np.flatnonzero(np.diff(totals // max(most, 1))) + 1)


def in_batches(
    solve: Callable[..., Array], u: Measures, first: Array, v: Measures, second: Array, p: float
) -> Array:
    """Run `solve` on threads, a batch of pairs each. It is like `wasserstein_pairs` with the first argument bound."""

    def run(piece: slice) -> Array:
        values = solve(u, first[piece], v, second[piece], p)
        bar.update(len(values))
        return values

    n, m = int(u.sizes[first].max(initial=0)), int(v.sizes[second].max(initial=0))
    is_on_line = getattr(solve, "func", None) is line_pairs
    reserve(0 if is_on_line else 8 * n * m * settings.n_threads, f"Transport between {n} and {m} points")
    with progress_bar(len(first), "transport", None) as bar:
        return np.concatenate([[], *parallel_map(run, batches(u, first, v, second))])


def _sinkhorn_pairs(
    table: Array, epsilon: float, u: Measures, first: Array, v: Measures, second: Array, p: float
) -> Array:
    pairs = ((u.row(i), v.row(j)) for i, j in zip(first, second))
    return np.array([sinkhorn(table[np.ix_(x, y)] ** p, a, b, epsilon).value for (x, a), (y, b) in pairs])


class WassersteinOperator(Operator):
    def __init__(self, points: Items, metric: Wasserstein) -> None:
        super().__init__(points)
        self.metric, self.ground, self.p = metric, metric.ground.operator, float(metric.p)
        self.measures, self.unit = points.items, self.ground.unit
        self.epsilon = metric.regularization and float(Unit(metric.regularization) / self.unit**self.p)
        self.obeys_triangle = self.ground.obeys_triangle and not self.epsilon
        # Distances are kept negated, so that untouched zeros, which take no memory, mean unknown.
        self._kept = np.zeros((len(self),) * 2) if 32 * len(self) ** 2 <= settings.memory_budget else None
        self._own_costs: dict[bytes, float] = {}

    @shared_property
    def ground_matrix(self) -> Array:
        return np.ascontiguousarray(whole_matrix(self.ground), dtype=np.float64)

    @shared_property
    def _packed(self) -> Measures:
        return packed(self.measures)

    def _solver(self, table: Array) -> Callable[..., Array]:
        table = np.ascontiguousarray(table, dtype=np.float64)
        if self.epsilon:
            return functools.partial(_sinkhorn_pairs, table, self.epsilon)
        return functools.partial(wasserstein_pairs, table)

    def _tiles(self, u: Array, first: Array, v: Array, second: Array) -> Iterator[tuple[Array, Array, Array]]:
        """Groups of pairs whose ground distances fit in one table: their positions, rows and columns."""
        for cols in _runs(v, np.unique(second), _MOST_COLUMN_ATOMS):
            within = np.flatnonzero(np.isin(second, cols))
            width = sum(len(m.masses) for m in v[cols])
            for rows in _runs(u, np.unique(first[within]), min(_TABLE // width, _MOST_ROW_ATOMS)):
                pairs = within[np.isin(first[within], rows)]
                yield pairs, rows, np.unique(second[pairs])

    def _costs(self, u: Array, first: Array, v: Array, second: Array) -> Array:
        inside = not isinstance(u[0], OutsideMeasure)
        positions = None if self.epsilon or not inside else line_of(self.ground)
        if positions is not None or (inside and len(self.ground) ** 2 <= _TABLE):
            U, V = (self._packed if w is self.measures else packed(w) for w in (u, v))
            if positions is None:
                return in_batches(self._solver(self.ground_matrix), U, first, V, second, self.p)
            solve = functools.partial(line_pairs, positions)
            return in_batches(solve, U.along(positions), first, V.along(positions), second, self.p)
        out = np.empty(len(first))
        for pairs, rows, cols in self._tiles(u, first, v, second):
            (x, U), (y, V) = _compact(u[rows]), _compact(v[cols])
            i, j = np.searchsorted(rows, first[pairs]), np.searchsorted(cols, second[pairs])
            reserve(8 * len(x) * len(y), f"The ground distances between {len(x)} and {len(y)} points")
            out[pairs] = in_batches(self._solver(measure(self.ground, x, y)), U, i, V, j, self.p)
        return out

    def _own_cost(self, m: Measure) -> float:
        if m.key not in self._own_costs:
            form = ambient_of(self.ground) if isinstance(m, OutsideMeasure) else None
            table = self.ground.matrix_of(m.atoms) if form is None else form.among(m.atoms)
            self._own_costs[m.key] = sinkhorn(table**self.p, m.masses, m.masses, self.epsilon).value
        return self._own_costs[m.key]

    def between(self, u: Array, first: Array, v: Array, second: Array) -> Array:
        """The distances from ``u[first]`` to ``v[second]``, pair by pair."""
        with serial_blas():
            values = self._costs(u, first, v, second)
            if not self.epsilon:
                return values
            own = np.array([self._own_cost(a) + self._own_cost(b) for a, b in zip(u[first], v[second])])
        differ = [a.key != b.key for a, b in zip(u[first], v[second])]
        return np.maximum(values - own / 2, 0) ** (1 / self.p) * differ

    def all_between(self, u: Array, v: Array) -> Array:
        first, second = np.indices((len(u), len(v))).reshape(2, -1)
        return self.between(u, first, v, second).reshape(len(u), len(v))

    def block(self, rows: Array, cols: Array) -> Array:
        low, high = np.minimum.outer(rows, cols), np.maximum.outer(rows, cols)
        known = np.zeros(low.shape) if self._kept is None else self._kept[low, high]
        missing = ~np.signbit(known) & (low != high)
        if missing.any():
            pairs, where = np.unique(low[missing] * len(self) + high[missing], return_inverse=True)
            first, second = np.divmod(pairs, len(self))
            values = -np.abs(self.between(self.measures, first, self.measures, second))
            known[missing] = values[where]
            if self._kept is not None:
                self._kept[first, second] = values
        return np.abs(known)

    def matrix_of(self, kept: Array) -> Array:
        return self.block(kept, kept) if len(kept) <= _ONE_BLOCK_UP_TO else super().matrix_of(kept)

    def block_to(self, new_points: Items, cols: Array) -> Array:
        new = new_points.items
        if self.epsilon and isinstance(new[0], OutsideMeasure) and ambient_of(self.ground) is None:
            # Debiasing needs the distances within each sample, which this ground knows for its own points alone.
            new = moved_to(self.ground, [m.atoms for m in new]).items
        return self.all_between(new, self.measures[cols])
