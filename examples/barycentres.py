"""k-barycentres over a learned ground tend to the true ones (Groisman et al. 2026, section 3.4)."""

import numpy as np
from script import run, show

import mmspace as mm
from mmspace import studies


def main(figure, small):
    # Each measure is uniform on a unit piece of an arc of length 5. The true two are centred at 1.5 and 3.5.
    (left, right), levels = figure.subplots(1, 2), (np.arange(500) + 0.5) / 500

    def fit(n, seed):
        rng = np.random.default_rng(seed)
        middles = rng.uniform(0.5, 4.5, n)
        angles = middles[:, None] + rng.uniform(-0.5, 0.5, (n, n))
        X = mm.MetricMeasureSpace.from_samples(
            np.dstack([np.cos(angles), np.sin(angles)]), n_support=min(n * n, 100)
        )
        return X.metric.ground.points, mm.wasserstein_kmeans(X, 2, n_init=1, rng=rng)

    def error(n, seed):
        ground, b = fit(n, seed)
        angles = np.arctan2(ground[:, 1], ground[:, 0]) % (2 * np.pi)
        order = np.argsort(b.barycenters @ angles)
        quantiles = [
            np.quantile(angles, levels, weights=row, method="inverted_cdf") for row in b.barycenters[order]
        ]
        return max(np.sqrt(np.mean((q - start - levels) ** 2)) for q, start in zip(quantiles, (1, 3)))

    study = studies.convergence(error, [8, 16] if small else [10, 25, 60, 150], 2 if small else 16, rng=0)
    show(right, "barycentres", study, slope=-1 / 2)
    right.set(xlabel="n samples of n points", ylabel="$W_2$ distance from the true barycentres")
    ground, b = fit(16 if small else 150, 0)
    angles = np.arctan2(ground[:, 1], ground[:, 0]) % (2 * np.pi)
    left.hist(
        angles,
        np.linspace(0, 5, 21),
        weights=b.X.metric.ground.weights,
        density=True,
        color="0.85",
        label="all samples, pooled",
    )
    for masses in b.barycenters:
        left.hist(angles, np.linspace(0, 5, 21), weights=masses, density=True, alpha=0.6)
    left.stairs([0, 1, 0, 1, 0], range(6), color="black", linestyle="--", label="true barycentres")
    left.set(
        xlabel="position along the arc", ylabel="density", ylim=(0, 1.6), title="the two barycentres found"
    )
    left.legend(ncols=2)


if __name__ == "__main__":
    run(main, __doc__)
