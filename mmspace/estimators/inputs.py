"""scikit-learn's checks of input, in front of the door in `mmspace.space`."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from mmspace._runtime.reading.inputs import plain
from mmspace._runtime.types import Seed
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import MetricLike
from mmspace.metrics.points.readers import is_table
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space

type RandomState = int | np.random.RandomState | np.random.Generator | None


def seed_of(random_state: RandomState) -> Seed:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))


def is_precomputed(metric: MetricLike | None) -> bool:
    return isinstance(metric, str) and metric == "precomputed"


def has_own_metric(X: object) -> bool:
    """Whether X is a space, a graph or a mesh. A frame's attributes may be its columns, so they say nothing."""
    is_shape = not hasattr(X, "iloc") and (hasattr(X, "is_directed") or hasattr(X, "faces"))
    return is_shape or isinstance(X, MetricMeasureSpace)


def _takes_objects(metric: MetricLike | None) -> bool:
    """Whether the metric is a user's function, or is learned from one."""
    base = getattr(metric, "base", None)
    return callable(metric) or (base is not None and _takes_objects(base))


def validated(estimator: BaseEstimator, X: Any, metric: MetricLike | None, *, reset: bool) -> Any:
    """Tables pass scikit-learn's checks, and frames stay frames. Anything else is left to the door."""
    X = plain(X)
    is_pandas = hasattr(X, "iloc")
    is_anndata = not is_pandas and hasattr(X, "obsm")
    is_series_of_vectors = is_pandas and X.ndim == 1 and len(X) and np.ndim(X.iloc[0])
    if (
        has_own_metric(X)
        or is_anndata
        or is_series_of_vectors
        or (_takes_objects(metric) and not is_table(X))
    ):
        return X
    names = list(getattr(estimator, "feature_names_in_", ()))
    if not reset and hasattr(X, "columns") and set(X.columns) == set(names):
        X = X[names]
    checked = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
    return X if is_pandas else checked


def space_of(name: str, X: SpaceLike, metric: MetricLike | None, default: Metric) -> MetricMeasureSpace:
    if metric is None:
        return as_space(name, X, default)
    if has_own_metric(X):
        raise ValueError(f"{name} is a {type(X).__name__}, which has its own metric; leave metric out.")
    return MetricMeasureSpace.from_matrix(X) if is_precomputed(metric) else MetricMeasureSpace(X, metric)
