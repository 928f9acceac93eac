"""SciPy's HiGHS in a process of its own, because it prints to the terminal and cannot be interrupted."""

import atexit
import collections
import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmspace._runtime.deadline import Deadline

_idle: dict[int, collections.deque[subprocess.Popen[bytes]]] = collections.defaultdict(collections.deque)
"""The workers that wait for a call, by the process that started them, so that a fork starts its own."""


def _send(worker: subprocess.Popen[bytes], message: Any) -> None:
    assert worker.stdin
    pickle.dump(message, worker.stdin)
    worker.stdin.flush()


def _take_worker() -> subprocess.Popen[bytes]:
    with contextlib.suppress(IndexError):
        return _idle[os.getpid()].pop()
    command = [sys.executable, "-P", str(Path(__file__).with_name("highs_worker.py"))]
    worker = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    )
    _send(worker, sys.path)
    return worker


def _stop(worker: subprocess.Popen[bytes]) -> None:
    with contextlib.suppress(OSError), worker:
        worker.kill()


@atexit.register
def _stop_idle() -> None:
    for worker in _idle.pop(os.getpid(), ()):
        _stop(worker)


def highs(solver: Callable[..., Any], deadline: Deadline, options: dict[str, Any], **program: Any) -> Any:
    """The result of `scipy.optimize.milp` or `linprog`, which stops at the deadline."""
    worker = _take_worker()
    assert worker.stdout
    try:
        _send(worker, (solver, {**program, "options": {**options, "time_limit": deadline.left}}))
        result = pickle.load(worker.stdout)
    except BaseException as error:
        _stop(worker)
        if isinstance(error, EOFError | BrokenPipeError):
            raise RuntimeError(
                f"HiGHS ended with status {worker.returncode}, perhaps out of memory."
            ) from error
        raise
    _idle[os.getpid()].append(worker)
    return result
