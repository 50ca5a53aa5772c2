"""FFCCRFRegressor: the scikit-learn contract around the field of real outputs."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin, TransformerMixin, clone
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ffccrf._estimators.base import FieldEstimator
from ffccrf._estimators.parameters import seed_of
from ffccrf._estimators.regression.distribution import normal_scores
from ffccrf._estimators.regression.prediction import Predictor
from ffccrf._estimators.regression.settings import RESERVED_NAMES, check_lists, check_values
from ffccrf._estimators.regression.training import train
from ffccrf._estimators.summary import summarize
from ffccrf._kernels.gaussian_kernel import Kernel
from ffccrf._support.types import Column, Floats, Seed
from ffccrf._table.extents import extent_of
from ffccrf._table.table import Table
from ffccrf._table.targets import read_errors, read_target


class FFCCRFRegressor(RegressorMixin, FieldEstimator):
    """Regression in which similar rows inform each other, in time linear in the rows.

    A fully connected continuous conditional random field (Ristovski et al., 2013) pulls each
    output towards its base predictions, with weights α, and towards the outputs of similar rows,
    with weights β.

    Parameters
    ----------
    estimators : list of (str, regressor or PredictionColumn), optional
        The base models, which give each row a first estimate. Regressors see all of X except the
        group column. They are fitted out of fold to learn the weights, and then on all rows. The
        defaults take any table: boosted trees, a linear model, trees on that model's errors and,
        if the rows have a position, kriging.
    kernels : "auto" or list of (str, GaussianKernel or GraphKernel), default="auto"
        What makes rows similar. ``"auto"`` searches the columns, and may find no kernel.
    group_column : str or int, optional
        Rows that differ in this column are in separate graphs, such as images or days.
    coordinates : sequence of str or int, optional
        The columns of position and time, for the default base models and the kernel search. By
        default, a GeoDataFrame's geometry, or else they are searched for.
    transformer : {"log", "log1p", "sqrt"} or transformer, optional
        The scale on which y is modelled: a name, or any monotone scikit-learn transformer.
        Predictions, `y_known`, `y_std`, prediction columns and frozen models stay in y's own
        units. `predict` gives the mean, not the median. The weights are for the transformed y.
    neighbors : {"all", "train", "batch"}, default="all"
        What a predicted row is linked to: the training rows at their labels (``"train"``), the
        other rows of the same call (``"batch"``), or both.
    objective : {"mean_field", "pseudo_likelihood", "likelihood", "squared_error"}, \
default="mean_field"
        What learning maximises to choose the weights. The default is the paper's objective.
    optimizer : {"lbfgs", "gradient_ascent", None}, default="lbfgs"
        ``"gradient_ascent"`` is the paper's Algorithm 1. None keeps the initial weights.
    solver : {"cg", "jacobi"}, default="cg"
        ``"jacobi"`` is the paper's equation 8; ``"cg"`` reaches the same mean in fewer steps.
    variance : {"calibrated", "marginal", "mean_field"}, default="calibrated"
        ``"calibrated"`` fits the variance to held-out errors. ``"marginal"`` is the field's own
        variance. ``"mean_field"`` is the paper's equation 9, which is too narrow for intervals.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        How kernel sums are computed. ``"lattice"`` uses a permutohedral lattice. ``"grid"`` uses a
        more accurate regular grid in up to three dimensions, and the lattice above that.
        ``"exact"`` sums over all pairs, in O(N²) time.
    cv : int, splitter or iterable of splits, default=5
        The folds for base models and calibration. An integer means shuffled folds, by group if
        there are that many groups. A splitter receives the group labels.
    alpha_init, beta_init : float or sequence of float, optional
        Initial weights, in the units of `alpha_` and `beta_`: one for all, or one for each
        estimator or kernel. By default, learning starts from the pseudo-likelihood's maximum.
    tol : float, default=1e-5
        Learning stops when the gradient in each log weight, divided by the rows, is below this.
    max_iter : int, default=200
        The greatest number of steps that the optimiser may take.
    solver_tol : float, default=1e-4
        The solver stops when the residual of ``A μ = b`` has fallen by this factor.
    solver_max_iter : int, default=1000
        The greatest number of steps that the solver may take.
    n_jobs : int, optional
        joblib workers, over folds and groups. Threads follow ``OMP_NUM_THREADS``.
    random_state : int or RandomState, optional
        Seeds the folds, the default base models and the random probes.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    estimators_ : list of (str, object)
        The fitted base models.
    kernels_ : list of (str, GaussianKernel or GraphKernel)
        The kernels, with columns and bandwidths filled in. They can be passed as `kernels`.
    alpha_, beta_ : ndarray
        The weights of `estimators_` and `kernels_`, for y in its own units, or for the transformed
        y if there is a transformer. A base model of negligible weight gets exactly 0, and
        `predict` does not run it.
    shares_ : dict of str to float
        For each base model and kernel, how much it counts when a training row is predicted from
        all other labels, on average. The shares sum to 1.
    smoothed_, smoothed_std_ : ndarray of shape (n_rows,)
        Only after ``fit(y_std=...)``. The mean and standard deviation of each training row's
        true value given all labels, its own included, in the units of y.
    n_iter_ : int
        The number of steps that the optimiser took. It is at least 1, unless `optimizer` is None.
    objective_history_ : ndarray
        The objective at the start and after each step.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The names of the columns of X, if it had any.

    Notes
    -----
    `predict` treats every row as new. Unless ``neighbors="batch"``, a training row then has its
    own label as a neighbour, so a score on the training rows is optimistic.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
    >>> rng = np.random.default_rng(0)
    >>> time = rng.uniform(0, 20, 1000)
    >>> y = np.sin(time) + rng.normal(0, 0.2, 1000)
    >>> X = np.column_stack([time, y + rng.normal(0, 0.5, 1000)])
    >>> model = FFCCRFRegressor([("sensor", PredictionColumn(1))], [("near", GaussianKernel([0]))])
    >>> model.fit(X[:800], y[:800]).score(X[800:], y[800:]) > 0.9
    True
    """

    # For the pickles and subclasses of releases that lacked this parameter.
    transformer: Any = None
    _reserved_names = RESERVED_NAMES
    _fitted_attributes = (
        *("estimators_", "kernels_", "alpha_", "beta_", "shares_"),
        *("n_iter_", "objective_history_", "smoothed_", "smoothed_std_"),
    )
    # Without this, a pipeline with metadata routing refuses to pass them on.
    __metadata_request__fit = {"groups": True, "y_std": True}  # noqa: RUF012
    __metadata_request__predict = {"return_std": True, "y_known": True}  # noqa: RUF012

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        kernels: Literal["auto"] | Sequence[tuple[str, Kernel]] = "auto",
        *,
        group_column: Column | None = None,
        coordinates: Sequence[Column] | None = None,
        transformer: Literal["log", "log1p", "sqrt"] | TransformerMixin | None = None,
        neighbors: Literal["all", "train", "batch"] = "all",
        objective: Literal[
            "mean_field", "pseudo_likelihood", "likelihood", "squared_error"
        ] = "mean_field",
        optimizer: Literal["lbfgs", "gradient_ascent"] | None = "lbfgs",
        solver: Literal["cg", "jacobi"] = "cg",
        variance: Literal["calibrated", "marginal", "mean_field"] = "calibrated",
        backend: Literal["lattice", "grid", "exact"] = "lattice",
        cv: Any = 5,
        alpha_init: ArrayLike | None = None,
        beta_init: ArrayLike | None = None,
        tol: float = 1e-5,
        max_iter: int = 200,
        solver_tol: float = 1e-4,
        solver_max_iter: int = 1000,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.kernels = kernels
        self.group_column = group_column
        self.coordinates = coordinates
        self.transformer = transformer
        self.neighbors = neighbors
        self.objective = objective
        self.optimizer = optimizer
        self.solver = solver
        self.variance = variance
        self.backend = backend
        self.cv = cv
        self.alpha_init = alpha_init
        self.beta_init = beta_init
        self.tol = tol
        self.max_iter = max_iter
        self.solver_tol = solver_tol
        self.solver_max_iter = solver_max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        *,
        groups: ArrayLike | None = None,
        y_std: ArrayLike | None = None,
    ) -> Self:
        """Fit the base models, choose the kernels, learn the weights and calibrate.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The table. It may have gaps, text and dates.
        y : array-like of shape (n_rows,)
            The labels, without gaps.
        groups : array-like of shape (n_rows,), optional
            Rows that the folds keep together, such as the readings of a station. The model is
            then chosen and calibrated for new groups. Unlike `group_column`, it cuts no edge.
        y_std : array-like of shape (n_rows,), optional
            Each label's measurement error, as a standard deviation in the units of y. Such labels
            count for less, and predicted deviations describe a label without that error.

        Returns
        -------
        self
            The fitted model.
        """
        with self._fitting(X, y) as table:
            check_values(self)
            check_lists(self, table)
            labels = read_target(y, table, "y")
            extent_of(labels, "y", "drop those rows")
            self.estimators_, fitted, learned, smoothed = train(
                self, table, labels, groups, read_errors(y_std, table)
            )

        scale = fitted.label_scale.scale
        self.kernels_ = [(name, clone(kernel)) for name, kernel in fitted.kernels.named]
        weights = learned.weights / scale**2
        self.alpha_, self.beta_ = np.split(weights, [len(self.estimators_)])
        names = [name for name, _ in [*self.estimators_, *self.kernels_]]
        self.shares_ = dict(zip(names, learned.shares.tolist(), strict=True))
        self.n_iter_ = max(len(learned.history) - 1, int(self.optimizer is not None))
        if self.objective == "squared_error":
            self.objective_history_ = learned.history * scale**2
        else:
            self.objective_history_ = learned.history - len(labels) * np.log(scale)
        if smoothed is not None:
            self.smoothed_, self.smoothed_std_ = smoothed
        elif y_std is not None:
            # Every label is exact.
            self.smoothed_, self.smoothed_std_ = labels.copy(), np.zeros(len(labels))
        self._fitted = fitted
        return self

    @overload
    def predict(
        self, X: Any, return_std: Literal[False] = False, y_known: ArrayLike | None = None
    ) -> Floats: ...

    @overload
    def predict(
        self, X: Any, return_std: Literal[True], y_known: ArrayLike | None = None
    ) -> tuple[Floats, Floats]: ...

    def predict(
        self, X: Any, return_std: bool = False, y_known: ArrayLike | None = None
    ) -> Floats | tuple[Floats, Floats]:
        """Predict the rows of X together.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        return_std : bool, default=False
            Whether to return standard deviations too, as `variance` defines them.
        y_known : array-like of shape (n_rows,), optional
            The values that are known, and NaN elsewhere. Known rows act as labels, and come back
            as given, with a standard deviation of 0.

        Returns
        -------
        mean : ndarray of shape (n_rows,)
            The expected value of y.
        std : ndarray of shape (n_rows,)
            Only if `return_std` is true.
        """
        predictor, (table, known) = self._predictor(), self._read(X, y_known)
        return predictor.moments(table, known) if return_std else predictor.mean(table, known)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike, y_known: ArrayLike | None = None
    ) -> Floats:
        """Predict quantiles, which follow the skew and the tails of the held-out errors.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        quantiles : float or array-like of shape (n_quantiles,)
            Probabilities strictly between 0 and 1, such as ``[0.05, 0.5, 0.95]``.
        y_known : array-like of shape (n_rows,), optional
            The values that are known, and NaN elsewhere.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles)
            In the units of y. They never cross.
        """
        scores = normal_scores(quantiles)
        predictor, (table, known) = self._predictor(), self._read(X, y_known)
        return predictor.quantiles(table, known, scores)

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Seed = 0,
        y_known: ArrayLike | None = None,
    ) -> Floats:
        """Draw all rows jointly, so that neighbours err together.

        Each row's draws follow the distribution whose quantiles `predict_quantiles` gives.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        n_samples : int, default=1
            The number of draws.
        random_state : int, RandomState or None, default=0
            Seeds the draws.
        y_known : array-like of shape (n_rows,), optional
            The values that are known, and NaN elsewhere.

        Returns
        -------
        ndarray of shape (n_rows, n_samples)
            One draw a column.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        predictor, (table, known) = self._predictor(), self._read(X, y_known)
        return predictor.draws(table, known, int(n_samples), seed_of(random_state))

    def summary(self) -> str:
        """Describe each base model and kernel, with its weight and its share of the prediction.

        Returns
        -------
        str
            A table, which shows as one at a prompt and in a notebook.
        """
        check_is_fitted(self)
        weights, shares = np.append(self.alpha_, self.beta_), np.array([*self.shares_.values()])
        parts = [*self.estimators_, *self._fitted.kernels.named]
        return summarize(
            parts, weights, shares, self._fitted.label_scale.blend_weights, self._fitted.schema
        )

    def _predictor(self) -> Predictor:
        check_is_fitted(self)
        check_values(self)
        return Predictor.of(self, self.estimators_, self.alpha_, self.beta_, self._fitted)

    def _read(self, X: Any, y_known: Any) -> tuple[Table, Floats | None]:
        table = self._new_table(X)
        known = None if y_known is None else read_target(y_known, table, "y_known")
        return table, None if known is None or np.isnan(known).all() else known
