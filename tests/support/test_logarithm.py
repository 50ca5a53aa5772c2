import numpy as np
import pytest
from numpy.testing import assert_allclose

from ffccrf._support.logarithm import log_into


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_are_right_to_single_precision(dtype):
    rng = np.random.default_rng(0)
    edges = [np.finfo(np.float32).tiny, 0.5, 0.5**0.5, 1 - 2.0**-24, 1]
    values = np.concatenate([edges, rng.random(300_000), np.exp(-rng.uniform(0, 87, 1001))])
    values, out = values.astype(dtype), np.empty(len(values), np.float32)
    log_into(values, out)
    assert_allclose(out, np.log(values.astype(np.float32), dtype=np.float64), rtol=4e-7)
