"""Users' arrays, lists and DataFrames, turned into checked arrays that the library owns."""

from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.gpu.device import to_host
from mmspace._runtime.settings import reserve
from mmspace._runtime.types import Array

Columns = tuple[str, ...] | None

LARGEST_EXACT_INTEGER = 2**53


def frozen(array: Array) -> Array:
    array.flags.writeable = False
    return array


def column_names(data: Any) -> Columns:
    return tuple(map(str, data.columns)) if hasattr(data, "columns") else None


def plain(data: Any) -> Any:
    """A tensor, or an array on the GPU, as NumPy's or SciPy's on the host. Other data are left as they are."""
    if isinstance(data, list | tuple) and len(data) and hasattr(data[0], "detach"):
        return [plain(part) for part in data]
    if not hasattr(data, "detach"):
        return to_host(data)
    tensor = data.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()
    if "sparse" not in str(tensor.layout):
        return tensor.numpy(force=True)
    tensor = tensor.to_sparse_coo().coalesce()
    return sparse.coo_array((tensor.values().numpy(), tuple(tensor.indices().numpy())), tuple(tensor.shape))


def refuse_containers(name: str, data: Any) -> None:
    """Name the way out for the objects that hold points, or a space, but are not an array of them."""
    for attribute, kind, advice in (
        ("obsm", "an AnnData object", f"Pass {name}.X, or an entry of {name}.obsm"),
        ("is_directed", "a graph", "Use MetricMeasureSpace.from_graph"),
        ("faces", "a mesh", f"Use MetricMeasureSpace.from_mesh, or pass {name}.vertices"),
        ("pushforward", "a space", f"Pass {name}.points"),
    ):
        if hasattr(data, attribute) and not hasattr(data, "iloc"):
            raise ValueError(f"{name} is {kind}, not an array. {advice}.")


def _position(index: Any, columns: Columns) -> str:
    if len(index) != 2:
        return f"row {', '.join(map(str, index))}"
    return f"row {index[0]}, column {repr(columns[index[1]]) if columns else index[1]}"


def _are_series(data: Any) -> bool:
    return isinstance(data, list | tuple) and bool(data) and all(hasattr(row, "iloc") for row in data)


def as_floats(name: str, data: Any) -> Array:
    """A new C-ordered float64 array of finite numbers."""
    refuse_containers(name, data)
    if hasattr(data, "iloc") and data.ndim == 1 and len(data) and np.ndim(data.iloc[0]):
        data = data.tolist()
    if _are_series(data) and not all(row.index.equals(data[0].index) for row in data):
        raise ValueError(f"The Series in {name} have different indexes. Join them with pandas.DataFrame.")
    data = plain(data)
    if sparse.issparse(data):
        reserve(8 * np.prod(data.shape, dtype=float), f"A dense copy of {name}")
        data = data.toarray()
    if np.ma.is_masked(data):
        raise ValueError(
            f"{name} is masked at {_position(np.argwhere(data.mask)[0], None)}; fill or drop it."
        )
    try:
        raw = np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"{name} must have rows of one length. Other points need a function as their metric."
        ) from error
    if raw.ndim == 0:
        raise ValueError(f"{name} must be an array, a list or a DataFrame of numbers; got {data!r}.")
    if raw.dtype.kind not in "biufOUS":
        raise ValueError(f"{name} must hold real numbers; got dtype {raw.dtype}. Convert it first.")
    if raw.dtype.kind in "OUS":
        for index, entry in np.ndenumerate(np.asarray(data, dtype=object)):
            if isinstance(entry, str | bytes | complex) or not hasattr(entry, "__float__"):
                where = _position(index, column_names(data))
                raise ValueError(
                    f"{name} must hold numbers, but {where} is {entry!r}. Drop or encode it, or measure "
                    "with a function."
                )
    values = raw.astype(np.float64, order="C")
    is_rounded = raw.dtype.kind in "iu" and np.abs(values).max(initial=0) >= LARGEST_EXACT_INTEGER
    if is_rounded and len(np.unique(values)) < len(np.unique(raw)):
        raise ValueError(
            f"{name} holds integers so large that floats cannot tell them apart. Subtract the least."
        )
    if not np.isfinite(values).all():
        index = tuple(np.argwhere(~np.isfinite(values))[0])
        where = _position(index, column_names(data))
        raise ValueError(f"{name} must be finite, but {where} is {values[index]}. Drop or fill it.")
    return values


def as_points(name: str, data: Any) -> Array:
    """An (n, d) array with at least one row. A flat array is a set of points on a line."""
    points = as_floats(name, data)
    if points.ndim == 1:
        points = points[:, None]
    if points.ndim != 2:
        raise ValueError(f"{name} must have one row a point; got shape {points.shape}. Reshape it to (n, d).")
    if not points.size:
        raise ValueError(f"{name} has no {'columns' if len(points) else 'rows'}; give at least one.")
    return points


def as_sparse_rows(name: str, data: Any) -> sparse.csr_array:
    """A new float64 matrix of finite numbers, with its entries in order and no zeros among them."""
    if data.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers; got dtype {data.dtype}. Convert it first.")
    table = data if data.ndim == 2 else data.reshape(1, -1)
    rows = sparse.csr_array(table, copy=True).astype(np.float64, copy=False)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    if len(bad := np.flatnonzero(~np.isfinite(rows.data))):
        row = np.searchsorted(rows.indptr, bad[0], side="right") - 1
        where = _position((row, rows.indices[bad[0]]), None)
        raise ValueError(f"{name} must be finite, but {where} is {rows.data[bad[0]]}. Drop or fill it.")
    return rows


def as_new_points(name: str, data: Any, dim: int, columns: Columns = None) -> Array:
    """Points to go beside a sample of `dim` `columns`. Named columns are put in the sample's order."""
    points = as_floats(name, data)
    names = column_names(data)
    if _are_series(data):
        names = tuple(map(str, data[0].index))
    if points.ndim == 1:
        if dim > 1 and len(points) == dim:
            points = points[None]
            names = tuple(map(str, data.keys())) if hasattr(data, "keys") else None
        else:
            points = points.reshape(len(points), 1 if len(points) else dim)
    if columns and names and names != columns:
        if sorted(names) != sorted(columns) or len(set(names)) < len(names):
            raise ValueError(f"{name} must have the columns {list(columns)}; got {list(names)}.")
        points = np.ascontiguousarray(points[:, [names.index(column) for column in columns]])
    if points.ndim != 2 or points.shape[1] != dim:
        raise ValueError(f"{name} must have {dim} columns, as the sample has; got shape {points.shape}.")
    return points


def as_weights(name: str, data: Any, size: int) -> Array:
    """A probability vector; uniform for None."""
    if data is None:
        return np.full(size, 1 / size)
    weights = as_floats(name, data)
    if weights.shape != (size,):
        raise ValueError(
            f"{name} must have one entry for each of the {size} rows; got shape {weights.shape}."
        )
    if weights.min() < 0:
        row = weights.argmin()
        raise ValueError(f"{name} must not be negative, but row {row} is {weights[row]}.")
    if not weights.any():
        raise ValueError(f"{name} are all zero; give at least one row a positive weight.")
    weights = np.ldexp(weights, -np.frexp(weights.max())[1])
    return weights / weights.sum()


def as_indices(name: str, data: Any, size: int) -> Array:
    """Indices into `size` points, from integers, a boolean mask, a slice, or None for all."""
    if data is None or isinstance(data, slice):
        try:
            return np.arange(*(data or slice(None)).indices(size))
        except TypeError:
            raise ValueError(f"A slice as {name} must hold positions; got {data!r}. See locate.") from None
    indices = np.atleast_1d(np.asarray(plain(data)))
    if indices.dtype == bool and indices.shape == (size,):
        return np.flatnonzero(indices)
    if indices.ndim != 1 or (indices.size and indices.dtype.kind not in "iu"):
        raise ValueError(
            f"{name} must be a flat array of integer indices or a mask of length {size}; "
            f"got shape {indices.shape} and dtype {indices.dtype}."
        )
    indices = indices.astype(np.int64)
    outside = (indices < -size) | (indices >= size)
    if outside.any():
        raise ValueError(
            f"{name} holds the index {indices[outside][0]}, but there are {size} points. For labels, see locate."
        )
    return indices % size
