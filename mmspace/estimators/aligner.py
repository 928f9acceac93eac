"""`GMMDAligner`: the maps that `gmmd` learns, as a scikit-learn transformer."""

import math
from typing import Any, Self

from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from mmspace._runtime.reading.checks import as_pair
from mmspace._runtime.types import Array
from mmspace.alignment.solve import KnownFeatures, KnownLabels, KnownPairs
from mmspace.estimators.inputs import RandomState, seed_of, space_of, validated
from mmspace.matching.options import Kernels, MapClasses, Penalty
from mmspace.matching.solve import gmmd
from mmspace.matching.training.run import TOL
from mmspace.metrics.choose import MetricLike
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.space import MetricMeasureSpace, SpaceLike


class GMMDAligner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns to carry points into the space of a second, unpaired data set, and back.

    Parameters
    ----------
    target : SpaceLike, optional
        The second data set. Or leave it out, and pass it to `fit` as y.
    metric : Metric, str, callable or a pair of them, optional
        One metric, or one for each data set. The default is `KernelInduced`.
    pairs : array-like of shape (k, 2), or mapping, optional
        Known partners, as in `mmspace.align`.
    labels : pair of array-like of shapes (n,) and (m,), optional
        Known labels, as in `mmspace.align`.
    features : pair of array-like of shapes (n, c) and (m, c), optional
        Columns in which partners are alike, as in `mmspace.align`.
    partial : bool, default False
        Whether either data set may have parts that the other lacks.
    normalize : bool, default True
        Whether to scale both spaces to diameter 1, for metrics that depend on the units.
    penalty : float or pair of floats, optional
        The weight of the MMDs, as in `mmspace.gmmd`.
    kernel : Kernel, callable, or a pair of them, optional
        The MMDs' kernel, as in `mmspace.gmmd`.
    maps : {"mlp", "affine", "linear", "orthogonal"}, an instance of one, or a pair, default "mlp"
        The class of the two maps.
    n_init : int, default 4
        How many starts are tried briefly. The best is trained to the end.
    max_iter : int, default 10000
        The most steps from one start.
    tol : float, default 5e-3
        The gain below which training slows and stops, as in `mmspace.gmmd`.
    device : {"cpu", "cuda"}, optional
        Where to train.
    random_state : int, RandomState or Generator, optional
        As in scikit-learn.

    Attributes
    ----------
    matching_ : Matching
        The maps, their value and the spaces.
    n_iter_ : int
        The steps of training.

    See Also
    --------
    mmspace.gmmd : The function that `fit` calls.

    References
    ----------
    Zhang, Mroueh, Goldfeld and Sriperumbudur (2021), Cycle consistent probability divergences across different spaces.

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
        target: SpaceLike | None = None,
        *,
        metric: MetricLike | tuple[MetricLike | None, MetricLike | None] | None = None,
        pairs: KnownPairs = None,
        labels: KnownLabels = None,
        features: KnownFeatures = None,
        partial: bool = False,
        normalize: bool = True,
        penalty: Penalty = None,
        kernel: Kernels = None,
        maps: MapClasses = "mlp",
        n_init: int = 4,
        max_iter: int = 10_000,
        tol: float = TOL,
        device: str | None = None,
        random_state: RandomState = None,
    ) -> None:
        self.target = target
        self.metric = metric
        self.normalize = normalize
        self.penalty = penalty
        self.pairs = pairs
        self.labels = labels
        self.features = features
        self.partial = partial
        self.kernel = kernel
        self.maps = maps
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.device = device
        self.random_state = random_state

    def fit(
        self,
        X: SpaceLike,
        y: SpaceLike | None = None,
        *,
        pairs: KnownPairs = None,
        labels: KnownLabels = None,
        features: KnownFeatures = None,
    ) -> Self:
        """Learn the maps between `X` and the target.

        If given here, `pairs`, `labels` and `features` take the place of the estimator's own.

        Parameters
        ----------
        X : array-like of shape (n, d), or SpaceLike
            The first data set.
        y : array-like of shape (m, e), or SpaceLike, optional
            The second data set. It is ignored if the estimator has a `target`.
        pairs : array-like of shape (k, 2), or mapping, optional
            Known partners, as in `mmspace.align`.
        labels : pair of array-like of shapes (n,) and (m,), optional
            Known labels, as in `mmspace.align`.
        features : pair of array-like of shapes (n, c) and (m, c), optional
            Columns in which partners are alike, as in `mmspace.align`.

        Returns
        -------
        GMMDAligner
            The estimator itself.
        """
        X = validated(self, X, as_pair("metric", self.metric)[0], reset=True)
        target = y if self.target is None else self.target
        if target is None:
            raise ValueError(
                "GMMDAligner requires y to be passed, but the target y is None. Pass the second data set."
            )

        x_metric, y_metric = as_pair("metric", self.metric)
        self.matching_ = gmmd(
            self._space("X", X, x_metric),
            self._space("target", target, y_metric),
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
            rng=seed_of(self.random_state),
        )
        self.n_iter_ = self.matching_.n_iter
        self._n_features_out = math.prod(self.matching_.Y.points.shape[1:])
        return self

    def _space(self, name: str, points: SpaceLike, metric: MetricLike | None) -> MetricMeasureSpace:
        space = space_of(name, points, metric, KernelInduced())
        is_unitless = metric is None and isinstance(space.metric, KernelInduced)
        return space.normalized() if self.normalize and not is_unitless else space

    def _checked(self, X: SpaceLike) -> Any:
        check_is_fitted(self)
        return validated(self, X, as_pair("metric", self.metric)[0], reset=False)

    def transform(self, X: SpaceLike) -> Array:
        """Carry points into the target's space.

        Parameters
        ----------
        X : array-like of shape (k, d), or SpaceLike
            Points like those of the first data set.

        Returns
        -------
        ndarray of shape (k, e)
            Their images, in the target's coordinates.
        """
        X = self._checked(X)
        return self.matching_.f(X)

    def inverse_transform(self, Y: Any) -> Array:
        """Carry points of the target's space back.

        Parameters
        ----------
        Y : array-like of shape (k, e), or SpaceLike
            Points like those of the target, or the output of `transform`.

        Returns
        -------
        ndarray of shape (k, d)
            Their images, in the coordinates of the first data set.
        """
        check_is_fitted(self)
        if hasattr(Y, "columns") and set(Y.columns) == set(names := self.get_feature_names_out()):
            Y = Y[list(names)].to_numpy()
        return self.matching_.g(Y)

    def predict(self, X: SpaceLike) -> Array:
        """Match points with rows of the target.

        Parameters
        ----------
        X : array-like of shape (k, d), or SpaceLike
            Points like those of the first data set.

        Returns
        -------
        ndarray of int, shape (k,)
            The row that is nearest to each point's image.
        """
        X = self._checked(X)
        return self.matching_.match(X)

    def score(self, X: SpaceLike, y: SpaceLike | None = None) -> float:
        """Score the maps on new points.

        Parameters
        ----------
        X : array-like of shape (k, d), or SpaceLike
            Points like those of the first data set.
        y : array-like of shape (l, e), or SpaceLike, optional
            Points like those of the second data set; by default the fitted ones. They are ignored if the estimator
            has a `target`.

        Returns
        -------
        float
            Minus the objective, so that higher is better.
        """
        X = self._checked(X)
        return -self.matching_.evaluate(X, y if self.target is None else None).value
