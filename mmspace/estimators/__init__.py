"""scikit-learn estimators. They need the ``sklearn`` extra."""

from mmspace.estimators.aligner import GMMDAligner
from mmspace.estimators.kmeans import FrechetKMeans

__all__ = ["FrechetKMeans", "GMMDAligner"]
