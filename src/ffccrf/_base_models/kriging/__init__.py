"""`LocalKriging`: the estimator that reads a table for `_kriging`."""
