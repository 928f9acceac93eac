"""The result of the Gromov-Wasserstein solvers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.proofs import Request, bounds_meet
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array
from mmspace.space import MetricMeasureSpace


class Value(NamedTuple):
    """A rooted loss. Its `standard_error` is None if it is exact."""

    value: float
    standard_error: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Coupling:
    """Bounds on a distance over couplings, and the coupling that attains the upper one.

    Attributes
    ----------
    value, lower : float
        The objective of `plan`, rooted and without any entropy term, and a lower bound on its minimum.
    is_exact : bool
        Whether they meet.
    converged : bool
        Whether the descent met its stopping rule.
    standard_error : float or None
        None if `value` is exactly that of `plan`. Past 20,000 entries, or when time is short, `value` is an estimate
        from a sample of the pairs, and this is its standard error.
    plan : scipy.sparse.csr_array of shape (n, m)
        The coupling: the mass that goes from each point of X to each point of Y.
    X, Y : MetricMeasureSpace
        The two spaces.

    See Also
    --------
    gromov_wasserstein, fused_gromov_wasserstein, unbalanced_gromov_wasserstein : They return one.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.gromov_wasserstein([0, 1, 3], [7, 9, 10])
    >>> r.value, r.barycentric_maps()[0].ravel()
    (0.0, array([10.,  9.,  7.]))
    """

    value: float
    lower: float
    is_exact: bool
    converged: bool
    plan: sparse.csr_array = field(repr=False)
    X: MetricMeasureSpace = field(repr=False)
    Y: MetricMeasureSpace = field(repr=False)
    standard_error: float | None = field(default=None, repr=False)

    @property
    def is_estimate(self) -> bool:
        """Whether `value` is an estimate, with a `standard_error`."""
        return self.standard_error is not None

    def __repr__(self) -> str:
        error = f" +- {self.standard_error:.2g} (an estimate)" if self.is_estimate else ""
        flags = f"is_exact={self.is_exact}, converged={self.converged}"
        return f"Coupling(value={self.value}{error}, lower={self.lower}, {flags})"

    @cached_property
    def coupling(self) -> Array:
        """`plan` as a dense array, which is built when first read."""
        reserve(8 * len(self.X) * len(self.Y), f"A dense {len(self.X)} x {len(self.Y)} coupling")
        return self.plan.toarray()

    def barycentric_maps(self) -> tuple[Array, Array]:
        """For each point of X the mean of the points of Y that it is coupled with, and the reverse.

        A space that has no points of its own lends its `coordinates`. A point without mass follows its nearest
        neighbour.

        Returns
        -------
        forward : ndarray of shape (n, e)
            The images of the points of X, in the coordinates of Y.
        backward : ndarray of shape (m, d)
            The images of the points of Y, in the coordinates of X.
        """
        return _means(self.plan, self.X, self.Y), _means(self.plan.T, self.Y, self.X)


def concluded(
    request: Request,
    found: Value,
    lower: float,
    converged: bool,
    plan: sparse.csr_array,
    spaces: Sequence[MetricMeasureSpace],
    unit: Unit,
    obstacle: str = "found no proof",
) -> Coupling:
    """The result for a value and a bound in `unit`, after any warning or refusal that they call for."""
    value, error = found
    is_exact = error is None and bounds_meet(lower, value)
    request.conclude(is_exact, obstacle, converged=converged)
    X, Y = spaces
    lower = value if is_exact else min(lower, value)
    return Coupling(
        unit.number(value),
        unit.number(lower),
        is_exact,
        converged or is_exact,
        plan,
        X,
        Y,
        None if error is None else unit.number(error),
    )


def _means(coupling: sparse.sparray, source: MetricMeasureSpace, target: MetricMeasureSpace) -> Array:
    masses = coupling.sum(axis=1)
    rows = np.arange(len(masses))
    if not masses.all():
        coupled = np.flatnonzero(masses)
        rows = np.where(masses > 0, rows, coupled[source.operator.nearest(coupled)[0]])
    sums = coupling @ (target.points if target.reader.are_vectors else target.coordinates())
    return sums[rows] / masses[rows, None]
