"""The GMMD objective and its gradients, for users' own models."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array
from mmspace.matching.geometry import Couples
from mmspace.matching.objective import Tables, Terms
from mmspace.matching.solve import build_objective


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


def gmmd_loss(
    x: Any,
    y: Any,
    fx: Any,
    gy: Any,
    *,
    penalty: float | tuple[float, float] | None = None,
    kernel: Any = None,
    objective: Tables | None = None,
) -> Loss:
    """The objective of `gmmd` for the images ``fx = f(x)`` and ``gy = g(y)``, and its gradients in them.

    Bandwidths and the default penalty are fitted to `x` and `y` alone, so they do not move with the images.
    To hold them fixed across minibatches, pass subspaces of two `KernelInduced` spaces and a `penalty`.

    Parameters
    ----------
    x, y
        Bare points, taken under `KernelInduced`, or spaces with a Euclidean or kernel-induced metric.
    fx, gy
        The images: one row for each point of `x`, with the columns of `y`, and the reverse.
    penalty, kernel, objective
        As in `gmmd`.

    Examples
    --------
    >>> import mmspace as mm
    >>> X, Y = mm.MetricMeasureSpace([0, 1]), mm.MetricMeasureSpace([0, 3])
    >>> loss = mm.gmmd_loss(X, Y, fx=[0, 3], gy=[0, 1])
    >>> round(loss.terms.distortion_x, 12)  # Half of the pairs are stretched by 2.
    1.0
    """
    with serial_blas():
        problem = build_objective(x, y, penalty, kernel, objective)
        source, target = problem.charts
        for name, chart in ("x", source), ("y", target):
            if chart.embedding:
                raise ValueError(
                    f"{name} has the metric {chart.space.metric!r}, which has no gradient. Use a Euclidean "
                    "or kernel-induced space, such as one on its coordinates()."
                )
        fx, gy = target.enter("fx", fx), source.enter("gy", gy)
        for name, images, chart in ("fx", fx, source), ("gy", gy, target):
            if len(images) != len(chart.space):
                raise ValueError(
                    f"{name} must have a row for each of {len(chart.space)} points; got {len(images)}."
                )
        couples = Couples.of(
            source.coordinates, source.space.weights, target.coordinates, target.space.weights, fx, gy
        )
        terms, in_fx, in_gy = problem.gradients(couples)
    grad_fx = np.ascontiguousarray(in_fx.T * (problem.scale / target.unit))
    grad_gy = np.ascontiguousarray(in_gy.T * (problem.scale / source.unit))
    return Loss(terms.value, terms, problem.penalty, grad_fx, grad_gy)
