"""A fitted regression of formats 1 and 2, whose training rows had a class of their own."""

from typing import Any

from ffccrf._base_models.adapters import adapters_of
from ffccrf._support.pickling import Stored


class TrainingRows(Stored):
    pass


def upgrade_regression_of_format_2(fitted: Any, estimators: list[tuple[str, Any]]) -> None:
    """Upgrade in place. A classifier's state, or one that is upgraded already, is left alone."""
    fields = vars(fitted)
    if not {"label_scale", "training"} <= fields.keys():
        return
    rows = fields.pop("training")
    fields["kept_rows"] = rows and vars(rows)
    if fitted.transform is not None:
        # A model that merely held a frozen one was fitted on the transformer's scale.
        fields["in_y_units"] = tuple(m.name for m in adapters_of(estimators) if m.is_fitted)
