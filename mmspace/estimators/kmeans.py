"""`FrechetKMeans`: `kmeans` under a learned metric, as a scikit-learn clusterer."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import _check_sample_weight, check_is_fitted

from mmspace._runtime.numerics.powers import power_mean
from mmspace._runtime.reading.checks import check_integer, warn
from mmspace._runtime.reading.inputs import as_floats, as_weights, plain
from mmspace._runtime.types import TIE, Array, Weights
from mmspace.clustering.solve import kmeans
from mmspace.estimators.choice import Fit, default_fit
from mmspace.estimators.fence import Fence
from mmspace.estimators.inputs import (
    RandomState,
    has_own_metric,
    is_precomputed,
    seed_of,
    space_of,
    validated,
)
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import Learned, MetricLike, as_metric
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.fermat import Fermat
from mmspace.paths.detours import INSTEAD, TooManyEdges
from mmspace.space import MetricMeasureSpace, SpaceLike, relearned


class FrechetKMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """Fréchet k-means under a metric that is learned from the data.

    It chooses `n_clusters` rows as centres, to minimise ``sum_i w_i d(x_i, centres)^p``.

    Parameters
    ----------
    n_clusters : int, default 8
        The most centres.
    metric : Metric, str or callable, optional
        Any metric, or ``"precomputed"`` for distances in place of points. By default it is learned from a neighbour
        graph, with far outliers set aside: a rooted `Fermat` metric where clusters of few dimensions have gaps between
        them, and otherwise a `Diffusion`. A space, a graph or a mesh keeps its own. If an exact `Fermat` metric is out
        of reach, that of a neighbour graph takes its place, with a warning.
    p : float, default 2
        The exponent, at least 1.
    outliers : float or "auto", default 0
        A share of the mass to give the label -1, or ``"auto"`` for the points that are far from everything. With 0,
        every row gets the label of its nearest centre.
    n_init : int or "auto", default "auto"
        The number of swap searches, as in `mmspace.kmeans`.
    exact : bool, default False
        Whether to prove the centres optimal under the metric.
    random_state : int, RandomState or Generator, optional
        As in scikit-learn.

    Attributes
    ----------
    labels_ : ndarray of shape (n,)
        Each row's cluster, or -1.
    center_indices_ : ndarray of shape (n_clusters,)
        The rows that are centres.
    cluster_centers_ : ndarray of shape (n_clusters, d)
        Those rows.
    cost_ : float
        The weighted mean of the distances to the centres, to the power p. Outliers add nothing to it.
    metric_ : Metric
        The metric that was used, with every automatic choice filled in.
    space_ : MetricMeasureSpace
        The space that was clustered. Rows of weight 0 are not in it, and do not shape the metric. Outliers that were
        set aside are not in it, or have no mass.
    clustering_ : Clustering
        The result on `space_`.

    See Also
    --------
    mmspace.kmeans : The solver, on any space.
    mmspace.stability : A choice of the number of clusters.

    References
    ----------
    Groisman, Jonckheere, Serres and Sued (2026), on k-means with learned metrics.

    Examples
    --------
    >>> from mmspace.estimators import FrechetKMeans
    >>> FrechetKMeans(2).fit([[0], [1], [2], [10], [11]]).predict([[3], [9]])
    array([0, 1])
    >>> rows = [[x] for x in [*range(20), *range(50, 70), 5000]]
    >>> FrechetKMeans(2, outliers="auto").fit_predict(rows)[[0, 20, 40]]
    array([ 0,  1, -1])
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        metric: MetricLike | None = None,
        p: float = 2,
        outliers: float | str = 0,
        n_init: int | str = "auto",
        exact: bool = False,
        random_state: RandomState = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.p = p
        self.outliers = outliers
        self.n_init = n_init
        self.exact = exact
        self.random_state = random_state

    def fit(self, X: SpaceLike, y: None = None, sample_weight: Weights = None) -> Self:
        """Learn the metric and choose the centres.

        Parameters
        ----------
        X : SpaceLike of shape (n, d)
            The points, or their (n, n) distances if the metric is ``"precomputed"``.
        y : None
            Ignored.
        sample_weight : array_like of shape (n,) or mapping, optional
            The rows' masses.

        Returns
        -------
        FrechetKMeans
            The estimator itself.
        """
        X = validated(self, X, self.metric, reset=True)
        whole = _weighted(self._unlearned(X), sample_weight)
        massive = np.flatnonzero(whole.weights)
        fit, self._fence = self._clustered(whole, massive, is_table=not has_own_metric(X))
        found = self.clustering_ = fit.clustering
        self._kept_share = float(whole.weights[massive[fit.kept]].sum()) if self._fence else 1.0
        self.space_ = found.X
        # Clusters are numbered in the space's own order of their centres, so the order of the rows is immaterial.
        self._order = np.argsort(whole.operator.copies().inverse[massive[fit.rows[found.centers]]])
        self.center_indices_ = massive[fit.rows[found.centers[self._order]]]
        self._n_features_out = len(found.centers)
        self._center_labels = [whole.nodes[i] for i in self.center_indices_] if whole.has_labels else None
        is_matrix = is_precomputed(self.metric)
        rows = whole.distances(self.center_indices_) if is_matrix else whole.points[self.center_indices_]
        self.cluster_centers_ = rows.astype(np.float32) if getattr(X, "dtype", None) == np.float32 else rows
        self.labels_ = self._labelled(whole, massive[fit.rows])
        return self

    def _unlearned(self, X: SpaceLike) -> MetricMeasureSpace:
        """The rows under the metric, or under its base if it is to be learned, which only rows with mass may do."""
        if isinstance(self.metric, Learned) and not has_own_metric(X):
            if getattr(self.metric, "kernel", None) is not None:
                return MetricMeasureSpace(X, self.metric)
            return MetricMeasureSpace(X, as_metric("base", self.metric.base))
        return space_of("X", X, self.metric, Euclidean())

    def _clustered(
        self, whole: MetricMeasureSpace, massive: Array, *, is_table: bool
    ) -> tuple[Fit, Fence | None]:
        """The fit to the points at `massive`, and the rule for outliers if the clustering does not hold that."""
        k = check_integer("n_clusters", self.n_clusters)
        X = whole if len(massive) == len(whole) else whole.subspace(massive)
        solve = partial(kmeans, n_clusters=k, p=self.p, n_init=self.n_init, rng=seed_of(self.random_state))
        if self.metric is None and is_table:
            fit = default_fit(X, k, solve)
            fence = Fence.around(X, fit.kept, self.outliers)
            space = fit.clustering.X
            if fence:
                excluded = fence.excludes(X)[fit.rows]
                if space.weights[excluded].any():
                    space = space.with_weights(space.weights * ~excluded)
            if self.exact or space is not fit.clustering.X:
                fit = fit._replace(clustering=solve(space, init=fit.clustering, exact=self.exact))
            return fit, fence
        are_points = is_table and not is_precomputed(self.metric)
        if are_points and (X is not whole or isinstance(self.metric, Learned)):
            X = _learned(X, as_metric("metric", self.metric))
        return Fit(np.arange(len(X)), solve(X, outliers=self.outliers, exact=self.exact)), None

    def _labelled(self, whole: MetricMeasureSpace, clustered: Array) -> Array:
        """The labels of all rows, of which those at `clustered` are in `space_`."""
        labels = np.empty(len(whole), dtype=np.int64)
        others = np.delete(np.arange(len(whole)), clustered)
        labels[clustered] = self._renumbered(self.clustering_.labels)
        if len(others) and is_precomputed(self.metric):
            labels[others] = self._nearest_column(whole.distances(others, self.center_indices_))
        elif len(others):
            labels[others] = self._renumbered(
                self.clustering_.predict(whole.with_weights(None).subspace(others))
            )
        return np.where(self._fence.excludes(whole), -1, labels) if self._fence else labels

    def _renumbered(self, labels: Array) -> Array:
        return np.append(np.argsort(self._order), -1)[labels]

    def _nearest_column(self, distances: Array) -> Array:
        """Labels from the distances to the centres. An outlier is farther than any row that got a label."""
        labels = distances.argmin(axis=1)
        if self.outliers:
            found = self.clustering_
            reach = self.space_.distances(found.centers).min(axis=0)[found.labels >= 0].max()
            labels[distances.min(axis=1) > reach * (1 + TIE)] = -1
        return labels

    @property
    def cost_(self) -> float:
        return self.clustering_.cost * self._kept_share

    @property
    def metric_(self) -> Metric:
        return self.space_.fitted_metric

    def _checked(self, X: SpaceLike) -> Any:
        check_is_fitted(self)
        return validated(self, X, self.metric, reset=False)

    def _to_centers(self, X: Any) -> Array:
        """The columns of the centres, in a table of distances to the fitted points."""
        if hasattr(X, "columns") and self._center_labels and set(self._center_labels) <= set(X.columns):
            return as_floats("X", X[self._center_labels])
        return as_floats("X", X)[:, self.center_indices_]

    def predict(self, X: SpaceLike) -> Array:
        """The cluster of each new point.

        Parameters
        ----------
        X : SpaceLike of shape (m, d)
            New points, or their (m, n) distances to the fitted ones if the metric is ``"precomputed"``.

        Returns
        -------
        ndarray of shape (m,)
            The label of the nearest centre; or -1 for an outlier, if `outliers` was given.
        """
        X = self._checked(X)
        if is_precomputed(self.metric):
            return self._nearest_column(self._to_centers(X))
        labels = self._renumbered(self.clustering_.predict(X))
        return np.where(self._fence.excludes(X), -1, labels) if self._fence else labels

    def transform(self, X: SpaceLike) -> Array:
        """The distance from each new point to each centre.

        Parameters
        ----------
        X : SpaceLike of shape (m, d)
            As in `predict`.

        Returns
        -------
        ndarray of shape (m, n_clusters)
            Distances under `metric_`.
        """
        X = self._checked(X)
        if is_precomputed(self.metric):
            return self._to_centers(X)
        return self.space_.with_weights(None).subspace(self.clustering_.centers[self._order]).distances_to(X)

    def score(self, X: SpaceLike, y: None = None, sample_weight: Weights = None) -> float:
        """Minus the cost of new points.

        Parameters
        ----------
        X : SpaceLike of shape (m, d)
            As in `predict`.
        y : None
            Ignored.
        sample_weight : array_like of shape (m,), optional
            Their masses.

        Returns
        -------
        float
            Minus the weighted mean of their distances to the nearest centre, to the power p.
        """
        distances = self.transform(X).min(axis=1)
        weights = as_weights("sample_weight", sample_weight, len(distances))
        return -(power_mean(distances, weights, self.p) ** self.p)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = tags.input_tags.positive_only = is_precomputed(self.metric)
        tags.input_tags.sparse = not is_precomputed(self.metric)
        return tags


def _weighted(X: MetricMeasureSpace, sample_weight: Weights) -> MetricMeasureSpace:
    if sample_weight is None:
        return X
    has_labels = hasattr(sample_weight, "keys")
    return X.with_weights(
        sample_weight if has_labels else _check_sample_weight(plain(sample_weight), X.weights)
    )


def _learned(X: MetricMeasureSpace, metric: Metric) -> MetricMeasureSpace:
    """The points under `metric`, or under the nearest thing to it that is in reach."""
    try:
        return relearned(X, metric, np.arange(len(X)), X.weights)
    except TooManyEdges:
        if not isinstance(metric, Fermat) or metric.n_neighbors:
            raise
    warn(
        f"The exact Fermat metric is out of reach on these points, so it is learned with n_neighbors={INSTEAD}."
    )
    return _learned(X, replace(metric, n_neighbors=INSTEAD, connect=True))
