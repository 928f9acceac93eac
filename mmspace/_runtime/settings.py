"""The thread count and the memory budget."""

from dataclasses import dataclass

from mmspace._runtime.machine import usable_cores, usable_memory
from mmspace._runtime.reading.checks import check_integer, check_number


@dataclass
class _Settings:
    n_threads: int
    memory_budget: float


settings = _Settings(n_threads=usable_cores(), memory_budget=usable_memory() / 2)


class configure:
    """Set the limits of the whole process: for good, or for the length of a ``with`` block.

    Parameters
    ----------
    n_threads : int, optional
        Threads to work on. The default is ``NUMBA_NUM_THREADS``, or else every core that the process
        may use. Results do not depend on it.
    memory_budget : float, optional
        The most bytes that one request may allocate. The default is half of what the machine, a container
        and ``ulimit`` allow when mmspace is imported.

    See Also
    --------
    pairwise : Its `executor` spreads work over other processes or machines.

    Examples
    --------
    >>> import mmspace as mm
    >>> with mm.configure(memory_budget=2**20):
    ...     mm.MetricMeasureSpace(range(1000)).distances()
    Traceback (most recent call last):
    MemoryError: A 1000 x 1000 block of distances needs 7.63 MiB, above the memory budget of 1 MiB...
    """

    def __init__(self, *, n_threads: int | None = None, memory_budget: float | None = None) -> None:
        self._before = vars(settings).copy()
        changes: dict[str, float] = {}
        if n_threads is not None:
            changes["n_threads"] = check_integer("n_threads", n_threads)
        if memory_budget is not None:
            changes["memory_budget"] = check_number("memory_budget", memory_budget)
        vars(settings).update(changes)

    def __enter__(self) -> None:
        return None

    def __exit__(self, *exception: object) -> None:
        vars(settings).update(self._before)


def _in_words(size: float) -> str:
    return f"{size / 2**30:.3g} GiB" if size >= 2**30 else f"{size / 2**20:.3g} MiB"


def reserve(size: float, purpose: str) -> None:
    """Refuse work of `size` bytes that would pass the budget."""
    if size > settings.memory_budget:
        raise MemoryError(
            f"{purpose} needs {_in_words(size)}, above the memory budget of "
            f"{_in_words(settings.memory_budget)}. Ask for less, or raise it with "
            "mmspace.configure(memory_budget=...)."
        )
