"""Align two halves of scikit-learn's handwritten digits, one with its pixels scrambled, without any labels."""

import numpy as np
from script import run
from sklearn.datasets import load_digits

import mmspace as mm


def main(figure, small):
    rng, (images, digits) = np.random.default_rng(0), load_digits(return_X_y=True)
    first, second = np.array_split(rng.permutation(len(images))[: 600 if small else None], 2)
    a = mm.align(images[first], images[second][:, rng.permutation(64)])
    print(f"{a}\n{(digits[second[a.f]] == digits[first]).mean():.1%} of the images went to their own digit.")
    shown = [np.flatnonzero(digits[first] == digit)[k] for k in (0, 1) for digit in range(10)]
    for ax, i in zip(figure.subplots(2, 10).flat, shown):
        pair = np.vstack(
            [images[first[i]].reshape(8, 8), np.zeros((1, 8)), images[second[a.f[i]]].reshape(8, 8)]
        )
        ax.imshow(pair, cmap="gray_r")
        ax.set(xticks=[], yticks=[])
    figure.suptitle("Images of one half, each above its partner in the other")


if __name__ == "__main__":
    run(main, __doc__)
