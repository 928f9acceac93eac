"""`align`: from two spaces to the correspondence between their points."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.reading.checks import check_rng
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, ArrayLike, Seed
from mmspace.alignment.known import Known
from mmspace.alignment.outcome import Outcome, search_spaces
from mmspace.alignment.partners import Partners
from mmspace.alignment.result import Alignment, PerPoint
from mmspace.alignment.side import Side
from mmspace.space import SpaceLike, as_space

type KnownPairs = ArrayLike | Mapping[Any, Any] | None
type KnownLabels = tuple[PerPoint, PerPoint] | None
type KnownFeatures = tuple[ArrayLike, ArrayLike] | None

_SAME_PLACE = 0.05
"""The squared distance, between scaled positions, at which two images agree by 1 / e."""


def align(
    X: SpaceLike,
    Y: SpaceLike,
    pairs: KnownPairs = None,
    labels: KnownLabels = None,
    features: KnownFeatures = None,
    partial: bool = False,
    rng: Seed = None,
) -> Alignment:
    """Find which point of Y each point of X is, from the shapes of the two spaces and from what is known.

    It looks for the true correspondence, whatever the two spaces' scales, and claims no value. Graphs are compared by
    their edges, meshes by their oriented surfaces, vectors in many dimensions by their inner products, and all other
    spaces by their distances.

    Parameters
    ----------
    X, Y : MetricMeasureSpace, array_like of shapes (n, d) and (m, e), graph or mesh
        Spaces; arrays or DataFrames with one row a point; networkx graphs; or objects with `vertices` and `faces`,
        such as trimesh's. Graphs and meshes may be in several parts.
    pairs : array_like of shape (k, 2), or mapping, optional
        Known partners, which are kept: rows of two positions, or a mapping from labels of X to labels of Y.
    labels : pair of array_like of shapes (n,) and (m,), optional
        A label for each point of X, and one for each point of Y, with None or NaN for unknown. A point goes
        to another label only if the other space has no point left for it. Either may be a mapping from the nodes.
    features : pair of array_like of shapes (n, c) and (m, c), optional
        Arrays or DataFrames with the same columns: a row for each point of X, and one for each point of Y.
        Partners have like rows. A column may be in any unit, but the same one on both sides.
    partial : bool, default False
        Whether either space may have parts, or proportions, that the other lacks.
    rng : int or numpy.random.Generator, optional
        It is checked, but the search draws nothing, so the result does not depend on it.

    Returns
    -------
    Alignment
        The maps both ways, with a confidence for each point and any rivals.

    See Also
    --------
    gmmd : Smooth maps that start from this alignment and take new points.
    gromov_wasserstein : A distance, which takes an alignment as its start.
    mmspace.plot.alignment : A picture of the result.

    References
    ----------
    Gold and Rangarajan, "A Graduated Assignment Algorithm for Graph Matching", 1996, for the annealed soft assignment.

    Examples
    --------
    >>> import mmspace as mm, numpy as np
    >>> x = np.random.default_rng(0).exponential(size=(200, 2))
    >>> a = mm.align(x, 3 * x[::-1, ::-1])
    >>> a, a.f[:3]
    (<Alignment of 200 and 200 points: no rival found>, array([199, 198, 197]))
    """
    check_rng(rng)
    spaces = as_space("X", X, connect=True), as_space("Y", Y, connect=True)
    known = Known.read(spaces, pairs, labels, features, partial)
    with serial_blas():
        return alignment_of(search_spaces(*spaces, known), known)


def alignment_of(outcome: Outcome, known: Known, first: int = 0) -> Alignment:
    """Candidate `first` on all points of the two spaces, with the others as its rivals."""
    x, y = outcome.structure.x, outcome.structure.y
    with serial_blas():
        found = [outcome.partners(k) for k in range(len(outcome.candidates))]
        agreements = _agreements(outcome, found)

    def lifted(k: int, rivals: tuple[Alignment, ...] = ()) -> Alignment:
        confidence = found[k].confidence * agreements[k]
        return _on_spaces(found[k]._replace(confidence=confidence), x, y, known, rivals)

    return lifted(first, tuple(lifted(k) for k in range(len(found)) if k != first))


def _agreements(outcome: Outcome, found: Sequence[Partners]) -> list[Array]:
    """For each candidate and each point, the share of the candidates that send it to about the same place."""
    if len(found) == 1:
        return [np.ones(len(found[0].f))]
    y = outcome.structure.y
    positions = outcome.structure.scaled_positions(y.everyone)
    images = np.array([positions[partners.f] for partners in found])
    return [np.exp(-((images - own) ** 2).sum(axis=2) / _SAME_PLACE).mean(axis=0) for own in images]


def _on_spaces(
    partners: Partners, x: Side, y: Side, known: Known, rivals: tuple[Alignment, ...]
) -> Alignment:
    """Partners among the distinct points of two sides, as an alignment of all the points, with what is known kept."""
    # A partner of -1 reads the -1 that is appended.
    f = np.append(y.points, -1)[partners.f[x.positions]]
    g = np.append(x.points, -1)[partners.g[y.positions]]
    if known.partial and known.labels:
        for h, (own, other) in (f, known.labels), (g, known.labels[::-1]):
            h[(own >= 0) & (other[h] >= 0) & (own != other[h])] = -1
    confidence = np.where((f >= 0) & x.has_mass, partners.confidence[x.positions], 0)
    i, j = known.pairs.T
    f[i] = j
    g[j] = i
    confidence[i] = 1
    free = f >= 0
    free[i] = False
    find_matches = functools.partial(_lifted, partners.matches, x, y, free, known.pairs)
    return Alignment(f, g, confidence, rivals, x.space, y.space, known.partial, find_matches)


def _lifted(matches: sparse.csr_array, x: Side, y: Side, free: Array, pairs: Array) -> sparse.csr_array:
    """The matches on all points: those of the `free` ones, and the known `pairs`.

    Copies of a point share its matches in proportion to their masses.
    """
    n, m = len(x.space), len(y.space)
    weights = y.space.weights * y.has_mass
    shares = weights / np.bincount(y.positions, weights)[y.positions]
    copies = sparse.csr_array((shares, (y.positions, np.arange(m))), (len(y), m))
    chosen = sparse.csr_array((free.astype(float), x.positions, np.arange(n + 1)), (n, len(x)))
    return chosen @ matches @ copies + sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (n, m))
