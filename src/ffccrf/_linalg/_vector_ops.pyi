from ffccrf._support.types import Floats

def dot(a: Floats, b: Floats) -> float: ...
def advance(
    x: Floats, residual: Floats, direction: Floats, image: Floats, diagonal: Floats, step: float
) -> float: ...
def turn(
    direction: Floats,
    image: Floats,
    residual: Floats,
    diagonal: Floats,
    stiffness: Floats,
    correction: Floats | None,
    keep: float,
) -> None: ...
def chebyshev_step(
    following: Floats,
    current: Floats,
    previous: Floats | None,
    total: Floats,
    shift: float,
    stretch: float,
    coefficient: float,
) -> None: ...
