"""Structured prediction with fast, fully connected conditional random fields."""

from importlib.metadata import version

import ffccrf.image as image
import ffccrf.raster as raster
from ffccrf._base_models.kriging.estimator import LocalKriging
from ffccrf._base_models.probabilities import ProbabilityColumns
from ffccrf._base_models.readers import PredictionColumn
from ffccrf._downscaling.function import downscale
from ffccrf._estimators.classifier import FFCCRFClassifier
from ffccrf._estimators.regressor import FFCCRFRegressor
from ffccrf._filters.grid import RegularGrid
from ffccrf._filters.lattice import PermutohedralLattice
from ffccrf._kernels.gaussian_kernel import GaussianKernel
from ffccrf._kernels.graph_kernel import GraphKernel
from ffccrf._support.versions import show_versions

__all__ = [
    "FFCCRFClassifier",
    "FFCCRFRegressor",
    "GaussianKernel",
    "GraphKernel",
    "LocalKriging",
    "PermutohedralLattice",
    "PredictionColumn",
    "ProbabilityColumns",
    "RegularGrid",
    "downscale",
    "image",
    "raster",
    "show_versions",
]
__version__ = version("ffccrf")
