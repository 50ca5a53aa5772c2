"""Choosing bandwidths, and whole kernels, on the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ffccrf._search.scorer import SCORED_ROWS, Candidate, MakeScorer, Model, Scorer, Space
from ffccrf._search.screening import Columns, Screen
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import sample_rows
from ffccrf._support.types import Floats

_MIN_ROWS = 20
_ROUNDS, _SETS_TRIED, _SETS_REMEMBERED, _EXTENSIONS_TRIED = 3, 3, 60, 3
_MAX_KERNELS = 12
# Gains in pseudo-likelihood, in nats: for a kernel to stay, or a column to get its own bandwidth.
_LEAST_GAIN = 4.0
# A round must also cut the squared error by this many standard errors, and by this share.
_LEAST_T, _LEAST_SHARE = 2.5, 0.003
_MAX_MOVES = 10


def learn_bandwidths(
    space: Space, make_scorer: MakeScorer, kernels: list[Candidate], seed: int, runner: Runner
) -> list[Candidate]:
    """Fill in the bandwidths of the kernels that have none, each in the presence of the others."""
    scorer = _sample_scorer(space, make_scorer, seed)
    whole = scorer if len(scorer.targets) == len(space.rows) else make_scorer(space, slice(None))
    kernels = list(kernels)
    open_ = [index for index, kernel in enumerate(kernels) if not kernel.bandwidths]
    for index in runner.progress(open_, "bandwidths", len(open_)):
        others = [kernel for kernel in kernels if kernel.bandwidths]
        start = scorer.space.typical(kernels[index].axes, 20).bandwidths
        kernel = replace(kernels[index], bandwidths=start)
        score = _score_beside(scorer, scorer.with_kernels(scorer.base, others))
        kernel = _per_axis(_rescaled(kernel, score, 2.0, patience=2), score, scorer)
        if whole is not scorer:
            # More rows afford a narrower kernel.
            score = _score_beside(whole, whole.with_kernels(whole.base, others))
            kernel = _rescaled(kernel, score, 2.0)
        kernels[index] = _rescaled(kernel, score, np.sqrt(2))
    return kernels


def find_kernels(
    space: Space, make_scorer: MakeScorer, seed: int, runner: Runner, known: Sequence[Columns] = ()
) -> list[Candidate]:
    """Return the kernels that earn their place. The last axes are the base predictions.

    The `known` sets of axes, such as a position, are tried whatever the screen makes of them.
    """
    if len(space.rows) < _MIN_ROWS:
        return []
    scorer = _sample_scorer(space, make_scorer, seed)
    model = _Search(scorer).run(known, runner)
    if len(scorer.targets) < len(space.rows) and model.kernels:
        # More rows afford narrower kernels.
        share = len(scorer.targets) / len(space.rows)
        narrower = [kernel.widened(share ** (1 / len(kernel.axes))) for kernel in model.kernels]
        scorer = make_scorer(space, slice(None))
        model = scorer.with_kernels(scorer.base, [*model.kernels, *narrower])
        model = scorer.pruned(model, _LEAST_GAIN, _MAX_KERNELS)
    return sorted(model.kernels, key=lambda k: (len(k.axes), k.axes, k.bandwidths, k.on_residuals))


class _Search:
    """Each round takes the most promising columns, and offers a family of kernels on them."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        # From here on, a column is a place in this list of the axes that vary.
        self._axes = np.flatnonzero(scorer.space.spreads).tolist()
        columns = [scorer.space.axes[axis][0] for axis in self._axes]
        self._screen = Screen(columns, scorer.targets, scorer.space.rows.groups)
        n_bases = len(scorer.plain_weights)
        best_bases = len(scorer.space.axes) - n_bases + np.argsort(-scorer.base.weights)[:3]
        self._predictions = [self._axes.index(axis) for axis in best_bases if axis in self._axes]

    def run(self, known: Sequence[Columns], runner: Runner) -> Model:
        scorer = self._scorer
        model = scorer.base
        errors = scorer.errors(model)
        sets = self._screen.singles_and_pairs(errors)
        untried = [tuple(self._axes.index(a) for a in axes if a in self._axes) for axes in known]
        untried = [columns for columns in untried if columns]
        for _ in runner.progress(range(_ROUNDS), "kernel search", None):
            sets = self._screen.ranked(sets, errors)[:_SETS_REMEMBERED]
            if not sets:
                break
            columns, grown = self._grow(model, [*untried, *sets[:_SETS_TRIED]])
            new_errors = scorer.errors(grown)
            saved = _squares(errors) - _squares(new_errors)
            noise = saved.std() * np.sqrt(len(saved))
            if saved.sum() <= max(_LEAST_T * noise, _LEAST_SHARE * np.vdot(errors, errors), 1e-12):
                break
            model, errors = grown, new_errors
            sets, untried = ([s for s in listed if s != columns] for listed in (sets, untried))
        return model

    def _grow(self, model: Model, sets: list[Columns]) -> tuple[Columns, Model]:
        scorer = self._scorer
        score = _score_beside(scorer, model, both_ways=True)
        tried = {
            columns: _rescaled(
                scorer.space.typical(tuple(self._axes[j] for j in columns), 20), score, 2
            )
            for columns in sets
        }
        columns = max(tried, key=lambda columns: score(tried[columns]))
        if score(tried[columns]) < model.value + _LEAST_GAIN:
            return columns, model
        kernel = _per_axis(tried[columns], score, scorer)
        scales = [kernel.widened(factor) for factor in (1 / 3, 1, 3, 9)]
        joined = [
            self._joined(scale, column, 0.5)
            for column in self._predictions
            if column not in columns
            for scale in scales[:3]
        ]
        model = self._offer(model, scales + joined)
        # A third coordinate, such as time beside a place.
        wider = [
            (*columns, j) for j in range(len(self._axes)) if j not in (*columns, *self._predictions)
        ]
        wider = self._screen.ranked(wider[: _SETS_REMEMBERED * 10], scorer.errors(model))
        score = _score_beside(scorer, model, both_ways=True)
        last_axis = np.append(np.ones(len(columns)), 2.0)
        extended = [
            _descend(self._joined(kernel.widened(2), column, 0.5), score, last_axis)
            for *_, column in wider[:_EXTENSIONS_TRIED]
        ]
        extended = [k for k in extended if score(k) > model.value + 2 * _LEAST_GAIN]
        return columns, self._offer(model, [_rescaled(k, score, 2) for k in extended])

    def _joined(self, kernel: Candidate, column: int, spreads: float) -> Candidate:
        axis = self._axes[column]
        width = spreads * float(self._scorer.space.spreads[axis])
        return Candidate((*kernel.axes, axis), (*kernel.bandwidths, width))

    def _offer(self, model: Model, kernels: list[Candidate]) -> Model:
        offered = [variant for kernel in kernels for variant in kernel.both_ways()]
        grown = self._scorer.with_kernels(model, offered)
        return self._scorer.pruned(grown, _LEAST_GAIN, _MAX_KERNELS)


Score = Callable[[Candidate], float]


def _score_beside(scorer: Scorer, model: Model, both_ways: bool = False) -> Score:
    values: dict[Candidate, float] = {}

    def score(kernel: Candidate) -> float:
        if kernel not in values:
            extra = kernel.both_ways() if both_ways else [kernel]
            values[kernel] = scorer.with_kernels(model, extra).value
        return values[kernel]

    return score


def _rescaled(kernel: Candidate, score: Score, factor: float, patience: int = 1) -> Candidate:
    return _descend(kernel, score, np.full(len(kernel.axes), factor), patience=patience)


def _per_axis(kernel: Candidate, score: Score, scorer: Scorer) -> Candidate:
    """Give an axis a bandwidth of its own where that pays."""
    varying = scorer.space.spreads[list(kernel.axes)] > 0
    if varying.sum() < 2:
        return kernel
    for _ in range(2):
        before = kernel
        for factors in (1 + np.eye(len(varying)))[varying]:
            kernel = _descend(kernel, score, factors, least_gain=_LEAST_GAIN / 2)
        if kernel == before:
            break
    return kernel


def _descend(
    kernel: Candidate, score: Score, factors: np.ndarray, least_gain: float = 0.1, patience: int = 1
) -> Candidate:
    """Divide or multiply the bandwidths by `factors`, until `patience` steps gain nothing."""
    for step in (1 / factors, factors):
        best, trial, misses = kernel, kernel, 0
        for _ in range(_MAX_MOVES):
            trial = trial.widened(step)
            if score(trial) > score(best) + least_gain:
                best, misses = trial, 0
            elif (misses := misses + 1) == patience:
                break
        if best is not kernel:
            return best
    return kernel


def _sample_scorer(space: Space, make_scorer: MakeScorer, seed: int) -> Scorer:
    rows = sample_rows(len(space.rows), SCORED_ROWS, seed, space.rows.groups)
    return make_scorer(space.take(rows), rows)


def _squares(errors: Floats) -> Floats:
    return np.square(errors).reshape(len(errors), -1).sum(axis=1)
