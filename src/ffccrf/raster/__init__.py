"""Maps from fitted models: xarray in and out. It needs the ``raster`` extra only when called."""

from ffccrf.raster._predict import predict

__all__ = ["predict"]
