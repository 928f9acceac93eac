"""GMMD under a learned metric."""

import numpy as np

import mmspace as mm
from benchmarks.harness import header, row, run_parts, timed

Space = mm.MetricMeasureSpace


def swiss_roll():
    header("Swiss roll onto a sheet, 5 seeds", "worst mean error / diameter", "on new points", "mean s")
    for n in 1000, 2000, 5000:
        runs = []
        for seed in range(5):
            roll, new, other = (mm.datasets.swiss_roll(n, 3 * seed + k) for k in range(3))
            seconds, m = timed(lambda: mm.gmmd(Space(roll.points, mm.Isomap()), Space(other.flat), rng=seed))
            size = np.ptp(other.flat, axis=0)

            def error(sample):
                images = m.f(sample.points) - size / 2
                signs = [1, 1], [1, -1], [-1, 1], [-1, -1]
                return min(np.linalg.norm(images * s + size / 2 - sample.flat, axis=1).mean() for s in signs)

            runs.append((error(roll) / np.hypot(*size), error(new) / np.hypot(*size), seconds))
        row(f"{n} points", *(f"{worst:.1%}" for worst in np.max(runs, axis=0)[:2]), np.mean(runs, axis=0)[2])


if __name__ == "__main__":
    run_parts(__doc__, swiss_roll)
