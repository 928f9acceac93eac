"""Pictures of results. Each function takes and returns Matplotlib axes, and needs the ``plot`` extra."""

from mmspace.plot.clusters import cells, confidence, stability
from mmspace.plot.maps import matching
from mmspace.plot.rates import study

__all__ = ["cells", "confidence", "matching", "stability", "study"]
