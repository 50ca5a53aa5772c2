"""The base models of ``estimators=None``, which take whatever a table holds."""

from ffccrf._base_models.defaults.model import KINDS, DefaultModel, DefaultRecipe

__all__ = ["KINDS", "DefaultModel", "DefaultRecipe"]
