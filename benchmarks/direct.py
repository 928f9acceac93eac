"""The peers of `everything`: each job as one would write it with SciPy, scikit-learn, POT, PyTorch or `kmedoids`."""

import itertools

import kmedoids
import numpy as np
import ot
from scipy import optimize, sparse
from scipy.optimize import milp
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, directed_hausdorff
from sklearn.metrics.pairwise import rbf_kernel

from benchmarks import gmmd_peers


def matrix(x):
    return cdist(x, x)


def by_kernel_sums(x, y):
    return (
        rbf_kernel(x, gamma=0.5).mean()
        + rbf_kernel(y, gamma=0.5).mean()
        - 2 * rbf_kernel(x, y, gamma=0.5).mean()
    )


def third_lower_bound(x, y):
    a, b = np.sort(matrix(x)), np.sort(matrix(y))
    return ot.emd2([], [], cdist(a, b, "sqeuclidean") / len(x))


def medians_by_highs(costs, k):
    """The textbook integer program: n x n assignments, then n choices of a centre."""
    n, eye, ones = len(costs), sparse.eye_array(len(costs)), np.ones((1, len(costs)))
    A = sparse.block_array(
        [[sparse.kron(eye, ones), None], [sparse.eye_array(n * n), -sparse.kron(ones.T, eye)], [None, ones]]
    )
    limits = np.r_[np.ones(n), np.full(n * n, -1), k], np.r_[np.ones(n), np.zeros(n * n), k]
    is_choice = np.arange(n * n + n) >= n * n
    return milp(
        np.r_[costs.ravel(), np.zeros(n)], integrality=is_choice, bounds=(0, 1), constraints=(A, *limits)
    )


def slices(x):
    """Samples of 100 points each, by height."""
    return np.array_split(x[x[:, 2].argsort()], max(len(x) // 100, 2))


def a_hundred_steps(x, y):
    """Of the paper's 30,000."""
    gmmd_peers.Torch(x, y, 0).train(100)


def loss_by_torch(x, y):
    import torch

    kernels = (gmmd_peers.kernel_of(z, torch.exp) for z in (x, y))
    images = (torch.tensor(z, requires_grad=True) for z in (y, x))
    gmmd_peers.tables_loss(*kernels, torch.tensor(x), torch.tensor(y), *images).backward()


def cycle_loss(x, y):
    f, g = np.arange(len(x)), np.arange(len(x))[::-1]
    return np.linalg.norm(x - x[g[f]], axis=1).mean() + np.linalg.norm(y - y[f[g]], axis=1).mean()


def upper_by_dgh(x, y):
    import dgh

    return dgh.upper(matrix(x), matrix(y))


def unbalanced_by_pot(x, y):
    return ot.gromov.fused_unbalanced_gromov_wasserstein2(matrix(x), matrix(y), reg_marginals=1)


def sampled_by_pot(x, y):
    """POT's solver for a loss other than the square."""
    masses = ot.unif(len(x)), ot.unif(len(y))
    return ot.gromov.pointwise_gromov_wasserstein(
        matrix(x), matrix(y), *masses, lambda a, b: abs(a - b), random_state=0
    )


def quadratic_assignment(x, y):
    return optimize.quadratic_assignment(matrix(x), matrix(y), options={"maximize": True})


def medoids(x, k):
    return kmedoids.fasterpam(cdist(x, x, "sqeuclidean"), k, n_cpu=2).medoids


def compare_medoids(x, y):
    first, second = x[medoids(x, 3)], y[medoids(y, 3)]
    cells = ([z[cdist(z, c).argmin(axis=1) == k] for k in range(3)] for z, c in ((x, first), (y, second)))
    return directed_hausdorff(first, second), [
        directed_hausdorff(*pair) for pair in itertools.product(*cells)
    ]


def resampled_medoids(x, _):
    resamples = np.random.default_rng(0).choice(x, (20, len(x)))
    return [cdist(x, z[medoids(z, k)]).argmin(axis=1) for k in (2, 3) for z in (x, *resamples)]


def greedy_net(x, radius):
    centres, gaps = [0], cdist(x[:1], x)[0]
    while gaps.max() > radius:
        centres.append(gaps.argmax())
        np.minimum(gaps, cdist(x[centres[-1:]], x)[0], out=gaps)
    return centres


def greedy_cover(x, radius):
    """An upper bound alone."""
    tree = KDTree(x)
    balls = sparse.csr_array(tree.sparse_distance_matrix(tree, radius, output_type="coo_array"))
    balls.data[:] = 1
    centres, uncovered = [], np.ones(len(x))
    while uncovered.any():
        centres.append((balls @ uncovered).argmax())
        uncovered[balls[centres[-1:]].indices] = 0
    return centres


def transports(x, _):
    return [ot.emd2([], [], cdist(a, b, "sqeuclidean")) for a, b in itertools.combinations(slices(x), 2)]


def lloyd_on_barycentres(x, _):
    samples, labels = slices(x), None
    centres = samples[0], samples[-1]
    while True:
        costs = [[ot.emd2([], [], cdist(a, c, "sqeuclidean")) for c in centres] for a in samples]
        if np.array_equal(labels, labels := np.argmin(costs, axis=1)):
            return labels
        cells = [list(itertools.compress(samples, labels == k)) for k in (0, 1)]
        centres = [
            ot.lp.free_support_barycenter(cell, [ot.unif(len(a)) for a in cell], centre)
            for cell, centre in zip(cells, centres)
        ]


def smoothed_laplacian(x, y, eps=0.1):
    degrees = rbf_kernel(x, gamma=0.5 / eps).sum(axis=1) - 1
    return 2 / eps * (rbf_kernel(y, x, gamma=0.5 / eps) / degrees * (x[:, 0] - y[:, :1])).sum(axis=1)
