"""Fields of classes by dense algebra and enumeration, and a small table of them."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from ffccrf import FFCCRFClassifier, GaussianKernel, ProbabilityColumns
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._discrete.weights import ClassWeights
from ffccrf._filters import BACKENDS, PointCloud
from ffccrf._filters.sparse import graph_backend
from ffccrf._graph.rows import Geometry, Link, Rows

NAMES = np.array(["crop", "forest", "water"])


def dense_kernel(points, normalize=True):
    kernel = np.exp(-0.5 * cdist(points, points, "sqeuclidean"))
    sums = kernel.sum(axis=1) if normalize else np.ones(len(points))
    return (kernel - np.eye(len(points))) / np.sqrt(np.outer(sums, sums))


class TinyField:
    """Two base models, three classes; one geometry on labels and residuals, and a raw one."""

    def __init__(self, tables, n_rows=6, seed=0):
        rng = np.random.default_rng(seed)
        points = rng.uniform(0, 2, (n_rows, 2))
        probabilities = softmax(0.7 * rng.normal(size=(2, n_rows, 3)), axis=2)
        geometries = tuple(
            Geometry(PointCloud(tuple(points.T), (scale, scale)), BACKENDS["exact"], normalize)
            for scale, normalize in [(1.0, True), (2.0, False)]
        )
        rows = Rows(n_rows, None, geometries, (Link(0, False), Link(0, True), Link(1, False)))
        labels = rng.integers(0, 3, n_rows)
        self.nodes = ClassNodes(rows, np.log(probabilities), probabilities.mean(axis=0), labels)
        self.kernels = [dense_kernel(points), dense_kernel(points), dense_kernel(2 * points, False)]
        self.weights = random_weights(rng, 3, tables)

    def copies(self, count):
        """Many separate graphs, so that one sweep makes many draws.

        The kernels come as sparse matrices, which makes them quick.
        """
        n_rows = len(self.nodes)
        places, groups = np.tile(range(n_rows), count), np.repeat(range(count), n_rows)
        points = PointCloud((places.astype(float),), (1.0,), groups)
        geometries = tuple(
            Geometry(points, graph_backend(csr_array(kernel), BACKENDS["lattice"]), False)
            for kernel in self.kernels[1:]
        )
        rows = Rows(len(places), groups, geometries, self.nodes.rows.links)
        return replace(self.nodes.take(places), rows=rows)

    def energies(self, weights, states):
        nodes, indicators = self.nodes, np.eye(3)[states]
        energies = np.einsum("m,mnk,snk->s", weights.alpha, nodes.log_probabilities, indicators)
        for term, (kernel, link) in enumerate(zip(self.kernels, nodes.rows.links, strict=True)):
            sent = indicators - link.on_residuals * nodes.blend
            pairs = np.einsum("sia,sjb,ij->sab", sent, sent, np.triu(kernel))
            energies += np.einsum("sab,ab->s", pairs, table_of(weights, term))
        return energies

    def log_likelihood(self, weights, labels):
        states = all_states(len(labels), 3)
        energies, fits = self.energies(weights, states), ((states == labels) | (labels < 0)).all(1)
        return logsumexp(energies[fits]) - logsumexp(energies)

    def log_pseudo_likelihood(self, weights):
        labels, total = self.nodes.labels, 0.0
        for row, label in enumerate(labels):
            states = np.tile(labels, (3, 1))
            states[:, row] = range(3)
            energies = self.energies(weights, states)
            total += energies[label] - logsumexp(energies)
        return total


def all_states(n_rows, n_classes):
    return np.array(list(product(range(n_classes), repeat=n_rows)))


def table_of(weights, term):
    deviation = 0 if weights.deviations is None else weights.deviations[term]
    return weights.beta[term] * np.eye(3) + deviation


def random_weights(rng, n_terms, tables):
    halves = 0.4 * rng.normal(size=(n_terms, 3, 3))
    deviations = halves + halves.transpose(0, 2, 1) if tables else None
    return ClassWeights(rng.uniform(0.3, 0.8, 2), rng.uniform(0.5, 1.2, n_terms), deviations)


def slopes_along(function, weights, gradient, seed):
    """Return a random direction's slope by central differences, and by the gradient."""
    way = random_weights(np.random.default_rng(seed), len(weights.beta), True)
    parts = [name for name, value in vars(weights).items() if value is not None]

    def moved(step):
        return ClassWeights(*(getattr(weights, n) + step * getattr(way, n) for n in parts))

    claimed = sum(np.vdot(getattr(gradient, name), getattr(way, name)) for name in parts)
    return (function(moved(1e-5)) - function(moved(-1e-5))) / 2e-5, claimed


def land_cover(n_rows=600, seed=0, n_scenes=1):
    """Patches of three classes, and a sensor that is right about 60% of the time."""
    rng = np.random.default_rng(seed)
    scene = np.arange(n_rows) % n_scenes
    places = rng.uniform(0, np.sqrt(n_rows / n_scenes), (n_rows, 2))
    waves = np.sin(places / 3 + rng.uniform(0, 7, (n_scenes, 2))[scene]).sum(axis=1)
    codes = np.digitize(waves, [-0.45, 0.45])
    sensor = softmax(np.eye(3)[codes] + rng.normal(size=(n_rows, 3)), axis=1)
    X = pd.DataFrame(np.column_stack([sensor, places]), columns=["p0", "p1", "p2", "u", "v"])
    return X.assign(scene=scene), NAMES[codes]


def make_classifier(**parameters):
    parts = {
        "estimators": [("sensor", ProbabilityColumns(["p0", "p1", "p2"]))],
        "kernels": [("near", GaussianKernel(["u", "v"], 1.2))],
    }
    return FFCCRFClassifier(**{**parts, "random_state": 0, **parameters})
