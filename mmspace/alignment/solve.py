"""`align`: from two spaces to the correspondence between their points."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.checks import check_rng
from mmspace._runtime.threads import serial_blas
from mmspace._runtime.types import Array, Seed
from mmspace.alignment.known import Known
from mmspace.alignment.outcome import Outcome, search_spaces
from mmspace.alignment.partners import Partners
from mmspace.alignment.result import Alignment
from mmspace.alignment.side import Side
from mmspace.space import as_space


def align(
    X: Any,
    Y: Any,
    pairs: Any = None,
    labels: Any = None,
    features: Any = None,
    partial: bool = False,
    rng: Seed = None,
) -> Alignment:
    """Find which point of Y each point of X is, from the shapes of the two spaces and from what is known.

    It looks for the true correspondence, whatever the two spaces' scales, and claims no value. Graphs are compared by
    their edges, meshes by their oriented surfaces, vectors in many dimensions by their inner products, and all other
    spaces by their distances.

    Parameters
    ----------
    X, Y
        Spaces; arrays or DataFrames with one row a point; networkx graphs; or objects with `vertices` and `faces`,
        such as trimesh's. Graphs and meshes may be in several parts.
    pairs
        Known partners, which are kept: a (k, 2) array of positions, or a mapping from labels of X to labels of Y.
    labels
        A pair: a label for each point of X, and one for each point of Y, with None or NaN for unknown. A point goes
        to another label only if the other space has no point left for it. Either may be a mapping from the nodes.
    features
        A pair of arrays or DataFrames with the same columns: a row for each point of X, and one for each point of Y.
        Partners have like rows. A column may be in any unit, but the same one on both sides.
    partial
        Whether either space may have parts, or proportions, that the other lacks.
    rng
        A seed or a generator. It is checked, but the search draws nothing, so the result does not depend on it.

    Returns
    -------
    Alignment
        The maps both ways, with a confidence for each point and any rivals.

    See Also
    --------
    gmmd : Smooth maps that start from this alignment and take new points.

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
        return _on_spaces(
            found[k]._replace(confidence=found[k].confidence * agreements[k]), x, y, known, rivals
        )

    return lifted(first, tuple(lifted(k) for k in range(len(found)) if k != first))


def _agreements(outcome: Outcome, found: Sequence[Partners]) -> list[Array]:
    """For each candidate and each point, the share of the candidates that send it to about the same place."""
    if len(found) == 1:
        return [np.ones(len(found[0].f))]
    y = outcome.structure.y
    positions = outcome.structure.scaled_positions(y.everyone)
    images = np.array([positions[partners.f] for partners in found])
    return [np.exp(-((images - own) ** 2).sum(axis=2) / 0.05).mean(axis=0) for own in images]


def _on_spaces(
    partners: Partners, x: Side, y: Side, known: Known, rivals: tuple[Alignment, ...]
) -> Alignment:
    f, g = (
        np.append(target.points, -1)[h[source.positions]]
        for h, source, target in ((partners.f, x, y), (partners.g, y, x))
    )
    if known.partial and known.labels:
        for h, (own, other) in (f, known.labels), (g, known.labels[::-1]):
            h[(own >= 0) & (other[h] >= 0) & (own != other[h])] = -1
    confidence, (i, j) = (
        np.where((f >= 0) & (x.space.weights > 0), partners.confidence[x.positions], 0),
        known.pairs.T,
    )
    f[i], g[j], confidence[i] = j, i, 1
    free = f >= 0
    free[i] = False
    return Alignment(
        f,
        g,
        confidence,
        rivals,
        x.space,
        y.space,
        known.partial,
        functools.partial(_lifted, partners.matches, x, y, free, known.pairs),
    )


def _lifted(matches: sparse.csr_array, x: Side, y: Side, free: Array, pairs: Array) -> sparse.csr_array:
    """The matches on all points: those of the `free` ones, and the known `pairs`.

    Copies of a point share its matches in proportion to their masses.
    """
    n, m = len(x.space), len(y.space)
    copies = sparse.csr_array(
        (y.space.weights / y.masses[y.positions], (y.positions, np.arange(m))), (len(y), m)
    )
    chosen = sparse.csr_array((free.astype(float), x.positions, np.arange(n + 1)), (n, len(x)))
    return chosen @ matches @ copies + sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (n, m))
