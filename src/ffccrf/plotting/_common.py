"""What the displays share."""

from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from numpy.typing import ArrayLike


def axes_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def known_labels(y_known: ArrayLike | None) -> dict[str, Any]:
    """Return the keyword for ``predict``, or none: other libraries' models know no y_known."""
    return {} if y_known is None else {"y_known": y_known}
