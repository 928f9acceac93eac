"""Name the nodes of an anonymous, damaged copy of a network: the characters of Les Miserables.

The network is Knuth's, from the Stanford GraphBase, as networkx ships it. It needs ``pip install "mmspace[plot]"``.
"""

import argparse

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np

import mmspace as mm
from mmspace import plot


def anonymous_copy(graph, share, rng):
    """The graph with numbers for names and a `share` of its edges lost; and the name of each number."""
    names = dict(enumerate(rng.permutation(list(graph)).tolist()))
    numbers = {name: number for number, name in names.items()}
    copy = nx.empty_graph(len(names))
    copy.add_edges_from((numbers[u], numbers[v]) for u, v in graph.edges if rng.random() > share)
    return copy, names


def main(share, out):
    named = nx.Graph(list(nx.les_miserables_graph().edges))
    anonymous, truth = anonymous_copy(named, share, np.random.default_rng(0))

    a = mm.align(anonymous, named)
    guesses = a.to_dict()
    sure = a.confidence > 0.9

    right = np.array([guesses[node] == truth[node] for node in anonymous])
    print(a)
    print(f"Right name: {right.mean():.0%} of all {len(right)} nodes")
    print(f"Right name: {right[sure].mean():.0%} of the {sure.sum()} confident ones")

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    plot.alignment(a, axes=axes[:2])
    plot.overlay(a, color="confidence", ax=axes[2])
    axes[0].set_title("X: anonymous")
    axes[1].set_title("Y: named")
    figure.savefig(out, dpi=80)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--share", type=float, default=0.05, help="the share of the edges that the copy loses"
    )
    parser.add_argument("--out", default="graphs.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
