"""Samplers and ready-made spaces."""

from mmspace.datasets.shapes import heart, random_isometry, uniform_on

__all__ = ["heart", "random_isometry", "uniform_on"]
