"""The decorators through which all code is compiled.

numba's own cache is stamped with one file, so it goes stale when a callee elsewhere changes, and it
raises where no folder is writable. The cache here is keyed by a kernel's module and every module that this
imports, and is left off where it cannot be kept.
"""

import contextlib
import functools
import glob
import hashlib
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.registry import CPUDispatcher
from numba.extending import overload, register_jitable

from mmspace._runtime.gpu.cuda import launch

# None of these flags assumes finite values, so infinities stay safe.
_VECTOR_MATH = {"contract", "reassoc", "nsz", "arcp"}


@functools.cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """The hash of one of the package's modules, and the others that it imports."""
    text = Path(__file__).parents[2].joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    imports = re.findall(r"from (mmspace[\w.]*) import (\w+)", text.decode())
    # `from package import name` may name a module.
    return hashlib.sha256(text).digest(), [
        f"{a}.{b}" if f"{a}.{b}" in sys.modules and hasattr(sys.modules[a], "__path__") else a
        for a, b in imports
    ]


@functools.cache
def _digest(module: str) -> str:
    """A hash of all the source that can reach a module's kernels: their callees and their constants."""
    reached = [module]
    for name in reached:
        reached += [other for other in dict.fromkeys(_source(name)[1]) if other not in reached]
    return hashlib.sha256(b"".join(_source(name)[0] for name in reached)).hexdigest()[:16]


class _Cache(FunctionCache):
    """The digest is in the files' names, so that a failed write cannot leave old code under a new index."""

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._stem, digest = self._impl.filename_base, _digest(function.__module__)
        self._cache_file = IndexDataCacheFile(self.cache_path, f"{self._stem}.{digest}", digest)
        self._current = f"{self._stem}.{digest}"

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(signature, data)
            for path in Path(self.cache_path).glob(f"{glob.escape(self._stem)}.*"):
                if not path.name.startswith(self._current):
                    path.unlink()


class _Interruptible(CPUDispatcher):
    """Ctrl-C that is felt while numba wraps a kernel's results comes out of it inside a `SystemError`."""

    def __call__(self, *arguments: Any) -> Any:
        try:
            return super().__call__(*arguments)
        except SystemError as error:
            cause: BaseException = error
            while isinstance(cause, SystemError) and cause.__cause__:
                cause = cause.__cause__
            raise cause from None


def kernel[F: Callable[..., Any]](function: F, *, allocates: bool = True) -> F:
    """Compile on first call, cache on disk, and release the GIL. Arithmetic is strict IEEE.

    A kernel must not return a named tuple: numba crashes if Ctrl-C arrives while it builds one.
    """
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=allocates)
    dispatcher.__class__ = _Interruptible
    with contextlib.suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


def kernel_in_place[F: Callable[..., Any]](function: F) -> F:
    """A `kernel` that, like a `helper`, may not allocate arrays, and so counts no references to them."""
    return kernel(function, allocates=False)


def _helper(**options: Any) -> Any:
    # Without the runtime, slices carry no atomic reference counts, which would dominate short loops.
    return register_jitable(error_model="numpy", _nrt=False, **options)


def helper[F: Callable[..., Any]](function: F) -> F:
    """Make a plain function callable from kernels. It may not allocate arrays."""
    return _helper(fastmath=False)(function)


def formula[F: Callable[..., Any]](function: F) -> F:
    """A scalar `helper` that is always inlined, so that the loop around it vectorises."""
    return _helper(fastmath={"contract"}, forceinline=True)(function)


def vector_loop[F: Callable[..., Any]](function: F) -> F:
    """A `helper` whose sums may be reordered, so that they vectorise.

    It is always inlined. Otherwise a new kernel and a cached one call copies that sum in different orders.
    """
    return _helper(fastmath=_VECTOR_MATH, forceinline=True)(function)


def every(array: Any) -> Iterable[int]:
    """The positions of a flat array. On the GPU, they are shared among the threads."""
    return range(len(array))


@overload(every, inline="always")
def _every(array: Any) -> Any:
    def positions(array: Any) -> range:
        return range(len(array))

    return positions


def pointwise[F: Callable[..., Any]](function: F) -> F:
    """Run a loop over `every` as one compiled pass: by numba on NumPy arrays, and as a CUDA kernel on CuPy's."""
    compiled = kernel(function)

    @functools.wraps(function)
    def dispatch(first: Any, *rest: Any) -> Any:
        return compiled(first, *rest) if isinstance(first, np.ndarray) else launch(function, first, *rest)

    return cast(F, dispatch)
