"""The true likelihood, by stochastic approximation; with unlabelled rows, EM.

The gradient is the statistics' mean given the labels, less their mean in the field. One
persistent chain with the labels held gives the first, and a free one the second.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp, roots_sh_legendre, softmax

from ffccrf._discrete.field import ClassField, clamped
from ffccrf._discrete.nodes import UNKNOWN, one_hot
from ffccrf._discrete.prior import Optimum, Prior
from ffccrf._discrete.pseudo_likelihood import ClassConditionals
from ffccrf._discrete.sampler import GibbsSampler
from ffccrf._discrete.weights import ClassWeights, Evidence, as_gradient
from ffccrf._learning.newton import bounded_step
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats, Indices

_BURN_IN, _SWEEPS_A_STEP = 20, 2
# The share of a Newton step that is taken, and the most that it may move a logit.
_RATE, _LONGEST_STEP = 0.5, 0.25
# The curvature only sizes the steps, so it is taken from a sample, and renewed now and then.
_CURVATURE_ROWS, _CURVATURE_STEPS = 5_000, 10
_PATH_POINTS, _PATH_SWEEPS = 6, 12


class Likelihood:
    """The log-probability of the known `labels`, summed over the other rows' classes."""

    def __init__(self, field: ClassField, labels: Indices, start: ClassWeights, seed: int) -> None:
        self._field, self._labels = field, labels
        self._n_classes = field.evidence.log_probabilities.shape[2]
        self._sampler = GibbsSampler(field, np.random.default_rng(seed))
        self._hides = bool((labels == UNKNOWN).any())
        self.completed = self._sampler.independent(self._sampler.unary(start, labels))
        self._free = self.completed
        self._observed = self.statistics(self.completed)
        if self._hides:
            self._free = self.completed = self._settled(start)

    def statistics(self, labels: Indices) -> tuple[Floats, Floats]:
        """Return the energy's gradient in α and in the tables."""
        indicators = one_hot(labels, self._n_classes)
        # An edge between two rows is met from both its ends.
        return self._field.sent(indicators / 2).slopes(indicators)

    def gradient(self, weights: ClassWeights, n_sweeps: int) -> ClassWeights:
        """Move the chains on, and return their estimate."""
        sweep, unary = self._sampler.sweeper(weights), self._sampler.unary(weights)
        held = clamped(unary, self._labels)
        gaps = []
        for _ in range(n_sweeps):
            if self._hides:
                self.completed = sweep(self.completed, held)
                self._observed = self.statistics(self.completed)
            self._free = sweep(self._free, unary)
            pairs = zip(self._observed, self.statistics(self._free), strict=True)
            gaps.append([observed - expected for observed, expected in pairs])
        return as_gradient(*(np.mean(part, axis=0) for part in zip(*gaps, strict=True)))

    def value(self, weights: ClassWeights, n_sweeps: int = _PATH_SWEEPS) -> float:
        """Integrate the gradient from no coupling, where the value is known, up to `weights`."""
        n_terms, known = len(weights.beta), self._labels != UNKNOWN
        logits = self._field.evidence.logits(weights.mixed(np.zeros((n_terms, n_terms))))[known]
        value = np.sum(logits[np.arange(len(logits)), self._labels[known]] - logsumexp(logits, 1))
        points, lengths = roots_sh_legendre(_PATH_POINTS)
        for share, length in zip(points[::-1], lengths[::-1], strict=True):
            weaker = weights.mixed(share * np.eye(n_terms))
            self.gradient(weaker, n_sweeps // 2)
            slope = self.gradient(weaker, n_sweeps)
            value += length * (slope.beta @ weights.beta)
            if weights.deviations is not None:
                value += length * np.vdot(np.asarray(slope.deviations), weights.deviations)
        return float(value)

    def _settled(self, weights: ClassWeights) -> Indices:
        sweep, held = self._sampler.sweeper(weights), self._sampler.unary(weights, self._labels)
        labels = self.completed
        for _ in range(_BURN_IN):
            labels = sweep(labels, held)
        return labels


def learn_by_likelihood(
    field: ClassField,
    labels: Indices,
    prior: Prior,
    start: ClassWeights,
    n_steps: int,
    seed: int,
    runner: Runner,
) -> Optimum:
    """Take `n_steps` noisy steps, and return the mean of the later half."""
    likelihood = Likelihood(field, labels, start, seed)
    likelihood.gradient(start, _BURN_IN)
    flat, path = prior.flat(start), []
    for step in runner.progress(range(n_steps), "optimiser steps", n_steps):
        weights = prior.weights(flat)
        if step % _CURVATURE_STEPS == 0:
            metric = _Metric(field, likelihood.completed, weights, prior)
        slope = prior.flat(likelihood.gradient(weights, _SWEEPS_A_STEP))
        room = np.minimum(flat - prior.lowest, prior.units)
        move = _RATE * metric.step(slope + prior.log_density(flat)[1], room)
        move /= max(1.0, np.abs(move / prior.units).max() / _LONGEST_STEP)
        flat = np.maximum(flat + move, prior.lowest)
        path.append(flat)
    weights = prior.weights(np.mean(path[n_steps // 2 :], axis=0))
    return Optimum(weights, likelihood.value(weights) / np.sum(labels != UNKNOWN), n_steps)


class _Metric:
    """The pseudo-likelihood's curvature, which is how the chains respond within a few sweeps."""

    def __init__(
        self, field: ClassField, labels: Indices, weights: ClassWeights, prior: Prior
    ) -> None:
        rows = sample_rows(len(labels), _CURVATURE_ROWS)
        evidence = field.sent(one_hot(labels, field.evidence.log_probabilities.shape[2]))
        potts = replace(prior, n_classes=None)
        sample = ClassConditionals.of(evidence.take(rows), labels[rows], potts)
        scale = len(labels) / len(rows)
        self._curvature = scale * sample.curvature(potts.flat(weights))
        self._of_tables = np.empty(0)
        if prior.n_classes is not None:
            bounds = scale * _table_curvatures(sample.evidence, weights).ravel()
            self._of_tables = bounds + prior.table_precisions

    def step(self, slope: Floats, room: Floats) -> Floats:
        size = len(self._curvature)
        potts = bounded_step(self._curvature, slope[:size], room[:size])
        return np.append(potts, slope[size:] / self._of_tables)


def _table_curvatures(evidence: Evidence, weights: ClassWeights) -> Floats:
    """Return a diagonal that stands in for the curvature in the tables' many entries."""
    probabilities = softmax(evidence.logits(weights), axis=1)
    sizes = np.abs(np.array(evidence.messages)).reshape(-1, *probabilities.shape)
    spread = probabilities * (1 - probabilities) * sizes.sum(axis=(0, 2))[:, None]
    bounds = sizes.transpose(0, 2, 1) @ spread
    return (bounds + bounds.transpose(0, 2, 1)) / 2
