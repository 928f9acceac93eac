"""The file format of a saved matching."""

import os
from dataclasses import asdict
from typing import Any, NamedTuple

from mmspace._runtime.archive import read_archive, write_archive
from mmspace._runtime.types import Array
from mmspace.alignment.result import Alignment
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import Layout, Network, Pair
from mmspace.matching.objective.terms import Objective, Tables, Terms
from mmspace.matching.saving.codec import Decoder, Encoder
from mmspace.space import MetricMeasureSpace

FORMAT = "mmspace matching"
VERSION = 2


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
    f, g, confidence, matches = (decode(parts[name]) for name in ("f", "g", "confidence", "matches"))
    rivals = tuple(_alignment(rival, X, Y, decode) for rival in parts["rivals"])
    return Alignment(f, g, confidence, rivals, X, Y, parts["partial"], matches.copy)


def read(path: str | os.PathLike[str], metrics: tuple[Any, Any], kernels: tuple[Any, Any]) -> Record:
    header, arrays = read_archive(path)
    if (
        not isinstance(header, dict)
        or header.get("format") != FORMAT
        or not isinstance(header.get("version"), int)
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
        return _record(header, [Decoder(arrays, *code) for code in zip(metrics, kernels)])
    except (KeyError, TypeError, IndexError) as error:
        raise ValueError(f"{path} is damaged: part of the matching is missing ({error!r}).") from error


def _record(header: dict[str, Any], decoders: list[Decoder]) -> Record:
    sides = header["sides"][0], header["sides"][1]
    x, y = (_chart(side, decode) for side, decode in zip(sides, decoders))
    f, g = (
        Network(
            Layout(len(source.centre), tuple(side["widths"]), len(target.centre)),
            decoders[0](side["parameters"]),
        )
        for side, source, target in zip(sides, (x, y), (y, x))
    )
    tables = header["tables_weight"] and Tables(header["tables_weight"])
    objective = Objective((x, y), (sides[0]["penalty"], sides[1]["penalty"]), header["length"], tables)
    terms = header["terms"] and Terms(**header["terms"])
    alignment = header["alignment"] and _alignment(header["alignment"], x.space, y.space, decoders[0])
    history = decoders[0](header["history"])
    return Record(
        header["converged"],
        header["n_iter"],
        history,
        header["is_trained"],
        objective,
        (f, g),
        alignment,
        terms,
    )


def _chart(side: dict[str, Any], decode: Decoder) -> Chart:
    space, embedding = decode(side["space"]), decode(side["embedding"])
    return Chart.restore(space, embedding, decode(side["centre"]), side["unit"], decode(side["kernel"]))
