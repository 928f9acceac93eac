"""Ways to find the measure on given atoms with the least weighted sum of transport costs to some others.

Throughout, ``table[z, x]`` is the distance from atom z to a place x where the others have mass. The ways are the
inexact proximal point method (IPOT), a linear program, and moving whole atoms.
"""

import numpy as np
from scipy import sparse

from mmspace._runtime.compile import kernel, vector_loop
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.highs import highs
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.threads import checkpoint, parallel_map, row_spans
from mmspace._runtime.types import Array
from mmspace.transport.exact import Measures, Plan, wasserstein

_FLOOR = 1e-90
"""The least entry of a plan in the proximal steps."""
_LEAST_EXPONENT = -140
"""The exponents of the Gibbs kernel are raised to at least this."""
_BLUR = 1e-5
"""After the proximal steps, masses under this share of the largest are dropped."""
_MOST_COST = 1e12
"""The linear program's costs are capped at this."""
_DUST = 1e-13
"""Smaller masses in the linear program's answer are dropped."""


@vector_loop
def _proximal_row(plan: Array, gibbs: Array, scaling: Array, mass: float, marginal: Array) -> None:
    total = 0.0
    for z in range(len(plan)):
        plan[z] *= gibbs[z] * scaling[z]
        total += plan[z] * scaling[z]
    factor = mass / total
    for z in range(len(plan)):
        plan[z] = max(plan[z] * factor, _FLOOR)
        marginal[z] += plan[z]


@kernel
def _proximal_steps(
    gibbs: Array, others: Measures, weights: Array, plans: Array, scalings: Array, count: int
) -> Array:
    marginals, mean = np.empty_like(scalings), np.empty(scalings.shape[1])
    for _ in range(count):
        marginals[:], mean[:] = 0, 0
        for i in range(len(weights)):
            for s in range(others.starts[i], others.starts[i + 1]):
                _proximal_row(plans[s], gibbs[others.atoms[s]], scalings[i], others.masses[s], marginals[i])
            for z in range(len(mean)):
                mean[z] += weights[i] * np.log(marginals[i, z])
        for z in range(len(mean)):
            mean[z] = np.exp(mean[z])
        for i in range(len(weights)):
            for z in range(len(mean)):
                scalings[i, z] = min(max(mean[z] / marginals[i, z], 1e-30), 1e30)
    return mean


def by_proximal_steps(
    table: Array, others: Measures, weights: Array, p: float, radius: float, count: int
) -> Array:
    """Bregman projections with the last plans as the reference measure, so that the blur fades as 1 / `count`.

    This is the IPOT of Xie et al. (2020). `radius` is the order of the distances that matter.
    """
    places, atoms = np.unique(others.atoms, return_inverse=True)
    with np.errstate(over="ignore"):
        costs = np.minimum(table[:, places].T / radius, 1e300 ** (1 / p)) ** p
    # Soft steps let the marginals agree sooner, but need many steps to sharpen.
    costs *= max(0.12, 12 / count)
    gibbs = np.exp(np.maximum(costs.min(axis=1, keepdims=True) - costs, _LEAST_EXPONENT), order="C")
    plans, scalings = np.ones((len(atoms), len(table))), np.ones((len(weights), len(table)))
    for steps in row_spans(count, plans.size, 2**28):
        checkpoint()
        masses = _proximal_steps(
            gibbs, others._replace(atoms=atoms), weights, plans, scalings, steps.stop - steps.start
        )
    masses[masses < _BLUR * masses.max()] = 0
    return masses / masses.sum()


def by_linear_program(
    table: Array, others: Measures, weights: Array, p: float, radius: float, deadline: Deadline
) -> Array | None:
    """The exact barycentre, by HiGHS, or None if that fails or runs out of time."""
    from scipy.optimize import linprog

    size, count, n = len(table), len(others.atoms), len(weights)
    owners = sparse.csr_array((np.ones(count), np.arange(count), others.starts))
    equations = sparse.block_array(
        [
            [sparse.kron(sparse.eye_array(count), np.ones((1, size))), None],
            [
                sparse.kron(owners, sparse.eye_array(size)),
                -sparse.kron(np.ones((n, 1)), sparse.eye_array(size)),
            ],
        ]
    )
    costs = (
        np.minimum(table[:, others.atoms].T / radius, _MOST_COST ** (1 / p)) ** p
        * (n * weights).repeat(others.sizes)[:, None]
    )
    tolerances = {"primal_feasibility_tolerance": 1e-9, "dual_feasibility_tolerance": 1e-9}
    masses = np.append(others.masses, np.zeros(n * size))
    found = highs(
        linprog, deadline, tolerances, c=np.append(costs, np.zeros(size)), A_eq=equations, b_eq=masses
    )
    if not found.success:
        return None
    masses = np.where(found.x[-size:] > _DUST, found.x[-size:], 0)
    return masses / masses.sum()


@kernel
def _costs_at_atoms(table: Array, plans: Plan, p: float, radius: float, size: int) -> Array:
    """What each source's transport would cost, were the source at each atom."""
    out = np.zeros((len(table), size))
    for z in range(len(table)):
        for k in range(len(plans.rows)):
            out[z, plans.rows[k]] += plans.masses[k] * power(table[z, plans.cols[k]] / radius, p)
    return out


def by_moving(
    table: Array, others: Measures, weights: Array, p: float, radius: float, masses: Array
) -> Array:
    """Move each atom of `masses` to the best place for the mass that it sends. That cannot raise the cost."""
    sources = np.flatnonzero(masses)

    def plan(i: int) -> Plan:
        places, own = others.row(i)
        rows, cols, flows = wasserstein(table[np.ix_(sources, places)], masses[sources], own, p)[1]
        return Plan(rows, places[cols], weights[i] * flows)

    rows, cols, flows = map(np.concatenate, zip(*parallel_map(plan, range(len(weights)))))
    order = np.argsort(cols)
    plans = Plan(rows[order], cols[order], flows[order])
    costs = parallel_map(
        lambda s: _costs_at_atoms(table[s], plans, p, radius, len(sources)),
        row_spans(len(table), len(order), 2**22),
    )
    return np.bincount(np.concatenate(costs).argmin(axis=0), masses[sources], len(table))
