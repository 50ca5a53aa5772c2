"""Kriging: a covariance learned by likelihood, and predictions and draws from the labels."""

from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.likelihood import learn_covariance
from ffccrf._kriging.predictor import Kriging

__all__ = ["Kriging", "KrigingCovariance", "KrigingLabels", "learn_covariance"]
