"""The result of `ubgm`."""

from dataclasses import dataclass, field

from mmspace._runtime.types import Array
from mmspace.matching.result import Matching


@dataclass(frozen=True, eq=False)
class UBGM:
    """A pair of maps and their objective.

    Attributes
    ----------
    value : float
        ``sum(distortions) + penalty[0] * divergences[0] + penalty[1] * divergences[1]``.
    is_exact : bool
        Whether that is proved the least over all index maps. If not, it is an upper bound.
    is_estimate : bool
        Whether it is only an estimate of such a bound: with learned witnesses, or from a sample of 4096 points a
        side, as learned maps use under a transport divergence.
    distortions : tuple of three floats
        Delta_X, Delta_Y and Delta_XY. For a cycle loss, its parts in X and in Y, and 0.
    divergences : tuple of two floats
        D(g#Q, P) in X and D(f#P, Q) in Y.
    penalty : tuple of two floats
        The weights of the two divergences.
    f, g : ndarray of int, of shapes (n,) and (m,)
        Index arrays. For learned maps, the points nearest to the images.
    matching : Matching or None
        The learned maps, for new points, or None. Its own `value` is that of GMMD.

    See Also
    --------
    ubgm : What returns it.

    Examples
    --------
    >>> import mmspace as mm
    >>> r = mm.ubgm([0, 1, 3], [0, 20, 30])
    >>> r.f, r.is_exact
    (array([2, 1, 0]), True)
    """

    value: float
    is_exact: bool
    is_estimate: bool
    distortions: tuple[float, float, float]
    divergences: tuple[float, float]
    penalty: tuple[float, float]
    f: Array = field(repr=False)
    g: Array = field(repr=False)
    matching: Matching | None = field(repr=False)
