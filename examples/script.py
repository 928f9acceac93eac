"""What the experiments share: their command line, their figure, and the study of k-means against a limit."""

import argparse
import functools
import sys
from pathlib import Path

import matplotlib.pyplot as plt

from mmspace import plot, studies


def run(main, description):
    """Call ``main(figure, small)``, and save the figure."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--small", action="store_true", help="a quick, rough run")
    parser.add_argument("--out", default=f"{Path(sys.argv[0]).stem}.png", help="where to write the picture")
    arguments, figure = parser.parse_args(), plt.figure(figsize=(9, 3.4), layout="constrained")
    main(figure, arguments.small)
    figure.savefig(arguments.out, dpi=80)


def show(ax, label, study):
    rate = (
        f"; rate {study.rate:.2f} ({study.rate_interval[0]:.2f} to {study.rate_interval[1]:.2f})"
        if study.rate
        else ""
    )
    print(f"{label}: " + ", ".join(f"{mean:.3g} at {n}" for n, mean in zip(study.sizes, study.means)) + rate)
    plot.study(study, ax, label)


def errors(ax, compare, sizes, small):
    """Study the centre and cell errors of ``compare(n, seed)``, on the same samples."""
    compare = functools.cache(compare)
    for name in "center_error", "cell_error":
        study = studies.convergence(
            lambda n, rng: getattr(compare(n, rng.integers(2**31)), name),
            sizes[: 2 if small else None],
            2 if small else 12,
            rng=0,
        )
        show(ax, name.replace("_", " "), study)
