"""PyTorch layers: a Gaussian filter, and fields to train together with a network."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "ffccrf.torch needs PyTorch. Install it with: pip install torch", name=error.name
    ) from error

from ffccrf.torch._continuous import ContinuousCRF
from ffccrf.torch._dense import DenseCRF
from ffccrf.torch._filter import gaussian_filter

__all__ = ["ContinuousCRF", "DenseCRF", "gaussian_filter"]
