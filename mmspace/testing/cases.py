"""Cases made to break a law of divergences: pairs that look alike, flat triangles, and paths to a limit.

What is made from a Euclidean space is Euclidean, in the same dimension.
"""

from collections.abc import Callable

import numpy as np
from hypothesis import strategies as st

from mmspace._runtime.types import TIE, Array
from mmspace.space import MetricMeasureSpace
from mmspace.testing.blueprint import Blueprint, symmetric
from mmspace.testing.search import Example
from mmspace.testing.strategies import copy_in_order, isometric_copies, measures, seeds

Space = MetricMeasureSpace
Spaces = st.SearchStrategy[Space]

NEAR, NEARER = 1e-4, 1e-8
"""Two places on a path that reaches its limit at 0."""

_SHUFFLES = 200
"""The rearrangements of a space's distances among which a lookalike is sought."""
_STEPS = st.sampled_from([1, 1 / 2, 1 / 16])
"""The relative changes of scale or of mass between related cases."""
_MODULUS_STEPS = st.sampled_from([1.0, 0.1, 0.01, 1e-4])
"""The distances at which a claimed modulus of continuity is tested."""


def _unlike(first: Array, second: Array, axis: int | tuple[int, ...]) -> Array:
    return np.abs(first - second).max(axis=axis) > TIE * np.abs(second).max()


def _with_distances_shuffled(D: Array, rng: np.random.Generator) -> Array:
    """A metric with D's distances between other pairs. If it can be, each point too keeps its list of distances."""
    n = len(D)
    options = symmetric(n, rng.permuted(np.tile(D[np.tril_indices(n, -1)], (_SHUFFLES, 1)), axis=1))
    is_metric = np.all([options <= options[:, :, [k]] + options[:, [k]] for k in range(n)], axis=(0, 2, 3))
    is_new = _unlike(np.linalg.eigvalsh(options), np.linalg.eigvalsh(D), 1)
    keeps_rows = ~_unlike(np.sort((options**2).sum(axis=2)), np.sort((D**2).sum(axis=1)), 1)
    merit = is_metric * is_new * (1 + keeps_rows)
    return options[merit.argmax()] if merit.any() else D


def _homometric(draw: st.DrawFn, X: Blueprint) -> tuple[Blueprint, Blueprint]:
    """Two spaces with one law of distances, made from the parts of X."""
    n = len(X.data)
    if not X.is_euclidean:
        shuffled = _with_distances_shuffled(X.data, np.random.default_rng(draw(seeds)))
        return X._replace(weights=np.ones(n)), Blueprint(shuffled, np.ones(n), False)
    # For independent A and B, the differences within A + B have the law of those within A - B.
    a, b, c = X.data[np.arange(3) % n]
    corners, inverse = np.unique([a, b, c, b + c - a], axis=0, return_inverse=True)
    plus, minus = (np.bincount(inverse.ravel(), np.kron(B, [1, 3])) for B in ([3, 5], [5, 3]))
    return Blueprint(corners, plus, True), Blueprint(corners, minus, True)


@st.composite
def homometric_pairs(draw: st.DrawFn, spaces: Spaces) -> Example:
    X, Y = _homometric(draw, Blueprint.of(draw(spaces)))
    return {"X": X.build(), "Y": Y.build()}


def _scaled(X: Space, factor: float) -> Space:
    blueprint = Blueprint.of(X)
    return blueprint.scaled(factor).build() if blueprint.is_euclidean else X.scaled(factor)


def _relative(draw: st.DrawFn, X: Space) -> Space:
    """A space that differs from X in one respect."""
    match draw(st.sampled_from(["scale", "masses", "places of the masses", "one point less"])):
        case "masses":
            return X.with_weights(draw(measures(X, full_support=True)))
        case "places of the masses" if np.ptp(X.weights):
            return X.with_weights(np.roll(X.weights, 1))
        case "one point less" if X.weights[1:].any():
            return Blueprint.of(X).take(np.arange(1, len(X))).build()
    return _scaled(X, 1 + draw(_STEPS))


@st.composite
def related_pairs(draw: st.DrawFn, spaces: Spaces) -> Example:
    X = draw(spaces)
    return {"X": X, "Y": _relative(draw, X)}


def pairs(spaces: Spaces) -> st.SearchStrategy[Example]:
    """Two spaces, independent or related."""
    return st.tuples(spaces, spaces).map(lambda pair: dict(zip("XY", pair))) | related_pairs(spaces)


@st.composite
def with_copies(draw: st.DrawFn, examples: st.SearchStrategy[Example]) -> Example:
    example = draw(examples)
    return example | {f"{name}_copy": draw(isometric_copies(space)) for name, space in example.items()}


@st.composite
def triangles(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Three spaces. Most often Y lies on a path from X to Z, where the triangle inequality is tightest."""
    X = draw(spaces)
    match draw(st.sampled_from(["independent", "shrink", "grow", "masses", "relatives"])):
        case "independent":
            Y, Z = draw(spaces), draw(spaces)
        case "shrink":
            Y, Z = _scaled(X, 1 / 2), Blueprint.of(X).take(np.array([X.weights.argmax()])).build()
        case "grow":
            step = draw(_STEPS)
            Y, Z = _scaled(X, 1 + step), _scaled(X, 1 + 2 * step)
        case "masses":
            shift = draw(_STEPS) * (draw(measures(X, full_support=True)) - X.weights)
            Y, Z = X.with_weights(X.weights + shift / 2), X.with_weights(X.weights + shift)
        case _:
            Y = _relative(draw, X)
            Z = _relative(draw, Y)
    return dict(zip("XYZ", (Z, Y, X) if draw(st.booleans()) else (X, Y, Z)))


def _path_of_spaces(draw: st.DrawFn, X: Space) -> Callable[[float], Space]:
    """Spaces that tend in the measured Gromov-Hausdorff sense to the one at 0, which has the points of X."""
    blueprint = Blueprint.of(X)
    seed = draw(seeds)
    size = X.diameter() or 1.0
    atom = draw(st.integers(0, len(X) - 1))
    others = X.weights * (np.arange(len(X)) != atom)
    match draw(st.sampled_from(["split", "shake", "shift mass", "vanish"])):
        case "split":
            return lambda eps: blueprint.split(np.array([atom]), eps * size, seed).build() if eps else X
        case "shift mass" if others.any():
            return lambda eps: X.with_weights(X.weights + eps * others)
        case "vanish" if others.any():
            return lambda eps: X.with_weights(others + eps * X.weights)
    return lambda eps: blueprint.shaken(eps * size, seed).build()


@st.composite
def limits(draw: st.DrawFn, spaces: Spaces) -> Example:
    """A space X, two on the way to it, and another to compare them with."""
    pair = draw(pairs(spaces))
    path = _path_of_spaces(draw, pair["X"])
    return {"X": path(0), "Y": pair["Y"], "near": path(NEAR), "nearer": path(NEARER)}


@st.composite
def steps(draw: st.DrawFn, spaces: Spaces) -> Example:
    """A space X, one whose distances are within eps of its own, and another to compare them with."""
    pair, eps = draw(pairs(spaces)), draw(_MODULUS_STEPS)
    return pair | {"near": Blueprint.of(pair["X"]).shaken(eps, draw(seeds)).build(), "eps": eps}


@st.composite
def measure_pairs(draw: st.DrawFn, spaces: Spaces) -> Example:
    """A space and two different measures on it, if it has two points."""
    X = draw(spaces)
    vectors = measures(X, full_support=draw(st.sampled_from([False, False, True])))
    u, v = draw(vectors), draw(vectors)
    if draw(st.sampled_from([False, False, True])) or np.array_equal(u, v):
        v = np.roll(u, 1) if np.ptp(u) else np.eye(len(X))[0]
    return {"X": X, "u": u, "v": v}


def _energy_modes(X: Space, power: int) -> tuple[Array, Array]:
    """The eigenvalues, from the least, and eigenvectors of the form ``-z' D^power z`` on signed measures of mass 0."""
    basis = np.linalg.svd(np.ones((1, len(X))))[2][1:]
    energies, vectors = np.linalg.eigh(-basis @ X.normalized().distances() ** power @ basis.T)
    return energies, vectors.T @ basis


def _parts(X: Space, signed: Array) -> Example:
    u, v = np.where(signed > TIE, signed, 0), np.where(signed < -TIE, -signed, 0)
    return {"X": X, "u": u / u.sum(), "v": v / v.sum()}


@st.composite
def alike_measures(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Two measures whose difference has next to no energy. In Euclidean space they share their first moments."""
    pair = draw(measure_pairs(spaces))
    if len(pair["X"]) == 1:
        return pair
    energies, modes = _energy_modes(pair["X"], draw(st.sampled_from([1, 2, 4])))
    return _parts(pair["X"], modes[np.abs(energies).argmin()])


@st.composite
def indefinite_measures(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Two measures which show, if they can, that the metric is not of negative type, or else not Euclidean."""
    pair = draw(measure_pairs(spaces))
    for power in 1, 2:
        energies, modes = _energy_modes(pair["X"], power)
        if energies.min(initial=0) < -TIE:
            return _parts(pair["X"], modes[0])
    return pair


@st.composite
def with_copy_in_order(draw: st.DrawFn, examples: st.SearchStrategy[Example]) -> Example:
    example = draw(examples)
    order = np.array(draw(st.permutations(range(len(example["X"])))))
    return example | {"X_copy": copy_in_order(draw, example["X"], order), "order": order}


def _flattest_triple(D: Array) -> Array:
    """Three points apart, of which the second is most nearly between the others."""
    direct, through = D[:, None], D[:, :, None] + D
    are_apart = (D[:, :, None] > 0) & (D > 0)
    ratios = np.divide(direct, through, out=np.zeros_like(through), where=are_apart)
    return np.array(np.unravel_index(ratios.argmax(), ratios.shape))


@st.composite
def measure_triangles(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Three measures on a space. Most often v lies between u and w, by displacement or as a mixture."""
    X = draw(spaces)
    vectors = measures(X, full_support=draw(st.booleans()))
    u = draw(vectors)
    match draw(st.sampled_from(["displacement", "mixture", "independent"])):
        case "displacement":
            share = draw(_STEPS)
            u, v, w = (1 - share) * u + share * np.eye(len(X))[_flattest_triple(X.distances())]
        case "mixture":
            shift = draw(_STEPS) * (draw(vectors) - u)
            v, w = u + shift / 2, u + shift
        case _:
            v, w = draw(vectors), draw(vectors)
    return {"X": X, "u": u, "v": v, "w": w}


def _on_doubled_space(draw: st.DrawFn, pair: Example, distances: list[float]) -> tuple[Example, Array]:
    """The pair on a space with a twin of each atom of u at each of `distances`, and u moved to each set of twins."""
    blueprint = Blueprint.of(pair["X"])
    seed = draw(seeds)
    u = pair["u"]
    atoms = np.flatnonzero(u)
    for distance in distances:
        blueprint = blueprint.split(atoms, distance, seed)
    added = len(blueprint.data) - len(u)
    moved = np.pad(np.kron(np.eye(len(distances)), u[atoms]), ((0, 0), (len(u), 0)))
    return {"X": blueprint.build(), "u": np.pad(u, (0, added)), "v": np.pad(pair["v"], (0, added))}, moved


@st.composite
def measure_limits(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Two measures u and v, and two that tend weakly to u: its atoms move, or a little mass is added."""
    pair = draw(measure_pairs(spaces))
    if draw(st.booleans()):
        shift = draw(measures(pair["X"])) - pair["u"]
        return pair | {"near": pair["u"] + NEAR * shift, "nearer": pair["u"] + NEARER * shift}
    size = pair["X"].diameter() or 1.0
    example, (near, nearer) = _on_doubled_space(draw, pair, [NEAR * size, NEARER * size])
    return example | {"near": near, "nearer": nearer}


@st.composite
def measure_steps(draw: st.DrawFn, spaces: Spaces) -> Example:
    """Two measures u and v, and one whose atoms are within eps of those of u."""
    pair, eps = draw(measure_pairs(spaces)), draw(_MODULUS_STEPS)
    if draw(st.booleans()):  # Distances change fastest near 0.
        pair["v"] = pair["u"]
    example, (near,) = _on_doubled_space(draw, pair, [eps])
    return example | {"near": near, "eps": eps}
