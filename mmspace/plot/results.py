"""What a picture needs from the many kinds of result."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from mmspace._runtime.gpu.device import to_host
from mmspace._runtime.types import Array, ArrayLike
from mmspace.alignment.starts.init import HasMap, HasPlan
from mmspace.matching.result import Matching
from mmspace.space import MetricMeasureSpace, SpaceLike, as_index_map, as_space


class Estimator(Protocol):
    """One of `mmspace.estimators`, fitted."""

    def fit(self, X: Any, y: Any) -> Any: ...


class HasIndexMap(Protocol):
    """An `Isometry`."""

    @property
    def h(self) -> Array: ...


type Between = HasMap | HasPlan | HasIndexMap | Estimator | ArrayLike
"""A result between two spaces, or an index map."""


def unwrapped(result: Any, attribute: str) -> Any:
    """The result that a fitted estimator holds as `attribute`. Anything else is left as it is."""
    if not hasattr(result, "fit"):
        return result
    if not hasattr(result, attribute):
        raise ValueError(
            f"This {type(result).__name__} has no {attribute}. Fit it first, or draw it another way."
        )
    return getattr(result, attribute)


def learned(result: Any) -> Matching | None:
    """The learned maps of a `Matching`, a `GMMDAligner` or a `UBGM`, if it has any."""
    result = unwrapped(result, "matching_")
    return result if isinstance(result, Matching) else getattr(result, "matching", None)


def space_of(name: str, result: Any, given: SpaceLike | None) -> MetricMeasureSpace:
    """The space that the user gave, or else the one that the result keeps under `name`."""
    if given is not None:
        return as_space(name, given, connect=True)
    if not isinstance(kept := getattr(result, name, None), MetricMeasureSpace):
        raise ValueError(f"This {type(result).__name__} does not keep its space. Pass it as {name}.")
    return kept


@dataclass(frozen=True, eq=False)
class Correspondence:
    """Any result between two spaces. `f` is -1 for a point with no partner, and `plan` holds its masses."""

    X: MetricMeasureSpace
    Y: MetricMeasureSpace
    f: Array
    result: Any

    @classmethod
    def of(cls, result: Any, X: SpaceLike | None, Y: SpaceLike | None) -> Correspondence:
        result = learned(result) or result
        if X is None and Y is None and hasattr(result, "g") and not hasattr(result, "X"):
            raise ValueError(f"This {type(result).__name__} does not keep its spaces. Pass them as X and Y.")
        source = space_of("X", result, X)
        # Transport within one space has no Y of its own.
        is_within = Y is None and hasattr(result, "plan") and not hasattr(result, "Y")
        target = source if is_within else space_of("Y", result, Y)
        f = _index_map(result, source, target)
        if len(f) != len(source) or f.max() >= len(target):
            raise ValueError(f"The result is not between spaces of {len(source)} and {len(target)} points.")
        return cls(source, target, f, result)

    @property
    def plan(self) -> sparse.coo_array:
        if hasattr(self.result, "plan"):
            return sparse.coo_array(self.result.plan)
        rows = np.flatnonzero(self.f >= 0)
        return sparse.coo_array((self.X.weights[rows], (rows, self.f[rows])), (len(self.X), len(self.Y)))

    @property
    def confidence(self) -> Array:
        alignment: Any = self.result.alignment if isinstance(self.result, Matching) else self.result
        if not hasattr(alignment, "confidence"):
            raise ValueError("Only an Alignment, or a Matching that started from one, has a confidence.")
        return alignment.confidence


def _index_map(result: Any, X: MetricMeasureSpace, Y: MetricMeasureSpace) -> Array:
    if isinstance(result, Matching):
        return to_host(result.match())
    for name in "f", "h":
        if hasattr(result, name) and not hasattr(result, "iloc"):
            if getattr(result, name) is None:
                raise ValueError(f"This {type(result).__name__} found no map, so there is nothing to draw.")
            return getattr(result, name)
    if hasattr(result, "plan"):
        return np.where(result.plan.sum(axis=1) > 0, result.plan.argmax(axis=1), -1)
    return as_index_map("result", result, X, Y)
