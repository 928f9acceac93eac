"""Local minima of the Gromov-Wasserstein loss, from the starts that `alignment` gives."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, ZERO
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.alignment.starts.plans import Starts, costs_near, independent, usual_costs
from mmspace.gromov.bounds import spectral_bound
from mmspace.gromov.costs import dense_linearised_cost, linearised_cost
from mmspace.gromov.local.frank_wolfe import frank_wolfe
from mmspace.transport.entropic import rounded
from mmspace.transport.exact import Plan

_FLIPS = 4
"""The pairings of the ends of the longest axes that are tried for each of `n_init` after the first."""
_SCREENING_STEPS, _SCREENING_TOL = 50, 1e-4
"""The `max_iter` and `tol` of the descents between coarse copies."""
_MINIMA_IF_SMALL = 8
"""Under another exponent, a small space has so many minima of the squares refined for each of `n_init`."""


class _Portfolio(NamedTuple):
    """What is spent on spaces of up to `size` points. Counts are for each of `n_init` after the first."""

    size: float
    coarse: int
    """The points on which the starts are screened, or 0."""
    anchorings: int
    beam: int
    restarts: int
    """Each is from a few pairs of the best coupling so far, as in iterated local search."""


# `benchmarks/gromov.py` and `benchmarks/many_pairs.py` set these.
_PORTFOLIOS = (
    _Portfolio(14, coarse=0, anchorings=6, beam=32, restarts=24),
    _Portfolio(32, coarse=0, anchorings=1, beam=16, restarts=2),
    _Portfolio(72, coarse=0, anchorings=1, beam=24, restarts=2),
    _Portfolio(300, coarse=56, anchorings=2, beam=48, restarts=2),
    _Portfolio(np.inf, coarse=160, anchorings=6, beam=256, restarts=2),
)
_MENDABLE = 1e-3
"""A plan whose marginals are off by no more mass than this is taken for a coupling."""

_THREADED = 10**4
"""The entries of a coupling from which each start is worth a thread."""
_HOPE = 0.3
"""The soft search runs if the spectra explain less than this share of the best loss so far."""
_WORTH_REFINING = 1.2
"""Under another exponent, a large space's minima of the squares are refined if they are within this factor."""


class Effort(NamedTuple):
    n_init: int = 3
    max_iter: int = 1000
    tol: float = 1e-6
    deadline: Deadline = Deadline()

    @classmethod
    def checked(cls, n_init: int, max_iter: int, tol: float, deadline: Deadline) -> Effort:
        return cls(
            check_integer("n_init", n_init),
            check_integer("max_iter", max_iter),
            check_number("tol", tol, 0),
            deadline,
        )


class Loss(NamedTuple):
    """The unrooted loss of a coupling, plus its `linear` cost where the loss is fused."""

    problem: Problem
    p: float
    linear: Array | None = None

    def linearised_cost(self, plan: Plan) -> Array:
        """Half the gradient at a plan. A pair of pairs bears half of each one's linear cost."""
        if self.p == 2 and len(plan.rows) > 2 * sum(self.problem.shape):
            table = dense_linearised_cost(self.problem, plan.dense(self.problem.shape), 2)
        else:
            table = linearised_cost(self.problem, plan, self.p)
        if self.linear is not None:
            table += (plan.masses.sum() * self.linear + plan.cost(self.linear)) / 2
        return table


class Local(NamedTuple):
    """A coupling and its loss, which is not rooted."""

    loss: float
    plan: Plan
    converged: bool


def as_coupling(a: Array, b: Array, plan: Plan) -> Plan | None:
    """The plan, if it has these marginals. A small error, such as an iterative solver leaves, is mended."""
    error = plan.marginal_error(a, b)
    if error > _MENDABLE:
        return None
    return plan if error < ZERO else Plan.of(rounded(plan.dense((len(a), len(b))), a, b))


def _distinct(losses: list[float]) -> list[int]:
    """A position for each different loss, the least first."""
    order = sorted(range(len(losses)), key=losses.__getitem__)
    return order[:1] + [
        k for before, k in itertools.pairwise(order) if losses[k] > losses[before] * (1 + GAP)
    ]


def _ranked(found: list[Local]) -> list[Local]:
    return [found[k] for k in _distinct([local.loss for local in found])]


def _descend_all(
    objective: Loss, tables: Sequence[Array] | Array, effort: Effort, keep: int, restarts: int = 0
) -> list[Local]:
    """The `keep` best local minima, from the cheapest coupling under each table of costs and from the `restarts`."""

    def run(batch: Sequence[Array] | Array, restarts: int = 0) -> list[Local]:
        couplings, losses, converged = frank_wolfe(
            *objective, batch, restarts, effort.max_iter, effort.tol, effort.deadline
        )
        return [Local(losses[k], Plan.of(couplings[k]), converged[k]) for k in _distinct(losses)[:keep]]

    if tables[0].size < _THREADED:
        return run(tables, restarts)
    batches = parallel_map(
        lambda k: [] if k and effort.deadline.passed else run(tables[k : k + 1]), range(len(tables))
    )
    found = _ranked([local for batch in batches for local in batch])
    if restarts and not effort.deadline.passed:
        found = _ranked([*found, *run([objective.linearised_cost(found[0].plan)], restarts)])
    return found[:keep]


def descend(objective: Loss, start: Array | Plan, effort: Effort) -> Local:
    """A local minimum from a table of costs, or from a plan. It is no worse than a plan that is a coupling."""
    if not isinstance(start, Plan):
        return _descend_all(objective, [start], effort, 1)[0]
    coupling = as_coupling(objective.problem.a, objective.problem.b, start)
    gradient = objective.linearised_cost(coupling or start)
    found = _descend_all(objective, [gradient], effort, 1)[0]
    if coupling and (loss := max(coupling.cost(gradient), 0.0)) <= found.loss:
        return Local(loss, coupling, found.converged)
    return found


def _minima_of_squares(objective: Loss, starts: Starts, effort: Effort, keep: int) -> list[Local]:
    problem, _, linear = objective
    x, y = starts.summaries
    more = effort.n_init - 1
    portfolio = next(row for row in _PORTFOLIOS if max(problem.shape) <= row.size)
    plain = [independent(x, y)]
    if linear is not None:
        plain = [linear - 4 * np.outer(problem.A @ problem.a, problem.B @ problem.b), linear]
    if not more:
        return _descend_all(objective, [*plain, *usual_costs(x, y, 0)], effort, keep)
    anchored = effort.deadline.attempt(
        lambda: starts.anchored(portfolio.anchorings * more, portfolio.beam), []
    )
    if not portfolio.coarse:
        tables = [*plain, *usual_costs(x, y, _FLIPS * more), *(costs_near(x, y, plan) for plan in anchored)]
        found = _descend_all(objective, tables, effort, keep, portfolio.restarts * more)
    else:
        found = _screened(objective, starts, anchored, plain, portfolio, effort, keep)
    # The soft search is dear, and finds what the rest miss only between spaces that may be much alike.
    if not starts.may_need_search or (linear is None and spectral_bound(x, y) ** 2 > _HOPE * found[0].loss):
        return found
    searched = [costs_near(x, y, plan) for plan in effort.deadline.attempt(lambda: starts.searched, [])]
    return _ranked([*found, *_descend_all(objective, searched, effort, keep)])[:keep] if searched else found


def _screened(
    objective: Loss,
    starts: Starts,
    anchored: list[Plan],
    plain: list[Array],
    portfolio: _Portfolio,
    effort: Effort,
    keep: int,
) -> list[Local]:
    """Descents from the starts that do best between coarse copies of the two spaces."""
    x, y = starts.summaries
    linear = objective.linear
    more = effort.n_init - 1
    (i, small_x), (j, small_y) = x.coarse(portfolio.coarse), y.coarse(portfolio.coarse)
    small = Loss(Problem.between(small_x, small_y), 2, None if linear is None else linear[np.ix_(i, j)])
    tables = [
        *usual_costs(small_x, small_y, _FLIPS * more),
        *(costs_near(x, y, plan, i, j) for plan in anchored),
    ]
    rough = effort._replace(max_iter=_SCREENING_STEPS, tol=_SCREENING_TOL)
    survivors = more + 1 if portfolio.size == np.inf else more
    screened = _descend_all(small, tables, rough, survivors, portfolio.restarts * more)
    lifted = [Plan(i[rows], j[cols], masses) for _, (rows, cols, masses), _ in screened]
    # A copy of a space shows itself point by point, which a coarse level would lose.
    return _descend_all(
        objective,
        [*(costs_near(x, y, plan) for plan in [*lifted, *anchored[:1]]), *plain],
        effort,
        keep,
    )


def local_minima(objective: Loss, starts: Starts, effort: Effort, keep: int | None = None) -> list[Local]:
    """Up to `keep`, or `n_init`, distinct local minima, best first.

    The best is no worse than `init`, or than plain conditional gradients on the squares.
    """
    keep = keep or effort.n_init
    if objective.p == 2 or objective.linear is not None:
        found = _minima_of_squares(objective, starts, effort, keep)
    else:  # Squares are far cheaper, and their minima are near those of other powers.
        is_small = max(objective.problem.shape) <= _PORTFOLIOS[2].size
        squares = _minima_of_squares(
            objective._replace(p=2), starts, effort, effort.n_init * (_MINIMA_IF_SMALL if is_small else 1)
        )
        plans = [
            local.plan for local in squares if is_small or local.loss <= _WORTH_REFINING * squares[0].loss
        ]
        found = effort.deadline.attempt(
            lambda: _ranked(
                parallel_map(lambda plan: descend(objective, plan, effort), plans, threaded=not is_small)
            ),
            [Local(np.inf, plans[0], False)],
        )
    if starts.given:
        found = _ranked([*found, descend(objective, starts.given, effort)])
    return found[:keep]
