"""The downscaling model against dense algebra over the rows."""

from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.exceptions import ConvergenceWarning

from ffccrf._downscaling import deviation, likelihood, posterior
from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.covariates import whiten
from ffccrf._downscaling.model import fit_model
from ffccrf._downscaling.places import measure_places
from ffccrf._filters import LatticeFactor, PointCloud
from ffccrf._support.parallel import Runner


def dense_factor(term):
    return np.column_stack([term.on_rows(unit) for unit in np.eye(term.n_weights)])


class Problem:
    """Scattered rows in 36 cells, with uneven weights, and one cell without a value."""

    def __init__(self):
        rng = np.random.default_rng(0)
        points, covariate = rng.uniform(0, 6, (400, 2)), rng.normal(size=400)
        codes = (np.floor(points) @ [6, 1]).astype(int)
        weights = rng.uniform(0.5, 2, 400)
        shares = weights / np.bincount(codes, weights)[codes]
        truth = np.sin(points[:, 0]) + 2 * covariate + rng.normal(0, 0.3, 400)
        means = np.bincount(codes, shares * truth)
        means[14] = np.nan
        self.cells = Cells(codes, shares, means)
        places = measure_places([points], self.cells)
        self.centres = places.centres
        with patch("ffccrf._downscaling.model._LEAST_GAIN", -np.inf):  # keeps every term
            self.model = fit_model(
                self.cells, places, whiten([covariate], self.cells, places), Runner()
            )
        self.prior, self.values = self.model.posterior.prior, np.delete(means, 14)
        self.A = np.delete((codes == np.arange(36)[:, None]) * shares, 14, axis=0)
        factors = {term: dense_factor(term) for term in self.prior.terms}
        self.kernels = {term: F @ F.T for term, F in factors.items()}
        self.K = 1 + sum(v * self.kernels[term] for term, v in self.prior.terms.items())
        self.C = self.A @ (self.K + self.prior.nugget * np.eye(400)) @ self.A.T


@pytest.fixture(scope="module")
def problem():
    return Problem()


def test_with_fixed_variances_the_mean_equals_dense_algebra(problem):
    assert problem.model.linear
    assert problem.model.joint
    solution = problem.model.posterior.solve(problem.values, tolerance=1e-10)
    mean = sum(problem.model.posterior.parts(solution).values()) + solution.sum()
    expected = problem.K @ problem.A.T @ np.linalg.solve(problem.C, problem.values)
    assert_allclose(mean, expected, atol=1e-5)  # a row's place is held in 16 bits


def test_the_drawn_errors_have_the_dense_posterior_variance(problem):
    rng = np.random.default_rng(0)
    drawn = np.mean(
        [deviation._squared_errors(problem.model, problem.cells, rng) for _ in range(40)], 0
    )
    cross = problem.K @ problem.A.T
    expected = np.diag(problem.K - cross @ np.linalg.solve(problem.C, cross.T))
    assert np.median(drawn / expected) == pytest.approx(1, abs=0.12)
    assert np.corrcoef(drawn, expected)[0, 1] > 0.9


def test_the_variances_maximise_the_penalised_restricted_likelihood(problem):
    contrasts = null_space(np.ones((1, 35))).T @ problem.A
    values = null_space(np.ones((1, 35))).T @ problem.values
    kernels = [np.eye(400), *problem.kernels.values()]
    parts = np.array([contrasts @ K @ contrasts.T for K in kernels])
    # The prior is on each term's share of the variance of the differences from the first cell.
    differences = problem.A[1:] - problem.A[0]
    units = np.array([np.trace(differences @ K @ differences.T) for K in kernels])

    def objective(variances):
        shares = variances * units / (variances @ units)
        density = multivariate_normal(cov=np.tensordot(variances, parts, 1)).logpdf(values)
        return density + likelihood._CONCENTRATION * np.log(shares).sum()

    fitted = np.array([problem.prior.nugget, *problem.prior.terms.values()])
    for factors in np.exp(0.3 * np.vstack([np.eye(len(fitted)), -np.eye(len(fitted))])):
        assert objective(fitted * factors) < objective(fitted)


def test_a_solve_that_falls_short_says_so(problem, monkeypatch):
    monkeypatch.setattr(posterior, "_MAX_STEPS", 1)
    with pytest.warns(ConvergenceWarning, match="stopped short"):
        problem.model.posterior.solve(problem.values)


@pytest.mark.filterwarnings("error")
def test_the_preconditioner_leaves_few_steps(problem, monkeypatch):
    monkeypatch.setattr(posterior, "_MAX_STEPS", 12)
    solution = problem.model.posterior.solve(problem.values, tolerance=1e-3)
    assert_allclose(problem.C @ solution, problem.values, atol=0.01)


@pytest.mark.parametrize(("d", "n_sweeps"), [(1, 1), (2, 1), (2, 2), (2, 4), (3, 1)])
def test_a_lattice_factor_gives_a_gaussian_kernel(d, n_sweeps):
    points = np.random.default_rng(0).uniform(-4, 4, (1500, d))
    factor = LatticeFactor(PointCloud(tuple(points.T), (1.0,) * d), n_sweeps)
    inner = np.argsort(np.abs(points).max(axis=1))[:150]
    picked = factor.averaged(csr_array(np.eye(1500)[inner]))
    F = factor.blur_rows(picked).toarray()
    assert_allclose(F, factor.blur(picked.T.toarray(), transposed=True).T, atol=1e-12)
    weights = np.random.default_rng(1).normal(size=factor.n_weights)
    assert_allclose(F @ weights, factor.slice(factor.blur(weights))[inner], atol=1e-5)
    assert_allclose(F.sum(axis=1), 1)
    F /= np.linalg.norm(F, axis=1, keepdims=True)
    gaussian = np.exp(-cdist(points[inner], points[inner], "sqeuclidean") / 2)
    assert np.linalg.norm(F @ F.T - gaussian) < 0.15 * np.linalg.norm(gaussian)


def test_a_lattice_factor_is_widened_to_its_budget():
    cloud = PointCloud(tuple(np.random.default_rng(0).normal(size=(5, 2000))), (3.0,) * 5)
    assert 200 < LatticeFactor(cloud, max_vertices=1000).n_weights <= 1001
    assert LatticeFactor(cloud).n_weights > 5000
