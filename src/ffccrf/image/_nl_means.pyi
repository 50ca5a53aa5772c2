import numpy as np
from numpy.typing import NDArray

def nl_means_change(
    padded: NDArray[np.float32], patch_size: int, search_radius: int, allowance: float
) -> NDArray[np.float32]: ...
