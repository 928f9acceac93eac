"""From what a user passes as a metric to a fitted operator."""

from collections.abc import Callable
from typing import TypeAlias

from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.pairwise import Pairwise

MetricLike: TypeAlias = Metric | str | Callable[[Array, Array], float]


def as_metric(name: str, metric: MetricLike | None) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric is None or metric == "euclidean":
        return Euclidean()
    if isinstance(metric, Kernel):
        raise ValueError(f"{name} is the kernel {metric!r}; pass mm.KernelInduced({metric!r}).")
    if metric == "precomputed":
        raise ValueError(f"{name} cannot be 'precomputed'; use MetricMeasureSpace.from_matrix.")
    if isinstance(metric, str) or (callable(metric) and not isinstance(metric, type)):
        return Pairwise(metric)
    raise ValueError(
        f"{name} must be a Metric, such as mm.Euclidean(), a SciPy metric name, or a function of two "
        f"points; got {metric!r}."
    )


def fit_metric(metric: Metric, points: Array) -> Operator:
    operator = metric.fit(points)
    if not isinstance(operator, Operator):
        raise ValueError(f"{type(metric).__name__}.fit must return an mm.Operator; got {operator!r}.")
    return operator
