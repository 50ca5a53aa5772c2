"""Fields of classes with known weights, drawn one row at a time and without the package."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, kronsum
from scipy.spatial.distance import cdist
from scipy.special import softmax


class Fields(NamedTuple):
    """Several fields on one graph. The first columns of each table are its base probabilities."""

    tables: list[np.ndarray]
    labels: list[np.ndarray]


def sequential_gibbs(
    couplings: csr_array, unary: np.ndarray, n_sweeps: int, rng: np.random.Generator
) -> np.ndarray:
    """Return (rows, fields) labels of Potts models with (rows, fields, classes) unary terms."""
    identity = np.eye(unary.shape[2])
    state = identity[np.argmax(unary + rng.gumbel(size=unary.shape), axis=2)]
    flat, cuts = state.reshape(len(state), -1), couplings.indptr[1:-1]
    neighbours, weights = np.split(couplings.indices, cuts), np.split(couplings.data, cuts)
    for _ in range(n_sweeps):
        for row, noisy in enumerate(unary + rng.gumbel(size=unary.shape)):
            heard = weights[row] @ flat[neighbours[row]]
            state[row] = identity[np.argmax(noisy + heard.reshape(noisy.shape), axis=1)]
    return state.argmax(axis=2)


def potts_fields(n_rows: int, n_fields: int, beta: float, n_sweeps: int, seed: int = 0) -> Fields:
    """Three classes under one normalised kernel of bandwidth 1, on the last two columns."""
    rng = np.random.default_rng(seed)
    points = rng.uniform(0, np.sqrt(n_rows / 4), (n_rows, 2))
    kernel = np.exp(-0.5 * cdist(points, points, "sqeuclidean"))
    sums = kernel.sum(axis=1)
    np.fill_diagonal(kernel, 0)
    couplings = csr_array(beta * kernel * (kernel > 1e-4) / np.sqrt(np.outer(sums, sums)))
    return _drawn(couplings, rng.normal(size=(n_rows, n_fields, 3)), points, n_sweeps, rng)


def grid_adjacency(side: int) -> csr_array:
    path = diags_array([1.0, 1.0], offsets=[-1, 1], shape=(side, side))
    return csr_array(kronsum(path, path))


def ising_fields(side: int, n_fields: int, coupling: float, n_sweeps: int, seed: int = 0) -> Fields:
    """Spins on a 4-neighbour grid, in no outer field. The last column is the node."""
    unary, nodes = np.zeros((side**2, n_fields, 2)), np.arange(side**2)
    rng = np.random.default_rng(seed)
    return _drawn(2 * coupling * grid_adjacency(side), unary, nodes, n_sweeps, rng)


def _drawn(couplings, unary, places, n_sweeps, rng) -> Fields:
    labels = sequential_gibbs(couplings, unary, n_sweeps, rng)
    tables = [np.column_stack([softmax(each, axis=1), places]) for each in unary.swapaxes(0, 1)]
    return Fields(tables, list(labels.T))
