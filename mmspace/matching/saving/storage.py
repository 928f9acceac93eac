"""The file format of a saved matching."""

import os
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mmspace._runtime.reading.archive import read_archive, write_archive
from mmspace._runtime.reading.checks import check_flag, check_integer, check_number
from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment
from mmspace.kernels.base import Kernel
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Layout, Network, Pair
from mmspace.matching.objective.terms import Objective, Tables, Terms
from mmspace.matching.saving.checks import LARGEST, checked_array, checked_indices, require
from mmspace.matching.saving.codec import Decoder, Encoder, MissingCode
from mmspace.metrics.queries.landmarks import Embedding, separated
from mmspace.metrics.queries.sets import ambient_of
from mmspace.space import MetricMeasureSpace

FORMAT = "mmspace matching"
VERSION = 2
_FARTHEST = 1e70
"""The most that a coordinate or a gain may be, so that the squares of their products are finite."""


class Record(NamedTuple):
    converged: bool
    n_iter: int
    history: Array
    is_trained: bool | None
    objective: Objective
    maps: Pair
    alignment: Alignment | None
    terms: Terms | None


def write(path: str | os.PathLike[str], record: Record) -> None:
    encode, objective = Encoder(), record.objective
    sides = [
        {
            "space": encode(chart.space),
            "embedding": encode(chart.embedding),
            "centre": encode(chart.centre),
            "unit": chart.unit,
            "kernel": encode(chart.kernel, is_kernel=True),
            "penalty": penalty,
            "widths": network.layout.widths,
            "parameters": encode(network.parameters),
        }
        for chart, penalty, network in zip(objective.charts, objective.penalty, record.maps)
    ]
    header = {
        "format": FORMAT,
        "version": VERSION,
        "sides": sides,
        "length": objective.length,
        "tables_weight": objective.tables and objective.tables.weight,
        "terms": record.terms and asdict(record.terms),
        "converged": record.converged,
        "n_iter": record.n_iter,
        "history": encode(record.history),
        "is_trained": record.is_trained,
        "alignment": record.alignment and _encoded(record.alignment, encode),
    }
    write_archive(path, header, encode.arrays)


def _encoded(alignment: Alignment, encode: Encoder) -> dict[str, Any]:
    arrays = {name: encode(getattr(alignment, name)) for name in ("f", "g", "confidence")}
    rivals = [_encoded(rival, encode) for rival in alignment.rivals]
    return {**arrays, "matches": encode(alignment._matches), "partial": alignment._partial, "rivals": rivals}


def _alignment(
    parts: dict[str, Any], X: MetricMeasureSpace, Y: MetricMeasureSpace, decode: Decoder
) -> Alignment:
    f, g = (
        checked_indices(name, decode(parts[name]), len(A), len(B), -1 if parts["partial"] else 0)
        for name, A, B in (("f", X, Y), ("g", Y, X))
    )
    confidence = checked_array("confidence", decode(parts["confidence"]), "f", (len(X),))
    matches = decode(parts["matches"])
    require(
        sparse.issparse(matches) and matches.shape == (len(X), len(Y)), "its matches do not fit its spaces"
    )
    require(
        all(part.min(initial=0) >= 0 and part.max(initial=0) < 1.001 for part in (confidence, matches.data)),
        "its matches are no probabilities",
    )
    rivals = tuple(_alignment(rival, X, Y, decode) for rival in parts["rivals"])
    return Alignment(f, g, confidence, rivals, X, Y, bool(parts["partial"]), matches.copy)


def read(path: str | os.PathLike[str], metrics: tuple[Any, Any], kernels: tuple[Any, Any]) -> Record:
    header, arrays = read_archive(path)
    if (
        not isinstance(header, dict)
        or header.get("format") != FORMAT
        or not isinstance(header.get("version"), int)
        or header["version"] < 1
    ):
        raise ValueError(f"{path} is not a matching saved by mmspace.")
    if header["version"] > VERSION:
        raise ValueError(
            f"{path} has format version {header['version']}, which is newer than the {VERSION} that this "
            "mmspace reads. Upgrade mmspace."
        )
    if header["version"] == 1:
        header |= {"is_trained": None, "alignment": None}
    try:
        with np.errstate(over="raise", invalid="raise", divide="raise"):
            return _record(header, [Decoder(arrays, *code) for code in zip(metrics, kernels)])
    except MissingCode:
        raise
    except (KeyError, TypeError, IndexError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(
            f"{path} is damaged: part of the matching is missing or misshapen ({error!r})."
        ) from error
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {str(error).rstrip('.')}.") from error


def _record(header: dict[str, Any], decoders: list[Decoder]) -> Record:
    first, second = sides = header["sides"]
    x, y = saved = [_chart(side, decode) for side, decode in zip(sides, decoders)]
    maps = _network(first, x, y, decoders[0]), _network(second, y, x, decoders[0])
    terms = (
        None
        if header["terms"] is None
        else Terms(**{name: check_number(name, part, 0) for name, part in header["terms"].items()})
    )
    if header["version"] == 1:
        x, y = map(_separated, saved)
        maps = _widened(maps[0], x, y), _widened(maps[1], y, x)
        terms = terms if [x, y] == saved else None
    tables = None if header["tables_weight"] is None else Tables(header["tables_weight"])
    penalty = check_number("penalty", first["penalty"], 0), check_number("penalty", second["penalty"], 0)
    objective = Objective((x, y), penalty, check_number("length", header["length"]), tables)
    _check_range(objective, maps)
    return Record(
        check_flag("converged", header["converged"]),
        check_integer("n_iter", header["n_iter"], 0),
        checked_array("history", decoders[0](header["history"]), "f", (None,)),
        None if header["is_trained"] is None else check_flag("is_trained", header["is_trained"]),
        objective,
        maps,
        None
        if header["alignment"] is None
        else _alignment(header["alignment"], x.space, y.space, decoders[0]),
        terms,
    )


def _network(side: dict[str, Any], source: Chart, target: Chart, decode: Decoder) -> Network:
    layout = Layout(
        len(source.centre),
        tuple(check_integer("a width", width) for width in side["widths"]),
        len(target.centre),
    )
    return Network(
        layout, checked_array("parameters", decode(side["parameters"]), "f", (layout.size,), LARGEST)
    )


def _chart(side: dict[str, Any], decode: Decoder) -> Chart:
    space, embedding, kernel = decode(side["space"]), decode(side["embedding"]), decode(side["kernel"])
    require(
        isinstance(space, MetricMeasureSpace) and isinstance(kernel, Kernel),
        "a side lacks its space or its kernel",
    )
    require(getattr(kernel, "bandwidth", 1) is not None, "a kernel has no bandwidth")
    require(
        isinstance(embedding, type(None) if ambient_of(space.operator) else Embedding),
        "an embedding does not fit its metric",
    )
    if embedding:
        count = len(checked_indices("landmarks", embedding.landmarks, None, len(space)))
        dim = checked_array("projection", embedding.projection, "f", (count, None)).shape[1]
        checked_array("mean_squares", embedding.mean_squares, "f", (count,))
        checked_array("coordinates", embedding.coordinates, "f", (len(space), dim))
        require(count and dim, "an embedding is empty")
    centre = checked_array(
        "centre", decode(side["centre"]), "f", (dim if embedding else space.operator.points.shape[1],)
    )
    return Chart.restore(space, embedding, centre, check_number("unit", side["unit"]), kernel)


def _check_range(objective: Objective, maps: Pair) -> None:
    """Numbers that are each finite may still overflow together."""
    for chart, network, geometry in zip(objective.charts, maps, objective.geometries):
        few = chart.support[0][:: -(-len(chart.support[0]) // 256)]
        placed = [chart.coordinates, network(chart.coordinates[few])]
        if chart.embedding:
            placed.append(
                chart.embedding.place(chart.space.operator.block(few[:8], chart.embedding.landmarks))
            )
        require(
            all(np.abs(part).max() < _FARTHEST for part in placed) and geometry.gain < _FARTHEST,
            "its scales do not fit together",
        )


def _separated(chart: Chart) -> Chart:
    """Version 1 let distinct points share their coordinates, and then gave a value that merged them."""
    if not chart.embedding:
        return chart
    embedding = separated(chart.embedding, chart.space.operator.copies())
    if embedding is chart.embedding:
        return chart
    return replace(chart, embedding=embedding, centre=np.append(chart.centre, 0))


def _widened(network: Network, source: Chart, target: Chart) -> Network:
    """The same map, between charts that may have gained an axis."""
    layout = Layout(len(source.centre), network.layout.widths, len(target.centre))
    wider = Network(layout, np.zeros(layout.size))
    for old, new in zip((network.affine, *network.layers), (wider.affine, *wider.layers)):
        new[: len(old), : old.shape[1] - 1] = old[:, :-1]
        new[: len(old), -1] = old[:, -1]
    return wider
