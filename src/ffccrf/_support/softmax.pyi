from typing import Any

from numpy.typing import NDArray

def softmax_into(logits: NDArray[Any], out: NDArray[Any]) -> None: ...
