"""What both estimators share of scikit-learn's contract: named parts, tables and pickles."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from ffccrf._base_models.adapters import adapters_of
from ffccrf._estimators.parameters import is_named_list, named_parts
from ffccrf._stored import FORMAT_VERSION, upgraded
from ffccrf._support.pickling import Stored
from ffccrf._table.table import Table


class FieldEstimator(Stored, BaseEstimator):
    """An estimator with lists of named `estimators` and `kernels`, and one `_fitted` state."""

    estimators: Sequence[tuple[str, Any]] | None
    kernels: Any
    neighbors: Any
    estimators_: list[tuple[str, Any]]
    _fitted: Any
    # For the pickles and subclasses of releases that lacked this parameter.
    coordinates: Any = None
    # No part may bear these names. A part may bear that of any other parameter, and then wins.
    _reserved_names: ClassVar[tuple[str, ...]]
    # Listed, as a subclass may have set attributes of its own before it calls ``fit``.
    _fitted_attributes: ClassVar[tuple[str, ...]]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters, and those of the named parts, such as ``near__bandwidth``.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include the estimators and kernels, and their parameters.

        Returns
        -------
        dict
            Parameter names mapped to their values.
        """
        params = super().get_params(deep)
        for name, part in named_parts(self.estimators, self.kernels) if deep else ():
            if name not in self._reserved_names:
                params[name] = part
            if hasattr(part, "get_params") and not isinstance(part, type):
                params.update({f"{name}__{key}": v for key, v in part.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, replace named parts, or set theirs, such as ``near__bandwidth``.

        Parameters
        ----------
        **params : dict
            Any of the names that `get_params` returns.

        Returns
        -------
        self
            The model.
        """
        own = self.get_params(deep=False)
        for attribute in ("estimators", "kernels"):
            parts = params.pop(attribute, own[attribute])
            if is_named_list(parts) and any(
                n in params and n not in self._reserved_names for n, _ in parts
            ):
                parts = [(name, params.pop(name, part)) for name, part in parts]
            setattr(self, attribute, parts)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = all(
            m.allows_nan for m in adapters_of(named_parts(self.estimators))
        )
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fitted")

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgraded(state))

    @contextmanager
    def _fitting(self, X: Any, y: Any) -> Iterator[Table]:
        """Yield the training table. A fit that fails or is interrupted leaves no attribute."""
        self._forget()
        try:
            table = Table(X)
            validate_data(self, table.native(), y, skip_check_array=True)
            yield table
        except BaseException:
            self._forget()
            raise

    def _forget(self) -> None:
        for name in ("_fitted", "n_features_in_", "feature_names_in_", *self._fitted_attributes):
            if hasattr(self, name):
                delattr(self, name)

    def _new_table(self, X: Any) -> Table:
        """Return the rows to predict, having checked their columns against those of ``fit``."""
        check_is_fitted(self)
        table = Table(X, getattr(self, "feature_names_in_", None))
        try:
            validate_data(self, table.native(), reset=False, skip_check_array=True)
        except ValueError as error:
            raise ValueError(f"{error}\nPass the columns seen in fit, in that order.") from None
        parts = named_parts(self.estimators, self.kernels)
        pairs = (getattr(part, "latlon", None) for _, part in parts)
        longitudes = {pair[1] for pair in pairs if pair is not None}
        only_reads = all(model.is_measurement for model in adapters_of(self.estimators_))
        return self._fitted.schema.read(table, longitudes, only_reads and self.neighbors == "batch")
