"""Serial kernels on a thread pool, with BLAS held to one thread meanwhile.

Callers cut their work into pieces that do not depend on the thread count and combine the results in
order, so the answer does not depend on it either.
"""

import collections
import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded before the controller looks for it)
from threadpoolctl import ThreadpoolController

from mmspace._runtime.settings import settings
from mmspace._runtime.types import Array

_THREADED_PRODUCT_FROM = 2**24
"""The multiplications from which a matrix product is shared between threads."""
_PRODUCT_STRIP = 256
"""The rows, or columns, of a product that one task computes."""


@functools.cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _set_blas(counts: Iterable[int]) -> None:
    # threadpoolctl 3.8 lets one thread own OpenBLAS's limit until that thread leaves a `with` block. Holders
    # here may come and go on different threads, so an empty block hands the ownership straight back.
    with _blas().select().limit():
        for library, count in zip(_blas().lib_controllers, counts):
            library.set_num_threads(count)


class _State:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.before: list[int] = []
        # Threads start on demand, so this bound costs nothing.
        self.pool = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="mmspace")


_state = _State()
_worker = threading.local()


def _reset_in_child() -> None:
    global _state
    if _state.holders:
        _set_blas(_state.before)
    _state = _State()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_in_child)


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread until the last overlapping holder leaves."""
    state = _state
    with state.lock:
        if not state.holders:
            state.before = [library.num_threads for library in _blas().lib_controllers]
            _set_blas(itertools.repeat(1))
        state.holders += 1
    try:
        yield
    finally:
        with state.lock:
            state.holders -= 1
            if not state.holders:
                _set_blas(state.before)


class _Abandoned(BaseException):
    """Unwinds a task whose result nobody waits for."""


def checkpoint() -> None:
    """Stop here if this thread's work was interrupted, or has failed, on another thread."""
    if any(getattr(_worker, "failures", ())):
        raise _Abandoned


def unless[R, T](is_over: object, work: Callable[[], R], default: T) -> R | T:
    """The result of `work`, or `default` if `is_over` is true at a `checkpoint` on the way, on any thread."""
    outer = getattr(_worker, "failures", ())
    _worker.failures = (*outer, is_over)
    try:
        checkpoint()
        return work()
    except _Abandoned:
        if any(outer):
            raise
        return default
    finally:
        _worker.failures = outer


def parallel_map[T, R](function: Callable[[T], R], items: Sequence[T], *, threaded: bool = True) -> list[R]:
    """``[function(item) for item in items]``, shared between the caller and the pool.

    The caller works too, so calls may nest. After an interrupt or an error, the other threads stop at their next
    `checkpoint`. Pass ``threaded=False`` for work too small to repay waking a thread.
    """
    checkpoint()
    if not threaded or len(items) < 2:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    # A deque hands each item out once, even without the GIL. Each thread stops at one of the Nones.
    n_threads = min(settings.n_threads, len(items))
    waiting = collections.deque([*range(len(items)), *[None] * n_threads])
    outer = getattr(_worker, "failures", ())
    failures: list[BaseException] = []

    def work() -> None:
        before = getattr(_worker, "failures", ())
        _worker.failures = (*outer, failures)
        try:
            while (i := waiting.popleft()) is not None:
                checkpoint()
                results[i] = function(items[i])
        except BaseException as error:
            failures.append(error)
        finally:
            _worker.failures = before

    def help_out() -> None:
        if not hasattr(_worker, "limited"):  # Some builds of BLAS keep one limit a thread.
            _set_blas(itertools.repeat(1))
            _worker.limited = True
        work()

    with serial_blas():
        helpers = []
        # Once the main thread has ended, or at the limit on threads, the pool refuses and the caller works alone.
        with contextlib.suppress(RuntimeError):
            for _ in range(n_threads - 1):
                helpers.append(_state.pool.submit(help_out))
        try:
            work()
            for future in helpers:
                if not future.cancel():
                    future.result()
        except BaseException as error:
            failures.append(error)
            raise
    if failures:
        interrupts = (error for error in failures if not isinstance(error, Exception | _Abandoned))
        raise next(interrupts, failures[0])
    return results


def spans(stop: int, size: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most `size` that cover ``range(start, stop)``."""
    size = max(size, 1)
    return [slice(i, min(i + size, stop)) for i in range(start, stop, size)]


def row_spans(n_rows: int, n_cols: int, entries: int = 2**17) -> list[slice]:
    """Slices of rows, each of about `entries` entries."""
    return spans(n_rows, entries // max(n_cols, 1))


def threaded_product(left: Array, right: Array) -> Array:
    """The matrix product, on all threads if it is large. Either factor may be sparse."""
    is_dense = isinstance(left, np.ndarray) and isinstance(right, np.ndarray)
    if not is_dense or left.size * right.shape[1] < _THREADED_PRODUCT_FROM:
        return left @ right
    out = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    if len(left) >= right.shape[1]:
        parallel_map(lambda s: np.matmul(left[s], right, out=out[s]), spans(len(left), _PRODUCT_STRIP))
    else:
        columns = spans(right.shape[1], _PRODUCT_STRIP)
        parallel_map(lambda s: np.matmul(left, right[:, s], out=out[:, s]), columns)
    return out
