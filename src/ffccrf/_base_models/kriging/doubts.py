"""Warnings about labels from which kriging's deviations cannot be right."""

import numpy as np

from ffccrf._kriging import Kriging
from ffccrf._support.label_noise import warn_if_overstated
from ffccrf._support.messages import warn_user
from ffccrf._support.sampling import sample_rows

N_CHECKED = 500


def warn_of_labels(kriging: Kriging) -> None:
    labels = kriging.labels
    usable = np.flatnonzero(labels.usable)
    n_needed = 2 + len(kriging.slopes)
    if len(usable) < n_needed or not np.ptp(labels.points[usable], axis=0).any():
        warn_user(
            f"LocalKriging cannot learn how labels vary from {len(usable)} row(s) at these "
            f"coordinates, so its deviations are a guess. Pass labels from at least {n_needed} "
            "places."
        )
    elif labels.noise.any():
        rows = usable[sample_rows(len(usable), N_CHECKED)]
        errors = labels.values[rows] - kriging.held_out(rows=rows)[0]
        warn_if_overstated(errors, np.sqrt(labels.noise[rows]))
