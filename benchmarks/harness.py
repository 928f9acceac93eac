"""Timing, memory and table helpers."""

import argparse
import inspect
import json
import subprocess
import sys
import time
from pathlib import Path


def timed(function):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def best_of(function, repeats=3):
    """The least time of several calls, and the last result."""
    least = float("inf")
    for _ in range(repeats):
        result = None  # Free the last result first: it may be large.
        seconds, result = timed(function)
        least = min(least, seconds)
    return least, result


def in_new_process(setup, statement, env=None):
    """Run code in a fresh interpreter. Return the statement's seconds and the process's peak GiB."""
    script = (
        f"import json, pathlib, time\n{setup}\nstart = time.perf_counter()\n{statement}\n"
        "seconds = time.perf_counter() - start\n"
        "status = pathlib.Path('/proc/self/status').read_text()\n"
        "print(json.dumps([seconds, int(status.split('VmHWM:')[1].split()[0]) / 2**20]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, check=True, stdout=subprocess.PIPE, text=True
    )
    return json.loads(done.stdout.splitlines()[-1])


def row(*cells):
    print("| " + " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def run_parts(description, *parts):
    """Run the functions named on the command line, or all. One that takes `data` gets that folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(by_name)}; all by default")
    parser.add_argument("--data", type=Path, help="the folder of public data sets")
    arguments = parser.parse_args()
    for name in arguments.parts or by_name:
        if "data" not in inspect.signature(by_name[name]).parameters:
            by_name[name]()
        elif arguments.data:
            by_name[name](arguments.data)
        else:
            print(f"\nSkipped {name}, which needs --data.")
