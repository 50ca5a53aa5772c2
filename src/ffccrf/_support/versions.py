"""What to put in a bug report."""

import platform
from importlib.metadata import PackageNotFoundError, version

from ffccrf._support.build_info import COMPILER, VECTOR_INSTRUCTIONS
from ffccrf._support.threads import thread_count

PACKAGES = ("numpy", "scipy", "scikit-learn", "joblib", "narwhals", "threadpoolctl")
OPTIONAL_PACKAGES = ("pandas", "polars", "geopandas", "xarray", "dask", "torch")


def show_versions() -> None:
    """Print the versions, the vector instructions and the number of threads in use.

    The vector instructions are ``AVX2``, ``SSE2`` or ``NEON``. A build by MSVC has no vector code
    of its own, and says ``left to the compiler``. The threads are the most that a native loop would
    use if it started now, so they reflect ``OMP_NUM_THREADS`` and any threadpoolctl limit.
    """
    facts = {
        "ffccrf": version("ffccrf"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.release()}, {platform.machine()}",
        "compiler": COMPILER,
        "vector instructions": VECTOR_INSTRUCTIONS,
        "threads": thread_count(2**30, 1),
        **{name: _installed_version(name) for name in PACKAGES + OPTIONAL_PACKAGES},
    }
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:>{width}}: {value}")


def _installed_version(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "not installed"
