"""The memory and the cores that this process may use."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import joblib
import psutil


def _container_limits(root: Path) -> Iterator[int]:
    """The memory limits of this process's control groups and of those above them, in either version."""
    for line in (root / "proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        mount, name = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")
        if mount not in controllers.split(","):
            continue
        for folder in Path(group), *Path(group).parents:
            # A group with no limit has no file, or says "max".
            with contextlib.suppress(OSError, ValueError):
                yield int((root / "sys/fs/cgroup" / mount / folder.relative_to("/") / name).read_text())


def usable_memory(root: Path = Path("/")) -> int:
    """In bytes: the machine's memory, or less under a container's limit or ``ulimit``."""
    limits = [psutil.virtual_memory().total]
    if psutil.LINUX:
        with contextlib.suppress(OSError):
            limits += _container_limits(root)
        process = psutil.Process()
        used = process.memory_info()
        for resource, taken in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                limits.append(limit - taken)
    return min(limits)


def usable_cores() -> int:
    """``NUMBA_NUM_THREADS``, or else the cores that affinity and a container's quota allow."""
    return int(os.environ.get("NUMBA_NUM_THREADS") or joblib.cpu_count())
