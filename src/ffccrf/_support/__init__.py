"""What every folder may use: types, threads, workers, the row sampler and C++ headers."""
