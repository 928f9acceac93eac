"""What the user already knows about two spaces: pairs, labels and features, read and checked."""

from typing import Any, NamedTuple

import numpy as np

from mmspace._runtime.reading.checks import check_flag
from mmspace._runtime.reading.inputs import as_new_points, as_points, column_names, plain
from mmspace._runtime.types import Array
from mmspace.alignment.side import Side
from mmspace.space import MetricMeasureSpace, as_positions, in_order

Spaces = tuple[MetricMeasureSpace, MetricMeasureSpace]


class Known(NamedTuple):
    pairs: Array
    """Positions in X and in Y, of shape (k, 2)."""
    labels: tuple[Array, Array] | None
    """A whole number for each point, or -1 for unknown."""
    features: tuple[Array, Array] | None
    partial: bool

    @classmethod
    def read(
        cls, spaces: Spaces, pairs: Any = None, labels: Any = None, features: Any = None, partial: Any = False
    ) -> Known:
        return cls(
            np.empty((0, 2), dtype=np.int64) if pairs is None else read_pairs(pairs, spaces),
            None if labels is None else _labels(labels, spaces),
            None if features is None else _features(features, spaces),
            check_flag("partial", partial),
        )

    @property
    def is_empty(self) -> bool:
        return not (len(self.pairs) or self.labels or self.features or self.partial)

    def positions(self, x: Side, y: Side) -> Array:
        """The known pairs, as points of the two sides."""
        return np.column_stack([x.positions[self.pairs[:, 0]], y.positions[self.pairs[:, 1]]])

    def tags(self, side: int, size: int) -> Array | None:
        """A row for each point, which differs between two copies wherever what is known of them does."""
        columns = [known[side] for known in (self.labels, self.features) if known]
        if len(self.pairs):
            partners = np.full(size, -1)
            partners[self.pairs[:, side]] = self.pairs[:, 1 - side]
            columns.append(partners)
        return np.column_stack(columns) if columns else None


def is_missing(label: Any) -> bool:
    """Whether a label is None, or is not plainly equal to itself, as NaN and pandas' missing values are not."""
    same = label == label
    return label is None or not (same is True or same is np.True_)


def _one_for_each(name: str, data: Any, spaces: Spaces) -> list[Any]:
    if not isinstance(data, tuple | list) or len(data) != 2:
        raise ValueError(f"{name} must be a pair: ({name} of X, {name} of Y). Got {type(data).__name__}.")
    return [in_order(f"{name}[{side}]", data[side], spaces[side]) for side in (0, 1)]


def read_pairs(pairs: Any, spaces: Spaces) -> Array:
    """Known pairs as sorted, distinct rows of a position in X and a position in Y."""
    if hasattr(pairs, "items") and not hasattr(pairs, "columns"):
        lookups = [{node: i for i, node in enumerate(space.nodes)} for space in spaces]
        items = list(pairs.items())
        for item in items:
            for label, lookup, name in zip(item, lookups, "XY"):
                if label not in lookup:
                    raise ValueError(f"pairs names {label!r}, which is not a point of {name}.")
        pairs = [(lookups[0][first], lookups[1][second]) for first, second in items]
    array = np.asarray(list(pairs) if isinstance(pairs, zip | set) else plain(pairs), dtype=object)
    if not array.size:
        return np.empty((0, 2), dtype=np.int64)
    whole = all(
        isinstance(entry, int | float | np.number) and float(entry).is_integer() for entry in array.flat
    )
    if array.ndim == 2 and array.shape[1] == 2 and not whole and any(space.has_labels for space in spaces):
        array = np.column_stack([as_positions("pairs", list(c), space) for c, space in zip(array.T, spaces)])
        whole = True
    if array.ndim != 2 or array.shape[1] != 2 or not whole:
        raise ValueError(
            "pairs must be a (k, 2) array of whole positions, or a mapping from labels of X to labels of Y; "
            f"got shape {array.shape}, starting with {array.flat[0]!r}."
        )
    array = np.unique(array.astype(np.int64), axis=0)
    for positions, space, name in zip(array.T, spaces, "XY"):
        if (outside := (positions < 0) | (positions >= len(space))).any():
            raise ValueError(
                f"pairs holds the position {positions[outside][0]}, but {name} has {len(space)} points."
            )
    if len(repeats := np.flatnonzero(np.diff(array[:, 0]) == 0)):
        (i, j), k = array[repeats[0]], array[repeats[0] + 1, 1]
        raise ValueError(f"pairs sends point {i} of X to both {j} and {k}. Give each point of X one partner.")
    return array


def label_codes(name: str, labels: Any, numbers: dict[Any, int]) -> Array:
    """Each label's number, or -1 if it is missing. New labels are added to `numbers`."""
    if getattr(labels, "ndim", 1) != 1:
        if labels.shape[1:] != (1,):
            raise ValueError(f"{name} must have one label a point; got shape {labels.shape}.")
        labels = np.asarray(labels)[:, 0]
    try:
        entries = labels.tolist() if hasattr(labels, "tolist") else labels
        return np.array(
            [-1 if is_missing(label) else numbers.setdefault(label, len(numbers)) for label in entries]
        )
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold hashable labels, such as numbers or strings: {error}") from error


def _labels(labels: Any, spaces: Spaces) -> tuple[Array, Array] | None:
    numbers: dict[Any, int] = {}
    x, y = (label_codes("labels", side, numbers) for side in _one_for_each("labels", labels, spaces))
    if x.max() < 0 or y.max() < 0:
        return None
    if not np.isin(x[x >= 0], y).any():
        first, second = (list(numbers)[codes.max()] for codes in (x, y))
        raise ValueError(
            f"labels have no value in common: X has such as {first!r}, and Y such as {second!r}."
        )
    # Labels are numbered by their reprs, so that the order of the points does not matter.
    ranks = np.append(np.argsort(np.argsort([repr(label) for label in numbers])), -1)
    return ranks[x], ranks[y]


def _features(features: Any, spaces: Spaces) -> tuple[Array, Array]:
    first, second = _one_for_each("features", features, spaces)
    x = as_points("features[0]", first)
    if np.ndim(second) == 1:
        second = as_points("features[1]", second)
    return x, as_new_points("features[1]", second, x.shape[1], column_names(first))
