"""What the rest of the package may ask of a filter, and of the back end that makes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from ffccrf._support.softmax import softmax_into
from ffccrf._support.types import Floats, Indices, Selection

# A basis goes through a filter this many numbers at a time.
_PROJECTED_NUMBERS = 2**22


@dataclass(frozen=True)
class PointCloud:
    """Points held as views of a table's columns, so that a filter reads them without a copy.

    Coordinate ``j`` of point ``i``, in bandwidths, is ``columns[j][i] * scales[j]``. Columns are
    float32 or float64, with any stride. `groups` holds codes from 0 up, in any order and with
    gaps; points with different codes never touch, and a group's sums do not depend on the others.
    """

    columns: tuple[NDArray[np.floating[Any]], ...]
    scales: tuple[float, ...]
    groups: Indices | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def take(self, rows: Selection) -> "PointCloud":
        """Return the cloud of the given rows."""
        groups = None if self.groups is None else self.groups[rows]
        return PointCloud(tuple(column[rows] for column in self.columns), self.scales, groups)


class NonFinitePointsError(ValueError):
    """A filter was given a point with NaN or infinity."""


class SpreadError(ValueError):
    """A filter was given points too far apart for it."""


# Maps m new points to their (m, c) kernel sums over fixed points and values.
Evaluator = Callable[[PointCloud], Floats]


class Messages(NamedTuple):
    """What points tell each other: ``weight * (S K S − diag(self_weights)) @ beliefs @ C``."""

    weight: float
    scale: Floats | None = None  # the diagonal of S; None for ones
    self_weights: Floats | None = None  # None for zeros
    compatibility: NDArray[Any] | None = None  # C; None for the identity


class Filter(ABC):
    """A symmetric kernel matrix over some points, such as ``K[i, j] ≈ exp(−½‖p_i − p_j‖²)``."""

    n_points: int

    @abstractmethod
    def apply(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return ``K @ values`` for C-ordered float32 or float64 of shape (n,) or (n, c)."""

    @abstractmethod
    def diagonal(self) -> Floats:
        """Return the diagonal of the matrix that `apply` applies, to float64 rounding."""

    def __matmul__(self, values: NDArray[Any]) -> NDArray[Any]:
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        return self.apply(np.require(values, dtype, ["C", "A"]))

    def add_product(self, values: Floats, out: Floats, factor: float, scale: Floats | None) -> None:
        """Add ``factor * S K S values`` to `out`, with ``S = diag(scale)``, or the identity.

        `values` and `out` are C-contiguous float64 of one shape, (n,) or (n, c).
        """
        weights = 1.0 if scale is None else scale if values.ndim == 1 else scale[:, None]
        out += factor * weights * self.apply(weights * values)

    def add_messages(
        self,
        beliefs: NDArray[Any],
        logits: NDArray[Any],
        out: NDArray[Any],
        messages: Messages,
        normalize: bool,
    ) -> None:
        """Write `logits` plus the `messages` to `out`; if `normalize`, each row's softmax of that.

        The arrays are C-contiguous, (n, n_classes), and all float32 or all float64. `out` may be
        either of the others.
        """
        values, sums = beliefs.astype(np.float64, copy=False), np.zeros(beliefs.shape)
        self.add_product(values, sums, messages.weight, messages.scale)
        if messages.self_weights is not None:
            sums -= (messages.weight * messages.self_weights)[:, None] * values
        if messages.compatibility is not None:
            sums = sums @ messages.compatibility
        np.add(logits, sums, out=out)
        if normalize:
            softmax_into(out, out)

    @classmethod
    def take_steps(
        cls,
        terms: Sequence[tuple["Filter", Messages]],
        beliefs: NDArray[Any] | None,
        logits: NDArray[Any],
        out: NDArray[Any],
        n_steps: int,
        normalize: bool,
    ) -> bool:
        """Write to `out` the beliefs after one or more steps with all the terms' messages.

        They start from `beliefs`, or else from the softmax of the logits. Unless `normalize`, the
        last step stops short of its softmax. `out` may be `logits` if there is one step from
        `beliefs`, or no term has `self_weights`. A filter that has no quicker way to do all this
        than by `add_messages` does nothing, and returns False.
        """
        return False

    def project(self, basis: csr_array) -> csr_array:
        """Return ``basis.T @ K @ basis`` for a sparse (n, m) basis.

        It serves preconditioners, so it may be approximate as long as its row sums are exact.
        """
        return hstack([csr_array(basis.T @ block) for block in self._products(basis)], "csr")

    def spread(self, basis: csr_array) -> csr_array:
        """Return ``K @ basis`` for a sparse (n, m) basis."""
        return hstack([csr_array(block) for block in self._products(basis)], "csr")

    def _products(self, basis: csr_array) -> Iterator[Floats]:
        """Yield ``K @ basis`` in at least one block of columns."""
        by_column = basis.tocsc()
        width = max(1, _PROJECTED_NUMBERS // max(1, self.n_points))
        for start in range(0, max(1, basis.shape[1]), width):
            yield self @ by_column[:, start : start + width].toarray().astype(float)


class Backend(ABC):
    """A way to make filters, with its settings and its limits. It is immutable and picklable."""

    # How messages name it.
    title: ClassVar[str]
    # It refuses points of more dimensions than the first, and is rough beyond the second.
    max_dimensions: ClassVar[float] = np.inf
    accurate_dimensions: ClassVar[float] = np.inf
    # Whether a product takes O(n²) time anyway, so that callers may as well use dense algebra.
    is_quadratic: ClassVar[bool] = False
    # Whether its matrices are positive semi-definite, but for its own error. A graph's are not.
    is_semidefinite: ClassVar[bool] = True

    @abstractmethod
    def filter(self, points: PointCloud) -> Filter:
        """Build the matrix of these points. It raises `NonFinitePointsError` or `SpreadError`."""

    @abstractmethod
    def evaluator(self, points: PointCloud, values: Floats) -> Evaluator:
        """Prepare the sums of (n, c) `values` at points that are not known yet.

        A new point's sums do not depend on the other new points. They are 0 for a point with
        NaN, one far from all of `points`, and one whose group is negative or not among them.
        """

    def nominal_diagonal(self, points: PointCloud) -> Floats | float:
        """Return the weight that each point is meant to have on itself, without a filter."""
        return 1.0

    def anchored(self) -> "Backend":
        """Return a back end whose filters' mesh, if it can, has a node at the origin.

        That is where pydensecrf's lattice lies, so the two then make nearly the same errors.
        """
        return self

    def for_search(self, n_dimensions: int) -> "Backend":
        """Return the quickest back end that is good enough to choose bandwidths by."""
        return self

    def coarse_basis(self, points: PointCloud, max_size: int) -> csr_array | None:
        """Return at most `max_size` smooth columns that sum to 1 at each point, if there are any.

        A solver uses them to carry information across many bandwidths in one step.
        """
        return None
