"""The GMMD objective and its gradients, for users' own models."""

from dataclasses import dataclass, field
from typing import Any

from mmspace._runtime.device import on_device, on_their_gpu, place, uses_cuda
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.objective.terms import Tables, Terms
from mmspace.matching.solve import build_objective
from mmspace.space import in_order


@dataclass(frozen=True, eq=False)
class Loss:
    """The exact objective of given images, with its gradients in them.

    Attributes
    ----------
    value, terms, penalty
        As in `Matching`.
    grad_fx, grad_gy
        The gradients of `value`, one row a point. At a corner of the objective they are subgradients.
    """

    value: float
    terms: Terms
    penalty: tuple[float, float]
    grad_fx: Array = field(repr=False)
    grad_gy: Array = field(repr=False)


@on_their_gpu
def gmmd_loss(
    x: Any,
    y: Any,
    fx: Any,
    gy: Any,
    *,
    penalty: float | tuple[float, float] | None = None,
    kernel: Any = None,
    objective: Tables | None = None,
    device: str | None = None,
) -> Loss:
    """The objective of `gmmd` for the images ``fx = f(x)`` and ``gy = g(y)``, and its gradients in them.

    Bandwidths and the default penalty are fitted to `x` and `y` alone, so they do not move with the images.
    For spaces that is done once. To hold them fixed across minibatches, pass subspaces of two `KernelInduced` spaces
    and a `penalty`.

    Parameters
    ----------
    x, y
        Bare points, taken under `KernelInduced`, or spaces with a Euclidean or kernel-induced metric.
    fx, gy
        The images: one row for each point of `x`, with the columns of `y`, and the reverse.
    penalty, kernel, objective, device
        As in `gmmd`. The gradients are the kind of array that `fx` is.

    Examples
    --------
    >>> import mmspace as mm
    >>> X, Y = mm.MetricMeasureSpace([0, 1]), mm.MetricMeasureSpace([0, 3])
    >>> loss = mm.gmmd_loss(X, Y, fx=[0, 3], gy=[0, 1])
    >>> round(loss.terms.distortion_x, 12)  # Half of the pairs are stretched by 2.
    1.0
    """
    cuda, back = uses_cuda(device, x, y, fx, gy), on_device(fx)
    with serial_blas():
        problem = build_objective(x, y, penalty, kernel, objective)
        if cuda:
            problem.check_device()
        source, target = problem.charts
        for name, chart in ("x", source), ("y", target):
            if chart.embedding:
                raise ValueError(
                    f"{name} has the metric {chart.space.metric!r}, which has no gradient. Use a Euclidean "
                    "or kernel-induced space, such as one on its coordinates()."
                )
        fx, gy = (
            in_order(name, data, chart.space) if hasattr(data, "iloc") else data
            for name, data, chart in (("fx", fx, source), ("gy", gy, target))
        )
        fx, gy = target.enter("fx", fx), source.enter("gy", gy)
        for name, images, chart in ("fx", fx, source), ("gy", gy, target):
            if len(images) != len(chart.space):
                raise ValueError(
                    f"{name} must have a row for each of {len(chart.space)} points; got {len(images)}."
                )
        parts = source.coordinates, source.space.weights, target.coordinates, target.space.weights, fx, gy
        terms, in_fx, in_gy = problem.gradients(Couples.of(*(place(part, cuda) for part in parts)))
    grad_fx = place((in_fx.T * (problem.scale / target.unit)).copy(), back)
    grad_gy = place((in_gy.T * (problem.scale / source.unit)).copy(), back)
    return Loss(terms.value, terms, problem.penalty, grad_fx, grad_gy)
