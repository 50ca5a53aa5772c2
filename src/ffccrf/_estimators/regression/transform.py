"""The scale on which y is modelled: ``transformer``, forwards and backwards."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats

# Each name's function and inverse, and the values that it takes.
_NAMED: dict[str, tuple[Any, Any, str]] = {
    "log": (np.log, np.exp, "above 0"),
    "log1p": (np.log1p, np.expm1, "above −1"),
    "sqrt": (np.sqrt, np.square, "from 0 up"),
}
# Beyond this the square of an exponential overflows.
_GREATEST_LOG = 300.0
# A transformer's inverse is trusted up to so many ranges of the labels beyond them.
_TRUSTED_RANGES = 100.0
# A transformer is steep where its slope is so many times that across the labels.
_STEEP = 10.0


@dataclass(frozen=True)
class LabelTransform(Stored):
    """An increasing map: a name, or a fitted transformer times `sign`."""

    transformer: Any
    # The labels' range, and that of the modelled values in which the inverse holds.
    labels: tuple[float, float]
    limits: tuple[float, float]
    sign: float = 1.0
    # Modelled values, above those that they are mapped to on the way back: see `back_transform`.
    knots: Floats | None = None
    # Before format 3, a base prediction below all labels was raised to the least of them.
    clips_predictions: bool = True

    @classmethod
    def fit(cls, transformer: Any, y: Floats) -> "LabelTransform":
        labels = float(y.min()), float(y.max())
        if isinstance(transformer, str):
            lowest = -np.inf if transformer == "log" or labels[0] < 0 else 0.0
            limits = lowest, 1e50 if transformer == "sqrt" else _GREATEST_LOG
            return cls(transformer, labels, limits, clips_predictions=False)
        fitted = cls(clone(transformer).fit(y[:, None].copy()), labels, (-np.inf, np.inf))
        distinct = np.unique(y)
        modelled = fitted.checked(distinct, "y")
        sign = -1.0 if modelled[-1] < modelled[0] else 1.0
        modelled, fitted = sign * modelled, replace(fitted, sign=sign)
        if (
            not np.allclose(fitted.inverse(modelled), distinct, atol=0.01 * np.ptp(y))
            or (np.diff(modelled) < -1e-9 * np.ptp(modelled)).any()
        ):
            raise ValueError(
                f"transformer={transformer!r} is not monotone on y, or its inverse_transform does "
                "not undo it. Pass one that is, or 'log', 'log1p' or 'sqrt'."
            )
        span = float(np.ptp(modelled)) or 1.0
        limits = fitted._reach(modelled[0], -span), fitted._reach(modelled[-1], span)
        return replace(fitted, limits=limits, clips_predictions=False)

    def checked(self, values: Floats, name: str) -> Floats:
        """Transform labels, which may have gaps, and refuse those that have no image."""
        modelled = self._forward(values)
        if (bad := ~np.isfinite(modelled) & ~np.isnan(values)).any():
            is_named = isinstance(self.transformer, str)
            takes = (
                f"takes only values {_NAMED[self.transformer][2]}" if is_named else "cannot take"
            )
            raise ValueError(
                f"{name} holds {values[bad][0]:g}, but transformer={self.transformer!r} {takes}"
                f"{'' if is_named else ' it'}. Use 'log1p' or 'sqrt' for zeros, and "
                "scikit-learn's PowerTransformer for negative values."
            )
        return modelled

    def of_predictions(self, values: Floats) -> Floats:
        """Transform guesses at y. One that has no image counts as the nearest label."""
        if self.clips_predictions:
            return self._forward(np.maximum(values, self.labels[0]))
        low, high = self.inverse(np.array(self.limits))
        if self._is_steep_below_zero(low):
            values = np.maximum(values, 0.0)
        has_image = (values > low) & (values < high)
        if self.transformer in ("sqrt", "log1p"):
            has_image |= values == 0
        return self._forward(np.where(has_image, values, np.clip(values, *self.labels)))

    def of_forecasts(self, modelled: Floats) -> Floats:
        """Return the values of y that stand for some of a forecast's modelled ones."""
        if self.knots is None:
            return self.inverse(modelled)
        (sources, targets), half = self.knots, self.knots.shape[1] // 2
        mapped = np.interp(modelled, sources, targets)
        # Beyond the labels, the map goes on as it does over the outer part of the knots.
        for end, inner, side in ((0, half // 2, np.minimum), (-1, -1 - half // 2, np.maximum)):
            slope = (targets[end] - targets[inner]) / (sources[end] - sources[inner] or np.inf)
            mapped += slope * side(modelled - sources[end], 0.0)
        values = self.inverse(mapped)
        # An interval that starts a rounding error above the least label would miss every zero.
        for label in self.labels:
            values[np.abs(values - label) <= (1e-8 * abs(label) or 1e-12 * np.ptp(self.labels))] = (
                label
            )
        return values

    def of_errors(self, y: Floats, y_std: Floats) -> Floats:
        """Carry measurement errors over, by the slope across one deviation either way."""
        low, high = np.clip([y - y_std, y + y_std], *self.labels)
        rise = self._forward(high) - self._forward(low)
        return np.divide(rise * y_std, high - low, out=np.zeros(len(y)), where=high > low)

    def inverse(self, modelled: Floats) -> Floats:
        modelled = np.clip(modelled, *self.limits)
        if isinstance(self.transformer, str):
            return _NAMED[self.transformer][1](modelled)
        return _by_column(self.transformer.inverse_transform, self.sign * modelled)

    def _forward(self, values: Floats) -> Floats:
        if isinstance(self.transformer, str):
            with np.errstate(all="ignore"):
                return _NAMED[self.transformer][0](values)
        present, modelled = ~np.isnan(values), np.full(len(values), np.nan)
        if present.any():
            modelled[present] = self.sign * _by_column(self.transformer.transform, values[present])
        return modelled

    def _is_steep_below_zero(self, low: float) -> bool:
        """Whether it acts as a logarithm of positive labels, but takes negative values too.

        Yeo-Johnson's does, and would make a wild value of a guess that is a little negative.
        """
        least, greatest = self.labels
        if not low < 0 <= least < greatest:
            return False
        values = np.array([max(low, least - greatest), 0.0, least, greatest])
        rises, runs = np.diff(self._forward(values)), np.diff(values)
        return bool(rises[0] / runs[0] > _STEEP * rises[2] / runs[2])

    def _reach(self, edge: float, span: float) -> float:
        """Walk out from the labels for as long as the inverse is monotone and sane."""
        probes = edge + span * np.append(0, np.geomspace(1e-4, _TRUSTED_RANGES, 200))
        with warnings.catch_warnings(action="ignore"):
            values = self.inverse(probes)
            moved = np.abs(values[1:] - values[0]) <= _TRUSTED_RANGES * np.ptp(self.labels)
            sane = moved & (np.sign(span) * np.diff(values) >= 0)
        # One step short, as the turn may lie between two probes.
        return float(probes[max(np.append(sane, False).argmin() - 1, 0)])


def check_transformer(transformer: Any) -> None:
    is_named = isinstance(transformer, str) and transformer in _NAMED
    if not (transformer is None or is_named or hasattr(transformer, "inverse_transform")):
        raise ValueError(
            f"transformer={transformer!r} is unknown. Use one of {list(_NAMED)}, or a monotone "
            "scikit-learn transformer that has inverse_transform."
        )


def _by_column(method: Any, values: Floats) -> Floats:
    with np.errstate(all="ignore"):
        return np.asarray(method(values.reshape(-1, 1).copy()), np.float64).reshape(values.shape)
