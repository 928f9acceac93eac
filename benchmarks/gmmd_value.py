"""`Matching.value` from tables against the kernels' formulas, and `Matching.estimate` against both."""

import argparse
import math
from unittest import mock

import mmspace as mm
from benchmarks.harness import header, row, timed
from mmspace.matching.objective import pairs


def fitted(n, metric):
    x = mm.datasets.heart(n, 0)
    y = mm.datasets.heart(n, 1) @ mm.datasets.random_isometry(2, 3, 2)
    return mm.gmmd(mm.MetricMeasureSpace(x, metric), mm.MetricMeasureSpace(y, metric), max_iter=0, rng=0)


def main(n):
    header("metric", "formulas, s", "tables, s", "times sooner", "value", "error", "estimate, s", "estimate")
    for metric in mm.KernelInduced(), mm.Euclidean():
        with mock.patch.object(pairs, "TABULATED_FROM", 0):
            fitted(300, metric).evaluate()  # This compiles.
        m = fitted(n, metric)
        at_once, (estimate, error) = timed(lambda: m.estimate)
        tables, found = timed(m.evaluate)
        with mock.patch.object(pairs, "TABULATED_FROM", math.inf):
            formulas, exact = timed(m.evaluate)
        times = formulas, tables, formulas / tables
        values = exact.value, abs(found.value - exact.value)
        row(type(metric).__name__, *times, *values, at_once, f"{estimate:.3g} +- {error:.1g}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=20_000, help="points a side")
    main(parser.parse_args().n)
