"""scikit-learn estimators. They need the ``sklearn`` extra."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import _check_sample_weight, check_array, check_is_fitted, validate_data

from mmspace._runtime.checks import as_pair
from mmspace._runtime.inputs import as_weights
from mmspace._runtime.powers import power_mean
from mmspace._runtime.types import Array
from mmspace.clustering.solve import kmeans
from mmspace.matching.solve import gmmd
from mmspace.matching.training.run import TOL
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import MetricMeasureSpace


def _seed(random_state: Any) -> Any:
    if isinstance(random_state, np.random.Generator):
        return random_state
    return int(check_random_state(random_state).randint(2**31))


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
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        weights = as_weights("sample_weight", _check_sample_weight(sample_weight, X), len(X))
        kept = np.flatnonzero(weights)
        if self._precomputed:
            self.space_ = MetricMeasureSpace.from_matrix(X, weights).subspace(kept)
        else:
            metric = Fermat(alpha=8, rooted=True) if self.metric is None else self.metric
            self.space_ = MetricMeasureSpace(X[kept], metric, weights[kept])
        c = self.clustering_ = kmeans(
            self.space_,
            self.n_clusters,
            p=self.p,
            n_init=self.n_init,
            exact=self.exact,
            rng=_seed(self.random_state),
        )
        # Clusters are numbered in the order of their centres' coordinates, so the order of the rows is immaterial.
        self._order = np.lexsort(self.space_.operator.points[c.centers].T[::-1])
        self.center_indices_ = kept[c.centers[self._order]]
        self.cluster_centers_, self._n_features_out = X[self.center_indices_], len(c.centers)
        self.labels_ = np.argsort(self._order)[c.labels] if len(kept) == len(X) else self._labels(X)
        return self

    @property
    def cost_(self) -> float:
        return self.clustering_.cost

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(validate_data(self, X, reset=False), dtype=np.float64)

    def _labels(self, X: Array) -> Array:
        if self._precomputed:
            return X[:, self.center_indices_].argmin(axis=1)
        return np.argsort(self._order)[self.clustering_.predict(X)]

    def predict(self, X: Any) -> Array:
        """The cluster of each new point."""
        return self._labels(self._checked(X))

    def transform(self, X: Any) -> Array:
        """The distance from each new point to each centre."""
        X = self._checked(X)
        if self._precomputed:
            return X[:, self.center_indices_]
        return self.space_._read(self.space_.operator.block_to(X, self.clustering_.centers[self._order]))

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
        checked = validate_data(self, X)
        X = X if hasattr(X, "iloc") else checked  # A frame's index names its points.
        target = y if self.target is None else self.target
        if target is None:
            raise ValueError(
                "GMMDAligner requires y to be passed, but the target y is None. Pass the second data set."
            )

        def space(points: Any, metric: Any) -> MetricMeasureSpace:
            built = MetricMeasureSpace(points, KernelInduced() if metric is None else metric)
            return built.normalized() if self.normalize and metric is not None else built

        self.matching_ = gmmd(
            *map(space, (X, target), as_pair("metric", self.metric)),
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
        self.n_iter_, self._n_features_out = self.matching_.n_iter, self.matching_.Y.points.shape[1]
        return self

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)

    def transform(self, X: Any) -> Array:
        """The images of points, in the target's coordinates."""
        X = self._checked(X)
        return self.matching_.f(X)

    def inverse_transform(self, Y: Any) -> Array:
        """The images of points of the target."""
        check_is_fitted(self)
        check_array(Y)
        return self.matching_.g(Y)

    def predict(self, X: Any) -> Array:
        """The row of the target that each point matches."""
        X = self._checked(X)
        return self.matching_.match(X)

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the objective on new points: against the target, or against y if that held it."""
        X = self._checked(X)
        return -self.matching_.evaluate(X, y if self.target is None else None).value
