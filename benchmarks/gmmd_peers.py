"""The paper's training recipe in PyTorch and in JAX, written to be as fast as those tools allow.

Both work in float32, compute each of the six kernel blocks once for the MMD and the distortion together,
and take no gradient through the two blocks of fixed points. JAX compiles the whole step, Adam included.
"""

import functools
import itertools

import numpy as np
from scipy.spatial.distance import pdist

from mmspace.kernels.profiles import SCALES

WIDTHS, BATCH, RATE, WEIGHT = (200, 200, 200), 400, 1e-3, 0.064


def tables_loss(kernel_x, kernel_y, x, y, fx, gy):
    """The tables' objective. Distances are 2 (10 - k), so their differences are those of 2 k."""
    xx, gg, xg = kernel_x(x, x), kernel_x(gy, gy), kernel_x(x, gy)
    ff, yy, fy = kernel_y(fx, fx), kernel_y(y, y), kernel_y(fx, y)
    mmds = (xx.mean() + gg.mean() - 2 * xg.mean()) + (ff.mean() + yy.mean() - 2 * fy.mean())
    return mmds + WEIGHT * 2 * (abs(xx - ff).mean() + abs(gg - yy).mean() + 2 * abs(xg - fy).mean())


def kernel_of(points, exp):
    median = float(np.median(pdist(points[:4000], "sqeuclidean")))

    def kernel(a, b):
        squares = sum((a[:, k, None] - b[:, k]) ** 2 for k in range(a.shape[1]))
        return sum(exp(squares * (-1 / (scale * median))) for scale in SCALES)

    return kernel


def _batches(x, y, seed):
    rng = np.random.default_rng(seed)
    while True:
        rows, cols = rng.permutation(len(x)), rng.permutation(len(y))
        for start in range(0, min(len(x), len(y)) - BATCH + 1, BATCH):
            yield x[rows[start : start + BATCH]], y[cols[start : start + BATCH]]


class Torch:
    def __init__(self, x, y, seed, compiled=False, device="cpu", widths=WIDTHS, loss=None):
        import torch

        def network(n_in, n_out):
            layers = []
            for a, b in itertools.pairwise((n_in, *widths)):
                layers += [torch.nn.Linear(a, b), torch.nn.LeakyReLU()]
            return torch.nn.Sequential(*layers, torch.nn.Linear(widths[-1], n_out))

        def exp(t):
            # PyTorch's exp takes a path several times slower where its result underflows.
            return torch.exp(t.clamp(min=-60))

        torch.manual_seed(seed)
        self._torch = torch
        self._f, self._g = (
            network(x.shape[1], y.shape[1]).to(device),
            network(y.shape[1], x.shape[1]).to(device),
        )
        self._adam = torch.optim.Adam([*self._f.parameters(), *self._g.parameters()], lr=RATE, fused=True)
        self._batches = _batches(torch.tensor(x).float().to(device), torch.tensor(y).float().to(device), seed)
        self._guard = min((exp, torch.exp), key=self._seconds) if device == "cpu" else torch.exp
        kernels = kernel_of(x, self._guard), kernel_of(y, self._guard)

        score = loss or functools.partial(tables_loss, *kernels)

        def of_batches(a, b):
            return score(a, b, self._f(a), self._g(b))

        self._loss = torch.compile(of_batches) if compiled else of_batches

    def next_value(self):
        return self._loss(*next(self._batches)).item()

    def _seconds(self, exp):
        import timeit

        squares = self._torch.rand(BATCH, BATCH) * 3
        return min(timeit.repeat(lambda: [exp(squares * (-1 / scale)) for scale in SCALES], number=10))

    def train(self, steps):
        for a, b in itertools.islice(self._batches, steps):
            self._adam.zero_grad()
            self._loss(a, b).backward()
            self._adam.step()
        next(self._f.parameters()).sum().item()  # Wait for the device.

    def images(self, x, y):
        with self._torch.no_grad():
            return self._f(self._torch.tensor(x).float()).numpy(), self._g(
                self._torch.tensor(y).float()
            ).numpy()


class Jax:
    def __init__(self, x, y, seed):
        import jax
        import jax.numpy as jnp

        rng = np.random.default_rng(seed)

        def network(n_in, n_out):
            return [
                tuple(jnp.float32(rng.uniform(-1, 1, shape) / a**0.5) for shape in ((a, b), b))
                for a, b in itertools.pairwise((n_in, *WIDTHS, n_out))
            ]

        def apply(layers, h):
            for weight, bias in layers[:-1]:
                h = jax.nn.leaky_relu(h @ weight + bias)
            return h @ layers[-1][0] + layers[-1][1]

        kernels = kernel_of(x, jnp.exp), kernel_of(y, jnp.exp)

        def step(state, a, b):
            p, m, v, t = state
            gradient = jax.grad(lambda p: tables_loss(*kernels, a, b, apply(p[0], a), apply(p[1], b)))(p)
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, gradient)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, gradient)
            rate = RATE * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t)
            return jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + 1e-8), p, m, v), m, v, t + 1

        p = [network(x.shape[1], y.shape[1]), network(y.shape[1], x.shape[1])]
        self._state = p, jax.tree.map(jnp.zeros_like, p), jax.tree.map(jnp.zeros_like, p), jnp.float32(1)
        self._step, self._apply = jax.jit(step, donate_argnums=0), apply
        self._batches = _batches(x.astype(np.float32), y.astype(np.float32), seed)

    def train(self, steps):
        for a, b in itertools.islice(self._batches, steps):
            self._state = self._step(self._state, a, b)
        self._state[3].block_until_ready()

    def images(self, x, y):
        return tuple(np.asarray(self._apply(p, np.float32(z))) for p, z in zip(self._state[0], (x, y)))
