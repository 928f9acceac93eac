"""Hypothesis strategies for spaces, and searches for counterexamples to axioms. They need the ``testing`` extra."""

from mmspace.testing.divergences import check_divergence
from mmspace.testing.findings import Finding, Report
from mmspace.testing.metrics import check_metric
from mmspace.testing.search import check_inequality
from mmspace.testing.strategies import isometric_copies, maps, measures, perturbations, point_sets, spaces

__all__ = [
    "Finding",
    "Report",
    "check_divergence",
    "check_inequality",
    "check_metric",
    "isometric_copies",
    "maps",
    "measures",
    "perturbations",
    "point_sets",
    "spaces",
]
