import os
import sys

# Tests run side by side, and are too small to gain from threads. Those of threads ask for them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("OMP_WAIT_POLICY", "passive")

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _seed_the_global_generator():
    # A model without a random_state, as in the manual's examples, draws from it.
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture
def cappable_memory():
    """Skip the test unless a process can cap its address space, and read its size from /proc."""
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("the sanitizer needs its address space")
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (2**60, hard))
        ignored = resource.getrlimit(resource.RLIMIT_AS)[0] == soft
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        if ignored:
            pytest.skip("qemu ignores the cap")
