"""Pictures: the columns that the paper's denoising model needs."""

from ffccrf.image._denoising import nl_means, patch_features

__all__ = ["nl_means", "patch_features"]
