"""What the metrics of spaces made from spaces share."""

from abc import abstractmethod
from typing import Any

from mmspace._runtime.numerics.rows import Rows, find_rows
from mmspace.metrics.base import Metric, Operator
from mmspace.metrics.points.readers import Reader


class Derived(Metric):
    """A metric that holds the spaces it is made from, and so knows its own points."""

    @abstractmethod
    def sample(self) -> tuple[Reader, Rows]:
        """The reader and the points of the new space."""

    @abstractmethod
    def operator_on(self, points: Rows) -> Operator:
        """The operator, given the points of `sample`."""

    def read(self, name: str, data: Any) -> tuple[Reader, Rows]:
        reader = self.sample()[0]
        return reader, reader.read(name, data)

    def fit(self, points: Rows) -> Operator:
        own = self.sample()[1]
        if len(points) != len(own) or (find_rows(own, points) != find_rows(own, own)).any():
            raise ValueError(
                f"The metric of a {type(self).__name__.lower()} belongs to its own {len(own)} points, in their "
                "order. Use that space's subspace for some of them, and its distances_to for new ones."
            )
        return self.operator_on(points)

    def for_resample(self) -> None:
        return None
