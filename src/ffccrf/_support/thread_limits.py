"""The user's limit on threads, which is read from scikit-learn's OpenMP runtime.

The native loops do not run on OpenMP. They only ask it how many threads it would use, so that
``OMP_NUM_THREADS``, threadpoolctl and joblib limit them as they limit scikit-learn.
"""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import sklearn  # noqa: F401  (loads OpenMP and BLAS)
from threadpoolctl import ThreadpoolController

T = TypeVar("T")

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


def current_limits() -> dict[str, int]:
    """Return the calling thread's limit for each OpenMP and BLAS library, by the library's path."""
    return {library.filepath: library.num_threads for library in _LIBRARIES.lib_controllers}


def call_within(limits: dict[str, int], function: Callable[..., T], *arguments: Any) -> T:
    """Call `function` on no more threads than another thread's `current_limits` allow.

    OpenMP keeps its limit for each thread, so a worker does not inherit the caller's.
    """
    # Only lowering leaves alone the limits that are shared with the caller, and joblib's own.
    lowered = [
        (library, library.num_threads)
        for library in _LIBRARIES.lib_controllers
        if library.num_threads > limits.get(library.filepath, library.num_threads)
    ]
    for library, _ in lowered:
        library.set_num_threads(limits[library.filepath])
    try:
        return function(*arguments)
    finally:
        for library, before in lowered:
            library.set_num_threads(before)
