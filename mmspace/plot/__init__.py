"""Pictures of results. Each function takes and returns Matplotlib axes, and needs the ``plot`` extra."""

from mmspace.plot.maps import matching

__all__ = ["matching"]
