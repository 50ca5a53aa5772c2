from dataclasses import replace

import numpy as np
import pytest
from class_oracle import TinyField, random_weights, slopes_along, table_of
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

from ffccrf._discrete.field import ClassField
from ffccrf._discrete.likelihood import Likelihood
from ffccrf._discrete.predictive import HeldOutGraph, PredictiveScore
from ffccrf._discrete.prior import Prior
from ffccrf._discrete.pseudo_likelihood import ClassConditionals
from ffccrf._discrete.temperature import fit_temperature
from ffccrf._support.parallel import Runner

both_kinds = pytest.mark.parametrize("tables", [False, True], ids=["potts", "tables"])


@both_kinds
def test_pseudo_likelihood_against_the_energy(tables):
    tiny = TinyField(tables)
    conditionals = ClassConditionals.of_labels(tiny.nodes, Prior(2, np.ones(3)))
    value, gradient = conditionals.with_tables(tiny.weights)
    assert value == pytest.approx(tiny.log_pseudo_likelihood(tiny.weights))
    for seed in range(3):
        assert_allclose(
            *slopes_along(tiny.log_pseudo_likelihood, tiny.weights, gradient, seed), 1e-6
        )


def test_the_newton_form_adds_the_prior_and_has_the_true_curvature():
    tiny, prior = TinyField(False), Prior(2, np.array([1.0, 1.0, 3.0]))
    conditionals, flat = ClassConditionals.of_labels(tiny.nodes, prior), prior.flat(tiny.weights)
    value, gradient = conditionals.value_and_gradient(flat)
    assert value == pytest.approx(
        tiny.log_pseudo_likelihood(tiny.weights) + prior.log_density(flat)[0]
    )
    for step, slope, row in zip(
        1e-5 * np.eye(5), gradient, conditionals.curvature(flat), strict=True
    ):
        up, down = (conditionals.value_and_gradient(flat + way * step) for way in (1, -1))
        assert (up[0] - down[0]) / 2e-5 == pytest.approx(slope, abs=1e-6)
        assert_allclose((down[1] - up[1]) / 2e-5, row, atol=1e-6)


@pytest.mark.parametrize(("tables", "n_hidden"), [(False, 0), (True, 0), (True, 3)])
def test_likelihood_against_enumeration(tables, n_hidden):
    tiny, count = TinyField(tables), 200
    labels = np.where(np.arange(6) < n_hidden, -1, tiny.nodes.labels)
    field = ClassField.among(tiny.copies(count))
    likelihood = Likelihood(field, np.tile(labels, count), tiny.weights, seed=0)
    likelihood.gradient(tiny.weights, 30)
    gradient = likelihood.gradient(tiny.weights, 60)
    for seed in range(3):
        true, claimed = slopes_along(
            lambda weights: tiny.log_likelihood(weights, labels), tiny.weights, gradient, seed
        )
        assert claimed / count == pytest.approx(true, abs=0.25)
    value = likelihood.value(tiny.weights) / count
    assert value == pytest.approx(tiny.log_likelihood(tiny.weights, labels), abs=0.1)


@both_kinds
def test_predictive_value_against_dense_steps(tables):
    tiny = TinyField(tables, n_rows=12)
    nodes, weights = tiny.nodes, tiny.weights
    unary = np.tensordot(weights.alpha, nodes.log_probabilities, 1)
    logits = unary
    for _ in range(3):
        beliefs = softmax(logits, axis=1)
        logits = unary + sum(
            kernel @ (beliefs - link.on_residuals * nodes.blend) @ table_of(weights, term)
            for term, (kernel, link) in enumerate(zip(tiny.kernels, nodes.rows.links, strict=True))
        )
    truth = np.where(np.arange(12) < 4, -1, nodes.labels)
    best = minimize_scalar(
        lambda t: 2 * t**2 - log_softmax(logits / np.exp(t), axis=1)[range(4, 12), truth[4:]].sum()
    )
    score = PredictiveScore([HeldOutGraph(ClassField.among(nodes), truth)], 3, Runner())
    assert score(weights)[0] == pytest.approx(-best.fun)


@both_kinds
@pytest.mark.parametrize("linking", [[], [0, 1, 2]])
def test_predictive_gradient_with_edges_to_labels(tables, linking):
    nodes, graphs = TinyField(tables, n_rows=24).nodes, []
    for rows in (slice(0, 8), slice(8, 16)):
        new, old = nodes.take(rows), nodes.take(slice(16, None))
        field = ClassField.of_new_rows(new.linked_to(old.as_neighbours(old.indicators)), linking)
        graphs.append(HeldOutGraph(field, np.append(new.labels[:-2], [-1, -1])))
    score = PredictiveScore(graphs, 4, Runner())
    weights = random_weights(np.random.default_rng(0), 6, tables)
    for seed in range(2):
        assert_allclose(
            *slopes_along(lambda w: score(w)[0], weights, score(weights)[1], seed), 1e-4
        )


@pytest.mark.parametrize("truth", [0.2, 1.0, 30.0])
def test_the_temperature_is_recovered(truth):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(20_000, 4))
    logits[::3, 0] = -np.inf
    labels = np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)
    assert fit_temperature(truth * logits, labels)[0] == pytest.approx(truth, rel=0.04)


def test_the_temperature_stays_finite_without_errors():
    assert 0.05 < fit_temperature(np.eye(3)[np.arange(99) % 3], np.arange(99) % 3)[0] < 1


def test_strengths_times_tables_give_the_terms_back():
    weights = random_weights(np.random.default_rng(0), 3, True)
    strengths, tables = weights.strengths_and_tables(3)
    assert_allclose(strengths[:, None, None] * tables, [table_of(weights, t) for t in range(3)])
    potts = replace(weights, deviations=np.zeros((3, 3, 3)))
    assert_allclose(potts.strengths_and_tables(3)[0], weights.beta)
