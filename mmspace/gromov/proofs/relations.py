"""Whether the Gromov-Hausdorff-Prokhorov distance of two small spaces is at most a target."""

import numpy as np

from mmspace._runtime.proofs import ZERO, Budget
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.transport.bottleneck import most_within
from mmspace.transport.exact import Plan, Transport

MOST_PAIRS = 1024
"""The most pairs of points among which a proof is sought."""

_NODE_WORK = 5000
"""What a node of the search costs beside its table of conflicts."""


class RelationSearch:
    """Branch and bound over correspondences. A node is the set of pairs that are still allowed.

    Its bound is the most mass that a coupling can put on those pairs. If the pairs that this coupling uses have no
    conflict, they are an answer. Otherwise the pair with the most conflicts is either dropped, or kept at the expense
    of those that conflict with it.
    """

    def __init__(self, problem: Problem, half_unit: float) -> None:
        A, self._a, B, self._b = problem
        self._shape, size = problem.shape, len(A) * len(B)
        differences = np.abs(A[:, None, :, None] - B[None, :, None, :]).reshape(size, size)
        self._distances = half_unit * np.where(differences > ZERO, differences, 0)
        self._transport = Transport(self._a, self._b)
        self._nodes = [np.ones(size, dtype=bool)]

    def _pruned(self, allowed: Array, agree: Array, target: float) -> Array:
        """Without the pairs whose allowed companions would leave out a point, or too much mass."""
        while len(pairs := np.flatnonzero(allowed)):
            companions = (agree[pairs] & allowed).reshape(-1, *self._shape)
            stays = np.all(companions.any(axis=1), axis=1) & np.all(companions.any(axis=2), axis=1)
            stays &= np.maximum(self._a - companions @ self._b, 0).sum(axis=1) <= target + ZERO
            stays &= np.maximum(self._b - self._a @ companions, 0).sum(axis=1) <= target + ZERO
            if stays.all():
                break
            allowed[pairs[~stays]] = False
        return allowed

    def find(self, target: float, budget: Budget) -> tuple[Array, Plan] | None:
        """A correspondence and a coupling of value at most `target`.

        None means that there are none, unless the budget is spent.
        Each call goes on where the last one stopped, so the target may only fall.
        """
        agree = self._distances <= target
        while self._nodes and budget.allows(_NODE_WORK + int(self._nodes[-1].sum()) * len(agree)):
            allowed = self._pruned(self._nodes.pop(), agree, target).reshape(self._shape)
            if not allowed.any():
                continue
            plan, outside = most_within(self._transport, allowed)
            if outside > target:
                continue
            used = np.zeros(self._shape, dtype=bool)
            used[plan.rows, plan.cols] = allowed[plan.rows, plan.cols]
            for chosen, options in (used, allowed), (used.T, allowed.T):
                bare = np.flatnonzero(~chosen.any(axis=1))
                chosen[bare, options[bare].argmax(axis=1)] = True
            pairs, node = np.flatnonzero(used), allowed.ravel()
            conflicts = (~agree[np.ix_(pairs, pairs)]).sum(axis=1)
            if not conflicts.any():
                self._nodes.append(node)
                return used, plan
            pivot = pairs[conflicts.argmax()]
            self._nodes += [node & (np.arange(len(node)) != pivot), node & agree[pivot]]
        return None
