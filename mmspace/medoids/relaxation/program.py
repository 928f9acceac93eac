"""What fixing by reduced cost leaves of a k-median problem, as an integer program for HiGHS.

A client pays its least cost, plus each step up to the next level of cost while no centre lies at or below the last.
So there is a variable for each set of sites that is some client's nearest few, which is 1 if none of them is a centre.
This is the radius formulation of Cornuéjols, Nemhauser and Wolsey, in Elloumi's chained form. Clients share equal sets.
"""

import numpy as np
from scipy import sparse

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.highs import highs
from mmspace._runtime.settings import reserve
from mmspace.medoids.relaxation.branching import Brancher

_BEST_COST = 1e7
"""The best cost in HiGHS's units, beside which its absolute tolerances are negligible."""
_BYTES_AN_ENTRY = 200
_GRAIN_SHARE, _LEAST_GAP = 0.99, 1e-6
"""HiGHS stops once its bounds are within this share of the costs' grain, or within this many of its units."""
_INFEASIBLE = 2
"""The status that `milp` gives to a program with no solution."""


class Program:
    """The choices at a brancher's root. The first variables say which free sites are centres."""

    def __init__(self, brancher: Brancher) -> None:
        self._brancher, root, costs = brancher, brancher.root, brancher.costs
        self._opened, self._free = root.opened, root.free
        # A client that pays more than its price adds the excess to the Lagrangian, so greater costs can be cut.
        excess = 2 * (brancher.upper - brancher.root_value)
        caps = np.minimum(root.dual.prices + excess, costs.paid(root.opened))
        table = costs.below(root.free, caps).as_sparse(len(costs)).tocoo()
        reserve(_BYTES_AN_ENTRY * table.nnz, f"An integer program on {table.nnz} costs")
        order = np.lexsort((table.data, table.col))
        order = order[table.data[order] < caps[table.col[order]]]
        sites, clients, paid = table.row[order], table.col[order], table.data[order]

        is_first = np.diff(clients, prepend=-1) != 0
        steps = np.where(np.roll(is_first, -1), caps[clients], np.roll(paid, -1)) - paid
        self._least = float(paid[is_first].sum() + np.delete(caps, clients[is_first]).sum())

        # A level ends at each step. A sum of random 64-bit keys names the set of sites up to there.
        keys = np.random.default_rng(0).integers(2**64, size=len(root.free), dtype=np.uint64)[sites]
        sums = np.cumsum(keys)
        names = sums - (sums - keys)[is_first][np.cumsum(is_first) - 1]
        ends = steps > 0
        _, examples, sets = np.unique(names[ends], return_index=True, return_inverse=True)
        self._steps = np.bincount(sets, steps[ends], len(examples))

        # Each set's row is written from one client: missed[set] + its new sites >= missed[the level before], or 1.
        levels = np.cumsum(ends) - ends
        new = examples[sets[levels]] == levels
        self._is_innermost = (np.diff(clients[ends], prepend=-1) != 0)[examples]
        outer = np.flatnonzero(~self._is_innermost)
        count = len(examples)
        covers = sparse.coo_array(
            (np.ones(new.sum()), (sets[levels[new]], sites[new])), (count, len(root.free))
        )
        before = sparse.coo_array((np.ones(len(outer)), (outer, sets[examples[outer] - 1])), (count, count))
        self._rows = sparse.hstack([covers, sparse.eye_array(count) - before], format="csr")

    def __len__(self) -> int:
        return len(self._steps)

    def solve(self, deadline: Deadline) -> None:
        """Hand HiGHS's centres and bound to the brancher."""
        from scipy.optimize import Bounds, LinearConstraint, milp

        brancher, n_free = self._brancher, len(self._free)
        unit = brancher.upper / _BEST_COST
        wanted = len(brancher.best) - len(self._opened)
        is_site = np.arange(n_free + len(self)) < n_free
        found = highs(
            milp,
            deadline,
            {
                "mip_rel_gap": 0,
                "objective_bound": (brancher.upper - self._least) / unit,
                "mip_abs_gap": max(_GRAIN_SHARE * brancher.costs.grain / unit, _LEAST_GAP),
            },
            c=np.append(np.zeros(n_free), self._steps / unit),
            integrality=is_site,
            bounds=Bounds(0, 1),
            constraints=[
                LinearConstraint(self._rows, self._is_innermost, np.inf),
                LinearConstraint(is_site[None], wanted, wanted),
            ],
        )
        if found.x is not None:
            brancher.offer(np.append(self._opened, self._free[np.argsort(-found.x[:n_free])[:wanted]]))
        if found.status == _INFEASIBLE and "infeasible" in found.message.lower():
            brancher.accept_bound(np.inf)
        elif found.get("mip_dual_bound") is not None:
            brancher.accept_bound(self._least + found.mip_dual_bound * unit)
