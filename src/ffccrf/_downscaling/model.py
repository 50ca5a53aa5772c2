"""The stages from the cells' standardised means to a field over the rows."""

from typing import NamedTuple

import numpy as np

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.covariates import Covariates
from ffccrf._downscaling.likelihood import PatchLikelihood
from ffccrf._downscaling.places import Places
from ffccrf._downscaling.posterior import Posterior
from ffccrf._downscaling.preconditioner import N_DRAWS, earlier_neighbors
from ffccrf._downscaling.terms import (
    KernelTerm,
    Prior,
    Term,
    joint_terms,
    linear_terms,
    position_terms,
)
from ffccrf._support.parallel import Runner

_NEAREST, _MOST_ALIKE = 8, 8
# In the search for like cells, this many cell widths count as one deviation of the covariates.
_WIDTHS_PER_DEVIATION = 4.0
# The copies and the joint kernels are used if they raise the log-likelihood by this much. Where
# there are too few cells to tell them, they only add noise.
_LEAST_GAIN = 2.0
# The interpolator's nugget, as a share of each of its kernels' variance.
_INTERPOLATOR_NUGGET = 0.1


class Model(NamedTuple):
    posterior: Posterior
    # A prior on position alone, which spreads a small correction of the cells' means smoothly.
    interpolator: Posterior
    linear: list[Term]
    joint: list[Term]
    # The error in predicting a cell, as a share of that without the covariates.
    unexplained: float


def fit_model(cells: Cells, places: Places, covariates: Covariates | None, runner: Runner) -> Model:
    """Build the terms, and fit their variances."""
    smooth: list[Term] = list(position_terms(places, cells))
    linear: list[Term] = []
    joint: list[Term] = []
    neighbors = nearest = earlier_neighbors(places.centres, _NEAREST)
    if covariates is not None:
        linear += linear_terms(covariates, places, cells)
        joint += joint_terms(covariates, places, cells)
        looks = [places.centres / _WIDTHS_PER_DEVIATION, cells.averages @ covariates.in_kernels]
        neighbors = np.hstack([nearest, earlier_neighbors(np.hstack(looks), _MOST_ALIKE)])

    terms = [*smooth, *linear, *joint]
    likelihood = PatchLikelihood(cells, places.centres)
    for term in runner.progress(terms, "Covariances", len(terms)):
        likelihood.add(term)
    best = plain = likelihood.fit(smooth)
    if covariates is not None:
        sloped, full = likelihood.fit([*smooth, linear[0]]), likelihood.fit(terms)
        best = full if full.log_likelihood > sloped.log_likelihood + _LEAST_GAIN else sloped
    linear, joint = (
        [term for term in kind if term in best.prior.terms] for kind in (linear, joint)
    )

    # One term's draws at a time, since those of many small cells outweigh the rows.
    fitted, evened = np.zeros((2, len(cells.known), N_DRAWS), np.float32)
    even: dict[Term, float] = {}
    rng = np.random.default_rng(0)
    kernels = [term for term in best.prior.terms if isinstance(term, KernelTerm)]
    for kernel in runner.progress(kernels, "Preconditioner", len(kernels)):
        draws = kernel.draws(N_DRAWS, rng)
        fitted += best.prior.terms[kernel] ** 0.5 * draws
        if kernel in smooth:
            even[kernel] = 1 / float(np.einsum("ij,ij->i", draws, draws).mean())
            evened += even[kernel] ** 0.5 * draws
    return Model(
        Posterior(best.prior, cells, fitted, neighbors if joint else nearest),
        Posterior(Prior(even, _INTERPOLATOR_NUGGET), cells, evened, nearest),
        linear,
        joint,
        best.error / plain.error,
    )
