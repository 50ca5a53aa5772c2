"""The search for kernels and bandwidths over bare axes, given a model's scorer."""
