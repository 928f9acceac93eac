"""Readers for the public data sets that docs/benchmarks.md lists."""

import json
import re
from pathlib import Path

import numpy as np
from scipy import sparse

import mmspace as mm

SMALL_SETS = [
    "aggregation",
    "atom",
    "chainlink",
    "jain",
    "mk2",
    "pathbased",
    "ring_noisy",
    "target",
    "trapped_lovers",
]


def pmed(folder, number):
    """An OR-Library p-median instance: its space, its number of medians, and the published optimal sum."""
    table = np.loadtxt(folder / "pmed" / f"pmed{number}.txt", dtype=int)
    (n, _, k), edges = table[0], {(min(i, j) - 1, max(i, j) - 1): cost for i, j, cost in table[1:]}
    optima = dict(
        line.split()
        for line in (folder / "pmed" / "pmedopt.txt").read_text().splitlines()
        if line.strip().startswith("pmed")
    )
    graph = sparse.coo_array((list(edges.values()), tuple(np.transpose(list(edges)))), shape=(n, n))
    return mm.MetricMeasureSpace.from_graph(graph), k, int(optima[f"pmed{number}"])


def labelled(folder, name):
    """A point set and its reference labels, in which 0 is noise."""
    return tuple(np.loadtxt(folder / "clustering" / f"{name}.{part}.gz") for part in ("data", "labels0"))


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def scgem(folder):
    """Two assays of the same 177 cells, row by row and of unit length, and the cells' types."""
    x, y = (
        np.loadtxt(folder / "single-cell" / f"scGEM_{name}.csv", delimiter=",")
        for name in ("expression", "methylation")
    )
    return unit(x), unit(y), np.loadtxt(folder / "single-cell" / "scGEM_typeExpression.txt")


def unpaired_assays(folder):
    """Name, two assays, and the type of each cell of each."""
    for name, first, second in (
        ("scgem_partial", "x", "y"),
        ("pbmc", "x", "y"),
        ("scnmt", "acc", "rna"),
        ("scnmt", "met", "rna"),
    ):
        data = np.load(folder / "single-cell" / f"{name}.npz")
        title = name if first == "x" else f"{name}, {first} and {second}"
        yield (
            title,
            data[first],
            data[second],
            *(data[f"{side}_label"].astype(int) for side in (first, second)),
        )


def adjacency(edges, size):
    tails, heads = np.asarray(edges)[np.diff(edges)[:, 0] != 0].T
    matrix = sparse.csr_array((np.ones(len(tails)), (tails, heads)), (size, size))
    return (matrix + matrix.T).sign()


def shuffled_graphs(first, second, rng):
    """Two edge lists as adjacency matrices, the second shuffled, and each node's new number."""
    sizes = first.max() + 1, second.max() + 1
    order = rng.permutation(max(sizes))
    return adjacency(first, sizes[0]), adjacency(order[second], len(order)), order


def rewired(graph, share, rng):
    """`shuffled_graphs` of a networkx graph and a copy with a share of its edges moved at random."""
    edges = np.array(graph.edges)
    moved = round(share * len(edges))
    return shuffled_graphs(
        edges, np.vstack([rng.permutation(edges)[moved:], rng.integers(len(graph), size=(moved, 2))]), rng
    )


def token_table(model):
    """The whole lower-case words of a model on huggingface.co, in its own order, and their vectors."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    vocabulary = json.loads(Path(hf_hub_download(model, "tokenizer.json")).read_text())["model"]["vocab"]
    ids = vocabulary if isinstance(vocabulary, dict) else {entry[0]: k for k, entry in enumerate(vocabulary)}
    # Each family of tokenizers marks the start of a word in its own way.
    prefix = "Ġ" if "Ġthe" in ids else "▁" if "▁the" in ids else ""
    words = sorted(
        (k, token.removeprefix(prefix))
        for token, k in ids.items()
        if re.fullmatch(f"{prefix}[a-z][a-z]+", token)
    )
    with safe_open(hf_hub_download(model, "model.safetensors"), "np") as file:
        names = file.keys()
        table = file.get_tensor(
            next(
                name
                for name in names
                if name.endswith(("word_embeddings.weight", "wte.weight", "shared.weight"))
            )
        )
    vectors = unit(table[[k for k, _ in words]].astype(np.float32))
    return np.array([word for _, word in words]), unit(vectors - vectors.mean(axis=0))
