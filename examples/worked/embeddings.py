"""Translate between the word vectors of two language models, without looking at the words.

It downloads both models from the Hugging Face hub, about 450 MB for the default two, and needs
``pip install huggingface_hub safetensors pandas "mmspace[plot]"``.
"""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from huggingface_hub import hf_hub_download
from safetensors import safe_open

import mmspace as mm
from mmspace import plot

# What GPT-2, SentencePiece and BERT put before a token that starts a word.
WORD_STARTS = "\u0120", "\u2581", ""
TABLE_NAMES = "wte.weight", "word_embeddings.weight", "shared.weight"


def word_vectors(model, n):
    """The input vectors of a model's first `n` lower-case words, which are roughly its commonest."""
    vocabulary = json.loads(Path(hf_hub_download(model, "tokenizer.json")).read_bytes())["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary = {entry[0]: row for row, entry in enumerate(vocabulary)}
    start = next(start for start in WORD_STARTS if start + "and" in vocabulary)
    rows = pd.Series(vocabulary).sort_values()
    rows = rows[rows.index.str.fullmatch(start + "[a-z][a-z]+")][:n]
    with safe_open(hf_hub_download(model, "model.safetensors"), "numpy") as weights:
        (name,) = (key for key in weights.keys() if key.endswith(TABLE_NAMES))  # noqa: SIM118
        vectors = weights.get_tensor(name)[rows.to_numpy()]
    return pd.DataFrame(vectors, index=rows.index.str.removeprefix(start))


def directions(vectors):
    """Unit vectors about their mean. A vector's length says more about its model than about its word."""
    vectors = vectors.div(np.linalg.norm(vectors, axis=1), axis=0)
    vectors -= vectors.mean()
    return vectors.div(np.linalg.norm(vectors, axis=1), axis=0)


def main(first, second, n, out):
    x = directions(word_vectors(first, n))
    y = directions(word_vectors(second, n)).sample(frac=1, random_state=0)
    a = mm.align(x, y)
    translation = pd.Series(a.to_dict())

    shared = x.index.isin(y.index)
    print(a)
    print(
        f"Same word: {(translation == x.index)[shared].mean():.1%} of the {shared.sum()} that both models have"
    )
    surest = pd.Series(a.confidence, x.index)[~shared].nlargest(8).index
    print("Words that only the first has:", ", ".join(f"{word} -> {translation[word]}" for word in surest))

    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    plot.alignment(a, axes=axes[:2])
    axes[0].set_title(f"X: {first.split('/')[-1]}")
    axes[1].set_title(f"Y: {second.split('/')[-1]}")
    axes[2].hist([a.confidence[shared], a.confidence[~shared]], 20, label=["in both", "in X alone"])
    axes[2].set(xlabel="confidence", ylabel="words")
    axes[2].legend()
    figure.savefig(out, dpi=70)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", nargs="?", default="distilbert/distilgpt2")
    parser.add_argument("second", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--n", type=int, default=4000, help="words of each model")
    parser.add_argument("--out", default="embeddings.png", help="where to write the picture")
    main(**vars(parser.parse_args()))
