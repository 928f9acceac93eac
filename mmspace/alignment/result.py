"""The result of `align`."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.reading.inputs import frozen
from mmspace._runtime.types import Array, ArrayLike
from mmspace.alignment.known import label_codes
from mmspace.alignment.search.rounding import balanced
from mmspace.alignment.side import Side
from mmspace.space import MetricMeasureSpace, in_order

type PerPoint = ArrayLike | Sequence[Any] | Mapping[Any, Any]
"""An entry for each point of a space, by position or by label."""

_OWN_IMAGE = 1e-3
"""In an inverse, the weight of a point's own image beside its likely partners. It counts only if it has none."""

_UNRETURNED = 0.5
"""In an inverse, the factor on the confidence of a point whose partner prefers another."""


@dataclass(frozen=True, eq=False, repr=False)
class Alignment:
    """Which point of Y each point of X is, as `align` finds it. It is an estimate, and claims no value.

    Attributes
    ----------
    f, g : ndarray of int, of shapes (n,) and (m,)
        Index arrays, from X to Y and back. With ``partial=True``, -1 stands for no partner.
    confidence : ndarray of shape (n,)
        For each point of X, a number in [0, 1] that ranks sure matches above doubtful ones. It is low where other
        partners fit nearly as well, and where a rival disagrees. It is 0 for a massless point, which only follows
        its nearest neighbour. It is not a calibrated probability.
    rivals : tuple of Alignment
        Different alignments that fit nearly as well, best first.
    X, Y : MetricMeasureSpace
        The two spaces.

    See Also
    --------
    align : What returns it.
    mmspace.plot.alignment, mmspace.plot.rivals : Pictures of it.

    Examples
    --------
    >>> import mmspace as mm
    >>> a = mm.align([0, 1, 3], [0, 20, 30])
    >>> a.f, a.is_ambiguous
    (array([2, 1, 0]), False)
    """

    f: Array
    g: Array
    confidence: Array
    rivals: tuple[Alignment, ...]
    X: MetricMeasureSpace
    Y: MetricMeasureSpace
    _partial: bool
    _find_matches: Callable[[], sparse.csr_array]

    def __post_init__(self) -> None:
        for array in self.f, self.g, self.confidence:
            frozen(array)

    @cached_property
    def _matches(self) -> sparse.csr_array:
        """Each row holds a point's probabilities of partners, or nothing if it has none."""
        return self._find_matches()

    def __repr__(self) -> str:
        lone = f", {(self.f < 0).sum()} and {(self.g < 0).sum()} without a partner" if self._partial else ""
        count = len(self.rivals)
        verdict = f"ambiguous, {count} rival{'s' * (count > 1)}" if count else "no rival found"
        return f"<Alignment of {len(self.f)} and {len(self.g)} points{lone}: {verdict}>"

    @property
    def is_ambiguous(self) -> bool:
        """Whether there is a rival. Known pairs, labels or features can settle it."""
        return bool(self.rivals)

    @cached_property
    def plan(self) -> sparse.csr_array:
        """A sparse (n, m) coupling of the two spaces' weights, which holds each point's likely partners.

        With ``partial=True`` only its rows are held to the weights, and those of points without a partner are empty.
        """
        a, b = self.X.weights, self.Y.weights
        plan = sparse.csr_array(sparse.diags_array(a) @ self._matches)
        if self._partial:
            return plan
        # Mass that no likely partner can take goes to a point whose own partners are near.
        side = Side.of(self.Y)
        places = np.argsort(side.order)[side.positions]
        orders = np.argsort(places[self.f], kind="stable"), np.argsort(places, kind="stable")
        return balanced(plan, a, b, orders)

    def inverse(self) -> Alignment:
        """Read the same correspondence from Y to X.

        Returns
        -------
        Alignment
            With the spaces, and `f` and `g`, exchanged. Its `transfer` carries values from X to Y.

        Examples
        --------
        >>> import mmspace as mm
        >>> mm.align([0, 1, 3], [30, 0, 10]).inverse().f
        array([2, 0, 1])
        """
        matched = np.flatnonzero(self.g >= 0)
        chosen = sparse.csr_array(
            (np.ones(len(matched)), (matched, self.g[matched])), (len(self.g), len(self.f))
        )
        # A point that is nobody's likely partner still has its own image.
        matches = sparse.diags_array(1.0 * (self.g >= 0)) @ self._matches.T + _OWN_IMAGE * chosen
        matches = sparse.csr_array(
            sparse.diags_array(1 / np.maximum(matches.sum(axis=1), _OWN_IMAGE)) @ matches
        )
        mutual = np.where(self.f[self.g] == np.arange(len(self.g)), 1.0, _UNRETURNED)
        confidence = np.where(self.g >= 0, mutual * self.confidence[self.g], 0)
        rivals = tuple(rival.inverse() for rival in self.rivals)
        return Alignment(self.g, self.f, confidence, rivals, self.Y, self.X, self._partial, matches.copy)

    def to_dict(self) -> dict[Any, Any]:
        """`f` between the spaces' `nodes`, such as a graph's nodes or a frame's index, without the partnerless.

        Returns
        -------
        dict
            For the label of each point of X that has a partner, the label of that partner.

        Examples
        --------
        >>> import mmspace as mm, pandas as pd
        >>> mm.align(pd.Series({"a": 0, "b": 1, "c": 3}), pd.Series({"u": 0, "v": 20, "w": 30})).to_dict()
        {'a': 'w', 'b': 'v', 'c': 'u'}
        """
        targets = self.Y.nodes
        return {node: targets[j] for node, j in zip(self.X.nodes, self.f.tolist()) if j >= 0}

    def transfer(self, values: PerPoint) -> Any:
        """Carry values from the points of Y to those of X, through each point's likely partners.

        Parameters
        ----------
        values : array_like of shape (m,) or (m, ...), or mapping
            An entry or a row for each point of Y: an array, a list, a Series, a DataFrame, or a mapping from its
            nodes. Floats, and arrays of numbers with several columns, are averaged. Anything else is a label, and is
            voted on; that includes a flat array of integers. None and NaN are unknown.

        Returns
        -------
        ndarray, Series or DataFrame, of shape (n,) or (n, ...)
            An entry or a row for each point of X, of pandas' kind if `values` is. Where a point has no partner with a
            known value, a number is NaN and a label is None.

        Examples
        --------
        >>> import mmspace as mm
        >>> a = mm.align([0, 1, 3], [0, 20, 30])
        >>> a.transfer(["far", "near", "near"]), a.transfer([0.0, 2.0, 3.0]).round(6)
        (array(['near', 'near', 'far'], dtype='<U4'), array([3., 2., 0.]))
        """
        ordered = in_order("values", values, self.Y)
        if not hasattr(ordered, "iloc"):
            return self._carried(ordered)
        index = list(self.X.nodes)

        def carried(column: Any) -> Any:
            kind = None if isinstance(column.dtype, np.dtype) else column.dtype  # One of pandas' own is kept.
            return type(column)(self._carried(column), index=index, name=column.name, dtype=kind)

        if ordered.ndim == 1:
            return carried(ordered)
        columns = {k: carried(ordered.iloc[:, k]) for k in range(ordered.shape[1])}
        return type(ordered)(columns).set_axis(ordered.columns, axis=1)

    def _carried(self, values: Any) -> Array:
        if sparse.issparse(values):
            return self._matches @ values
        if isinstance(values, list | tuple) and not np.ndim(values[0]):
            floats = any(isinstance(v, float | np.floating) and v == v for v in values)
            numeric = floats and all(isinstance(v, numbers.Real) or v is None for v in values)
            return self._averaged(np.array(values, dtype=float)) if numeric else self._voted(values)
        array = np.asarray(values)
        is_category = getattr(getattr(values, "dtype", None), "name", "") == "category"
        if is_category or (hasattr(values, "iloc") and values.dtype.kind in "iub"):
            return self._voted(values)
        if array.dtype.kind in "fc" or (array.ndim > 1 and array.dtype.kind in "iub"):
            return self._averaged(array)
        return self._voted(array)

    def _averaged(self, values: Array) -> Array:
        rows = values.reshape(len(values), -1)
        known = ~np.isnan(rows)
        with np.errstate(invalid="ignore"):
            means = self._matches @ np.where(known, rows, 0) / (self._matches @ known)
        return means.reshape(-1, *values.shape[1:])

    def _voted(self, labels: Any) -> Array:
        numbered: dict[Any, int] = {}
        codes = label_codes("values", labels, numbered)
        known = np.flatnonzero(codes >= 0)
        ballots = sparse.csr_array(
            (np.ones(len(known)), (known, codes[known])), (len(codes), len(numbered) + 1)
        )
        votes = self._matches @ ballots
        winners = np.where(votes.sum(axis=1) > 0, votes.argmax(axis=1), -1)
        choices = np.fromiter([*numbered, None], dtype=object)[winners]
        plain = (
            winners.min() >= 0 and len({type(label) for label in numbered}) == 1 and np.isscalar(choices[0])
        )
        return np.array(choices.tolist()) if plain else choices
