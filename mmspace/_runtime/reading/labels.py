"""The user's names for points, and data that go by them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmspace._runtime.reading.inputs import plain

type Labels = tuple[Any, ...] | None


def row_labels(data: Any) -> Labels:
    """The index of a DataFrame or Series, unless it repeats a label."""
    return tuple(data.index.tolist()) if hasattr(data, "iloc") and data.index.is_unique else None


def is_counting(index: Any) -> bool:
    """Whether a pandas index only counts the rows, and so names nothing."""
    return bool(index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))))


def refuse_unmatched(name: str, data: Any, frame: Any) -> None:
    """Where a frame repeats a label, `data` can only go by position, so its own index may not say otherwise."""
    if not (hasattr(data, "iloc") and hasattr(frame, "iloc")) or frame.index.is_unique:
        return
    if not (data.index.equals(frame.index) or is_counting(data.index)):
        raise ValueError(
            f"The index of {name} is not that of the points, which repeats labels. To go by position, pass its "
            "to_numpy()."
        )


def by_label(name: str, data: Any, nodes: Sequence[Any], *, named: bool) -> Any:
    """One entry for each of `nodes`, or None or NaN where `data` has none.

    A mapping goes by label. So does a pandas index, if the nodes are `named` by the user and are not just positions.
    """
    if isinstance(data, Mapping):
        if not any(node in data for node in nodes):
            raise ValueError(f"{name} names no point of its space, whose labels are such as {nodes[0]!r}.")
        return [data.get(node) for node in nodes]
    if (not hasattr(data, "__len__") and not hasattr(data, "shape")) or isinstance(data, str):
        raise ValueError(f"{name} must have an entry for each of {len(nodes)} points; got {data!r}.")
    goes_by_index = named and hasattr(data, "iloc")
    if goes_by_index and not data.index.is_unique and set(data.index) & set(nodes):
        raise ValueError(f"The index of {name} repeats the label {data.index[data.index.duplicated()][0]!r}.")
    if goes_by_index and data.index.is_unique:
        positions = data.index.get_indexer(list(nodes))
        if positions.min() >= 0:
            return data.iloc[positions]
        if not is_counting(data.index):
            if (positions >= 0).sum() < len(data):
                raise ValueError(
                    f"The index of {name} lacks the point {nodes[positions.argmin()]!r}. To go by position, pass its "
                    "to_numpy()."
                )
            return data.reindex(list(nodes))
    if np.ma.is_masked(data):
        data = data.filled(np.nan) if data.dtype.kind == "f" else np.where(data.mask, None, data.data)
    data = plain(data)
    shape = data.shape if hasattr(data, "shape") else (len(data),)
    size = shape[0] if shape else 0
    if size != len(nodes):
        raise ValueError(f"{name} must have an entry for each of the {len(nodes)} rows; got {size}.")
    return data


def holds_labels(data: Any) -> bool:
    """Whether `data` names points by label. Whole numbers are positions, unless they come as a pandas index."""
    if hasattr(data, "get_indexer"):
        return True
    try:
        array = np.asarray(data)
    except ValueError:
        return True
    return bool(array.size) and (array.ndim > 1 or array.dtype.kind not in "iub")


def look_up(name: str, labels: Any, positions: Mapping[Any, int]) -> np.ndarray[Any, Any]:
    """The positions of one label, or of several."""
    try:
        single = (
            isinstance(labels, str)
            or not np.iterable(labels)
            or (isinstance(labels, tuple) and labels in positions)
        )
        return np.array([positions[label] for label in ([labels] if single else labels)], dtype=np.int64)
    except KeyError as error:
        raise ValueError(
            f"{name} names {error.args[0]!r}, which is not a point of the space. Its labels are such as "
            f"{next(iter(positions))!r}."
        ) from None
    except TypeError as error:
        raise ValueError(f"{name} must be a flat list of positions or of labels: {error}.") from None
