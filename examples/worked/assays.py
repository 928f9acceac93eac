"""Carry cell types from one assay to another that shares no cells and no features with it, given one pair a type.

The cells are simulated. It needs ``pip install anndata "mmspace[plot]"``.
"""

import argparse

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import mmspace as mm
from mmspace import plot

TYPES = ["stem", "erythroid", "myeloid", "B", "T"]
# Where each type matures to. B and T cells share their first direction.
LINEAGES = [[0, 0, 0, 0], [4, 0, 0, 0], [1, 3, 0, 0], [0, 0, 2.5, 1.5], [0, 0, 2.5, -1.5]]


def simulate(name, shares, n_cells, n_features, rng):
    """Counts of one assay. Four lineages leave the stem cells, and each assay reads a cell's state in its own way."""
    kinds = rng.choice(len(TYPES), n_cells, p=shares)
    maturity = rng.uniform(0.4, 1, (n_cells, 1))
    lineages = np.pad(LINEAGES, ((0, 0), (0, 4)))
    states = maturity * lineages[kinds] + 0.25 * rng.normal(size=(n_cells, 8))
    counts = rng.poisson(np.exp(1 + 0.25 * states @ rng.normal(size=(8, n_features))))
    cells = pd.DataFrame(
        {"type": pd.Categorical.from_codes(kinds, TYPES)}, [f"{name}{i}" for i in range(n_cells)]
    )
    data = anndata.AnnData(np.log1p(counts), obs=cells)
    left, sizes, _ = np.linalg.svd(data.X - data.X.mean(axis=0), full_matrices=False)
    data.obsm["X_pca"] = (left * sizes)[:, :10]
    return data


def main(n, out):
    rng = np.random.default_rng(1)
    rna = simulate("rna", [0.1, 0.3, 0.25, 0.2, 0.15], n, 200, rng)
    atac = simulate("atac", [0.15, 0.2, 0.25, 0.15, 0.25], 4 * n // 5, 300, rng)
    known = {
        atac.obs_names[atac.obs["type"] == kind][0]: rna.obs_names[rna.obs["type"] == kind][0]
        for kind in TYPES
    }

    x = pd.DataFrame(atac.obsm["X_pca"], index=atac.obs_names)
    y = pd.DataFrame(rna.obsm["X_pca"], index=rna.obs_names)
    a = mm.align(x, y, pairs=known, partial=True)
    atac.obs["predicted"] = a.transfer(rna.obs["type"])
    atac.obs["confidence"] = a.confidence

    blind = mm.align(x, y, partial=True).transfer(rna.obs["type"])
    print(f"Right type with no pairs: {(blind == atac.obs['type']).mean():.0%}")
    print(f"Right type with {len(known)} pairs: {(atac.obs['predicted'] == atac.obs['type']).mean():.0%}")

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    types = atac.obs["type"], rna.obs["type"]
    plot.alignment(a, color=types, axes=axes[:2])
    plot.coupling(a, labels=types, ax=axes[2])
    axes[0].set_title("X: accessibility")
    axes[1].set_title("Y: expression")
    figure.savefig(out, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, default=1000, help="cells in the larger assay")
    parser.add_argument("--out", default="assays.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
