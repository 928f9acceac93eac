"""An index map that knows what each move and each exchange would do to its distortion."""

import numpy as np

from mmspace._runtime.compile import kernel
from mmspace._runtime.deadline import Deadline
from mmspace._runtime.numerics.powers import power
from mmspace._runtime.proofs import GAP
from mmspace._runtime.types import Array
from mmspace.alignment.starts.matrices import Problem
from mmspace.gromov.costs import add_linearised_cost, graph_of, linearised_cost
from mmspace.transport.exact import Plan


@kernel
def _exchange_changes(problem: Problem, p: float, f: Array, table: Array, i: int, out: Array) -> None:
    """What exchanging images with point i would add to the loss; inf for the points of another mass."""
    A, a, B, _ = problem
    for k in range(len(f)):
        source, image = A[i, k], B[f[i], f[k]]
        linear = table[i, f[k]] - table[i, f[i]] + table[k, f[i]] - table[k, f[k]]
        quadratic = power(abs(source - image), p) - power(source, p) - power(image, p)
        is_alike = abs(a[k] - a[i]) <= GAP / 2 * a[i]
        out[k] = 2 * a[i] * (linear + 2 * a[i] * quadratic) if is_alike else np.inf


@kernel
def _next_exchange(
    problem: Problem, p: float, f: Array, table: Array, start: int, least_gains: Array
) -> tuple[int, int]:
    """The first point from `start` on whose best exchange gains enough, and its partner; or -1 for both."""
    changes = np.empty(len(f))
    for i in range(start, len(f)):
        _exchange_changes(problem, p, f, table, i, changes)
        best = 0
        for k in range(len(f)):
            best = k if changes[k] < changes[best] else best
        if changes[best] < -least_gains[i]:
            return i, best
    return -1, -1


class MovingMap:
    """`loss` is Delta_X(f) to the power p, and `table` the `linearised_cost` of the graph of f."""

    def __init__(self, problem: Problem, f: Array, p: float) -> None:
        self.problem, self.f, self.p = problem, f.astype(np.int64), float(p)
        self.table = linearised_cost(problem, graph_of(f, problem.a), p)
        self.loss = graph_of(f, problem.a).cost(self.table)

    def after_move(self, i: int) -> Array:
        """The loss if point i went to each point of Y."""
        _, a, B, _ = self.problem
        y = self.f[i]
        return self.loss + 2 * a[i] * (self.table[i] - self.table[i, y] - a[i] * B[y] ** self.p)

    def after_exchange(self, i: int) -> tuple[Array, Array]:
        """The points that weigh as much as i, and the loss if it exchanged images with each."""
        changes = np.empty(len(self.f))
        _exchange_changes(self.problem, self.p, self.f, self.table, i, changes)
        alike = np.flatnonzero(changes < np.inf)
        return alike, self.loss + changes[alike]

    def send(self, points: Array, images: Array) -> None:
        """Change the images of some points."""
        a = self.problem.a
        change = Plan(np.tile(points, 2), np.append(images, self.f[points]), np.append(a[points], -a[points]))
        add_linearised_cost(self.problem, change, self.p, self.table)
        self.f[points] = images
        self.loss = graph_of(self.f, a).cost(self.table)

    def exchange_all(self, deadline: Deadline) -> Array:
        """Make exchanges until none gains more than the table's rounding. They keep the pushed measure."""
        before, noise = np.inf, 1e-14 * float(self.table.max())
        while noise < self.loss < before * (1 - 1e-6):
            before, i = self.loss, -1
            least_gains = GAP * self.loss + noise * self.problem.a
            while not deadline.passed:
                i, k = _next_exchange(self.problem, self.p, self.f, self.table, i + 1, least_gains)
                if i < 0:
                    break
                self.send(np.array([i, k]), self.f[[k, i]])
        return self.f
