"""scikit-learn estimators. They need the ``sklearn`` extra."""

import math
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from mmspace._runtime.checks import as_pair
from mmspace._runtime.inputs import as_floats, as_weights, plain
from mmspace._runtime.powers import power_mean
from mmspace._runtime.types import Array
from mmspace.clustering.solve import kmeans
from mmspace.matching.solve import gmmd
from mmspace.matching.training.run import TOL
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import as_metric
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.readers import is_table
from mmspace.space import MetricMeasureSpace, as_space, relearned


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))


def _validated(estimator: Any, X: Any, metric: Any, *, reset: bool) -> Any:
    """Tables pass scikit-learn's checks, and frames stay frames. Graphs, meshes and objects are left to the space."""
    X = plain(X)
    if isinstance(X, MetricMeasureSpace) or (
        not hasattr(X, "iloc") and any(hasattr(X, name) for name in ("is_directed", "faces", "obsm"))
    ):
        return X
    if hasattr(X, "iloc") and X.ndim == 1 and not callable(metric):
        return X if len(X) and np.ndim(X.iloc[0]) else validate_data(estimator, X, reset=reset)
    if callable(metric) and not is_table(X):
        return X
    if (
        not reset
        and hasattr(X, "columns")
        and set(X.columns) == set(names := getattr(estimator, "feature_names_in_", ()))
    ):
        X = X[list(names)]
    checked = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
    return X if hasattr(X, "iloc") else checked


def _space(name: str, X: Any, metric: Any, default: Metric) -> MetricMeasureSpace:
    if metric is None:
        return as_space(name, X, default)
    return (
        MetricMeasureSpace.from_matrix(X)
        if isinstance(metric, str) and metric == "precomputed"
        else MetricMeasureSpace(X, metric)
    )


class FrechetKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fréchet k-means under a metric that is learned from the data.

    Parameters
    ----------
    n_clusters, p, n_init, exact
        As in `mmspace.kmeans`.
    metric
        Any metric, or ``"precomputed"`` for distances in place of points. The default is
        ``Fermat(alpha=8, rooted=True)``, which follows curved clusters.
    random_state
        As in scikit-learn.

    Attributes
    ----------
    labels_, center_indices_, cluster_centers_
        Each row's cluster, and the centres as indices and as rows.
    cost_
        The weighted mean of the distances to the centres, to the power p.
    space_, clustering_
        The space and the result. Rows of weight 0 are not in them, and do not shape the metric.

    Examples
    --------
    >>> from mmspace.estimators import FrechetKMeans
    >>> FrechetKMeans(2).fit([[0], [1], [2], [10], [11]]).predict([[3], [9]])
    array([0, 1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: Any = None,
        p: float = 2,
        n_init: int | str = "auto",
        exact: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_clusters, self.metric, self.p, self.n_init = n_clusters, metric, p, n_init
        self.exact, self.random_state = exact, random_state

    @property
    def _precomputed(self) -> bool:
        return isinstance(self.metric, str) and self.metric == "precomputed"

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        X = _validated(self, X, self.metric, reset=True)
        has_rows = not isinstance(X, MetricMeasureSpace) and hasattr(X, "shape") and not hasattr(X, "obsm")
        metric = Fermat(alpha=8, rooted=True) if self.metric is None else self.metric
        whole = _space("X", X, self.metric, Euclidean() if has_rows else metric)
        if sample_weight is not None:
            by_position = not hasattr(sample_weight, "keys")
            whole = whole.with_weights(
                _check_sample_weight(plain(sample_weight), whole.weights) if by_position else sample_weight
            )
        kept = np.flatnonzero(whole.weights)
        if has_rows and (self.metric is None or (len(kept) < len(whole) and not self._precomputed)):
            self.space_ = relearned(whole, as_metric("metric", metric), kept, whole.weights[kept])
        else:
            self.space_ = whole.subspace(kept)
        c = self.clustering_ = kmeans(
            self.space_,
            self.n_clusters,
            p=self.p,
            n_init=self.n_init,
            exact=self.exact,
            rng=_seed(self.random_state),
        )
        # Clusters are numbered in the space's own order of their centres, so the order of the rows is immaterial.
        self._order = np.argsort(self.space_.operator.copies().inverse[c.centers])
        self.center_indices_, self._n_features_out = kept[c.centers[self._order]], len(c.centers)
        self._center_labels = [whole.nodes[i] for i in self.center_indices_] if whole.has_labels else None
        rows = (
            whole.distances(self.center_indices_) if self._precomputed else whole.points[self.center_indices_]
        )
        self.cluster_centers_ = rows.astype(np.float32) if getattr(X, "dtype", None) == np.float32 else rows
        if len(kept) == len(whole):
            self.labels_ = np.argsort(self._order)[c.labels]
        else:
            self.labels_ = (
                rows.argmin(axis=0) if self._precomputed else np.argsort(self._order)[c.predict(whole)]
            )
        return self

    @property
    def cost_(self) -> float:
        return self.clustering_.cost

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return _validated(self, X, self.metric, reset=False)

    def _to_centers(self, X: Any) -> Array:
        """The columns of the centres, in a table of distances to the fitted points."""
        if hasattr(X, "columns") and self._center_labels and set(self._center_labels) <= set(X.columns):
            return as_floats("X", X[self._center_labels])
        return as_floats("X", X)[:, self.center_indices_]

    def predict(self, X: Any) -> Array:
        """The cluster of each new point."""
        X = self._checked(X)
        return (
            self._to_centers(X).argmin(axis=1)
            if self._precomputed
            else np.argsort(self._order)[self.clustering_.predict(X)]
        )

    def transform(self, X: Any) -> Array:
        """The distance from each new point to each centre."""
        X = self._checked(X)
        if self._precomputed:
            return self._to_centers(X)
        return self.space_.subspace(self.clustering_.centers[self._order]).distances_to(X)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the cost of new points."""
        distances = self.transform(X).min(axis=1)
        return -(
            power_mean(distances, as_weights("sample_weight", sample_weight, len(distances)), self.p)
            ** self.p
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = self._precomputed
        tags.input_tags.sparse = not self._precomputed
        return tags


class GMMDAligner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns to carry points into the space of a second, unpaired data set, and back.

    Parameters
    ----------
    target
        The second data set. Or leave it out, and pass it to `fit` as y.
    metric
        One metric, or a pair for the two data sets. The default is `KernelInduced`.
    pairs, labels, features, partial
        What is known of the two data sets, as in `mmspace.align`. `fit` takes the first three too, in their place.
    normalize
        Whether to scale both spaces to diameter 1, for metrics that depend on the units.
    penalty, kernel, maps, n_init, max_iter, tol, device
        As in `mmspace.gmmd`.
    random_state
        As in scikit-learn.

    Attributes
    ----------
    matching_
        The `Matching`.

    Examples
    --------
    >>> import numpy as np
    >>> from mmspace.estimators import GMMDAligner
    >>> x = np.random.default_rng(0).exponential(size=(100, 2))
    >>> GMMDAligner(random_state=0).fit(x, 10 - 2 * x[::-1]).transform([[1, 2]]).round(3)
    array([[8., 6.]])
    """

    def __init__(
        self,
        target: Any = None,
        *,
        metric: Any = None,
        pairs: Any = None,
        labels: Any = None,
        features: Any = None,
        partial: bool = False,
        normalize: bool = True,
        penalty: Any = None,
        kernel: Any = None,
        maps: Any = "mlp",
        n_init: int = 4,
        max_iter: int = 10_000,
        tol: float = TOL,
        device: str | None = None,
        random_state: Any = None,
    ) -> None:
        self.target, self.metric, self.normalize, self.penalty = target, metric, normalize, penalty
        self.pairs, self.labels, self.features, self.partial = pairs, labels, features, partial
        self.kernel, self.maps, self.n_init, self.max_iter, self.tol = kernel, maps, n_init, max_iter, tol
        self.device, self.random_state = device, random_state

    def fit(
        self, X: Any, y: Any = None, *, pairs: Any = None, labels: Any = None, features: Any = None
    ) -> Self:
        X = _validated(self, X, as_pair("metric", self.metric)[0], reset=True)
        target = y if self.target is None else self.target
        if target is None:
            raise ValueError(
                "GMMDAligner requires y to be passed, but the target y is None. Pass the second data set."
            )

        def space(name: str, points: Any, metric: Any) -> MetricMeasureSpace:
            built = _space(name, points, metric, KernelInduced())
            return (
                built.normalized()
                if self.normalize and not (metric is None and isinstance(built.metric, KernelInduced))
                else built
            )

        self.matching_ = gmmd(
            *map(space, ("X", "target"), (X, target), as_pair("metric", self.metric)),
            pairs=self.pairs if pairs is None else pairs,
            labels=self.labels if labels is None else labels,
            features=self.features if features is None else features,
            partial=self.partial,
            penalty=self.penalty,
            kernel=self.kernel,
            maps=self.maps,
            n_init=self.n_init,
            max_iter=self.max_iter,
            tol=self.tol,
            device=self.device,
            rng=_seed(self.random_state),
        )
        self.n_iter_, self._n_features_out = (
            self.matching_.n_iter,
            math.prod(self.matching_.Y.points.shape[1:]),
        )
        return self

    def _checked(self, X: Any) -> Any:
        check_is_fitted(self)
        return _validated(self, X, as_pair("metric", self.metric)[0], reset=False)

    def transform(self, X: Any) -> Array:
        """The images of points, in the target's coordinates."""
        X = self._checked(X)
        return self.matching_.f(X)

    def inverse_transform(self, Y: Any) -> Array:
        """The images of points of the target."""
        check_is_fitted(self)
        if hasattr(Y, "columns") and set(Y.columns) == set(names := self.get_feature_names_out()):
            Y = Y[list(names)].to_numpy()
        return self.matching_.g(Y)

    def predict(self, X: Any) -> Array:
        """The row of the target that each point matches."""
        X = self._checked(X)
        return self.matching_.match(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the objective on new points: against the target, or against y if that held it."""
        X = self._checked(X)
        return -self.matching_.evaluate(X, y if self.target is None else None).value
