"""k-barycentres over a learned ground tend to the true ones (Groisman et al. 2026, section 3.4)."""

from types import SimpleNamespace

import numpy as np
from script import errors, run

import mmspace as mm


def main(figure, small):
    # Each measure is uniform on a unit piece of an arc of length 5. The true two are centred at 1.5 and 3.5.
    (left, right), levels = figure.subplots(1, 2), (np.arange(500) + 0.5) / 500

    def fit(n, seed):
        rng = np.random.default_rng(seed)
        middles = rng.uniform(0.5, 4.5, n)
        angles = middles[:, None] + rng.uniform(-0.5, 0.5, (n, n))
        X = mm.MetricMeasureSpace.from_samples(np.dstack([np.cos(angles), np.sin(angles)]), n_support=100)
        return middles, X.metric.ground.points, mm.wasserstein_kmeans(X, 2, n_init=1, rng=rng)

    def compare(n, seed):
        middles, ground, b = fit(n, seed)
        angles = np.arctan2(ground[:, 1], ground[:, 0]) % (2 * np.pi)
        order = np.argsort(b.barycenters @ angles)
        quantiles = [
            np.quantile(angles, levels, weights=row, method="inverted_cdf") for row in b.barycenters[order]
        ]
        center_error = max(np.sqrt(np.mean((q - start - levels) ** 2)) for q, start in zip(quantiles, (1, 3)))
        return SimpleNamespace(
            center_error=center_error,
            cell_error=abs(middles - 2.5)[(b.labels == order[1]) != (middles > 2.5)].max(initial=0),
        )

    errors(right, compare, [8, 16, 50, 150, 400], small)
    _, ground, b = fit(16 if small else 200, 0)
    left.plot(*ground.T, ".", c="lightgrey", zorder=0)
    for masses in b.barycenters:
        left.scatter(*ground.T, s=1000 * masses)
    left.set(aspect="equal", title="two barycentres")


if __name__ == "__main__":
    run(main, __doc__)
