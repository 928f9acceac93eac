"""From what a user passes as a metric to a fitted operator."""

from collections.abc import Callable
from typing import Any

from mmspace._runtime.numerics.rows import Rows
from mmspace.kernels.base import Kernel
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.pairwise import Pairwise, standard_name
from mmspace.metrics.points.readers import Reader

type MetricLike = Metric | str | Callable[[Any, Any], float]


def as_metric(name: str, metric: MetricLike | None) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric is None or (isinstance(metric, str) and standard_name(metric) == "euclidean"):
        return Euclidean()
    if isinstance(metric, Kernel):
        raise ValueError(f"{name} is the kernel {metric!r}; pass mm.KernelInduced({metric!r}).")
    if isinstance(metric, str) and metric == "precomputed":
        raise ValueError(f"{name} cannot be 'precomputed'; use MetricMeasureSpace.from_matrix.")
    if isinstance(metric, str) or (callable(metric) and not isinstance(metric, type)):
        return Pairwise(standard_name(metric) if isinstance(metric, str) else metric)
    raise ValueError(
        f"{name} must be a Metric, such as mm.Euclidean(), a SciPy metric name, or a function of two "
        f"points; got {metric!r}."
    )


def fit_metric(metric: Metric, points: Rows) -> Operator:
    operator = metric.fit(points)
    if not isinstance(operator, Operator):
        raise ValueError(f"{type(metric).__name__}.fit must return an mm.Operator; got {operator!r}.")
    return operator


class Learned(Metric):
    """A metric that is learned from the distances of a `base` metric, and so reads points as the base does."""

    base: MetricLike | None

    def read(self, name: str, data: Any) -> tuple[Reader, Rows]:
        return as_metric("base", self.base).read(name, data)

    def for_resample(self) -> Metric | None:
        return self if as_metric("base", self.base).for_resample() else None
