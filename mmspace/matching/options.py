"""The types of the options that `gmmd`, `ubgm` and the losses share."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

from mmspace._runtime.types import Array, ArrayLike
from mmspace.kernels.base import KernelLike
from mmspace.matching.models.maps import Maps

Penalty: TypeAlias = float | tuple[float | None, float | None] | None
"""One weight, or one for each space."""

Kernels: TypeAlias = KernelLike | tuple[KernelLike | None, KernelLike | None] | None
"""One kernel, or one for each space."""

MapClasses: TypeAlias = Maps | str | tuple[Maps | str, Maps | str]
"""One class of maps, or one for f and one for g."""


class WithMaps(Protocol):
    """An earlier result that has maps, as arrays or as methods."""

    @property
    def f(self) -> Any: ...


class WithPlan(Protocol):
    """An earlier result that has a coupling."""

    @property
    def plan(self) -> Any: ...


Start: TypeAlias = WithMaps | WithPlan | ArrayLike | Mapping[Any, Any] | tuple[Array, Array] | None
"""An earlier result, an index map, a pair of them, or a coupling."""
