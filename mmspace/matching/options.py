"""The types of the options that `gmmd`, `ubgm` and the losses share."""

from typing import TypeAlias

from mmspace.kernels.base import KernelLike
from mmspace.matching.models.maps import Maps

Penalty: TypeAlias = float | tuple[float | None, float | None] | None
"""One weight, or one for each space."""

Kernels: TypeAlias = KernelLike | tuple[KernelLike | None, KernelLike | None] | None
"""One kernel, or one for each space."""

MapClasses: TypeAlias = Maps | str | tuple[Maps | str, Maps | str]
"""One class of maps, or one for f and one for g."""
