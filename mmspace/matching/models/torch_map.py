"""A learned map as a PyTorch module. Only `Matching.to_torch` imports this."""

import torch
from torch.nn import functional

from mmspace._runtime.types import Array
from mmspace.matching.chart import Chart
from mmspace.matching.models.network import LEAK, Network


class _Layer(torch.nn.Module):
    """An affine map that computes in the precision of its input."""

    def __init__(self, matrix: Array) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(matrix[:, :-1]).contiguous())
        self.bias = torch.nn.Parameter(torch.tensor(matrix[:, -1]))

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        return functional.linear(inputs, self.weight.to(inputs.dtype), self.bias.to(inputs.dtype))

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]} to {self.weight.shape[0]}"


class TorchMap(torch.nn.Module):
    """A `Network` between two charts, which takes and gives points in the user's own units."""

    def __init__(self, network: Network, source: Chart, target: Chart) -> None:
        super().__init__()
        for name, chart in ("source", source), ("target", target):
            self.register_buffer(f"{name}_centre", torch.tensor(chart.centre))
            self.register_buffer(f"{name}_unit", torch.tensor(chart.unit, dtype=torch.float64))
        self.affine = _Layer(network.affine)
        self.layers = torch.nn.ModuleList(map(_Layer, network.layers))

    def forward(self, points: torch.Tensor) -> torch.Tensor:
        dim = len(self.source_centre)
        if dim == 1 and points.ndim == 1:
            points = points[:, None]
        if points.shape[-1:] != (dim,):
            raise ValueError(f"points must have {dim} columns; got shape {tuple(points.shape)}.")
        dtype = points.dtype if points.is_floating_point() else self.source_centre.dtype
        hidden = ((points - self.source_centre) / self.source_unit).to(dtype)
        images = self.affine(hidden)
        if self.layers:
            for layer in self.layers[:-1]:
                hidden = functional.leaky_relu(layer(hidden), LEAK)
            images = images + self.layers[-1](hidden)
        return (self.target_centre + self.target_unit * images.to(self.target_centre.dtype)).to(dtype)
