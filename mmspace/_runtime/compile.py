"""The decorators through which all code is compiled.

numba's own cache is stamped with one file, so it goes stale when a callee elsewhere changes, and it
raises where no folder is writable. The cache here is stamped with every file that holds compiled code,
and is left off where it cannot be kept.
"""

import contextlib
import functools
import hashlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.registry import CPUDispatcher
from numba.extending import overload, register_jitable

from mmspace._runtime.cuda import launch

F = TypeVar("F", bound=Callable[..., Any])

# None of these flags assumes finite values, so infinities stay safe.
_VECTOR_MATH = {"contract", "reassoc", "nsz", "arcp"}


@functools.cache
def _source_digest() -> bytes:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return hashlib.sha256(b"".join(s for s in sources if b"_runtime.compile import" in s)).digest()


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


def kernel(function: F) -> F:
    """Compile on first call, cache on disk, and release the GIL. Arithmetic is strict IEEE.

    A kernel must not return a named tuple: numba crashes if Ctrl-C arrives while it builds one.
    """
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
    dispatcher.__class__ = _Interruptible
    with contextlib.suppress(RuntimeError):
        cache = FunctionCache(function)
        cache._cache_file._source_stamp = _source_digest()
        dispatcher._cache = cache
    return cast(F, dispatcher)


def _helper(**options: Any) -> Callable[[F], F]:
    # Without the runtime, slices carry no atomic reference counts, which would dominate short loops.
    return cast(Callable[[F], F], register_jitable(error_model="numpy", _nrt=False, **options))


def helper(function: F) -> F:
    """Make a plain function callable from kernels. It may not allocate arrays."""
    return _helper(fastmath=False)(function)


def formula(function: F) -> F:
    """A scalar `helper` that is always inlined, so that the loop around it vectorises."""
    return _helper(fastmath={"contract"}, forceinline=True)(function)


def vector_loop(function: F) -> F:
    """A `helper` whose sums may be reordered, so that they vectorise."""
    return _helper(fastmath=_VECTOR_MATH)(function)


def every(array: Any) -> Iterable[int]:
    """The positions of a flat array. On the GPU, they are shared among the threads."""
    return range(len(array))


@overload(every, inline="always")
def _every(array: Any) -> Any:
    def positions(array: Any) -> range:
        return range(len(array))

    return positions


def pointwise(function: F) -> F:
    """Run a loop over `every` as one compiled pass: by numba on NumPy arrays, and as a CUDA kernel on CuPy's."""
    compiled = kernel(function)

    @functools.wraps(function)
    def dispatch(first: Any, *rest: Any) -> Any:
        return compiled(first, *rest) if isinstance(first, np.ndarray) else launch(function, first, *rest)

    return cast(F, dispatch)
