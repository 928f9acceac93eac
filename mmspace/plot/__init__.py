"""Pictures of spaces and results. Each function takes and returns Matplotlib axes, and needs the ``plot`` extra."""

from mmspace.plot.charts import bounds, convergence, coupling, distortion, history
from mmspace.plot.clusters import barycenters, cells, confidence, stability
from mmspace.plot.maps import alignment, matching, overlay, rivals
from mmspace.plot.rates import study
from mmspace.plot.spaces import geodesic, space

__all__ = [
    "alignment",
    "barycenters",
    "bounds",
    "cells",
    "confidence",
    "convergence",
    "coupling",
    "distortion",
    "geodesic",
    "history",
    "matching",
    "overlay",
    "rivals",
    "space",
    "stability",
    "study",
]
