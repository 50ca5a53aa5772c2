"""Optimisers and held-out trials, for any model."""
