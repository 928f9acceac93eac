"""Exact measurements of given index maps, in O(n + m) memory."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from mmspace._runtime.gpu.device import on_their_gpu, uses_cuda
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.reading.checks import check_number
from mmspace._runtime.threads import parallel_map, serial_blas, spans
from mmspace._runtime.types import Array
from mmspace.gromov.costs import Block, flipped, graph_of, mismatch
from mmspace.metrics.operators.device import DeviceBlocks
from mmspace.metrics.queries.sets import paired, strips
from mmspace.space import MetricMeasureSpace, Selection, SpaceLike, as_index_map, as_space
from mmspace.transport.exact import Plan

type IndexMap = Selection | Mapping[Any, Hashable]
"""A point of one space for each point of another, by position or by label."""


def _blocks(X: MetricMeasureSpace, unit: Unit, cuda: bool) -> Block:
    ratio, block = X.operator.unit / unit, DeviceBlocks(X.operator) if cuda else X.operator.block
    return lambda rows, cols: ratio.convert(block(rows, cols).astype(np.float64, copy=False))


@on_their_gpu
def distortion(
    X: SpaceLike,
    Y: SpaceLike,
    f: IndexMap,
    g: IndexMap | None = None,
    p: float = 1,
    *,
    device: str | None = None,
) -> float:
    """How much index maps change distances.

    For f alone this is Delta_X(f), the p-mean of ``|d(x, x') - d(f x, f x')|``. With g it is the sum of that,
    of Delta_Y(g), and of Delta_XY, the p-mean of ``|d(x, g y) - d(f x, y)|``. With ``p=math.inf`` each mean is the
    largest value, massless points included.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    f : array-like of shape (n,), or mapping
        Point i of X goes to the point ``f[i]`` of Y. A mapping goes from labels to labels.
    g : array-like of shape (m,), or mapping, optional
        A map from Y to X, likewise.
    p : float, default 1
        The exponent: at least 1, or ``math.inf``.
    device : {"cpu", "cuda"}, optional
        Where to compute. By default it is where the points came from.

    Returns
    -------
    float
        Delta_X, or the sum of the three terms. Each is rooted, so it is a length.

    See Also
    --------
    check_isometry : The worst pair of a map, and how well it covers its target.
    bgm : The least sum over maps that preserve the measures.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.distortion([0, 1], [0, 3], f=[0, 1]), mm.distortion([0, 1], [0, 3], f=[0, 1], g=[0, 1])
    (1.0, 3.0)
    """
    X, Y = as_space("X", X), as_space("Y", Y)
    cuda = uses_cuda(device, X, Y)
    p = p if isinstance(p, float) and p == np.inf else check_number("p", p, 1)

    def pairs(name: str, h: IndexMap, source: MetricMeasureSpace, target: MetricMeasureSpace) -> Plan:
        plan = graph_of(as_index_map(name, h, source, target), source.weights)
        return plan if p == np.inf else Plan(*(part[plan.masses > 0] for part in plan))

    forward = pairs("f", f, X, Y)
    terms = [(forward, forward)]
    if g is not None:
        backward = flipped(pairs("g", g, Y, X))
        terms += [(backward, backward), (forward, backward)]
    unit = max(X.operator.unit, Y.operator.unit, key=lambda unit: unit.log2)
    with serial_blas():
        return unit.number(
            sum(mismatch(_blocks(X, unit, cuda), _blocks(Y, unit, cuda), *term, p, cuda) for term in terms)
        )


def _mean_step(X: MetricMeasureSpace, h: Array) -> float:
    moved = np.flatnonzero((h != X.operator.indices) & (X.weights > 0))
    return X.operator.unit.number(float(X.weights[moved] @ paired(X.operator, moved, h[moved])))


def cycle_loss(X: SpaceLike, Y: SpaceLike, f: IndexMap, g: IndexMap) -> float:
    """The mean of ``d(x, g f x)`` plus the mean of ``d(y, f g y)``, for index maps.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    f : array-like of shape (n,), or mapping
        Point i of X goes to the point ``f[i]`` of Y. A mapping goes from labels to labels.
    g : array-like of shape (m,), or mapping
        A map from Y to X, likewise.

    Returns
    -------
    float
        The sum of the two means, each under its space's weights. It is 0 if the maps undo each other.

    See Also
    --------
    distortion : How much the maps change distances.
    Matching.cycle_error : How far learned maps are from undoing each other.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021, equation 6.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.cycle_loss([0, 1], [0, 3], f=[0, 1], g=[0, 0])
    2.0
    """
    X, Y = as_space("X", X), as_space("Y", Y)
    f, g = as_index_map("f", f, X, Y), as_index_map("g", g, Y, X)
    return _mean_step(X, g[f]) + _mean_step(Y, f[g])


def lipschitz_constant(X: SpaceLike, Y: SpaceLike, f: IndexMap) -> float:
    """The largest ``d(f x, f x') / d(x, x')`` of an index map; infinite if it parts two copies of a point.

    Parameters
    ----------
    X, Y : SpaceLike
        Spaces of n and m points, graphs, meshes, or bare points under the Euclidean metric.
    f : array-like of shape (n,), or mapping
        Point i of X goes to the point ``f[i]`` of Y. A mapping goes from labels to labels.

    Returns
    -------
    float
        The constant, over all pairs of points, massless ones included. It is 0 for a constant map.

    See Also
    --------
    distortion : The change of distances as a difference, in place of a ratio.

    Examples
    --------
    >>> import mmspace as mm
    >>> mm.lipschitz_constant([0, 1, 3], [0, 3, 4], f=[0, 1, 2])
    3.0
    """
    X, Y = as_space("X", X), as_space("Y", Y)
    f = as_index_map("f", f, X, Y)
    x, y = X.operator, Y.operator

    def strip(rows: slice) -> float:
        before, after = x.block(x.indices[rows], x.indices[rows.start :]), y.block(f[rows], f[rows.start :])
        with np.errstate(divide="ignore"):
            return float(np.divide(after, before, out=after, where=after > 0).max())

    return (y.unit / x.unit).number(max(parallel_map(strip, spans(len(X), strips(len(X), len(X))))))
