"""Powers of an operator, by Chebyshev series."""

import numpy as np
from numpy.polynomial import Chebyshev

from ffccrf._linalg import _vector_ops as ops
from ffccrf._linalg.operator import LinearMap
from ffccrf._support.types import Floats


def power_series(power: float, low: float, high: float, tol: float) -> Chebyshev:
    """Return a series for ``x**power`` from `low` to `high`, of a relative error near `tol`."""
    rate = (np.sqrt(high / low) - 1) / (np.sqrt(high / low) + 1)
    degree = int(np.ceil(np.log(tol) / np.log(rate)))
    return Chebyshev.interpolate(lambda x: x**power, degree, [low, high])


def apply_series(series: Chebyshev, product: LinearMap, vectors: Floats) -> Floats:
    """Return ``series(X) @ vectors`` for (n, c) vectors, where `product` applies X."""
    shift, stretch = series.mapparms()
    first, *others = np.asarray(series.coef, np.float64).tolist()
    total, current, previous = first * vectors, vectors, None
    for coefficient in others:
        following = product(current)
        ops.chebyshev_step(following, current, previous, total, shift, stretch, coefficient)
        current, previous = following, current
    return total
