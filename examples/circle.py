"""On the uniform circle each sample's k-means near some true one, but not every one (Groisman et al. 2026)."""

import functools

from script import errors, run, show

import mmspace as mm
from mmspace import datasets, plot, studies


def main(figure, small):
    (left, right), limit = figure.subplots(1, 2), datasets.circle(45 if small else 225)

    @functools.cache
    def compare(n, seed):
        return mm.compare_kmeans(
            mm.MetricMeasureSpace(datasets.uniform_sphere(n, seed, dim=1), mm.Spherical()), limit, 3, rng=seed
        )

    def other_side(n, rng):
        r = compare(n, rng.integers(2**31))
        return max(min(mm.hausdorff(limit, r.isometry.h[S], T) for S in r.centers) for T in r.limit_centers)

    sizes = [30, 100, 400, 2000]
    errors(right, compare, sizes, small)
    show(
        right,
        "the other side",
        studies.convergence(other_side, sizes[: 2 if small else None], 2 if small else 12, rng=0),
    )
    plot.confidence(
        mm.stability(mm.MetricMeasureSpace(datasets.uniform_sphere(400, 0, dim=1), mm.Spherical()), 3, rng=0),
        left,
    )


if __name__ == "__main__":
    run(main, __doc__)
