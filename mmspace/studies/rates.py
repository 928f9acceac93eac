"""A random quantity over sample sizes."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.checks import check_integer, check_number
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import Array, Seed
from mmspace.studies.pairs import value_of


@dataclass(frozen=True, eq=False)
class Study:
    """Estimates of a quantity's mean at each size, and of the power of the size that it follows.

    Attributes
    ----------
    values
        One row a size, one column a repetition.
    low, high
        Student's confidence band for each mean.
    rate, rate_interval
        The least-squares slope of log mean against log size, and its confidence interval, which allows for
        sampling error but not for a law that is no power. Both are None unless two sizes have positive means.
    """

    sizes: Array
    means: Array
    rate: float | None
    rate_interval: tuple[float, float] | None
    low: Array = field(repr=False)
    high: Array = field(repr=False)
    values: Array = field(repr=False)


def _run(quantity: Callable[[int, np.random.Generator], Any], size: int, seed: int) -> float:
    value = value_of(quantity(size, np.random.default_rng(seed)))
    if not np.isfinite(value):
        raise ValueError(f"quantity must be finite; got {value}.")
    return value


def convergence(
    quantity: Callable[[int, np.random.Generator], Any],
    sizes: Iterable[int],
    n_repeats: int = 10,
    *,
    confidence: float = 0.95,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Study:
    """Run ``quantity(n, rng)`` several times at each size n, and fit its rate.

    Parameters
    ----------
    quantity
        It returns a number, or a result with a `value`. Each call gets a generator of its own.
    executor
        Where to run the calls. The result does not depend on it. A `TaskError` names them ``(n, repetition)``.

    Examples
    --------
    >>> from mmspace import studies
    >>> study = studies.convergence(lambda n, rng: abs(rng.normal(size=n).mean()), [10, 100, 1000], 200, rng=0)
    >>> round(study.rate, 1)
    -0.5
    """
    from scipy.special import stdtrit

    counts = np.unique([check_integer("Each of sizes", n) for n in sizes]).tolist()
    if not counts or check_number("confidence", confidence) >= 1:
        raise ValueError(
            f"sizes must not be empty, and confidence must be below 1; got {counts} and {confidence!r}."
        )
    names = list(itertools.product(counts, range(check_integer("n_repeats", n_repeats, 2))))
    tasks = {name: (quantity, name[0], seed) for name, seed in zip(names, task_seeds(rng, len(names)))}
    values = np.reshape(
        list(run_tasks(_run, tasks, executor, "study", progress).values()), (len(counts), n_repeats)
    )
    means = values.mean(axis=1)
    margins = stdtrit(n_repeats - 1, (1 + confidence) / 2) * values.std(axis=1, ddof=1) / n_repeats**0.5
    rate = interval = None
    if (positive := means > 0).sum() > 1:
        logs = np.log(counts)[positive]
        leverage = (logs - logs.mean()) / (logs.var() * len(logs))
        rate, margin = (
            float(leverage @ np.log(means[positive])),
            float(np.linalg.norm(leverage * margins[positive] / means[positive])),
        )
        interval = rate - margin, rate + margin
    return Study(np.array(counts), means, rate, interval, means - margins, means + margins, values)
