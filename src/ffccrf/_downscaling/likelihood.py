"""The terms' variances, by the restricted likelihood of the means in some patches of cells."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from ffccrf._downscaling.cells import Cells
from ffccrf._downscaling.terms import KernelTerm, Prior, Term
from ffccrf._support.types import Floats, Indices

_PATCH_CELLS, _MAX_PATCHES = 128, 12
# Cells cannot tell some terms apart. A Dirichlet prior on the terms' shares then keeps them all,
# where the likelihood alone would pick one by chance.
_CONCENTRATION = 0.5
# No variance falls below the first share of the total, nor the second of the kernels' sum. That
# bounds the solver's condition number where a slope or a wide kernel fits the cells exactly.
_LEAST_SHARE, _LEAST_OF_KERNELS = 1e-9, 1e-4
_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 50, 1.5, 0.01


class Fit(NamedTuple):
    prior: Prior
    # The typical error in predicting one more cell of a patch.
    error: float
    log_likelihood: float


class PatchLikelihood:
    """Patches count as independent, and each has a mean of its own."""

    def __init__(self, cells: Cells, centres: Floats) -> None:
        patches = _split(centres, np.arange(len(centres)))
        spread_out = np.linspace(0, len(patches) - 1, min(_MAX_PATCHES, len(patches)))
        self._patches = [patches[i] for i in spread_out.round().astype(int)]
        means, noise = cells.means[cells.known], cells.averages.power(2).sum(axis=1)
        self._values = [means[patch[1:]] - means[patch[0]] for patch in self._patches]
        self._nugget = [_of_contrasts(np.diag(noise[patch])) for patch in self._patches]
        self._covariances: dict[Term, list[Floats]] = {}

    def add(self, term: Term) -> None:
        self._covariances[term] = [_of_contrasts(term.covariance(p)) for p in self._patches]

    def fit(self, terms: list[Term]) -> Fit:
        """Climb by Newton's method on the logarithms, with the average information as curvature."""
        parts = [self._nugget, *(self._covariances[term] for term in terms)]
        units = np.array([sum(map(np.trace, part)) for part in parts])
        # A term may be all but constant within each patch.
        units = np.maximum(units, _LEAST_SHARE * units[0])
        stacks = [np.array(patch) / units[:, None, None] for patch in zip(*parts, strict=True)]
        total = max(sum(values @ values for values in self._values), _LEAST_SHARE)
        variances = np.full(len(parts), total / len(parts))
        is_kernel = np.array([False, *(isinstance(term, KernelTerm) for term in terms)])
        for _ in range(_MAX_STEPS):
            gradient, curvature, error = self._derivatives(variances, stacks)
            shares = variances / variances.sum()
            gradient += _CONCENTRATION * (1 - len(parts) * shares)
            curvature += np.diag(_CONCENTRATION + np.maximum(-gradient, 0))
            floor = _LEAST_SHARE * total + _LEAST_OF_KERNELS * variances[is_kernel].sum()
            free = (variances > 1.01 * floor) | (gradient > 0)
            step = np.zeros(len(parts))
            step[free] = np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
            variances *= np.exp(step / max(1, np.abs(step).max() / _LONGEST_STEP))
            variances = np.maximum(variances, floor)
            if np.abs(step).max() < _TOLERANCE:
                break
        nugget, *others = (variances / units).tolist()
        prior = Prior(dict(zip(terms, others, strict=True)), nugget)
        # At the best scale the quadratic form is a constant, so the determinant says it all.
        return Fit(prior, error, -np.log(error) * sum(map(len, self._values)))

    def _derivatives(self, variances: Floats, stacks: list[Floats]) -> tuple[Floats, Floats, float]:
        gradient, curvature = np.zeros(len(variances)), np.zeros((len(variances),) * 2)
        diagonals = []
        for stack, values in zip(stacks, self._values, strict=True):
            factor = cho_factor(np.tensordot(variances, stack, 1), check_finite=False)
            inverse = cho_solve(factor, np.eye(len(values)), check_finite=False)
            solution = inverse @ values
            explained = variances[:, None] * (stack @ solution)
            gradient += (explained @ solution - variances * np.tensordot(stack, inverse)) / 2
            curvature += explained @ inverse @ explained.T / 2
            diagonals.append(factor[0].diagonal())
        return gradient, curvature, float(np.exp(np.log(np.concatenate(diagonals)).mean()))


def _split(centres: Floats, members: Indices) -> list[Indices]:
    """Halve the cells along their longest axis until each part is small enough."""
    if len(members) <= _PATCH_CELLS:
        return [members]
    # Rounded, so that no rounding error decides between the equal sides and rows of a grid.
    own = centres[members].round(6)
    ordered = members[np.argsort(own[:, np.ptp(own, axis=0).round(4).argmax()], kind="stable")]
    return [patch for half in np.array_split(ordered, 2) for patch in _split(centres, half)]


def _of_contrasts(covariance: Floats) -> Floats:
    """Return the covariance of the cells' differences from the first cell."""
    return covariance[1:, 1:] - covariance[:1, 1:] - covariance[1:, :1] + covariance[0, 0]
