"""The types of the options that `gmmd`, `ubgm` and the losses share."""

from mmspace.kernels.base import KernelLike
from mmspace.matching.models.maps import Maps

type Penalty = float | tuple[float | None, float | None] | None
"""One weight, or one for each space."""

type Kernels = KernelLike | tuple[KernelLike | None, KernelLike | None] | None
"""One kernel, or one for each space."""

type MapClasses = Maps | str | tuple[Maps | str, Maps | str]
"""One class of maps, or one for f and one for g."""
