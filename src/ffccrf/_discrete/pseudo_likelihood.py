"""Besag's pseudo-likelihood: each label's probability given all the others.

The neighbours' labels are filtered once. What remains is a multinomial logistic regression.
"""

from dataclasses import replace

import numpy as np

from ffccrf._discrete.field import ClassField
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._discrete.prior import Prior
from ffccrf._discrete.weights import ClassWeights, Evidence, as_gradient
from ffccrf._learning.newton import maximize
from ffccrf._support.types import Floats, Indices


class ClassConditionals:
    """The pseudo-likelihood of some rows. As a `Concave`, it is the Potts model's, with a prior."""

    def __init__(self, features: Floats, labels: Indices, prior: Prior) -> None:
        """`features` are (M + L, K, n): the base models' logarithms, then the kernels' messages.

        With the rows last, sums over a few classes run along whole vectors.
        """
        self.features, self.labels = features, labels
        self._prior = replace(prior, n_classes=None)
        self._observed = features[:, labels, np.arange(len(labels))].sum(axis=1)
        self._latest: tuple[bytes, float, Floats] | None = None

    @classmethod
    def of(cls, evidence: Evidence, labels: Indices, prior: Prior) -> "ClassConditionals":
        parts = [part.T for part in (*evidence.log_probabilities, *evidence.filled())]
        return cls(np.array(parts, order="C"), labels, prior)

    @classmethod
    def of_labels(cls, nodes: ClassNodes, prior: Prior) -> "ClassConditionals":
        return cls.of(ClassField.among(nodes).sent(nodes.indicators), nodes.labels, prior)

    @property
    def evidence(self) -> Evidence:
        logs, messages = np.split(self.features.transpose(0, 2, 1), [self._prior.n_bases])
        return Evidence(logs, list(messages))

    def probabilities(self, weights: Floats) -> Floats:
        """Return the (K, n) conditional probabilities."""
        return self._normalised(weights)[1]

    def value_and_gradient(self, weights: Floats) -> tuple[float, Floats]:
        log_sum, probabilities = self._normalised(weights)
        belief, pull = self._prior.log_density(weights)
        expected = self.features.reshape(len(weights), -1) @ probabilities.ravel()
        return float(weights @ self._observed) - log_sum + belief, self._observed - expected + pull

    def curvature(self, weights: Floats) -> Floats:
        probabilities = self.probabilities(weights)
        centred = self.features - np.einsum("pkn,kn->pn", self.features, probabilities)[:, None]
        centred *= np.sqrt(probabilities)
        flat = centred.reshape(len(weights), -1)
        return flat @ flat.T + self._prior.curvature

    def best_potts(self) -> ClassWeights:
        prior = self._prior
        return prior.weights(maximize(self, prior.flat(prior.centre), prior.lowest, tol=1e-6)[0])

    def with_tables(self, weights: ClassWeights) -> tuple[float, ClassWeights]:
        """Return the value and gradient for any tables, without the prior."""
        evidence = self.evidence
        value, in_logits = log_score(evidence.logits(weights), self.labels)
        return value, as_gradient(*evidence.slopes(in_logits))

    def _normalised(self, weights: Floats) -> tuple[float, Floats]:
        if self._latest is None or self._latest[0] != weights.tobytes():
            logits = np.tensordot(weights, self.features, 1)
            logits -= (highest := logits.max(axis=0))
            np.exp(logits, out=logits)
            logits /= (sums := logits.sum(axis=0))
            self._latest = weights.tobytes(), float(highest.sum() + np.log(sums).sum()), logits
        return self._latest[1:]


def log_score(logits: Floats, labels: Indices) -> tuple[float, Floats]:
    """Return the labels' summed log-probability under (n, K) logits, and its gradient in those."""
    chosen = labels, np.arange(len(labels))
    shifted = np.array(logits.T, order="C")
    shifted -= shifted.max(axis=0)
    gradient = np.exp(shifted)
    sums = gradient.sum(axis=0)
    gradient /= -sums
    gradient[chosen] += 1
    return float(shifted[chosen].sum() - np.log(sums).sum()), gradient.T
