"""Match the surfaces of two meshes, in any format that trimesh reads (pip install trimesh)."""

import argparse

import trimesh

import mmspace as mm
from mmspace import plot


def main(first, second, n, penalty, out):
    # Vertices crowd where a mesh has detail, so sample by area instead.
    x, y = (
        trimesh.sample.sample_surface(trimesh.load_mesh(path), n, seed=seed)[0]
        for seed, path in enumerate([first, second])
    )
    m = mm.gmmd(x, y, penalty=penalty, rng=0)
    print(m)
    print(f"distortion {m.terms.distortion:.4f}, MMDs {m.terms.mmd_x:.4f} and {m.terms.mmd_y:.4f}")
    print(f"cycle error {m.cycle_error() / mm.MetricMeasureSpace(x).diameter():.1%} of the diameter")
    axes = plot.matching(m)
    for ax in axes:
        ax.view_init(vertical_axis="y")
    axes[0].figure.savefig(out, dpi=160)
    print(f"Wrote {out}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first")
    parser.add_argument("second")
    parser.add_argument("--n", type=int, default=4000, help="points sampled on each surface")
    parser.add_argument("--penalty", type=float, help="try 4 to bend unlike shapes further onto each other")
    parser.add_argument("--out", default="meshes.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
