from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

MAX_SPARE_BYTES: int

def reusing_blocks() -> AbstractContextManager[None]: ...
def spare_bytes() -> int: ...
def reuses_memory(function: _Function) -> _Function: ...
