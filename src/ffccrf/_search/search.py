"""Choosing bandwidths, and whole kernels, on the training rows."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ffccrf._position.screening import Columns, Screen
from ffccrf._search.scorer import SCORED_ROWS, Candidate, MakeScorer, Model, Scorer, Space
from ffccrf._support.parallel import Runner
from ffccrf._support.sampling import sample_rows
from ffccrf._support.significance import is_significant
from ffccrf._support.types import Floats

# Fewer rows cannot show a significant gain.
_MIN_ROWS = 20
# These bound the time. Each round adds one set of columns: a place, a time and one more are plenty.
_ROUNDS, _MAX_KERNELS = 3, 12
# Sets that get a kernel, and that are screened again in later rounds; likewise for third columns.
_SETS_TRIED, _SETS_REMEMBERED, _EXTENSIONS_TRIED, _EXTENSIONS_SCREENED = 3, 60, 3, 600
# A bandwidth starts where a row has this many neighbours, and moves by at most so many steps.
_NEIGHBOURS, _MAX_MOVES = 20, 10
# One Gaussian has one range. A sum of several, each three times as wide, stands for any decay.
_SCALES = (1 / 3, 1, 3, 9)
# A joined column's bandwidth, in its standard deviations: about a third of the neighbours stay.
_JOINED_SPREADS = 0.5
# Gains in pseudo-likelihood, in nats: for a kernel to stay, or a column to get its own bandwidth.
_LEAST_GAIN = 4.0
# A round must also cut the squared error by this many standard errors, and by this share. Its first
# kernel must show half as many standard errors, or the round is not worth its time.
_LEAST_T, _LEAST_SHARE = 2.5, 0.005
# The best of many sets looks good by chance, so they share this risk of a false find (Bonferroni).
_FALSE_FIND_RISK = 0.05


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
        start = scorer.space.typical(kernels[index].axes, _NEIGHBOURS).bandwidths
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
        held_out = scorer.space.held_out
        self._sets = None if held_out is None else held_out.sets[scorer.scored]
        apart = None if held_out is None else held_out.fold_of
        self._screen = Screen(columns, scorer.targets, scorer.space.rows.groups, apart)
        n_bases = len(scorer.plain_weights)
        best_bases = len(scorer.space.axes) - n_bases + np.argsort(-scorer.base.weights)[:3]
        self._predictions = [self._axes.index(axis) for axis in best_bases if axis in self._axes]

    def run(self, known: Sequence[Columns], runner: Runner) -> Model:
        scorer, screen = self._scorer, self._screen
        model = scorer.base
        errors = scorer.errors(model)
        sets = screen.ranked(screen.singles_and_pairs(errors), errors)
        # The screen is noisy, so a known position is tried in any case.
        favoured = [tuple(self._axes.index(a) for a in axes if a in self._axes) for axes in known]
        favoured = [columns for columns in favoured if columns]
        screened_t = max(-ndtri(_FALSE_FIND_RISK / max(len(sets), 1)), _LEAST_T)
        sets = sets[:_SETS_REMEMBERED]
        for round_ in runner.progress(range(_ROUNDS), "kernel search", None):
            offered = list(dict.fromkeys([*favoured, *sets[:_SETS_TRIED]]))
            # Three axes would beat the best pair only because that has yet to get its third.
            waiting = [columns for columns in offered if len(columns) > 2 and round_ == 0]
            start = self._most_promising(model, errors, [s for s in offered if s not in waiting])
            if (start := start or self._most_promising(model, errors, waiting)) is None:
                break
            columns, kernel = start
            grown = self._grow(model, columns, kernel)
            new_errors = scorer.errors(grown)
            least_t = _LEAST_T if columns in favoured else screened_t
            sets, favoured = ([s for s in listed if s != columns] for listed in (sets, favoured))
            if self._saving(errors, new_errors, least_t) > _LEAST_SHARE:
                model, errors = grown, new_errors
                sets = screen.ranked(sets, errors)
        return model

    def _saving(self, errors: Floats, new_errors: Floats, least_t: float) -> float:
        """Return the share of the squared error that is saved, or 0 if it may be chance."""
        saved = _squares(errors) - _squares(new_errors)
        is_real = is_significant(saved, least_t, self._sets)
        return float(saved.sum() / np.vdot(errors, errors)) if is_real else 0.0

    def _most_promising(
        self, model: Model, errors: Floats, sets: list[Columns]
    ) -> tuple[Columns, Candidate] | None:
        """Return the columns whose best kernel saves most, alone or joined with a prediction.

        The score would not do: it also rewards a kernel that only tells which rows are noisy.
        """
        scorer, best, most = self._scorer, None, 0.0
        score = _score_beside(scorer, model, both_ways=True)
        for columns in sets:
            typical = scorer.space.typical(tuple(self._axes[j] for j in columns), _NEIGHBOURS)
            kernel = _rescaled(typical, score, 2)
            joined = [self._joined(kernel, j) for j in self._predictions[:1] if j not in columns]
            tried = scorer.with_kernels(model, _both_ways([kernel, *joined]))
            saving = self._saving(errors, scorer.errors(tried), _LEAST_T / 2)
            if tried.value >= model.value + _LEAST_GAIN and saving > most:
                best, most = (columns, kernel), saving
        return best

    def _grow(self, model: Model, columns: Columns, kernel: Candidate) -> Model:
        scorer = self._scorer
        kernel = _per_axis(kernel, _score_beside(scorer, model, both_ways=True), scorer)
        scales = [kernel.widened(factor) for factor in _SCALES]
        joined = [
            self._joined(scale, column)
            for column in self._predictions
            if column not in columns
            for scale in scales[:3]
        ]
        model = self._offer(model, scales + joined)
        # A third coordinate, such as time beside a place.
        wider = [
            (*columns, j) for j in range(len(self._axes)) if j not in (*columns, *self._predictions)
        ]
        wider = self._screen.ranked(wider[:_EXTENSIONS_SCREENED], scorer.errors(model))
        score = _score_beside(scorer, model, both_ways=True)
        last_axis = np.append(np.ones(len(columns)), 2.0)
        extended = [
            _descend(self._joined(kernel.widened(2), column), score, last_axis)
            for *_, column in wider[:_EXTENSIONS_TRIED]
        ]
        extended = [k for k in extended if score(k) > model.value + 2 * _LEAST_GAIN]
        return self._offer(model, [_rescaled(k, score, 2) for k in extended])

    def _joined(self, kernel: Candidate, column: int) -> Candidate:
        axis = self._axes[column]
        width = _JOINED_SPREADS * float(self._scorer.space.spreads[axis])
        return Candidate((*kernel.axes, axis), (*kernel.bandwidths, width))

    def _offer(self, model: Model, kernels: list[Candidate]) -> Model:
        grown = self._scorer.with_kernels(model, _both_ways(kernels))
        return self._scorer.pruned(grown, _LEAST_GAIN, _MAX_KERNELS)


Score = Callable[[Candidate], float]


def _both_ways(kernels: list[Candidate]) -> list[Candidate]:
    return [variant for kernel in kernels for variant in kernel.both_ways()]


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
