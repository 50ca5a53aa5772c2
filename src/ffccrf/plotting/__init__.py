"""Pictures of a fitted model, in the style of scikit-learn's displays. Needs matplotlib."""

try:
    import matplotlib.pyplot  # noqa: F401
except ImportError as error:
    raise ImportError(
        "ffccrf.plotting needs matplotlib. Run 'pip install matplotlib', or install ffccrf with "
        "its 'plot' extra."
    ) from error

from ffccrf.plotting._coverage import CoverageDisplay
from ffccrf.plotting._learning import ObjectiveDisplay, WeightsDisplay
from ffccrf.plotting._maps import MapDisplay

__all__ = ["CoverageDisplay", "MapDisplay", "ObjectiveDisplay", "WeightsDisplay"]
