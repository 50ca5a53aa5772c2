"""What filters share: reading their input, and being a SciPy operator for users."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse.linalg import LinearOperator
from sklearn.utils import check_array

from ffccrf._filters.interface import Filter, NonFinitePointsError, PointCloud
from ffccrf._support.array_memory import reuses_memory
from ffccrf._support.masks import refuse_masked
from ffccrf._support.types import Floats


def as_cloud(points: ArrayLike | PointCloud) -> PointCloud:
    """Return an (n, d) array-like as views of its columns."""
    if isinstance(points, PointCloud):
        return points
    refuse_masked(points, "points", "Drop those rows, as with np.ma.compress_rows(points).")
    if np.ndim(points) != 2:
        raise ValueError(
            f"points must have shape (n_points, n_dimensions), not {np.shape(points)}. "
            "For one dimension, use points.reshape(-1, 1)."
        )
    table = check_array(
        points, dtype=[np.float64, np.float32], ensure_all_finite=False, input_name="points"
    )
    return PointCloud(tuple(table.T), (1.0,) * table.shape[1])


def with_scales(cloud: PointCloud, scales: tuple[float, ...]) -> PointCloud:
    """Return the same points, in columns to which `scales` apply."""
    if len(cloud.columns) != len(scales):
        raise ValueError(f"Expected {len(scales)} columns, not {len(cloud.columns)}.")
    columns = tuple(
        column if own == scale else column.astype(np.float64) * (own / scale)
        for column, own, scale in zip(cloud.columns, cloud.scales, scales, strict=True)
    )
    return PointCloud(columns, scales, cloud.groups)


def non_finite_error() -> NonFinitePointsError:
    """Return the error for a point that has no position."""
    return NonFinitePointsError("points contain NaN or infinity. Drop or impute those rows.")


def _refuse_masked_values(values: object) -> None:
    refuse_masked(values, "values", "To leave them out of the sums, pass values.filled(0).")


class SymmetricOperator(LinearOperator):
    """A filter as users meet it: a real symmetric matrix that checks what it is given."""

    def __init__(self, matrix: Filter) -> None:
        super().__init__(np.float64, (matrix.n_points, matrix.n_points))
        self._filter = matrix

    def diagonal(self) -> Floats:
        """Compute each point's weight on itself.

        Returns
        -------
        ndarray of shape (n_points,)
            The diagonal of the matrix that ``@`` applies. Unlike the Gaussian's, it need not be 1.
        """
        return self._filter.diagonal()

    def dot(self, x: Any) -> Any:
        """Return ``self @ x`` for an array of shape (n,) or (n, c), an operator or a scalar."""
        if isinstance(x, LinearOperator) or np.isscalar(x):
            return super().dot(x)
        return self._matmat(x)

    def __rmul__(self, x: Any) -> Any:
        _refuse_masked_values(x)  # SciPy drops the mask on the way from ``x @ self``
        return super().__rmul__(x)

    @reuses_memory
    def _matmat(self, values: ArrayLike) -> NDArray[Any]:
        _refuse_masked_values(values)
        values = np.asarray(values)
        n_points = self.shape[0]
        if values.ndim not in (1, 2) or len(values) != n_points:
            raise ValueError(
                f"values must have shape ({n_points},) or ({n_points}, n_channels), with a row "
                f"for each point, not {values.shape}."
            )
        if values.dtype.kind not in "biuf":
            raise ValueError(
                f"values must be a dense array of real numbers, not of {values.dtype}. "
                "Convert them to float32 or float64."
            )
        return self._filter @ values

    _matvec = _rmatvec = _rmatmat = _matmat

    def _adjoint(self) -> Self:
        return self

    _transpose = _adjoint
