"""An estimate of the objective on all the data, in time linear in their number.

The objective is a function of five sums over pairs: three distortions and two squared MMDs. Each sum is estimated
without bias, several times over, and the spread of those replicates gives the standard error. The replicates are
stratified samples of the pairs. A small MMD drowns in their noise, so a built-in kernel's is also estimated by
random Fourier features (Rahimi and Recht, 2007), whose error is relative, and the more precise of the two is kept.
"""

from typing import NamedTuple

import numpy as np

from mmspace._runtime.threads import parallel_map, row_spans, serial_blas
from mmspace._runtime.types import Array
from mmspace.kernels.profiles import SCALES, Profile, frequencies
from mmspace.matching.models.network import Pair
from mmspace.matching.objective.geometry import Couples
from mmspace.matching.objective.pair_blocks import Block, distances_in
from mmspace.matching.objective.pairs import PairSums
from mmspace.matching.objective.terms import Objective
from mmspace.matching.training.batches import Sampler

_REPLICATES = 24
_ROWS, _ROWS_IF_DEAR, _COLUMNS = 128, 8, 512
"""The points a side in one replicate's block of pairs. A row is dear if it may take a search of a graph."""

_FEATURES = len(SCALES)
"""The Fourier features in one replicate."""


class Estimate(NamedTuple):
    """A value that was estimated from samples.

    Attributes
    ----------
    value : float
        The estimate.
    standard_error : float
        Its standard error, which is 0 if the value was computed in full.

    See Also
    --------
    Matching.estimate : Where it comes from.

    Examples
    --------
    >>> import mmspace as mm
    >>> value, error = mm.gmmd([0, 1, 3], [0, 2, 3], rng=0).estimate
    >>> round(value, 6), error
    (0.0, 0.0)
    """

    value: float
    standard_error: float


def _sampled_sums(objective: Objective, couples: Couples, rows: Array, cols: Array) -> list[float]:
    """The five sums from one block of pairs. Half of its rows, and of its columns, come from each space."""
    blocks = [
        Block(points[:, rows], points[:, cols], geometry)
        for points, geometry in zip((couples.u, couples.v), objective.geometries)
    ]

    def quarters(table: Array) -> Array:
        return table.reshape(2, len(rows) // 2, 2, len(cols) // 2).mean(axis=(1, 3))

    d_x, d_y = (distances_in(block, couples, side, rows, cols) for side, block in enumerate(blocks))
    (xx, xy), (yx, yy) = quarters(np.abs(d_x - d_y))
    signs = np.array([1, -1])
    squared_mmds = (-signs @ quarters(block.gap(block.geometry.kernel)) @ signs for block in blocks)
    return [xx, yy, (xy + yx) / 2, *squared_mmds]


def _fourier_squares(points: Array, signed: Array, profile: Profile, rng: np.random.Generator) -> Array:
    """The squared MMD of signed masses, as the mean squared modulus of their Fourier transform; once a replicate."""
    in_turns = frequencies(profile, _REPLICATES * _FEATURES, len(points), rng) / (2 * np.pi)

    def transform(piece: slice) -> Array:
        turns = in_turns @ points[:, piece]
        # Without its whole turns, a phase is safe in single precision, where sines are quick.
        phases = (turns - np.rint(turns)).astype(np.float32) * np.float32(2 * np.pi)
        return np.cos(phases) @ signed[piece] + 1j * (np.sin(phases) @ signed[piece])

    total = np.sum(parallel_map(transform, row_spans(len(signed), len(in_turns), 2**15)), axis=0)
    return (np.abs(total) ** 2).reshape(_REPLICATES, _FEATURES).mean(axis=1)


def _replicates(objective: Objective, maps: Pair) -> tuple[Couples, Array]:
    """All the couples, and a row of the five sums for each replicate."""
    rng = np.random.default_rng(0)
    first, second = (Sampler(chart) for chart in objective.charts)
    (x, a), (y, b) = first.whole, second.whole
    couples = objective.true_couples(x, a, y, b, maps[0](x), maps[1](y))

    def draw(size: int) -> Array:
        halves = first.draw(size, _REPLICATES, rng), couples.split + second.draw(size, _REPLICATES, rng)
        return np.hstack(halves)

    rows = draw(_ROWS_IF_DEAR if any(couples.true_distances) else _ROWS)
    cols = draw(_COLUMNS)
    sums = np.array(
        parallel_map(lambda k: _sampled_sums(objective, couples, rows[k], cols[k]), range(_REPLICATES))
    )
    signed = np.where(np.arange(couples.size) < couples.split, couples.w, -couples.w)
    for sampled, points, geometry in zip(sums.T[3:], (couples.u, couples.v), objective.geometries):
        if isinstance(geometry.kernel, Profile):
            sampled[:] = min(sampled, _fourier_squares(points, signed, geometry.kernel, rng), key=np.std)
    return couples, sums


def estimate(objective: Objective, maps: Pair) -> Estimate:
    """The value of two maps under the spaces' own metrics. The samples are seeded, so it is repeatable."""
    with serial_blas():
        couples, sums = _replicates(objective, maps)

    def value(parts: Array) -> float:
        xx, yy, xy, in_x, in_y = parts.tolist()
        no_gradient = np.empty(0)
        totals = PairSums((xx, yy, xy), (in_x, in_y), no_gradient, no_gradient)
        return objective.terms_of(couples, totals).value

    means = np.maximum(sums.mean(axis=0), 0)
    errors = sums.std(axis=0, ddof=1) / np.sqrt(_REPLICATES)
    # The delta method, by secants, since a root has no slope at 0. Each sum's takes the steeper side.
    centre = value(means)
    effects = np.array(
        [
            max(value(means + step) - centre, centre - value(np.maximum(means - step, 0)))
            for step in np.diag(errors)
        ]
    )
    slopes = np.divide(effects, errors, out=np.zeros_like(errors), where=errors > 0)
    return Estimate(centre, float((sums @ slopes).std(ddof=1) / np.sqrt(_REPLICATES)))
