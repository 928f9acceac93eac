"""Many independent tasks, here or on any `concurrent.futures.Executor`."""

from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Executor, as_completed
from typing import Any

import numpy as np

from mmspace._runtime.progress import progress_bar
from mmspace._runtime.reading.checks import check_rng
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Seed


class TaskError(RuntimeError):
    """Some tasks of a job failed. The others were run to the end.

    Attributes
    ----------
    failed : dict
        The exception of each task that failed, by the task's name.
    finished : dict
        The result of each task that did not.

    See Also
    --------
    pairwise, mmspace.studies.convergence : They raise it.

    Examples
    --------
    >>> import mmspace as mm
    >>> try:
    ...     mm.studies.convergence(lambda n, rng: 1 / (n - 1), [1, 10, 100], n_repeats=2)
    ... except mm.TaskError as error:
    ...     print(len(error.failed), len(error.finished))
    2 4
    """

    failed: dict[Any, BaseException]
    finished: dict[Any, Any]


def task_seeds(rng: Seed, count: int) -> list[int]:
    """One seed a task, so that no result depends on where or when its task runs."""
    return check_rng(rng).integers(2**63, size=count, dtype=np.int64).tolist()


def run_tasks[R, K: Hashable](
    function: Callable[..., R],
    tasks: Mapping[K, tuple[Any, ...]],
    executor: Executor | None,
    label: str,
    progress: bool | None,
    *,
    threaded: bool = False,
) -> dict[K, R]:
    """``{name: function(*arguments)}``. With no executor they run here, on threads if `threaded`."""
    if executor is not None and not isinstance(executor, Executor):
        raise ValueError(
            f"executor must be a concurrent.futures.Executor, such as a Dask client's get_executor(); got {executor!r}."
        )
    finished: dict[K, R] = {}
    failed: dict[K, BaseException] = {}

    def record(name: K, result: Callable[[], R]) -> None:
        try:
            finished[name] = result()
        except Exception as error:
            failed[name] = error
        bar.update()

    with progress_bar(len(tasks), label, progress) as bar:
        if executor is None:
            parallel_map(
                lambda name: record(name, lambda: function(*tasks[name])), list(tasks), threaded=threaded
            )
        else:
            futures = {}
            try:
                for name, arguments in tasks.items():
                    futures[executor.submit(function, *arguments)] = name
                for future in as_completed(futures):
                    record(futures[future], future.result)
            finally:
                for future in futures:
                    future.cancel()
    results = {name: finished[name] for name in tasks if name in finished}
    if failed:
        first = next(name for name in tasks if name in failed)
        error = TaskError(
            f"{len(failed)} of the {len(tasks)} tasks of {label} failed, first {first!r}, with "
            f"{type(failed[first]).__name__}: {failed[first]} The other results are in this error's `finished`."
        )
        error.failed, error.finished = failed, results
        raise error from failed[first]
    return results
