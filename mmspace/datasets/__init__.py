"""Samplers and ready-made spaces."""

from mmspace.datasets.percolation import (
    LimitShape,
    TimeConstant,
    limit_shape,
    percolation_ball,
    time_constant,
)
from mmspace.datasets.reference import circle, flat_torus, gaussian_line, interval, sphere
from mmspace.datasets.samplers import SwissRoll, nonuniform_circle, swiss_roll, uniform_sphere
from mmspace.datasets.shapes import heart, random_isometry, uniform_on

__all__ = [
    "LimitShape",
    "SwissRoll",
    "TimeConstant",
    "circle",
    "flat_torus",
    "gaussian_line",
    "heart",
    "interval",
    "limit_shape",
    "nonuniform_circle",
    "percolation_ball",
    "random_isometry",
    "sphere",
    "swiss_roll",
    "time_constant",
    "uniform_on",
    "uniform_sphere",
]
