"""A strict stand-in for CuPy, for machines without a GPU.

Its arrays refuse to mix with NumPy's or to become them, and offer only what the installed CuPy does. Each kernel is
compiled for sm_90 by CuPy's own translator and NVRTC, and is then run in Python, a thread at a time. While a graph
is recorded, nothing is written, what CUDA or CuPy would refuse is refused, and only array operations are kept.
"""

import contextlib
import functools
import inspect
import itertools
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import cupy
import numpy as np
from cupy._core import core
from cupy.cuda import compiler
from cupyx.jit import _compile, _cuda_typerules, _cuda_types

tape = None
current = 0
launches = []
cubins = {}


def outside_graph(what):
    assert tape is None, f"{what} while a graph is being recorded"


def unwrap(value):
    if isinstance(value, list | tuple):
        return type(value)(map(unwrap, value))
    assert not isinstance(value, np.ndarray), "a host array in a device operation"
    assert not isinstance(value, Array) or value.device.id == current, "an array on another GPU"
    return value.host if isinstance(value, Array) else value


def write(action):
    action() if tape is None else tape.append(action)


def compute(function, *args, **options):
    call = functools.partial(
        function, *unwrap(args), **{name: unwrap(value) for name, value in options.items()}
    )
    if "out" in options:
        write(call)
        return options["out"][0]
    with np.errstate(all="ignore"):
        result = np.asarray(call())
    if tape is not None and result.flags.writeable:
        tape.append(lambda: np.copyto(result, call()))
    return Array(result)


class Array(np.lib.mixins.NDArrayOperatorsMixin):
    __module__ = "cupy"
    __cuda_array_interface__ = None

    def __init__(self, host):
        self.host, self.device = host, types.SimpleNamespace(id=current)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __array_ufunc__(self, ufunc, method, *args, **options):
        assert hasattr(cupy, ufunc.__name__)
        assert ufunc is not np.matmul, "cuBLAS, which the dev extra lacks and a graph refuses"
        return compute(getattr(ufunc, method), *args, **options)

    def __array_function__(self, function, _, args, options):
        theirs = getattr(cupy, function.__name__)
        assert function not in (np.dot, np.tensordot, np.einsum), "cuBLAS"
        if function in (np.concatenate, np.hstack, np.vstack, np.stack, np.column_stack) and len(args[0]) > 8:
            outside_graph("an upload of the pointers to more than eight arrays")
        if inspect.isfunction(theirs):
            inspect.signature(theirs).bind(*args, **options)
        else:  # A compiled function gives its signature in the first line of its docstring.
            assert all(name in theirs.__doc__.splitlines()[0] for name in options)
        return compute(function, *args, **options)

    def __getattr__(self, name):
        getattr(cupy.ndarray, name)
        found = getattr(self.host, name)
        if name == "fill":
            return lambda value: write(lambda: found(value))
        return (
            functools.partial(compute, found) if callable(found) else Array(found) if name == "T" else found
        )

    def __getitem__(self, key):
        return compute(self.host.__getitem__, key)

    def __setitem__(self, key, value):
        write(functools.partial(self.host.__setitem__, unwrap(key), unwrap(value)))

    def __len__(self):
        return len(self.host)

    def get(self):
        outside_graph("a copy to the host")
        return self.host.copy()

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())


def asarray(array):
    if isinstance(array, Array):
        return array
    if hasattr(array, "__cuda_array_interface__"):
        return array.viewed
    outside_graph("a copy to the device")
    return Array(np.array(array))


@contextlib.contextmanager
def on_gpu(number):
    global current
    before, current = current, number
    try:
        yield
    finally:
        current = before


class Stream(contextlib.nullcontext):
    def __init__(self, *, non_blocking):
        super().__init__()
        assert non_blocking

    def record(self):
        return self

    def wait_event(self, event):
        assert event is not self

    def begin_capture(self):
        global tape
        tape = []

    def end_capture(self):
        global tape
        actions, tape = tape, None
        return types.SimpleNamespace(launch=lambda: [action() for action in actions])


module = types.SimpleNamespace(
    asarray=asarray,
    empty=lambda shape, dtype: Array(np.full(shape, np.nan, dtype)),
    get_default_memory_pool=lambda: types.SimpleNamespace(free_bytes=lambda: 0),
    cuda=types.SimpleNamespace(
        Stream=Stream,
        Device=on_gpu,
        MemoryPool=lambda: types.SimpleNamespace(malloc=None),
        using_allocator=contextlib.nullcontext,
        runtime=types.SimpleNamespace(
            memGetInfo=lambda: (2**14, 2**14), getDeviceCount=lambda: 2, getDevice=lambda: current
        ),  # So little that every job is cut in blocks.
    ),
)


@functools.cache
def compile_for_sm_90(function, signature):
    found = _compile.transpile(function, ['extern "C"', "__global__"], "numpy", signature, _cuda_types.void)
    options = core.add_runtime_include_dirs(core.add_cupy_include_dirs(found.options))
    program = compiler._NVRTCProgram(
        "".join(f"#include <{header}>\n" for header in core._cupy_header_list) + found.code, method="cubin"
    )
    cubin, _ = program.compile((*options, "-arch=sm_90", "--device-as-default-execution-space"))
    assert cubin.startswith(b"\x7fELF")


class Thread(threading.local):
    """`cupyx.jit`, as one thread sees it."""

    def grid(self, _):
        return self.blockIdx.x * self.width + self.threadIdx.x

    def gridsize(self, _):
        return self.blocks * self.width

    def shared_memory(self, dtype, size):
        self.declared += 1
        return self.shared.setdefault(self.declared, np.full(size, np.nan, dtype))

    def syncthreads(self):
        self.barrier.wait(timeout=60)


thread = Thread()
threads = ThreadPoolExecutor(256)


@functools.cache
def in_python(kernel):
    names = {
        name: in_python(value) if isinstance(value, type(kernel)) else value
        for name, value in kernel._func.__globals__.items()
    }
    return types.FunctionType(kernel._func.__code__, names | {"np": np, "abs": abs, "jit": thread})


def emulate(kernel, grid, block, args):
    def run(b, place, shared, barrier):
        indices = {
            "blockIdx": types.SimpleNamespace(x=b),
            "threadIdx": types.SimpleNamespace(x=place % block[0], y=place // block[0]),
        }
        vars(thread).update(
            indices, blocks=grid[0], width=block[0], declared=0, shared=shared, barrier=barrier
        )
        in_python(kernel)(*args)

    size, together = int(np.prod(block)), "syncthreads" in kernel._func.__code__.co_names
    for b in range(grid[0]):
        state = itertools.repeat({}), itertools.repeat(threading.Barrier(size))
        list((threads.map if together else map)(run, itertools.repeat(b), range(size), *state))


def launch(kernel, grid, block, args):
    args = unwrap(args)
    signature = tuple(
        _cuda_types.CArray(x.dtype, x.ndim, x.flags.c_contiguous, True)
        if isinstance(x, np.ndarray)
        else _cuda_typerules.get_ctype_from_scalar("numpy", x)
        for x in args
    )
    compile_for_sm_90(kernel._func, signature)
    launches.append((kernel._func.__name__, args[0].dtype.name))
    write(lambda: emulate(kernel, grid, block, args))
