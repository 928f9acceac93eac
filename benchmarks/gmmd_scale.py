"""Time and peak memory of whole fits in fresh processes, with an empty compile cache and with a full one."""

import os
import tempfile

from benchmarks.harness import header, in_new_process, row

SETUP = """
import mmspace as mm
x = mm.datasets.heart({n}, 0)
y = mm.datasets.heart({n}, 1) @ mm.datasets.random_isometry(2, {dim}, 2)
"""


def main():
    header("job", "s", "peak GiB")
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "NUMBA_CACHE_DIR": cache}
        for name, n, dim, statement in [
            ("first fit and its value, 200 points, compiling", 200, 2, "mm.gmmd(x, y, rng=0).value"),
            ("the same in a second process", 200, 2, "mm.gmmd(x, y, rng=0).value"),
            ("fit and value, 4000 points, 2-D to 300-D, compiling", 4000, 300, "mm.gmmd(x, y, rng=0).value"),
            ("fit, 100,000 points a side", 100_000, 3, "mm.gmmd(x, y, rng=0)"),
            ("the same, with its value on all 2e10 pairs", 100_000, 3, "mm.gmmd(x, y, rng=0).value"),
        ]:
            row(name, *in_new_process(SETUP.format(n=n, dim=dim), statement, env))


if __name__ == "__main__":
    main()
