"""Base predictions: read from X or fitted out of fold, their blend, and the default models."""
