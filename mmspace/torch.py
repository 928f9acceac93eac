"""The GMMD objective as a PyTorch loss, for your own networks. It needs the ``torch`` extra."""

import functools
from typing import Any

import numpy as np
import torch

from mmspace._runtime.gpu.device import cupy, on_device, on_their_gpu, place
from mmspace._runtime.reading.inputs import as_weights
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ArrayLike
from mmspace.matching.loss import image_gradients
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.objective.terms import Objective, Tables, Terms
from mmspace.matching.options import Kernels, Penalty
from mmspace.matching.solve import build_objective
from mmspace.space import SpaceLike

__all__ = ["GMMDLoss"]

_NAMES = "x", "y", "fx", "gy"


class GMMDLoss(torch.nn.Module):
    """The objective of `gmmd` on a minibatch, with autograd.

    The kernels' bandwidths and the penalty are fitted once, to the data given here, so that every minibatch is
    scored on one scale. The value and its gradients come from one compiled pass over the pairs, which stores no
    n x m table. Tensors on a GPU reach it through DLPack, with no copy to the host; that needs a ``cuda`` extra.

    Parameters
    ----------
    x : array_like of shape (n, d), or MetricMeasureSpace
        The first data set, or a fair sample of it. Bare points are taken under `KernelInduced`. A space must have
        a Euclidean or kernel-induced metric.
    y : array_like of shape (m, e), or MetricMeasureSpace
        The second data set.
    penalty : float or pair of floats, optional
        The weight of the MMDs. The default is the average of the two spaces' mean distances.
    kernel : Kernel, callable, or a pair of them, optional
        The MMDs' kernel, as in `gmmd`. A function takes NumPy arrays, and runs on the CPU only.
    objective : Tables, optional
        The objective of the paper's tables, in place of its Definition 10.

    Attributes
    ----------
    terms : Terms or None
        The parts of the last value that was computed, for logging.

    See Also
    --------
    mmspace.gmmd_loss : The same for NumPy arrays.
    mmspace.Matching.to_torch : The maps of `gmmd`, to go on from.

    Notes
    -----
    The objective has local minima, and networks that start from random weights often end in one. Starting from
    ``gmmd(x, y).to_torch()``, or fitting your networks to `align` first, avoids that. There is no second derivative.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur, "Cycle Consistent Probability Divergences Across Different Spaces",
    2021, Definition 10.

    Examples
    --------
    >>> import torch
    >>> from mmspace.torch import GMMDLoss
    >>> _ = torch.manual_seed(0)
    >>> x, y = torch.rand(500, 2), torch.rand(400, 3)
    >>> f, g = torch.nn.Linear(2, 3), torch.nn.Linear(3, 2)
    >>> loss = GMMDLoss(x, y)
    >>> loss(x[:64], y[:64], f(x[:64]), g(y[:64])).backward()
    >>> f.weight.grad.shape
    torch.Size([3, 2])

    To go on from the library's maps:

    >>> import mmspace as mm
    >>> m = mm.gmmd(x[:50], y[:40], max_iter=0, rng=0)
    >>> f, g = m.to_torch()
    >>> value = GMMDLoss(m.X, m.Y)(x[:50], y[:40], f(x[:50]), g(y[:40]))
    >>> abs(value.item() - m.value) < 1e-4
    True
    """

    def __init__(
        self,
        x: SpaceLike,
        y: SpaceLike,
        *,
        penalty: Penalty = None,
        kernel: Kernels = None,
        objective: Tables | None = None,
    ) -> None:
        super().__init__()
        with serial_blas():
            self._objective = build_objective(x, y, penalty, kernel, objective, names="xy")
        self._objective.check_differentiable("xy")
        self.terms: Terms | None = None

    @property
    def penalty(self) -> tuple[float, float]:
        """The weights of the MMDs in X and in Y, relative to the distortion."""
        return self._objective.penalty

    def extra_repr(self) -> str:
        """Describe the loss for printing.

        Returns
        -------
        str
            The penalty.
        """
        return "penalty=({:.4g}, {:.4g})".format(*self.penalty)

    def forward(
        self,
        x: torch.Tensor,
        y: torch.Tensor,
        fx: torch.Tensor,
        gy: torch.Tensor,
        *,
        x_weights: ArrayLike | None = None,
        y_weights: ArrayLike | None = None,
    ) -> torch.Tensor:
        """Score two minibatches and their images.

        Parameters
        ----------
        x : Tensor of shape (n, d)
            Points of X.
        y : Tensor of shape (m, e)
            Points of Y. They are not paired with `x`, and may be more or fewer.
        fx : Tensor of shape (n, e)
            The images of `x`.
        gy : Tensor of shape (m, d)
            The images of `y`.
        x_weights, y_weights : array_like of shapes (n,) and (m,), optional
            Masses of any positive sum; uniform by default. They get no gradient.

        Returns
        -------
        Tensor of shape ()
            The objective, on the tensors' device and in their widest floating type. Types narrower than float32
            are computed in float32. Any of the four tensors may require gradients; those in `x` or `y` take a
            second pass.
        """
        tensors = _checked(self._objective, (x, y, fx, gy))
        a = as_weights("x_weights", x_weights, len(tensors[0]))
        b = as_weights("y_weights", y_weights, len(tensors[1]))
        wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in tensors]
        floating = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        dtype = functools.reduce(torch.promote_types, floating or [torch.get_default_dtype()])
        precision = np.float64 if dtype == torch.float64 else np.float32
        x, y, fx, gy = map(_as_array, tensors)
        self.terms, gradients = _evaluate(self._objective, x, y, fx, gy, a, b, precision, wanted)
        value = torch.tensor(self.terms.value, dtype=dtype, device=tensors[0].device)
        gradients = [_as_tensor(g, tensor) if w else None for g, tensor, w in zip(gradients, tensors, wanted)]
        return _WithGradients.apply(value, gradients, *tensors)


def _checked(objective: Objective, given: tuple[Any, ...]) -> list[torch.Tensor]:
    """The four tensors with one row a point, if their shapes and devices agree."""
    x_dim, y_dim = (len(chart.centre) for chart in objective.charts)
    tensors: list[torch.Tensor] = []
    for name, tensor, dim in zip(_NAMES, given, (x_dim, y_dim, y_dim, x_dim)):
        if not isinstance(tensor, torch.Tensor) or tensor.is_complex() or tensor.layout != torch.strided:
            raise ValueError(
                f"{name} must be a dense tensor of real numbers. For arrays, use mmspace.gmmd_loss."
            )
        rows = tensor[:, None] if tensor.ndim == 1 and dim == 1 else tensor
        if rows.ndim != 2 or rows.shape[1] != dim or not len(rows):
            raise ValueError(
                f"{name} must have {dim} columns and at least one row; got shape {tuple(tensor.shape)}."
            )
        if tensors and rows.device != tensors[0].device:
            raise ValueError(
                f"{name} is on {rows.device}, but x is on {tensors[0].device}. Move one of them."
            )
        tensors.append(rows)
    for name, images, points in zip(_NAMES[2:], tensors[2:], tensors):
        if len(images) != len(points):
            raise ValueError(f"{name} must have a row for each of {len(points)} points; got {len(images)}.")
    return tensors


def _as_array(tensor: torch.Tensor) -> Array:
    """A view for CuPy or NumPy. Tensors of a type or on a device that neither knows are copied."""
    tensor = tensor.detach()
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.float()
    return cupy().from_dlpack(tensor) if tensor.is_cuda else tensor.numpy(force=True)


def _as_tensor(array: Array, like: torch.Tensor) -> torch.Tensor:
    """It keeps its precision. Autograd narrows a gradient after any loss scaling, so small ones survive."""
    return (torch.from_dlpack(array) if on_device(array) else torch.from_numpy(array)).to(like.device)


@on_their_gpu
def _evaluate(
    objective: Objective,
    x: Array,
    y: Array,
    fx: Array,
    gy: Array,
    a: Array,
    b: Array,
    precision: type,
    wanted: list[bool],
) -> tuple[Terms, list[Any]]:
    """The terms, and the gradients in x, y, fx and gy. Those that are not `wanted` may be None."""
    cuda = on_device(x)
    if cuda:
        objective.check_device()
    for name, points in zip(_NAMES, (x, y, fx, gy)):
        if not np.isfinite(points).all():
            raise ValueError(
                f"{name} must be finite, but holds NaN or infinity. If training diverged, slow it."
            )
    in_x, in_y = objective.charts
    x, gy = (in_x.standardized(points).astype(precision) for points in (x, gy))
    y, fx = (in_y.standardized(points).astype(precision) for points in (y, fx))
    a, b = place(a, cuda), place(b, cuda)
    couples = Couples.of(x, a, y, b, fx, gy)
    gradients: list[Any] = [None] * 4
    if any(wanted[2:]):
        terms, *gradients[2:] = image_gradients(objective, couples)
    else:
        terms = objective.terms(couples)
    if any(wanted[:2]):
        # The objective sees only the couples (x, fx) and (gy, y), so x and y may as well be the images.
        gradients[:2] = image_gradients(objective.swapped(), Couples.of(fx, a, gy, b, x, y))[1:]
    return terms, gradients


class _WithGradients(torch.autograd.Function):
    """Ties a value to the tensors in which its gradients are already known."""

    @staticmethod
    def forward(context: Any, value: torch.Tensor, gradients: list[Any], *_: torch.Tensor) -> torch.Tensor:
        context.save_for_backward(*gradients)
        return value.clone()

    @staticmethod
    def backward(context: Any, upstream: torch.Tensor) -> tuple[Any, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("GMMDLoss has no second derivative, so it does not take create_graph=True.")
        return None, None, *(None if g is None else upstream * g for g in context.saved_tensors)
