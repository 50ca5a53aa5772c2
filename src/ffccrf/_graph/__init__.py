"""Rows without labels, and the edges that kernels give them. This serves any model."""
