"""Joint draws of kriging's errors in linear time, by sequential simulation."""

import numpy as np

from ffccrf._kriging import _native
from ffccrf._kriging.covariance import KrigingCovariance
from ffccrf._kriging.labels import KrigingLabels
from ffccrf._kriging.neighbors import (
    NeighborSearch,
    distinct_places,
    earlier_neighbors,
)
from ffccrf._support.types import Floats, Indices

# Each point is drawn given this many labels, and as many points drawn before it. They are sought
# apart, or a fine grid would crowd the labels out.
N_NEIGHBORS = 20
# The drawn points get this share of the sill as noise, or close ones would make a singular system.
JITTER = 1e-10


def draw_field_errors(
    covariance: KrigingCovariance,
    labels: KrigingLabels,
    points: Floats,
    groups: Indices,
    n_draws: int,
    rng: np.random.Generator,
) -> Floats:
    """Draw the field at scaled points given labels of 0, about a known mean of 0.

    In a random order the first points span the area and settle its broad features, however fine
    the grid. Each point's weights serve all draws.
    """
    firsts, places = distinct_places(points, groups)
    order, n_labels = rng.permutation(len(firsts)), len(labels)
    points, groups = points[firsts[order]], groups[firsts[order]]
    everywhere = np.concatenate([labels.points, points])
    noise = np.concatenate([labels.noise, np.full(len(points), JITTER * covariance.sill)])
    search = NeighborSearch(covariance, labels.points, labels.groups) if n_labels else None
    count = N_NEIGHBORS * (1 + covariance.has_further_axes)
    field = rng.standard_normal((len(points), n_draws))
    for rows, drawn in earlier_neighbors(covariance, points, groups, np.arange(len(points)), count):
        neighbors = np.where(drawn < 0, -1, drawn + n_labels)
        if search is not None:
            neighbors = np.hstack([neighbors, search.nearest(points[rows], groups[rows], count)])
        weights, variances = _native.local_weights(
            covariance.terms, everywhere, noise, points[rows], neighbors
        )
        field[rows] *= np.sqrt(variances)[:, None]
        _native.add_neighbors(field, rows[0], drawn, np.ascontiguousarray(weights[:, :count]))
    return field[np.argsort(order)[places]]
