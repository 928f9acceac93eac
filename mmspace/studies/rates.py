"""A random quantity over sample sizes."""

import itertools
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mmspace._runtime.reading.checks import check_integer, check_number, warn
from mmspace._runtime.tasks import run_tasks, task_seeds
from mmspace._runtime.types import Array, Seed
from mmspace.studies.pairs import value_of


@dataclass(frozen=True, eq=False)
class Study:
    """Estimates of a quantity's mean at each size, and of the power of the size that it follows.

    Attributes
    ----------
    sizes, means : ndarray of shape (k,)
        The sizes, in increasing order, and the mean at each.
    rate : float or None
        The least-squares slope of log mean against log size. It is None unless two means are above `floor`.
    rate_interval : (float, float) or None
        Its confidence interval, which allows for sampling error but not for a law that is no power.
    low, high : ndarray of shape (k,)
        Student's confidence band for each mean.
    values : ndarray of shape (k, n_repeats)
        Every value.
    floor : float
        Means at or below it were left out of the fit.

    See Also
    --------
    convergence : It returns one.
    mmspace.plot.study : Its picture.

    Examples
    --------
    >>> from mmspace import studies
    >>> studies.convergence(lambda n, rng: 1 / n, [1, 2, 4]).means
    array([1.  , 0.5 , 0.25])
    """

    sizes: Array
    means: Array
    rate: float | None
    rate_interval: tuple[float, float] | None
    low: Array = field(repr=False)
    high: Array = field(repr=False)
    values: Array = field(repr=False)
    floor: float = field(default=0.0, repr=False)


def _run(quantity: Callable[[int, np.random.Generator], Any], size: int, seed: int) -> float:
    value = value_of(quantity(size, np.random.default_rng(seed)))
    if not np.isfinite(value):
        raise ValueError(f"quantity must be finite; got {value}.")
    return value


def _power_law(sizes: Array, means: Array, margins: Array) -> tuple[float, tuple[float, float]]:
    """The slope on logarithmic axes, and its interval by the delta method."""
    logs = np.log(sizes)
    leverage = (logs - logs.mean()) / (logs.var() * len(logs))
    rate = float(leverage @ np.log(means))
    margin = float(np.linalg.norm(leverage * margins / means))
    return rate, (rate - margin, rate + margin)


def convergence(
    quantity: Callable[[int, np.random.Generator], Any],
    sizes: Iterable[int],
    n_repeats: int = 10,
    *,
    floor: float = 0,
    confidence: float = 0.95,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Study:
    """Run ``quantity(n, rng)`` several times at each size n, and fit its rate.

    Parameters
    ----------
    quantity : callable
        It returns a number, or a result with a `value`. Each call gets a generator of its own.
    sizes : iterable of int
        The sizes.
    n_repeats : int
        The runs at each size, at least 2.
    floor : float
        What the quantity cannot resolve, such as the `resolution` of `compare_kmeans`. A mean at or below it is
        left out of the fit, with a warning.
    confidence : float
        The level of the band and of the rate's interval.
    rng : int, Generator or None
        The seed.
    executor : concurrent.futures.Executor, optional
        Where to run the calls. The result does not depend on it. A `TaskError` names them ``(n, repetition)``.
    progress : bool, optional
        Whether to show a bar. By default, long work shows one in terminals and notebooks.

    Returns
    -------
    Study
        The means, their band, and the fitted rate.

    See Also
    --------
    mmspace.plot.study : Its picture.
    mmspace.compare_kmeans : Errors to study.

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
    floor = check_number("floor", floor, 0)
    names = list(itertools.product(counts, range(check_integer("n_repeats", n_repeats, 2))))
    tasks = {name: (quantity, name[0], seed) for name, seed in zip(names, task_seeds(rng, len(names)))}
    results = run_tasks(_run, tasks, executor, "study", progress)
    values = np.reshape(list(results.values()), (len(counts), n_repeats))
    means = values.mean(axis=1)
    margins = stdtrit(n_repeats - 1, (1 + confidence) / 2) * values.std(axis=1, ddof=1) / n_repeats**0.5
    sizes = np.array(counts)
    fitted = means > floor
    rate = interval = None
    if fitted.sum() > 1:
        rate, interval = _power_law(sizes[fitted], means[fitted], margins[fitted])
        if not fitted.all():
            warn(
                f"The rate leaves out the sizes {sizes[~fitted].tolist()}, whose means are not above {floor:g}. If "
                "the quantity is rounded, as to a grid, the other means are biased too: measure it more finely."
            )
    return Study(sizes, means, rate, interval, means - margins, means + margins, values, floor)
