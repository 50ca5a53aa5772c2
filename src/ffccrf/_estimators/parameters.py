"""The parameters that every estimator has: their checks, and the named parts among them."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state, check_scalar

from ffccrf._base_models.adapters import adapter_of
from ffccrf._filters import BACKENDS
from ffccrf._support.masks import refuse_masked
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Seed
from ffccrf._table.table import Table


class Options(Protocol):
    """An estimator as the stages see it: parameters, which they read and never set."""

    estimators: Any
    kernels: Any
    group_column: Any
    coordinates: Any
    neighbors: Any
    backend: Any
    cv: Any
    tol: float
    max_iter: int
    n_jobs: int | None
    random_state: Seed
    verbose: int


def runner_of(options: Options) -> Runner:
    return Runner(options.n_jobs, options.verbose)


def searches(options: Options) -> bool:
    return isinstance(options.kernels, str)


def seed_of(random_state: Seed) -> int:
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def is_named_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(
        isinstance(item, list | tuple) and len(item) == 2 and isinstance(item[0], str)
        for item in value
    )


def named_parts(*lists: Any) -> list[tuple[str, Any]]:
    """Return the estimators and kernels, from parameters that are not checked yet."""
    return [(name, part) for parts in lists if is_named_list(parts) for name, part in parts]


def check_choice(name: str, value: Any, choices: Iterable[str | None]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown. Use one of {list(choices)}.")


def check_tolerance(name: str, value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < np.inf):
        raise ValueError(f"{name}={value!r} is no tolerance. Use a number from 0 up.")


def check_shared(options: Options) -> None:
    check_choice("neighbors", options.neighbors, ("all", "train", "batch"))
    check_choice("backend", options.backend, BACKENDS)
    check_tolerance("tol", options.tol)
    check_scalar(options.max_iter, "max_iter", Integral, min_val=1)
    if isinstance(options.cv, Integral):
        check_scalar(options.cv, "cv", Integral, min_val=2)


def check_parts(
    options: Options,
    table: Table,
    classes: NDArray[Any] | None,
    reserved: Collection[str],
) -> None:
    """Check the named lists of a classifier, or of a regressor if there are no `classes`."""
    model_kind, reader = (
        ("regressor", "PredictionColumn")
        if classes is None
        else ("classifier", "ProbabilityColumns")
    )
    estimators, kernels = options.estimators, options.kernels
    if estimators is not None and not (is_named_list(estimators) and estimators):
        raise ValueError(
            f"estimators={estimators!r} is not understood. Pass None, or a list of at least one "
            f"(name, {model_kind}) or (name, {reader})."
        )
    automatic = isinstance(kernels, str) and kernels == "auto"
    if not (automatic or is_named_list(kernels)):
        raise ValueError(
            f"kernels={kernels!r} is not understood. Pass 'auto', or a list of "
            "(name, GaussianKernel) or (name, GraphKernel)."
        )
    names = [name for name, _ in named_parts(estimators, kernels)]
    for name in names:
        if names.count(name) > 1 or "__" in name or name in reserved:
            raise ValueError(
                f"The name {name!r} cannot be used. Give each estimator and kernel a name of its "
                f"own that has no '__' and is not a parameter of {type(options).__name__}."
            )
    for name, estimator in estimators or ():
        model = adapter_of(name, estimator)
        # A column that is its own base model can mean only one thing.
        if name in table.names and model.columns != [name]:
            raise ValueError(
                f"The name {name!r} is both a column of X and a base model, and a kernel could "
                "mean either. Rename the base model."
            )
        if not hasattr(estimator, "get_params"):
            raise ValueError(
                f"Base model {name!r} is {estimator!r}. Pass a scikit-learn {model_kind}, or a "
                f"{reader} for a prediction that is already in X."
            )
        model.check(table, classes)


def initial_weights(name: str, given: Any, count: int) -> Floats:
    """Return `alpha_init` or `beta_init` as an array, of NaN if it is None."""
    if given is None:
        return np.full(count, np.nan)
    refuse_masked(given, name, "Fill them, or pass None to have all weights chosen.")
    weights = np.asarray(given, dtype=np.float64)
    is_alpha = name == "alpha_init"
    allowed = np.all((weights >= 0) & np.isfinite(weights)) and (weights.any() or not is_alpha)
    if weights.shape not in ((), (count,)) or not allowed:
        raise ValueError(
            f"{name}={given!r} does not fit. Give one finite number, or one for each "
            f"{'estimator' if is_alpha else 'kernel'} ({count}). No weight may be negative, and "
            "some α must be positive."
        )
    # A fitted alpha_ may hold zeros. A trace of weight serves a row that has no other prediction.
    traces = 1e-12 * weights.max() if is_alpha else 0.0
    return np.broadcast_to(np.where(weights > 0, weights, traces), count)
