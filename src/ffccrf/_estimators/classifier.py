"""FFCCRFClassifier: the scikit-learn contract around the field of classes."""

from collections.abc import Hashable, Sequence
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.metrics import accuracy_score
from sklearn.utils import check_scalar
from sklearn.utils.validation import check_is_fitted

from ffccrf._estimators.base import FieldEstimator
from ffccrf._estimators.classification.prediction import ClassPredictor
from ffccrf._estimators.classification.settings import RESERVED_NAMES, check_lists, check_values
from ffccrf._estimators.classification.training import train
from ffccrf._estimators.parameters import seed_of
from ffccrf._estimators.summary import Summary, summarize
from ffccrf._support.types import Column, Floats, Indices, Seed
from ffccrf._table.labels import read_classes, read_known_classes, read_true_labels
from ffccrf._table.table import Table


class FFCCRFClassifier(ClassifierMixin, FieldEstimator):
    """Classification in which similar rows inform each other, in time linear in the rows.

    A Gibbs field over the classes weighs each row's base probabilities, by α, against the classes
    of similar rows, by β. Predictions are its mean field, calibrated on held-out rows.

    Parameters
    ----------
    estimators : list of (str, classifier or ProbabilityColumns), optional
        The base models. Classifiers need ``predict_proba`` and see all of X but the group column;
        they are fitted out of fold to learn the weights, and then on all labelled rows. By
        default, a logistic regression and trees, which take any table.
    kernels : "auto" or list of (str, GaussianKernel or GraphKernel), default="auto"
        What makes rows similar. ``"auto"`` searches the columns, and may find no kernel. Beside
        the columns of X, a kernel may name ``"pc1"`` to ``"pc3"``, the whitened principal
        components of its numbers.
    group_column : str or int, optional
        Rows that differ in this column are in separate graphs, such as images.
    coordinates : sequence of str or int, optional
        The columns of position and time. By default they are a GeoDataFrame's geometry. Without
        either, ``kernels="auto"`` searches for a position to put kernels on, but the default base
        models and the principal components treat its columns like any others.
    neighbors : {"all", "train", "batch"}, default="all"
        What a predicted row is linked to: the training rows at their labels (``"train"``), the
        other rows of the same call (``"batch"``), or both.
    objective : {"auto", "pseudo_likelihood", "likelihood", "predictive"}, default="auto"
        What the weights maximise: each label's probability given all the others; that of all
        labels together, which is EM if there are `unlabeled` rows; or that of held-out labels as
        they will be predicted. ``"auto"`` is the first if new rows will lie amid labels, and the
        last under ``"batch"``, with unlabelled rows, or if the folds keep rows together.
    compatibility : {"potts", "learned"}, default="potts"
        Whether a class supports only itself in similar rows, or each kernel learns a symmetric
        table of which classes go together, shrunk towards Potts.
    unlabeled : object, optional
        The value in y and `y_known` that marks a row without a label, such as -1, 255 or NaN. A
        number and the text that spells it are the same mark.
    n_steps : int, default=5
        The mean-field steps. Predictions take as many as were used in `fit`.
    optimizer : {"auto", None}, default="auto"
        Quasi-Newton steps, or stochastic ones for the likelihood. None keeps the initial weights.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        Kernel sums on a permutohedral lattice, on a regular grid up to three dimensions, or
        directly in O(N²) time.
    cv : int, splitter or iterable of splits, default=5
        The folds for base models and calibration. An integer means shuffled, stratified folds,
        by group if there are that many groups. A splitter receives the group labels.
    alpha_init, beta_init : float or sequence of float, optional
        Initial weights: one for all, or one for each estimator or kernel.
    tol : float, default=1e-4
        Learning stops when the gradient in each weight, divided by the rows, is below this.
    max_iter : int, default=200
        The most optimiser steps. The likelihood takes them all, and averages the later half.
    n_jobs : int, optional
        joblib workers, over folds and groups. Threads follow ``OMP_NUM_THREADS``.
    random_state : int or RandomState, optional
        Seeds the folds, the default base models and the likelihood's chains.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, without `unlabeled`.
    estimators_ : list of (str, object)
        The fitted base models.
    kernels_ : list of (str, GaussianKernel or GraphKernel)
        The kernels, with columns and bandwidths filled in. They can be passed as `kernels`.
    alpha_, beta_ : ndarray
        The weights of `estimators_` and `kernels_`.
    batch_beta_ : ndarray
        The kernels' weights between rows that are predicted together. They are `beta_` under
        ``"batch"``, 0 under ``"train"``, and under ``"all"`` what held-out rows bore out.
    compatibility_ : ndarray of shape (n_kernels, n_classes, n_classes)
        The table that each of `beta_` multiplies. Under ``"potts"`` it is the identity.
    temperature_ : float
        What the mean field's logits are divided by. It changes no predicted class.
    shares_ : dict of str to float
        By name, each base model's and kernel's part in the logits of held-out rows. They sum to 1.
    objective_ : str
        The objective that was used.
    objective_value_ : float
        Its value for each label, in nats. The likelihood's is a Monte Carlo estimate.
    n_iter_ : int
        The optimiser's steps; at least 1, unless `optimizer` is None.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        The names of the columns of X, if it had any.

    Notes
    -----
    Rows given to `predict` are always new nodes. Unless ``neighbors="batch"``, predicting the
    training rows lets each see its own label, so that score is optimistic.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf import FFCCRFClassifier, GaussianKernel, ProbabilityColumns
    >>> rng = np.random.default_rng(0)
    >>> km = rng.uniform(0, 20, 500)
    >>> y = np.where(np.sin(km) > 0, "forest", "crop")
    >>> p = 1 / (1 + np.exp(-np.sin(km) - rng.normal(size=500)))
    >>> X = np.column_stack([km, 1 - p, p])
    >>> sensor, near = ProbabilityColumns([1, 2]), GaussianKernel([0])
    >>> model = FFCCRFClassifier([("sensor", sensor)], [("near", near)], random_state=0)
    >>> model.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    True
    """

    _reserved_names = RESERVED_NAMES
    _fitted_attributes = (
        *("classes_", "estimators_", "kernels_", "alpha_", "beta_", "batch_beta_"),
        *("compatibility_", "temperature_", "shares_", "objective_", "objective_value_", "n_iter_"),
    )
    # Without this, a pipeline with metadata routing refuses to pass them on.
    __metadata_request__fit = {"groups": True}  # noqa: RUF012
    __metadata_request__predict = {"y_known": True}  # noqa: RUF012
    __metadata_request__predict_proba = {"y_known": True}  # noqa: RUF012

    def __init__(
        self,
        estimators: Sequence[tuple[str, Any]] | None = None,
        kernels: Literal["auto"] | Sequence[tuple[str, Any]] = "auto",
        *,
        group_column: Column | None = None,
        coordinates: Sequence[Column] | None = None,
        neighbors: Literal["all", "train", "batch"] = "all",
        objective: Literal["auto", "pseudo_likelihood", "likelihood", "predictive"] = "auto",
        compatibility: Literal["potts", "learned"] = "potts",
        unlabeled: Hashable = None,
        n_steps: int = 5,
        optimizer: Literal["auto"] | None = "auto",
        backend: Literal["lattice", "grid", "exact"] = "lattice",
        cv: Any = 5,
        alpha_init: ArrayLike | None = None,
        beta_init: ArrayLike | None = None,
        tol: float = 1e-4,
        max_iter: int = 200,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.kernels = kernels
        self.group_column = group_column
        self.coordinates = coordinates
        self.neighbors = neighbors
        self.objective = objective
        self.compatibility = compatibility
        self.unlabeled = unlabeled
        self.n_steps = n_steps
        self.optimizer = optimizer
        self.backend = backend
        self.cv = cv
        self.alpha_init = alpha_init
        self.beta_init = beta_init
        self.tol = tol
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: ArrayLike, *, groups: ArrayLike | None = None) -> Self:
        """Fit the base models, choose the kernels, learn the weights and calibrate.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            The table. It may have gaps, text and dates.
        y : array-like of shape (n_rows,)
            The labels, of any one type, or `unlabeled`.
        groups : array-like of shape (n_rows,), optional
            Rows that the folds keep together, such as the pixels of a parcel. The model is then
            chosen and calibrated for new groups. Unlike `group_column`, it cuts no edge.

        Returns
        -------
        self
            The fitted model.
        """
        with self._fitting(X, y) as table:
            check_values(self)
            classes, labels = read_classes(y, table, self.unlabeled)
            check_lists(self, table, classes)
            self.estimators_, fitted, self.objective_, learned = train(
                self, table, classes, labels, groups
            )

        inference = fitted.inference
        self.classes_ = classes.copy()
        self.kernels_ = [(name, clone(kernel)) for name, kernel in fitted.kernels.named]
        self.alpha_ = inference.weights.alpha.copy()
        strengths, tables = inference.weights.strengths_and_tables(len(classes))
        reported = int(self.neighbors == "batch")
        self.beta_ = np.split(strengths, 2)[reported].copy()
        self.compatibility_ = np.split(tables, 2)[reported]
        self.batch_beta_ = np.split(strengths, 2)[1]
        self.temperature_ = inference.temperature
        names = [name for name, _ in [*self.estimators_, *self.kernels_]]
        self.shares_ = dict(zip(names, learned.shares.tolist(), strict=True))
        self.objective_value_ = learned.optimum.value
        self.n_iter_ = max(learned.optimum.n_iter, int(self.optimizer is not None))
        self._fitted = fitted
        return self

    def predict(self, X: Any, y_known: ArrayLike | None = None) -> NDArray[Any]:
        """Predict the rows of X together, each as its most probable class.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        y_known : array-like of shape (n_rows,), optional
            The labels that are known, and `unlabeled`, NaN or None elsewhere. Known rows act as
            labels, and come back as given.

        Returns
        -------
        ndarray of shape (n_rows,)
            One of `classes_` for each row.
        """
        places = self.predict_proba(X, y_known).argmax(axis=1)
        return self.classes_[places]

    def predict_proba(self, X: Any, y_known: ArrayLike | None = None) -> Floats:
        """Predict the rows of X together, with calibrated probabilities.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        y_known : array-like of shape (n_rows,), optional
            The labels that are known, as in `predict`. They get a probability of 1.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            A column for each of `classes_`.
        """
        predictor, table = self._predictor(), self._new_table(X)
        return predictor.probabilities(table, self._known(y_known, table))

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Predict all rows of X together, and return the accuracy on those that have a label.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        y : array-like of shape (n_rows,)
            The true labels. Rows that hold `unlabeled` or a gap are left out.
        sample_weight : array-like of shape (n_rows,), optional
            How much each row counts.

        Returns
        -------
        float
            The share of the labelled rows that are predicted right.
        """
        predicted = self.predict(X)
        rows, labels = read_true_labels(y, Table(X), self.classes_, self.unlabeled)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        places = np.searchsorted(self.classes_, predicted[rows])
        return float(accuracy_score(labels, places, sample_weight=weights))

    def sample_y(
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Seed = 0,
        y_known: ArrayLike | None = None,
    ) -> NDArray[Any]:
        """Draw the labels of all rows jointly, by Gibbs sampling.

        Under ``"batch"``, after either likelihood, these are draws of the learned field.
        Otherwise rows are coupled as the field says, and take each class as often as
        `predict_proba` says. Under ``"train"`` they are independent.

        Parameters
        ----------
        X : array-like or data frame of shape (n_rows, n_columns)
            New rows, with the columns seen in `fit`.
        n_samples : int, default=1
            The number of draws. They come from one chain, so successive ones are correlated.
        random_state : int, RandomState or None, default=0
            Seeds the draws.
        y_known : array-like of shape (n_rows,), optional
            The labels that are known, as in `predict`.

        Returns
        -------
        ndarray of shape (n_rows, n_samples)
            One draw a column.
        """
        check_scalar(n_samples, "n_samples", Integral, min_val=1)
        predictor, table = self._predictor(), self._new_table(X)
        known = self._known(y_known, table)
        return self.classes_[predictor.draws(table, known, int(n_samples), seed_of(random_state))]

    def summary(self) -> str:
        """Describe each base model and kernel, with its weight and its share of the prediction.

        Returns
        -------
        str
            A table, which shows as one at a prompt and in a notebook.
        """
        check_is_fitted(self)
        fitted, weights = self._fitted, np.append(self.alpha_, self.beta_)
        parts, shares = [*self.estimators_, *fitted.kernels.named], [*self.shares_.values()]
        lines = [summarize(parts, weights, np.array(shares), fitted.blend.weights, fitted.schema)]
        if self.neighbors == "all" and self.kernels_:
            pairs = zip(self.kernels_, self.batch_beta_, strict=True)
            among = ", ".join(f"{name} {weight:.3g}" for (name, _), weight in pairs if weight)
            lines.append(Summary(f"Weights between new rows: {among or 'none'}."))
        ending = f"{len(self.classes_)} classes; objective {self.objective_!r}; temperature"
        return Summary("\n".join([*lines, f"{ending} {self.temperature_:.2f}."]))

    def _predictor(self) -> ClassPredictor:
        check_is_fitted(self)
        check_values(self)
        return ClassPredictor(self, self.estimators_, self._fitted)

    def _known(self, y_known: Any, table: Table) -> Indices | None:
        if y_known is None:
            return None
        return read_known_classes(y_known, table, self._fitted.classes, self.unlabeled)
