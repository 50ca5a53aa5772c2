"""The permutohedral lattice as a product of sparse matrices: the twin of the compiled one."""

import numpy as np
from scipy.sparse import csr_array, eye_array

from ffccrf._filters import PointCloud


def cloud_of(points, groups=None):
    return PointCloud(tuple(points.T), (1.0,) * points.shape[1], groups)


def gaussian(points, others):
    return np.exp(-0.5 * np.square(points[:, None] - others).sum(axis=2))


def dense(operator):
    return operator @ np.eye(operator.shape[0])


def simplices(centred):
    """Return the (n, d + 1, d) corners of each point's simplex, and its weights."""
    d = centred.shape[1]
    plane = np.array([[1] * j + [-j] + [0] * (d - j) for j in range(1, d + 1)], dtype=float)
    lifted = centred @ (plane * np.sqrt(2 / 3) / np.linalg.norm(plane, axis=1, keepdims=True))
    position = np.rint((lifted[:, :d] - lifted[:, d:]) * 2**16) / 2**16
    cell = np.floor(position)
    order = np.argsort(position - cell, axis=1, kind="stable")[:, ::-1]
    fractions = np.take_along_axis(position - cell, order, axis=1)
    taken = np.argsort(order)[:, None] < np.arange(d + 1)[:, None]
    return cell.astype(int)[:, None] + taken, -np.diff(fractions, prepend=1, append=0)


class NaiveLattice:
    """One group's lattice. With `filled`, it has every vertex that the blur can reach."""

    def __init__(self, points, filled=False):
        points = np.asarray(points, dtype=float)
        d = points.shape[1]
        self.centre = points.min(axis=0) / 2 + points.max(axis=0) / 2
        corners, _ = simplices(points - self.centre)
        vertices = np.unique(corners.reshape(-1, d), axis=0)
        steps = np.vstack([np.eye(d, dtype=int), np.full(d, -1)])
        for step in steps if filled else []:
            vertices = np.unique(np.vstack([vertices - step, vertices, vertices + step]), axis=0)
        self.numbers = {tuple(vertex): number for number, vertex in enumerate(vertices.tolist())}
        self.splat = self.interpolation(points)
        self.gain = (4 * np.pi / 3) ** (d / 2) * np.sqrt(d + 1)
        ones = np.ones((len(vertices), 1))
        shifts = [self.lookup(vertices + step, ones) for step in steps]
        self.stages = [eye_array(len(vertices)) / 2 + (shift + shift.T) / 4 for shift in shifts]

    def lookup(self, vertices, weights):
        found = np.array([self.numbers.get(tuple(vertex), -1) for vertex in vertices.tolist()])
        rows = np.repeat(np.arange(len(weights)), weights.shape[1])
        kept = found >= 0
        shape = (len(weights), len(self.numbers))
        return csr_array((weights.ravel()[kept], (rows[kept], found[kept])), shape)

    def interpolation(self, points):
        corners, weights = simplices(points - self.centre)
        return self.lookup(corners.reshape(-1, points.shape[1]), weights)

    def blurred(self, values):
        rising = falling = self.splat.T @ values
        for first, last in zip(self.stages, self.stages[::-1], strict=True):
            rising, falling = first @ rising, last @ falling
        return self.gain * (rising + falling) / 2

    def __matmul__(self, values):
        return self.splat @ self.blurred(values)
