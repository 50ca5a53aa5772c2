"""The base models of ``estimators=None``, which take whatever a table holds."""

from ffccrf._base_models.defaults.format_1 import BoostedLinear
from ffccrf._base_models.defaults.model import KINDS, DefaultModel

__all__ = ["KINDS", "BoostedLinear", "DefaultModel"]
