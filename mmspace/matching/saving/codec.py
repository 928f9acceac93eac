"""Spaces, metrics and kernels as JSON values that point into a table of arrays."""

import dataclasses
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from mmspace._runtime.numerics.rows import Rows
from mmspace._runtime.numerics.units import Unit
from mmspace._runtime.types import Array
from mmspace.kernels.base import Kernel, as_kernel
from mmspace.kernels.radial import Gaussian, Laplace, MultiscaleGaussian
from mmspace.matching.saving.checks import checked_array, checked_indices, checked_object, require
from mmspace.metrics.base import Metric
from mmspace.metrics.choose import as_metric
from mmspace.metrics.derived.base import Derived
from mmspace.metrics.derived.product import Product
from mmspace.metrics.derived.quotient import Quotient
from mmspace.metrics.derived.snowflake import Snowflake
from mmspace.metrics.diffusion import Diffusion
from mmspace.metrics.euclidean import Euclidean
from mmspace.metrics.fermat import Fermat
from mmspace.metrics.first_passage import FirstPassage
from mmspace.metrics.graph import PathLength
from mmspace.metrics.isomap import Isomap
from mmspace.metrics.kernel_induced import KernelInduced
from mmspace.metrics.manifolds import FlatTorus, Interval, Spherical
from mmspace.metrics.mesh import MeshLength
from mmspace.metrics.pairwise import Pairwise
from mmspace.metrics.points.measures import Samples
from mmspace.metrics.points.readers import Indices, Objects, Reader
from mmspace.metrics.precomputed import Precomputed
from mmspace.metrics.queries.landmarks import Embedding
from mmspace.metrics.wasserstein import Wasserstein
from mmspace.space import MetricMeasureSpace, Recipe

# The names of these classes and of their fields are part of the file format.
_CLASSES: dict[str, type] = {
    cls.__name__: cls
    for cls in (
        *(Embedding, Unit, Gaussian, Laplace, MultiscaleGaussian),
        *(Euclidean, KernelInduced, Pairwise, Precomputed, PathLength, MeshLength),
        *(Diffusion, Fermat, FirstPassage, Isomap, FlatTorus, Interval, Spherical, Wasserstein),
        *(Product, Quotient, Snowflake),
    )
}
_NAMES = {cls: name for name, cls in _CLASSES.items()}


_CONTAINERS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_EARLIER_FIELDS = {"Spherical": {"directions": True}}
"""What files that lack a field meant by it, where that is not its default."""


class MissingCode(ValueError):
    """A saved object needs a function or class of the user's."""

    def __init__(self, name: str, argument: str = "metric") -> None:
        super().__init__(
            f"This matching was fitted with {name}, which a file cannot hold. "
            f"Pass it to load_matching as {argument}=."
        )


@dataclass(frozen=True)
class _AbsentKernel(Kernel):
    name: str

    def __call__(self, x: Array, y: Array) -> Array:
        raise MissingCode(self.name, "kernel")


@dataclass
class Encoder:
    arrays: dict[str, Array] = field(default_factory=dict)

    def __call__(self, value: Any, *, is_kernel: bool = False) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, tuple):
            return [self(part) for part in value]
        if hasattr(value, "dist") and type(value.dist) is type(_law(value.dist.name)):
            return {
                "law": value.dist.name,
                "args": self(value.args),
                "options": self(tuple(value.kwds.items())),
            }
        if isinstance(value, np.ndarray):
            known = (name for name, array in self.arrays.items() if array is value)
            name = next(known, f"array_{len(self.arrays)}")
            self.arrays[name] = value
            return {"array": name}
        if isinstance(value, sparse.csr_array):
            return {"csr": self((value.data, value.indices, value.indptr)), "shape": self(value.shape)}
        if isinstance(value, MetricMeasureSpace):
            return {"space": self._space(value)}
        if type(value) in _NAMES:
            values = {f.name: getattr(value, f.name) for f in dataclasses.fields(value)}
            fields = {name: self(part, is_kernel=name == "kernel") for name, part in values.items()}
            return {"class": _NAMES[type(value)], "fields": fields}
        name = value.name if isinstance(value, _AbsentKernel) else repr(value)
        return {"user_kernel" if is_kernel else "user_metric": name}

    def _space(self, space: MetricMeasureSpace) -> dict[str, Any]:
        reader, points, metric, kept, unit, weights = Recipe.of(space)
        return {
            "points": None if isinstance(metric, Derived) else self._points(reader, points),
            "metric": self(metric),
            "kept": self(kept),
            "unit": self(unit),
            "weights": self(weights),
            "columns": reader.columns,
            "indexed": isinstance(reader, Indices),
            "labels": _plain(reader.labels),
        }

    def _points(self, reader: Reader, points: Rows) -> Any:
        shown = reader.show(points)
        return {"objects": list(map(self._object, shown))} if isinstance(reader, Objects) else self(shown)

    def _object(self, item: Any) -> Any:
        if isinstance(item, list | tuple | set | frozenset):
            return {
                "container": next(name for name, kind in _CONTAINERS.items() if isinstance(item, kind)),
                "parts": [self._object(part) for part in item],
            }
        if isinstance(item, str | int | float | np.number) or (
            isinstance(item, np.ndarray) and item.dtype.kind in "biuf"
        ):
            return self(item)
        raise ValueError(
            f"A file holds points that are text, numbers, arrays, lists and sets, but not {item!r}. Use pickle."
        )


@dataclass
class Decoder:
    """`metric` and `kernel` stand in for what was the user's own."""

    arrays: dict[str, Array]
    metric: Any = None
    kernel: Any = None

    def __call__(self, value: Any) -> Any:
        match value:
            case list():
                return tuple(map(self, value))
            case {"law": name, "args": args, "options": options}:
                return _law(name)(*self(args), **dict(self(options)))
            case {"array": name}:
                return self.arrays[name]
            case {"objects": items}:
                return list(map(self, items))
            case {"container": name, "parts": parts}:
                return _CONTAINERS[name](map(self, parts))
            case {"csr": parts, "shape": shape}:
                data, indices, starts = self(parts)
                size = len(checked_array("a sparse matrix", data, "f", (None,)))
                checked_indices("a sparse matrix's columns", indices, size, shape[1])
                checked_indices("a sparse matrix's rows", starts, shape[0] + 1, size + 1)
                require(
                    (np.diff(starts) >= 0).all() and starts[-1] == size,
                    "a sparse matrix's rows are out of order",
                )
                return sparse.csr_array((data, indices, starts), shape=self(shape))
            case {"space": parts}:
                return self._space(parts)
            case {"class": name, "fields": fields}:
                return checked_object(
                    _CLASSES[name](
                        **_EARLIER_FIELDS.get(name, {}) | {key: self(part) for key, part in fields.items()}
                    )
                )
            case {"user_kernel": name}:
                return _AbsentKernel(name) if self.kernel is None else as_kernel(self.kernel)
            case {"user_metric": name}:
                raise MissingCode(name)
        return value

    def _metric(self, saved: Any, *, is_derived: bool) -> Metric:
        """The user's code in a derived metric belongs to one of the spaces inside, unless they pass the whole."""
        code = _user_code(saved)
        if self.metric is not None and code and (not is_derived or isinstance(self.metric, Derived)):
            return as_metric("metric", self.metric)
        if is_derived and len(code) > 1:
            raise MissingCode(f"the metric of a space that is made from {' and '.join(sorted(code))}")
        metric = self(saved)
        require(isinstance(metric, Metric), "a space has no metric")
        return metric

    def _space(self, parts: dict[str, Any]) -> MetricMeasureSpace:
        metric = self._metric(parts["metric"], is_derived=parts["points"] is None)
        if isinstance(metric, Derived):
            reader, points = _checked_derived(metric).sample()
        else:
            reader, points = metric.read("points", self(parts["points"]))
        labels, columns = self(parts["labels"]), self(parts["columns"])
        if parts["indexed"]:
            require(
                points.shape[1] == 1 and (points == np.abs(np.rint(points))).all() and points.max() < 2**53,
                "its indices are not whole",
            )
            reader = Indices()
        elif isinstance(metric, Wasserstein) and metric.quantization_error is not None:
            reader = Samples(metric.ground, quantized=metric.quantization_error > 0)
        fits = labels is None or (
            len(labels) > points.max() if parts["indexed"] else len(labels) == len(points)
        )
        require(
            fits and isinstance(labels, tuple | None) and isinstance(hash(labels), int),
            "its labels do not fit its points",
        )
        require(
            columns is None
            or (isinstance(columns, tuple) and len(columns) == reader.show(points[:1]).shape[-1]),
            "its columns do not fit its points",
        )
        kept, unit = self(parts["kept"]), self(parts["unit"])
        require(isinstance(unit, type(None) if kept is None else Unit), "a view has no unit")
        size = len(points if kept is None else checked_indices("kept", kept, None, len(points)))
        weights = checked_array("weights", self(parts["weights"]), "f", (size,))
        require(
            size and weights.min() >= 0 and abs(weights.sum() - 1) < 1e-9, "its weights are no probabilities"
        )
        return Recipe(
            replace(reader, labels=labels, columns=columns), points, metric, kept, unit, weights
        ).build()


def _law(name: str) -> Any:
    """The distribution family of this name in scipy.stats, if there is one."""
    from scipy import stats

    family = getattr(stats, name, None)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def _plain(label: Any) -> Any:
    """A node label as numbers, text and tuples of those. Any other object becomes its repr."""
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, tuple):
        return [_plain(part) for part in label]
    return label if label is None or isinstance(label, int | float | str) else repr(label)


def _user_code(value: Any) -> set[str]:
    """The names of the user's functions and classes that an encoded value needs."""
    parts = value.items() if isinstance(value, dict) else ()
    return {name for key, part in parts for name in ({part} if key.startswith("user_") else _user_code(part))}


def _checked_derived(metric: Derived) -> Derived:
    """Its indices must fit the spaces that it is made from."""
    if isinstance(metric, Quotient):
        size = len(metric.space.operator)
        require(np.bincount(checked_indices("classes", metric.classes, size, size)).all(), "a class is empty")
    if isinstance(metric, Product):
        require(len(metric.scales) == 2 and any(metric.scales), "a product has no scales")
        if metric.pairs is not None:
            pairs = checked_array("pairs", metric.pairs, "i", (None, 2))
            for column, space in zip(pairs.T, (metric.first, metric.second)):
                checked_indices("pairs", column, None, len(space.operator))
    return metric
