"""A start that the user gives to a solver, as `init`."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from mmspace._runtime.reading.inputs import as_floats, plain
from mmspace._runtime.reading.labels import holds_labels
from mmspace._runtime.types import Array, ArrayLike
from mmspace.alignment.known import read_pairs
from mmspace.space import MetricMeasureSpace, as_positions, in_order


class HasMap(Protocol):
    """A result with a map from X to Y."""

    @property
    def f(self) -> Any: ...


class HasPlan(Protocol):
    """A result with a coupling."""

    @property
    def plan(self) -> sparse.csr_array: ...


type InitLike = HasMap | HasPlan | ArrayLike | tuple[ArrayLike, ArrayLike] | Mapping[Any, Any] | None


class Init(NamedTuple):
    """A plan of mass 1, and maps both ways in which -1 stands for a point whose image was not given."""

    plan: sparse.csr_array
    f: Array
    g: Array

    @classmethod
    def read(cls, init: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Init:
        """From a result, an index map, a tuple of maps both ways, or a coupling."""
        init = plain(init)
        if hasattr(init, "iloc") and init.ndim == 2:
            init = in_order("the columns of init", in_order("init", init, X).T, Y).T
        shape = len(X), len(Y)
        plan, f, g = None, None, None
        if isinstance(init, Mapping):
            pairs = read_pairs(init, (X, Y))
            f = np.full(len(X), -1)
            f[pairs[:, 0]] = pairs[:, 1]
        elif hasattr(init, "match"):
            f, g = init.match(), init.inverse().match()
        elif any(hasattr(init, name) for name in ("f", "h", "plan")) and not hasattr(init, "shape"):
            plan = getattr(init, "plan", None)
            f = getattr(init, "f", getattr(init, "h", None))
            g = getattr(init, "g", None)
            if plan is None and f is None:
                raise ValueError(f"init is a result that holds no map: {init!r}.")
        elif isinstance(init, tuple) and len(init) == 2 and np.ndim(init[0]) == 1:
            f, g = init
        elif sparse.issparse(init) or np.ndim(init) == 2:
            plan = init
        elif np.ndim(init) == 1:
            f = init
        else:
            raise ValueError(
                "init must be an Alignment, an earlier result, an index map, a tuple (f, g) or a coupling; "
                f"got {init!r}."
            )
        f, g = (None if h is None else _index_map(h, *spaces) for h, spaces in ((f, (X, Y)), (g, (Y, X))))
        if plan is None:
            assert f is not None
            mapped = np.flatnonzero(f >= 0)
            plan = sparse.csr_array((X.weights[mapped], (mapped, f[mapped])), shape)
        plan = _coupling(plan, shape)
        return cls(plan, _heaviest(plan) if f is None else f, _heaviest(plan.T) if g is None else g)

    @staticmethod
    def maps_of(plan: sparse.csr_array) -> tuple[Array, Array]:
        """The heaviest partner of each row and of each column."""
        return _heaviest(plan), _heaviest(plan.T)


def _index_map(h: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    size, targets = len(X), len(Y)
    h = plain(in_order("init", h, X) if hasattr(h, "iloc") else h)
    h = as_positions("init", h, Y) if Y.has_labels and holds_labels(h) else np.asarray(h)
    if h.shape != (size,) or h.dtype.kind not in "iu":
        raise ValueError(
            f"A map in init must hold one integer for each of {size} points; got shape {h.shape} and dtype {h.dtype}."
        )
    if (outside := (h < -1) | (h >= targets)).any():
        raise ValueError(
            f"A map in init holds the index {h[outside][0]}, but its target has {targets} points."
        )
    return h.astype(np.int64)


def _coupling(plan: Any, shape: tuple[int, int]) -> sparse.csr_array:
    plan = sparse.csr_array(plan if sparse.issparse(plan) else as_floats("init", plan), dtype=np.float64)
    if plan.shape != shape:
        raise ValueError(
            f"A coupling in init must have the shape {shape} of the two spaces; got {plan.shape}."
        )
    if not ((plan.data >= 0) & (plan.data < np.inf)).all() or not plan.data.any():
        raise ValueError("A coupling in init must be finite and not negative, and must have some mass.")
    return plan / plan.sum()


def _heaviest(plan: sparse.sparray) -> Array:
    entries, partners = plan.tocoo(), np.full(plan.shape[0], -1)
    order = np.lexsort((entries.col, -entries.data))[: np.count_nonzero(entries.data > 0)]
    rows, first = np.unique(entries.row[order], return_index=True)
    partners[rows] = entries.col[order[first]]
    return partners
