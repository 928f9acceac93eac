"""A space with some of its points glued together."""

import contextlib
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from mmspace._runtime.types import ArrayLike
from mmspace.metrics.derived.quotient import Quotient
from mmspace.space import MetricMeasureSpace, SpaceLike, as_space, derived_space, in_order


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label)
    except TypeError:  # The NA of pandas is neither equal nor unequal to itself.
        return True


def _checked_labels(labels: Any, X: MetricMeasureSpace) -> list[Any]:
    labels = in_order("labels", labels, X)
    labels = labels.tolist() if hasattr(labels, "tolist") else labels
    if getattr(labels, "ndim", 1) != 1 or not all(isinstance(label, Hashable) for label in labels):
        raise ValueError("labels must be flat, with one number, string or tuple for each point.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in labels]
    for i, label in enumerate(labels):
        if _is_missing(label):
            raise ValueError(
                f"labels has no entry for the point {X.nodes[i]!r}. To leave a point unglued, give it a label of "
                "its own."
            )
    return labels


def quotient(
    X: SpaceLike, labels: ArrayLike | Sequence[Hashable] | Mapping[Any, Hashable]
) -> MetricMeasureSpace:
    """The space in which the points that share a label are glued into one, with their summed mass.

    The distance between two classes is the length of the shortest chain of steps from one to the other, where a move
    within a class is free. That is the largest metric which gluing makes no longer, and it obeys the triangle
    inequality even if X does not.

    Parameters
    ----------
    X : SpaceLike
        A space of n points.
    labels : array-like of shape (n,), or mapping
        The class of each point. A mapping or a Series goes by the points' own labels.

    Returns
    -------
    MetricMeasureSpace
        One point a class. Its `nodes` are the distinct labels: sorted if they can be, else as they first appear. Each
        class is shown as one of its points, and new points are those of X. If X has only indices, so has the quotient.

    See Also
    --------
    MetricMeasureSpace.pushforward : Move the mass, and keep the metric.
    quantize : A few points that stand for the space.

    Notes
    -----
    With g classes of several points among k, the first distance takes O(g^2 k) time and O(g k) memory. Where X is
    not known to obey the triangle inequality, g is k.

    References
    ----------
    D. Burago, Yu. Burago and S. Ivanov, A Course in Metric Geometry (2001), section 3.1.

    Examples
    --------
    Gluing the ends of a segment makes a circle.

    >>> import mmspace as mm
    >>> Q = mm.quotient([0, 1, 2, 3, 4], ["a", "b", "c", "d", "a"])
    >>> Q.nodes, Q.weights
    (('a', 'b', 'c', 'd'), array([0.4, 0.2, 0.2, 0.2]))
    >>> Q.distances(["a"]), Q.distances_to([3.5])
    (array([[0., 1., 2., 1.]]), array([[0.5, 1.5, 1.5, 0.5]]))
    """
    X = as_space("X", X)
    given = _checked_labels(labels, X)
    names = list(dict.fromkeys(given))
    with contextlib.suppress(TypeError):
        names = sorted(names)
    numbers = {name: k for k, name in enumerate(names)}
    classes = np.array([numbers[label] for label in given])
    return derived_space(Quotient(X, classes), np.bincount(classes, X.weights), tuple(names))
