from typing import Any

import numpy as np
from numpy.typing import NDArray

KAISER_SHAPE: float

def shrink_patches(
    noisy: NDArray[Any], pilot: NDArray[Any] | None, size: int, step: int, threshold: float
) -> NDArray[np.float32]: ...
