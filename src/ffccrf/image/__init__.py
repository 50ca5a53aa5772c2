"""Pictures: refining along a guide, denoising, and a dense CRF for segmentations."""

from ffccrf.image._denoise import denoise
from ffccrf.image._denoising import nl_means, patch_features
from ffccrf.image._dense_crf import dense_crf
from ffccrf.image._refine import refine

__all__ = ["denoise", "dense_crf", "nl_means", "patch_features", "refine"]
