"""The weights of `denoise`, as printed by ``benchmarks/learn_denoiser.py``."""

import numpy as np

# A row for each level of activity, and a column for each of `Predictions.others`.
MIXING = np.array(
    [
        [-0.48, 1.887, 0.146, -0.84, 0.005, -0.019],
        [0.038, 0.622, -0.825, -0.354, -0.125, 0.112],
        [0.37, 0.577, -1.182, 0.163, -0.037, 0.049],
        [0.302, 0.47, -0.443, -0.146, 0.635, -0.362],
    ]
)
BETA = 0.443
# The best mixing where β is 0, with which the benchmark measures what the field adds.
MIXING_WITHOUT_FIELD = np.array(
    [
        [-0.25, 1.142, 0.369, -0.432, 0.245, -0.047],
        [-0.057, 0.436, -0.342, -0.132, 0.153, -0.011],
        [0.172, 0.287, -0.696, 0.102, 0.148, -0.022],
        [0.174, 0.263, -0.194, -0.042, 0.492, -0.258],
    ]
)
