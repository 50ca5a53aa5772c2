"""Where held-out errors stop being ordinary."""

import numpy as np

from ffccrf._support.types import Floats


def outlier_limit(errors: Floats) -> float:
    """Return the size beyond which an error is wild: about 6 deviations, were they Gaussian."""
    return 2.5 * float(np.quantile(np.abs(errors), 0.99, method="lower")) or np.inf
