"""Threads, forks, the compile cache and the state of the process."""

import _thread
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
import time
import typing
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import mmspace as mm
from mmspace._runtime.machine import usable_memory
from mmspace._runtime.memo import shared_property
from mmspace._runtime.numerics.ties import first_least
from mmspace._runtime.threads import parallel_map, serial_blas
from mmspace.transport.exact import wasserstein


def fit(_=None):
    x, y = mm.datasets.heart(400, 0), mm.datasets.heart(300, 1) * [1, 1.5]
    return mm.gmmd(x, y, maps=mm.MLP(96, 96), n_init=1, tol=0.5, rng=0).f(x)


def python(code, **env):
    done = subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, **env}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def blas_threads():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]


@pytest.mark.parametrize("n_threads", [1, 5])
def test_one_answer_on_any_number_of_threads(n_threads):
    expected = fit()
    with mm.configure(n_threads=n_threads):
        np.testing.assert_array_equal(fit(), expected)


def test_two_callers_at_once():
    before, expected = blas_threads(), fit()
    with ThreadPoolExecutor(2) as pool:
        for result in pool.map(fit, range(2)):
            np.testing.assert_array_equal(result, expected)
    assert blas_threads() == before


def test_blas_is_held_from_any_thread_and_then_let_go():
    def counts(limit):
        with limit():
            return set(blas_threads())

    assert counts(serial_blas) == {1}
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(counts, serial_blas).result() == {1}
        assert pool.submit(counts, lambda: threadpool_limits(1)).result() == {1}


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")
def test_forked_child():
    expected = fit()
    with serial_blas(), multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(fit).get(120), expected)


def test_pickling(rng):
    x = rng.normal(size=(30, 2))
    m = mm.gmmd(x, x[::-1] * 2, rng=0)
    copy = pickle.loads(pickle.dumps(m))
    np.testing.assert_array_equal(copy.f(x), m.f(x))
    np.testing.assert_array_equal(copy.X.distances(), m.X.distances())
    assert copy.value == m.value


def test_a_failure_on_a_pool_thread_reaches_the_caller():
    both = threading.Barrier(2, timeout=30)

    def task(_):
        both.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError("from the pool")

    with mm.configure(n_threads=2), pytest.raises(KeyError, match="from the pool"):
        parallel_map(task, range(2))


def test_import_is_inert():
    code = (
        "import os, sys, threading, numba; from numba.core import event; before = dict(os.environ)\n"
        "with event.install_recorder('numba:compile') as record: import mmspace\n"
        "heavy = {'ot', 'cupy', 'torch', 'jax', 'matplotlib', 'sklearn', 'pandas'} & set(sys.modules)\n"
        "print(len(record.buffer), sorted(heavy), threading.active_count(), before == dict(os.environ))"
    )
    assert python(code) == "0 [] 1 True"


@pytest.fixture
def install(tmp_path):
    shutil.copytree(
        Path(mm.__file__).parent, tmp_path / "mmspace", ignore=shutil.ignore_patterns("__pycache__")
    )
    return tmp_path / "mmspace"


MEASURE = (
    "import mmspace as mm; from mmspace.kernels.squared import _by_differences as k\n"
    "print(mm.MetricMeasureSpace([0, 3]).distances()[0, 1], sum(k.stats.cache_hits.values()))"
)


def test_the_cache_hits_until_an_imported_file_changes(install):
    assert [python(MEASURE, NUMBA_CACHE_DIR="") for _ in range(2)] == ["3.0 0", "3.0 1"]
    with (install / "_runtime" / "types.py").open("a") as file:
        file.write("# changed\n")
    assert python(MEASURE, NUMBA_CACHE_DIR="") == "3.0 0"


@pytest.mark.slow
def test_works_where_no_cache_can_be_written(install, tmp_path):
    # Files stand where the folders would go, which stops even the superuser.
    for folder in [install, *(path for path in install.iterdir() if path.is_dir())]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    home = str(tmp_path / "home")
    assert [python(MEASURE, HOME=home, XDG_CACHE_HOME=home, NUMBA_CACHE_DIR="") for _ in range(2)] == [
        "3.0 0"
    ] * 2


def test_progress_is_quiet_in_pipes_unless_asked_for(capsys):
    x = mm.datasets.heart(50, 0)
    mm.gmmd(x, x**2, rng=0)
    assert capsys.readouterr() == ("", "")
    mm.gmmd(x, x**2, rng=0, progress=True)
    assert "gmmd" in capsys.readouterr().err


@pytest.mark.parametrize("error", [KeyboardInterrupt, ValueError])
def test_a_failure_stops_the_other_threads(error):
    both = threading.Barrier(2)

    def task(_):
        both.wait(timeout=30)
        if threading.current_thread() is threading.main_thread():
            raise error
        while True:
            parallel_map(abs, [1, 2])

    with mm.configure(n_threads=2), pytest.raises(error):
        parallel_map(task, [0, 1])


def test_no_kernel_returns_a_named_tuple():
    modules = [module for name, module in sys.modules.items() if name.startswith("mmspace.")]
    kernels = [k.py_func for module in modules for k in vars(module).values() if hasattr(k, "py_func")]
    results = {k.__name__: k.__annotations__["return"] for k in kernels}
    assert len(results) > 30
    assert [
        name for name, r in results.items() if any(hasattr(t, "_fields") for t in (r, *typing.get_args(r)))
    ] == []


def test_ctrl_c_in_a_kernel_is_a_keyboard_interrupt(rng):
    D, a = rng.random((300, 300)), np.full(300, 1 / 300)

    def call():
        return first_least(D), wasserstein(D, a, a, 2)

    call()

    def for_ever():
        threading.Timer(0.01, _thread.interrupt_main).start()
        while True:
            call()

    for _ in range(10):
        with pytest.raises(KeyboardInterrupt):
            for_ever()


def test_limits_follow_ulimit():
    code = (
        "import os, resource; os.environ.pop('NUMBA_NUM_THREADS', 0)\n"
        "resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))\n"
        "from mmspace._runtime.settings import settings; print(0 < settings.memory_budget < 2**31, settings.n_threads)"
    )
    assert python(code, LOKY_MAX_CPU_COUNT="1") == "True 1"


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}),
        ("3:cpu:/\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_budget_follows_a_container(tmp_path, line, files):
    for name, text in {"../../../proc/self/cgroup": line, **files}.items():
        (path := (tmp_path / "sys/fs/cgroup" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert usable_memory(tmp_path) == 5000


def test_a_thread_that_outlives_the_main_one():
    code = (
        "import threading; from mmspace._runtime.threads import parallel_map\n"
        "def late(): threading.main_thread().join(); print(parallel_map(abs, [-1, -2]))\n"
        "threading.Thread(target=late).start()"
    )
    assert python(code) == "[1, 2]"


def test_without_the_compiler_or_posix():
    code = (
        "import os, concurrent.futures.thread, joblib, psutil, numba, scipy.spatial, scipy.sparse.linalg\n"
        "del os.sysconf, os.register_at_fork\n"
        "import mmspace as mm; print(mm.MetricMeasureSpace([0, 3]).diameter())"
    )
    assert python(code, NUMBA_DISABLE_JIT="1") == "3.0"


@pytest.mark.slow
def test_a_failed_write_leaves_no_stale_code(install):
    python(MEASURE, NUMBA_CACHE_DIR="")
    source = install / "kernels" / "squared.py"
    source.write_text(source.read_text().replace("out[j] += step * step", "out[j] += 4 * step * step"))
    full = "import numba.core.caching as c\ndef fail(*_): raise OSError(28, 'full')\n"
    full += "c.IndexDataCacheFile._save_data = fail\n"
    assert [python(code, NUMBA_CACHE_DIR="") for code in (full + MEASURE, MEASURE)] == ["6.0 0"] * 2


def test_threads_share_one_computation_of_a_property():
    calls = []

    class Slow:
        @shared_property
        def value(self):
            calls.append(time.sleep(0.05))
            return len(calls)

    owner = Slow()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: owner.value, range(4))) == [1] * 4
