"""X as columns: their kinds, the groups, the folds and repeated rows."""
