"""Local minima of the Gromov-Wasserstein loss, from the starts that `alignment` gives."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP, ZERO
from mmspace._runtime.reading.checks import check_integer, check_number
from mmspace._runtime.threads import parallel_map
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Problem
from mmspace.alignment.starts import Starts, aligned_axes, alike_laws, costs_near, independent
from mmspace.gromov.bounds import spectral_bound
from mmspace.gromov.costs import dense_field, field
from mmspace.gromov.local.frank_wolfe import frank_wolfe
from mmspace.transport.entropic import rounded
from mmspace.transport.exact import Plan


class _Portfolio(NamedTuple):
    """What is spent on spaces of up to `size` points. Counts are for each of `n_init` after the first."""

    size: float
    coarse: int
    """The points on which the starts are screened, or 0."""
    anchorings: int
    beam: int
    restarts: int
    rounds: int
    """Each round restarts from the best coupling so far."""


# `benchmarks/gromov.py` and `benchmarks/many_pairs.py` set these.
_PORTFOLIOS = (
    _Portfolio(14, coarse=0, anchorings=6, beam=32, restarts=8, rounds=3),
    _Portfolio(32, coarse=0, anchorings=1, beam=24, restarts=3, rounds=1),
    _Portfolio(72, coarse=0, anchorings=1, beam=24, restarts=1, rounds=2),
    _Portfolio(300, coarse=56, anchorings=2, beam=48, restarts=1, rounds=2),
    _Portfolio(np.inf, coarse=160, anchorings=6, beam=256, restarts=2, rounds=1),
)
_MENDABLE = 1e-3
"""A plan whose marginals are off by no more mass than this is taken for a coupling."""

_THREADED = 10**4
"""The entries of a coupling from which each start is worth a thread."""
_HOPE = 0.3
"""The soft search runs if the spectra explain less than this share of the best loss so far."""
_KEPT_PAIRS = 10
"""A restart keeps at most this many pairs of the best coupling."""
_WORTH_REFINING = 1.2
"""Under another exponent, a large space's minima of the squares are refined if they are within this factor."""


class Effort(NamedTuple):
    n_init: int = 3
    max_iter: int = 1000
    tol: float = 1e-6
    deadline: Deadline = Deadline()

    @classmethod
    def checked(cls, n_init: int, max_iter: int, tol: float, deadline: Deadline) -> "Effort":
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

    def field(self, plan: Plan) -> Array:
        """Half the gradient at a plan. A pair of pairs bears half of each one's linear cost."""
        many = self.p == 2 and len(plan.rows) > 2 * sum(self.problem.shape)
        table = (
            dense_field(self.problem, plan.dense(self.problem.shape), 2)
            if many
            else field(self.problem, plan, self.p)
        )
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


def _ranked(found: Iterable[Local]) -> list[Local]:
    """Best first, with one of each loss."""
    ranked = sorted(found, key=lambda local: local.loss)
    return [b for a, b in zip([None, *ranked], ranked) if a is None or b.loss > a.loss * (1 + GAP)]


def _descend_all(objective: Loss, tables: Sequence[Array] | Array, effort: Effort, keep: int) -> list[Local]:
    """The `keep` best local minima, from the cheapest coupling under each table of costs."""

    def run(batch: Sequence[Array] | Array) -> list[Local]:
        couplings = np.array(batch, dtype=np.float64, order="C")
        losses, converged = frank_wolfe(*objective, couplings, effort.max_iter, effort.tol, effort.deadline)
        order = np.argsort(losses, kind="stable").tolist()
        distinct = [
            k
            for before, k in zip([None, *order], order)
            if before is None or losses[k] > losses[before] * (1 + GAP)
        ]
        return [Local(float(losses[k]), Plan.of(couplings[k]), bool(converged[k])) for k in distinct[:keep]]

    if tables[0].size < _THREADED:
        return run(tables)
    found = parallel_map(
        lambda k: [] if k and effort.deadline.passed else run(tables[k : k + 1]), range(len(tables))
    )
    return _ranked(local for batch in found for local in batch)[:keep]


def descend(objective: Loss, start: Array | Plan, effort: Effort) -> Local:
    """A local minimum from a table of costs, or from a plan. It is no worse than a plan that is a coupling."""
    if not isinstance(start, Plan):
        return _descend_all(objective, [start], effort, 1)[0]
    coupling = as_coupling(objective.problem.a, objective.problem.b, start)
    gradient = objective.field(coupling or start)
    found = _descend_all(objective, [gradient], effort, 1)[0]
    if coupling and (loss := max(coupling.cost(gradient), 0.0)) <= found.loss:
        return Local(loss, coupling, found.converged)
    return found


@functools.cache
def _draws(count: int) -> Array:
    return np.random.default_rng(0).random((count, 3, _KEPT_PAIRS))


def _restarts(problem: Problem, best: Plan, draws: Array) -> Array:
    """Tables of costs, each from a few pairs of the best coupling. Where points are few, one or two are random."""
    (n, m), count = problem.shape, min(_KEPT_PAIRS, max(problem.shape) // 4 + 2)
    picks = (draws[:, 0, :count] * len(best.rows)).astype(np.int64)
    rows, cols, masses = best.rows[picks], best.cols[picks], np.ones(picks.shape)
    if count < _KEPT_PAIRS:
        rows[:, :2], cols[:, :2] = draws[:, 1, :2] * n, draws[:, 2, :2] * m
        masses *= np.arange(count) <= draws[:, 1, 2:3] * count
    return -(problem.A[rows] * masses[:, :, None]).transpose(0, 2, 1) @ problem.B[cols]


def _explored(
    objective: Loss, tables: list[Array], portfolio: _Portfolio, effort: Effort, keep: int
) -> list[Local]:
    """Descents from `tables`, and then an iterated local search around the best."""
    found, count = _descend_all(objective, tables, effort, keep), portfolio.restarts * (effort.n_init - 1)
    for turn in range(portfolio.rounds if count else 0):
        if not effort.deadline.passed:
            tables_near = _restarts(
                objective.problem, found[0].plan, _draws(count * portfolio.rounds)[turn :: portfolio.rounds]
            )
            found = _ranked([*found, *_descend_all(objective, tables_near, effort, keep)])[:keep]
    return found


def _minima_of_squares(objective: Loss, starts: Starts, effort: Effort, keep: int) -> list[Local]:
    (problem, _, linear), (x, y), more = objective, starts.summaries, effort.n_init - 1
    portfolio = next(row for row in _PORTFOLIOS if max(problem.shape) <= row.size)
    plain = [independent(x, y)]
    if linear is not None:
        plain = [linear - 4 * np.outer(problem.A @ problem.a, problem.B @ problem.b), linear]
    if not more:
        return _descend_all(objective, [*plain, alike_laws(x, y)], effort, keep)
    anchored = effort.deadline.attempt(
        lambda: starts.anchored(portfolio.anchorings * more, portfolio.beam), []
    )
    if not portfolio.coarse:
        tables = [
            *plain,
            alike_laws(x, y),
            *aligned_axes(x, y, 4 * more),
            *(costs_near(x, y, plan) for plan in anchored),
        ]
        found = _explored(objective, tables, portfolio, effort, keep)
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
    (x, y), linear, more = starts.summaries, objective.linear, effort.n_init - 1
    (i, small_x), (j, small_y) = x.coarse(portfolio.coarse), y.coarse(portfolio.coarse)
    small = Loss(Problem.between(small_x, small_y), 2, None if linear is None else linear[np.ix_(i, j)])
    tables = [
        alike_laws(small_x, small_y),
        *aligned_axes(small_x, small_y, 4 * more),
        *(costs_near(x, y, plan, i, j) for plan in anchored),
    ]
    screened = _explored(
        small, tables, portfolio, effort._replace(max_iter=50, tol=1e-4), more + (portfolio.size == np.inf)
    )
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
            objective._replace(p=2), starts, effort, effort.n_init * (8 if is_small else 1)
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
