"""Experiments: quantities over sample sizes, distances between many spaces, and limits of learned geometry."""

from mmspace.studies.curvature import Curvature, fermat_curvature
from mmspace.studies.laplacian import smoothed_laplacian
from mmspace.studies.rates import Study, convergence

__all__ = ["Curvature", "Study", "convergence", "fermat_curvature", "smoothed_laplacian"]
