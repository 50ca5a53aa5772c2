import numpy as np
import pytest

from ffccrf._filters import LatticeMesh, PointCloud


@pytest.mark.parametrize(("n_points", "d"), [(1, 2), (500, 5), (300_000, 2)])
def test_splat_and_slice_are_the_barycentric_weights(n_points, d):
    rng = np.random.default_rng(0)
    mesh = LatticeMesh(PointCloud(tuple(rng.normal(size=(d, n_points))), (3.0,) * d))
    weights = mesh.interpolation()
    at_points, at_vertices = rng.normal(size=n_points), rng.normal(size=mesh.n_vertices)
    np.testing.assert_allclose(mesh.splat(at_points), weights.T @ at_points, atol=1e-9)
    np.testing.assert_allclose(mesh.slice(at_vertices), weights @ at_vertices, atol=1e-12)


def test_links_on_a_plane_are_the_sides_of_the_triangles():
    points = np.random.default_rng(0).uniform(size=(2, 20_000))
    mesh = LatticeMesh(PointCloud(tuple(points), (8.0, 8.0)))
    corners = mesh.interpolation().indices.reshape(-1, 3)
    sides = {frozenset(pair) for k in range(3) for pair in corners[:, [k, k - 1]].tolist()}
    rows = enumerate(mesh.successors().tolist())
    links = {frozenset((i, j - 1)) for i, row in rows for j in row if j}
    assert sides <= links
    assert len(links) < 1.1 * len(sides)  # the others join vertices on the rim
