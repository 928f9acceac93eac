"""The GMMD objective and its gradients, for users' own models."""

from dataclasses import dataclass, field
from typing import Any

from mmspace._runtime.gpu.device import on_device, on_their_gpu, place, uses_cuda
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ArrayLike
from mmspace.matching.chart import Chart
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.objective.terms import Objective, Tables, Terms
from mmspace.matching.options import Kernels, Penalty
from mmspace.matching.solve import build_objective
from mmspace.space import SpaceLike, in_order


@dataclass(frozen=True, eq=False)
class Loss:
    """The objective of given images, with its gradients in them.

    Attributes
    ----------
    value : float
        The objective, on all pairs of points.
    terms : Terms
        Its parts.
    penalty : tuple of two floats
        The weights of the MMDs in X and in Y.
    grad_fx, grad_gy : ndarray of shapes (n, e) and (m, d)
        The gradients of `value` in the images. At a corner of the objective they are subgradients.

    See Also
    --------
    gmmd_loss : What returns it.

    Examples
    --------
    >>> import mmspace as mm
    >>> loss = mm.gmmd_loss([0, 1, 3], [[0, 0], [1, 1]], fx=[[0, 0], [0, 1], [1, 1]], gy=[0, 2])
    >>> loss.grad_fx.shape, loss.grad_gy.shape
    ((3, 2), (2, 1))
    """

    value: float
    terms: Terms
    penalty: tuple[float, float]
    grad_fx: Array = field(repr=False)
    grad_gy: Array = field(repr=False)


@on_their_gpu
def gmmd_loss(
    x: SpaceLike,
    y: SpaceLike,
    fx: ArrayLike,
    gy: ArrayLike,
    *,
    penalty: Penalty = None,
    kernel: Kernels = None,
    objective: Tables | None = None,
    device: str | None = None,
) -> Loss:
    """The objective of `gmmd` for the images ``fx = f(x)`` and ``gy = g(y)``, and its gradients in them.

    Bandwidths and the default penalty are fitted to `x` and `y` alone, so they do not move with the images.
    For spaces that is done once. To hold them fixed across minibatches, pass subspaces of two `KernelInduced` spaces
    and a `penalty`, or use `mmspace.torch.GMMDLoss`.

    Parameters
    ----------
    x, y : array_like of shapes (n, d) and (m, e), or MetricMeasureSpace
        Bare points, taken under `KernelInduced`, or spaces with a Euclidean or kernel-induced metric.
    fx : array_like of shape (n, e)
        The images of `x`.
    gy : array_like of shape (m, d)
        The images of `y`.
    penalty : float or pair of floats, optional
        The weight of the MMDs. The default is the average of the two spaces' mean distances.
    kernel : Kernel, callable, or a pair of them, optional
        The MMDs' kernel, as in `gmmd`.
    objective : Tables, optional
        The objective of the paper's tables, in place of its Definition 10.
    device : {"cpu", "cuda"}, optional
        Where to compute. By default it is where the arrays are.

    Returns
    -------
    Loss
        The value, its terms and its gradients. These are on the GPU if `fx` is a CuPy array, and are otherwise
        NumPy's, even for tensors.

    See Also
    --------
    mmspace.torch.GMMDLoss : The same with autograd.
    gmmd : Trains the library's own maps on this objective.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021, Definition 10.

    Examples
    --------
    >>> import mmspace as mm
    >>> X, Y = mm.MetricMeasureSpace([0, 1]), mm.MetricMeasureSpace([0, 3])
    >>> loss = mm.gmmd_loss(X, Y, fx=[0, 3], gy=[0, 1])
    >>> round(loss.terms.distortion_x, 12)  # Half of the pairs are stretched by 2.
    1.0
    """
    cuda = uses_cuda(device, x, y, fx, gy)
    with serial_blas():
        fitted = build_objective(x, y, penalty, kernel, objective, names="xy")
        fitted.check_differentiable("xy")
        if cuda:
            fitted.check_device()
        in_x, in_y = fitted.charts
        measures = in_x.coordinates, in_x.space.weights, in_y.coordinates, in_y.space.weights
        images = _images("fx", fx, in_x, in_y), _images("gy", gy, in_y, in_x)
        couples = Couples.of(*(place(part, cuda) for part in (*measures, *images)))
        terms, grad_fx, grad_gy = image_gradients(fitted, couples)
    return Loss(
        terms.value, terms, fitted.penalty, place(grad_fx, on_device(fx)), place(grad_gy, on_device(fx))
    )


def _images(name: str, data: Any, source: Chart, target: Chart) -> Array:
    """A user's images of the points of `source`, in the coordinates of `target`."""
    images = target.enter(name, in_order(name, data, source.space) if hasattr(data, "iloc") else data)
    if len(images) != len(source.space):
        raise ValueError(f"{name} must have a row for each of {len(source.space)} points; got {len(images)}.")
    return images


def image_gradients(objective: Objective, couples: Couples) -> tuple[Terms, Array, Array]:
    """The terms, and the gradients of the value in fx and in gy: one row a point, in the user's units."""
    terms, in_fx, in_gy = objective.terms_and_gradients(couples)
    in_x, in_y = objective.charts
    grad_fx = in_fx.T * (objective.scale / in_y.unit)
    grad_gy = in_gy.T * (objective.scale / in_x.unit)
    return terms, grad_fx.copy(), grad_gy.copy()
