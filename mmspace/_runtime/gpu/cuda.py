"""CUDA kernels from the Python that numba compiles, through `cupyx.jit`.

A function is copied with its names rebound: ``np`` to CuPy, `like` to a cast, and the library's functions to
their own copies. A loop over `every` becomes a loop in strides of the grid. Indices are 64-bit.
"""

import ast
import functools
import inspect
import linecache
import textwrap
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mmspace._runtime.gpu.device import cupy, on_device
from mmspace._runtime.types import Array

jit: Any = None
"""Stands for `cupyx.jit` in the source of kernels."""

_TILE, _DEPTH = 16, 64
"""A block of threads makes a square of a product, and reads so many terms of each sum between two barriers."""


class _Strided(ast.NodeTransformer):
    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Name) and node.func.id == "every":
            return ast.parse(
                f"range(jit.grid(1), len({ast.unparse(node.args[0])}), jit.gridsize(1))", mode="eval"
            ).body
        return self.generic_visit(node)


def _cast(x: Any, value: Any) -> Any:
    return real(value)


real: Any = None
"""Stands for the kernel's floating-point type."""


@functools.cache
def translated(function: Callable[..., Any], precision: str, *, entry: bool = False) -> Any:
    import cupy
    from cupyx import jit

    tree: Any = _Strided().visit(ast.parse(textwrap.dedent(inspect.getsource(function))).body[0])
    tree.decorator_list, tree.returns, tree.body = [], None, tree.body[bool(ast.get_docstring(tree)) :]
    for argument in tree.args.args:
        argument.annotation = None
    names = {"np": cupy, "abs": cupy.abs, "jit": jit, "real": getattr(np, precision)}
    for name, value in inspect.getclosurevars(function).globals.items():
        if name not in names and name != "every":
            names[name] = (
                translated(_cast if name == "like" else value, precision)
                if inspect.isfunction(value)
                else value
            )
    # CuPy reads a function's source by `inspect`, which looks in this cache.
    source, filename = ast.unparse(tree) + "\n", f"<{function.__module__}.{tree.name} for CUDA>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), names)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # CuPy calls its JIT experimental.
        return jit.rawkernel(mode="numpy", device=not entry)(names[tree.name])


def launch(function: Callable[..., None], *arguments: Any) -> None:
    """Run a loop over ``every(arguments[0])`` on the device, in the precision of that array."""
    first = arguments[0]
    if len(first):
        translated(function, first.dtype.name, entry=True)(
            (min(-(-len(first) // 128), 2**16),), (128,), arguments
        )


def _multiply(out: Array, a: Array, b: Array, add: bool) -> None:
    left, right = jit.shared_memory(real, _TILE * _DEPTH), jit.shared_memory(real, _DEPTH * _TILE)
    y, x, across = jit.threadIdx.y, jit.threadIdx.x, (out.shape[1] + _TILE - 1) // _TILE
    i, j, total = jit.blockIdx.x // across * _TILE + y, jit.blockIdx.x % across * _TILE + x, real(0)
    for start in range(0, len(b), _DEPTH):
        # Small products wait on memory, so each thread has several reads under way at once.
        for k in range(0, _DEPTH, _TILE):
            column, row = start + k + x, start + k + y
            left[y * _DEPTH + k + x] = a[i, column] if i < len(a) and column < len(b) else real(0)
            right[(k + y) * _TILE + x] = b[row, j] if j < b.shape[1] and row < len(b) else real(0)
        jit.syncthreads()
        for k in range(_DEPTH):
            total += left[y * _DEPTH + k] * right[k * _TILE + x]
        jit.syncthreads()
    if i < len(a) and j < b.shape[1]:
        out[i, j] = out[i, j] + total if add else total


def product(a: Array, b: Array, out: Array | None = None, *, add: bool = False) -> Array:
    """The matrix product, written or added to `out`.

    On the device it is a tiled kernel, because CuPy refuses cuBLAS calls while a graph is being recorded.
    """
    if not on_device(a):
        return np.add(out, a @ b, out=out) if add and out is not None else np.matmul(a, b, out=out)
    out = cupy().empty((len(a), b.shape[1]), dtype=a.dtype) if out is None else out
    blocks = -(-len(a) // _TILE) * -(-b.shape[1] // _TILE)
    translated(_multiply, out.dtype.name, entry=True)((blocks,), (_TILE, _TILE), (out, a, b, add))
    return out
