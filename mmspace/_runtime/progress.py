"""Progress bars for long work."""

import functools
import threading
from typing import Any

from mmspace._runtime.reading.checks import check_flag


@functools.cache
def _bar_class() -> Any:
    from tqdm.auto import tqdm

    # A subclass of our own starts no monitor thread and takes no multiprocessing lock.
    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(threading.RLock())
    return bar


def progress_bar(total: int | None, label: str, progress: bool | None) -> Any:
    """A tqdm bar. With ``progress=None`` it appears after two seconds, in terminals and notebooks only."""
    if progress is None:
        return _bar_class()(total=total, desc=label, disable=None, delay=2, leave=False)
    return _bar_class()(total=total, desc=label, disable=not check_flag("progress", progress))
