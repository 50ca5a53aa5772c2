"""The one value that every base model is given, for training rows and for new ones."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats, Fold, Indices
from ffccrf._table.table import Table


class Transform(Protocol):
    def of_predictions(self, values: Floats) -> Floats:
        """Carry predictions from y's units to the modelled scale."""


@dataclass(frozen=True)
class BaseRows:
    """Rows of X, with all that is known of their labels."""

    table: Table
    group_position: int | None = None
    # The codes of the group column. Rows of different groups must not inform each other.
    groups: Indices | None = None
    # On the modelled scale, with NaN where a new row has no label. With `classes`, their codes,
    # and −1 for no label. None if no row has a label.
    y: Any = None
    y_std: Floats | None = None
    classes: NDArray[Any] | None = None
    transform: Transform | None = None
    # With a `transform`, y and y_std as the user gave them.
    given_y: Floats | None = None
    given_y_std: Floats | None = None
    # Work that several base models share on these rows, under keys of their own choice.
    shared: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def features(self) -> Any:
        """Return X less its group column, as a copy, since a model may write to it or keep it."""
        return deepcopy(self.table.native(without=self.group_position))

    def geometry_axes(self) -> list[int]:
        """Return the positions of the coordinates that the table derives from its geometries."""
        return [j for j in self.table.features(self.group_position) if j >= self.table.n_columns]

    def with_plain_geometry(self) -> "BaseRows":
        """Put columns of numbers, such as "geometry.x", in the place of each geometry."""
        table, gone = self.table, {*self.table.geometries, self.group_position}
        axes = {str(table.name(j)): table.numbers(j, "A base model") for j in self.geometry_axes()}
        frame = table.native().iloc[:, [j for j in range(table.n_columns) if j not in gone]]
        return replace(self, table=Table(frame.assign(**axes)), group_position=None)

    def in_y_units(self) -> "BaseRows":
        if self.transform is None:
            return self
        return replace(self, y=self.given_y, y_std=self.given_y_std, transform=None)

    def take(self, rows: Indices) -> "BaseRows":
        per_row = ("groups", "y", "y_std", "given_y", "given_y_std")
        taken = {name: all_[rows] for name in per_row if (all_ := getattr(self, name)) is not None}
        return replace(self, table=Table(self.table.native(rows)), **taken)

    def unlabelled(self) -> "BaseRows":
        return replace(self, y=None, y_std=None, given_y=None, given_y_std=None)


class FoldPlan(NamedTuple):
    """How training rows are held out."""

    folds: list[Fold]
    # Whether the folds are plain shuffled rows, so that leave-one-out may stand in for them.
    shuffled: bool = False
    runner: Runner = Runner()
