"""Turn a grey image into the columns that the paper's denoising model needs."""

from numbers import Integral, Real

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_scalar, gen_batches
from sklearn.utils.extmath import svd_flip

from ffccrf._support.masks import refuse_masked
from ffccrf._support.types import Floats
from ffccrf.image._nl_means import nl_means_change

# Patches are gathered this many values at a time, so that they stay in the cache.
_BLOCK_VALUES = 2**16


def nl_means(
    image: ArrayLike,
    sigma: float,
    *,
    patch_size: int = 5,
    search_size: int = 11,
    h: float | None = None,
) -> Floats:
    """Denoise a grey image by patchwise non-local means.

    Each patch becomes a weighted mean of the patches near it, and each pixel the mean of the
    patches that cover it [1]_. Two patches whose mean squared difference is d² weigh
    ``exp(-max(d² - 2 * sigma², 0) / h²)``. A patch's own weight is that of its best match, but at
    least 0.01. The image is mirrored at its edges.

    Parameters
    ----------
    image : array-like of shape (height, width)
        Noisy grey levels, on any scale.
    sigma : float
        Standard deviation of the noise, on the same scale.
    patch_size : int, default=5
        Side of the square patch; odd. Sizes from 3 to 9 are several times faster than others.
    search_size : int, default=11
        Side of the square in which matches are sought; odd. Time grows with its area.
    h : float, optional
        Strength of the filter, on the scale of the image; ``0.6 * sigma`` by default. Larger
        patches and searches want less.

    Returns
    -------
    ndarray of shape (height, width)
        The denoised image, in float64 and not clipped.

    References
    ----------
    .. [1] A. Buades, B. Coll and J.-M. Morel, "Non-Local Means Denoising", Image Processing On
       Line, 2011.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf.image import nl_means
    >>> noise = np.random.default_rng(0).normal(0, 25, (64, 64))
    >>> bool(nl_means(noise, sigma=25).std() < 5)
    True
    """
    grey = _check_image(image)
    sigma = _check_positive(sigma, "sigma")
    h = _check_positive(0.6 * sigma if h is None else h, "h")
    patch_size = _check_odd(patch_size, "patch_size")
    search_size = _check_odd(search_size, "search_size")

    # In this unit, a match's weight halves with each 1 of summed squared difference.
    unit = h * patch_size * np.sqrt(np.log(2))
    allowance = 2 * (patch_size * sigma / unit) ** 2
    # The loops run in single precision: centre, and keep a wild pixel's square finite.
    scaled = np.clip((grey - np.median(grey)) / unit, -1e15, 1e15).astype(np.float32, order="C")
    radius = search_size // 2
    padded = np.pad(scaled, radius + patch_size - 1, mode="reflect")
    return grey + unit * nl_means_change(padded, patch_size, radius, allowance)


def patch_features(image: ArrayLike, patch_size: int = 3, n_components: int = 6) -> Floats:
    """Describe each pixel by the principal components of the patch around it.

    The components are those of this image's own patches, and are not whitened: distances between
    rows approximate distances between patches, in grey levels. The image is mirrored at its edges.

    Parameters
    ----------
    image : array-like of shape (height, width)
        Grey levels.
    patch_size : int, default=3
        Side of the square patch; odd.
    n_components : int, default=6
        Number of components to keep, at most ``patch_size ** 2``.

    Returns
    -------
    ndarray of shape (height * width, n_components)
        One row per pixel, in the order of ``image.ravel()``; columns by decreasing variance.

    Examples
    --------
    >>> import numpy as np
    >>> from ffccrf.image import patch_features
    >>> patch_features(np.eye(8)).shape
    (64, 6)
    """
    grey = _check_image(image)
    patch_size = _check_odd(patch_size, "patch_size")
    n_values = patch_size**2
    check_scalar(n_components, "n_components", Integral, min_val=1, max_val=n_values)

    height, width = grey.shape
    padded = np.pad(grey, patch_size // 2, mode="reflect")
    padded -= grey.mean()  # or the covariance is a difference of large terms
    # shifted[i, j] is the image as seen from place (i, j) of the patch.
    shifted = sliding_window_view(padded, grey.shape)
    blocks = list(gen_batches(height, max(1, _BLOCK_VALUES // (n_values * width))))

    mean = shifted.mean(axis=(2, 3)).ravel()
    scatter = -grey.size * np.outer(mean, mean)
    for rows in blocks:
        patches = shifted[:, :, rows].reshape(n_values, -1)
        scatter += patches @ patches.T
    axes, _ = svd_flip(np.linalg.eigh(scatter).eigenvectors[:, ::-1][:, :n_components], None)

    features = np.empty((grey.size, n_components))
    for rows in blocks:
        patches = shifted[:, :, rows].reshape(n_values, -1) - mean[:, None]
        np.matmul(patches.T, axes, out=features[rows.start * width : rows.stop * width])
    return features


def _check_image(image: ArrayLike) -> Floats:
    refuse_masked(image, "image", "Fill them, as with image.filled(image.mean()).")
    shape = np.shape(image)
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"image must be a non-empty 2-D array of grey levels, but has shape {shape}. "
            "Pass a colour image one channel at a time."
        )
    return check_array(image, dtype=np.float64, input_name="image")


def _check_odd(size: int, name: str) -> int:
    if not isinstance(size, Integral) or size < 1 or size % 2 == 0:
        raise ValueError(f"{name} must be a positive odd integer, got {size!r}.")
    return int(size)  # a NumPy integer would overflow in its own narrow type


def _check_positive(value: float, name: str) -> float:
    if not isinstance(value, Real) or not 0 < value < np.inf:
        raise ValueError(f"{name} must be a positive, finite number, got {value!r}.")
    return float(value)
