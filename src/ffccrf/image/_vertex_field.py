"""The Gaussian field over pixels, solved on the lattice's vertices.

A picture is taken to be ``S v``, where S holds each pixel's barycentric weights and v has a value
for each vertex. For a target t with confidences c, the field's mean solves
``(diag(Sᵀc) + λ L) v = Sᵀ(c t)``, as in the bilateral solver of Barron and Poole (2016).
"""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ffccrf._filters import LatticeMesh, PointCloud
from ffccrf._linalg._edge_loops import edges_from
from ffccrf._linalg.multigrid import Multigrid
from ffccrf._support.messages import warn_user
from ffccrf._support.types import Floats

_MAX_STEPS = 100


class VertexField:
    """The pixels of `cloud`, whose first two columns are their position, and their Laplacian.

    Adjacent vertices are joined by the geometric mean of their masses ``Sᵀ1``. L is scaled so that
    ``vᵀL v`` is of the order of the picture's summed squared gradients, at any bandwidth.
    """

    def __init__(self, cloud: PointCloud) -> None:
        self.mesh = LatticeMesh(cloud)
        self.mass = self.mesh.splat(np.ones(len(cloud)))
        d = len(cloud.columns)
        scale = np.sqrt(self.mass * (d / (2 * d + 4))) * cloud.scales[0]
        self.edges = edges_from(self.mesh.successors(), scale)

    def means(
        self, targets: list[Floats], confidence: Floats, strength: float, tol: float
    ) -> list[Floats]:
        """Return the mean for each target. `confidence` is positive everywhere.

        A solve ends when a step changes the picture by a root mean square of `tol`.
        """
        anchors = self.mesh.splat(confidence.ravel()) / strength
        anchors[anchors == 0] = 1  # a corner that no pixel weighs, and which has no edges either
        solver = Multigrid(self.edges, anchors)
        means = []
        for target in targets:
            rhs = self.mesh.splat((confidence * target).ravel()) / strength
            values, converged = solver.solve(rhs, rhs / anchors, self.mass, tol, _MAX_STEPS)
            if not converged:
                warn_user("The solve did not converge. Lower the strength.", ConvergenceWarning)
            means.append(self.mesh.slice(values).reshape(target.shape))
        return means
