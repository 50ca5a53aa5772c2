from ffccrf._support.types import Floats, Indices

_Terms = tuple[Floats, float, int]

class WholeSystem:
    def __init__(
        self, terms: _Terms, points: Floats, groups: Indices, factor: Floats, duals: Floats
    ) -> None: ...
    def predict(
        self, points: Floats, groups: Indices, with_variance: bool
    ) -> tuple[Floats, Floats]: ...

class CellSystems:
    def __init__(
        self,
        terms: _Terms,
        points: Floats,
        noise: Floats,
        values: Floats,
        places: Floats,
        starts: Indices,
    ) -> None: ...
    def predict(
        self,
        points: Floats,
        places: Floats,
        rows: Indices,
        starts: Indices,
        n_chosen: int,
        with_variance: bool,
    ) -> tuple[Floats, Floats]: ...
