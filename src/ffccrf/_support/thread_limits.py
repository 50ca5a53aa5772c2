"""The user's limit on threads, which is read from scikit-learn's OpenMP runtime.

The native loops do not run on OpenMP. They only ask it how many threads it would use, so that
``OMP_NUM_THREADS``, threadpoolctl and joblib limit them as they limit scikit-learn.
"""

import re

import sklearn  # noqa: F401  (loads the runtime)
from threadpoolctl import ThreadpoolController

_LIBRARIES = ThreadpoolController()
# A wheel of scikit-learn brings its own runtime. Other builds share the system's.
_OPENMP = max(
    _LIBRARIES.select(user_api="openmp").lib_controllers,
    key=lambda runtime: bool(re.search(r"sklearn|scikit_learn\.libs", runtime.filepath)),
    default=None,
)


def thread_limit() -> int:
    """Return how many threads a loop that starts in the calling thread may use."""
    return _OPENMP.num_threads if _OPENMP else 1
