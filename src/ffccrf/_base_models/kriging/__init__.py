"""Kriging: a covariance learned by likelihood, and predictions and draws from the labels."""

from ffccrf._base_models.kriging.covariance import KrigingCovariance
from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._base_models.kriging.labels import KrigingLabels
from ffccrf._base_models.kriging.likelihood import learn_covariance
from ffccrf._base_models.kriging.predictor import Kriging

__all__ = ["Kriging", "KrigingCovariance", "KrigingLabels", "LocalKriging", "learn_covariance"]
