"""An index map that knows what each move and each exchange would do to its distortion."""

import numpy as np

from mmspace._runtime.deadline import Deadline
from mmspace._runtime.proofs import GAP
from mmspace._runtime.types import Array
from mmspace.alignment.matrices import Problem
from mmspace.gromov.costs import add_field, field, graph_of
from mmspace.transport.exact import Plan


class MovingMap:
    """`loss` is Delta_X(f) to the power p, and `table` the `field` of the graph of f."""

    def __init__(self, problem: Problem, f: Array, p: float) -> None:
        self.problem, self.f, self.p = problem, f.copy(), p
        self.table = field(problem, graph_of(f, problem.a), p)
        self.loss = graph_of(f, problem.a).cost(self.table)

    def after_move(self, i: int) -> Array:
        """The loss if point i went to each point of Y."""
        _, a, B, _ = self.problem
        y = self.f[i]
        return self.loss + 2 * a[i] * (self.table[i] - self.table[i, y] - a[i] * B[y] ** self.p)

    def after_exchange(self, i: int) -> tuple[Array, Array]:
        """The points that weigh as much as i, and the loss if it exchanged images with each."""
        A, a, B, _ = self.problem
        k = np.flatnonzero(np.abs(a - a[i]) <= GAP / 2 * a[i])
        y, z, table, p = self.f[i], self.f[k], self.table, self.p
        source, image = A[i, k], B[y, z]
        linear = table[i, z] - table[i, y] + table[k, y] - table[k, z]
        return k, self.loss + 2 * a[i] * (
            linear + 2 * a[i] * (np.abs(source - image) ** p - source**p - image**p)
        )

    def send(self, points: Array, images: Array) -> None:
        """Change the images of some points."""
        a = self.problem.a
        change = Plan(np.tile(points, 2), np.append(images, self.f[points]), np.append(a[points], -a[points]))
        add_field(self.problem, change, self.p, self.table)
        self.f[points] = images
        self.loss = graph_of(self.f, a).cost(self.table)

    def exchange_all(self, deadline: Deadline) -> Array:
        """Make exchanges until none gains more than the table's rounding. They keep the pushed measure."""
        before, noise = np.inf, 1e-14 * float(self.table.max())
        while noise < self.loss < before * (1 - 1e-6):
            before = self.loss
            for i in range(len(self.f)):
                others, losses = self.after_exchange(i)
                if deadline.passed:
                    return self.f
                if losses.min() < self.loss * (1 - GAP) - noise * self.problem.a[i]:
                    k = others[losses.argmin()]
                    self.send(np.array([i, k]), self.f[[k, i]])
        return self.f
