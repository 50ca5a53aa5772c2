from typing import Any

from numpy.typing import NDArray

def log_into(values: NDArray[Any], out: NDArray[Any]) -> None: ...
