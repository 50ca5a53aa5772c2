"""Each type of column, in each library, must come out as the same floats or labels."""

import pickle
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor

from ffccrf import FFCCRFClassifier, FFCCRFRegressor
from ffccrf._base_models.encoder import encoded_columns, table_encoder
from ffccrf._table.table import Table
from ffccrf._table.targets import read_target

pytestmark = pytest.mark.filterwarnings("error")

DAY, HOUR, BIG = 86400.0, 3600.0, 2**59
LIBRARIES = {
    "pandas": lambda cells: pd.DataFrame({"c": cells}),
    "pandas objects": lambda cells: pd.DataFrame({"c": cells}, dtype=object),
    "pandas with arrow": lambda cells: pa.table({"c": cells}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda cells: pl.DataFrame({"c": cells}),
    "arrow": lambda cells: pa.table({"c": cells}),
    "array": lambda cells: np.array(cells, dtype=object)[:, None],
}
EAST = timezone(timedelta(hours=2))
NUMERIC = {
    "integers": ([3, -1], [3, -1], "numbers"),
    "large integers": ([BIG, BIG + 1], [BIG, BIG], "numbers"),
    "flags": ([True, False], [1, 0], "numbers"),
    "decimals": ([Decimal("1.5"), Decimal("0.5")], [1.5, 0.5], "numbers"),
    "dates": ([date(1970, 1, 2), date(1969, 12, 31)], [DAY, -DAY], "dates"),
    "moments": ([datetime(1970, 1, 1, 1), datetime(1970, 1, 2)], [HOUR, DAY], "dates"),
    "zones": (
        [datetime(1970, 1, 1, 3, tzinfo=EAST), datetime(1970, 1, 2, tzinfo=UTC)],
        [HOUR, DAY],
        "dates with a time zone",
    ),
    "durations": ([timedelta(hours=1), timedelta(-1)], [HOUR, -DAY], "durations"),
    "times of day": ([time(1), time(0, 0, 30, 500_000)], [HOUR, 30.5], "times of day"),
}


# Short and long columns take different paths.
@pytest.mark.parametrize("times", [1, 50])
@pytest.mark.parametrize("library", LIBRARIES)
def test_numbers_and_times_with_gaps(library, times):
    for cells, seconds, called in NUMERIC.values():
        table = Table(LIBRARIES[library]([*cells, None] * times))
        expected = np.array([*seconds, np.nan] * times, float)
        assert_array_equal(table.numbers(0, "test"), expected, err_msg=called)
        assert_array_equal(table.matrix([0], "test")[:, 0], expected, err_msg=called)
        assert table.cells(0) == called


@pytest.mark.parametrize("times", [1, 50])
@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("pair", [("b", "a"), (BIG + 1, BIG)])
def test_labels_stay_apart(pair, library, times):
    if library == "pandas" and pair[0] != "b":
        X = pd.DataFrame({"c": [None, *pair, pair[0]] * times}, dtype="Int64")
    else:
        X = LIBRARIES[library]([None, *pair, pair[0]] * times)
    codes, levels = Table(X).factorize(0)
    assert (codes.tolist(), levels) == ([-1, 0, 1, 0] * times, [*pair])


def test_a_period_is_its_start():
    table = Table(pd.DataFrame({"c": pd.PeriodIndex(["1970-02", None, "1970-01"], freq="M")}))
    assert_array_equal(table.numbers(0, "test"), [31 * DAY, np.nan, 0])
    assert table.kind(0) == "time"


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_read_in_bulk_keep_their_order_and_digits(frame):
    columns = {
        "single": np.float32([0.5, 1.5]),
        "day": np.array([1, 2], "M8[D]").astype("M8[us]"),
        "wide": np.int32([2**30 + 1, 7]),
        "flag": np.array([True, False]),
        "infinite": np.array([0, np.inf]),
    }
    table = Table(frame(columns))
    expected = [[1, 2**30 + 1, DAY, 0.5], [0, 7, 2 * DAY, 1.5]]
    assert_array_equal(table.matrix([3, 2, 1, 0], "test"), expected)
    with pytest.raises(ValueError, match="infinity in column 'infinite'"):
        table.matrix([0, 4, 2], "test")


@pytest.mark.parametrize(
    "values",
    [np.array([7, 9, 8]), np.array([7, 9, 8], "M8[D]"), np.array(["a", "fill", "b"])],
    ids=["integers", "dates", "text"],
)
@pytest.mark.parametrize("container", [lambda masked: masked, list], ids=["array", "rows"])
def test_a_mask_is_a_gap_in_any_array(values, container):
    masked = np.ma.array(values[:, None], mask=[[False], [True], [False]])
    assert Table(container(masked)).factorize(0)[0].tolist() == [0, -1, 1]


@pytest.mark.parametrize(
    "known",
    [
        [1, None, 3],
        [1, pd.NA, 3],
        pd.Series([1, None, 3], dtype="Int64"),
        pd.Series([1, None, 3], dtype="int64[pyarrow]"),
        pl.Series([1, None, 3]),
        np.ma.masked_equal([1, -9, 3], -9),
        list(np.ma.masked_equal([1, -9, 3], -9)),
    ],
)
def test_gaps_in_known_values(known):
    assert_array_equal(read_target(known, Table(np.ones((3, 1))), "y_known"), [1, np.nan, 3])


@pytest.mark.parametrize("library", ["pandas", "pandas with arrow", "polars", "arrow"])
def test_only_a_model_of_ones_own_reads_lists(library):
    X, y = LIBRARIES[library]([[i, 1] for i in range(120)]), np.arange(120.0)
    with pytest.raises(ValueError, match=r"column 'c', which holds lists.*drop it"):
        FFCCRFRegressor().fit(X, y)
    assert FFCCRFRegressor([("mean", DummyRegressor())]).fit(X, y).predict(X[:1]) == [59.5]


def test_a_lazy_frame_is_refused():
    with pytest.raises(ValueError, match=r"lazy frame.*X.collect\(\)"):
        FFCCRFRegressor().fit(pl.LazyFrame({"c": [1, 2]}), [1, 2])


@pytest.mark.parametrize(("unseen_as_gap", "unseen"), [(True, 1), (False, np.nan)])
def test_the_encoder_codes_gaps_and_unseen_categories(unseen_as_gap, unseen):
    X = pd.DataFrame({"kind": ["a", None, "a", "b", None, "a"], "g": 0, "one": 1, "size": range(6)})
    encoder, is_category = table_encoder(Table(X), group_position=1)
    assert encoded_columns(Table(X), 1) == ["size", "kind"]
    assert is_category.tolist() == [False, True]
    encoder.set_params(unseen_as_gap=unseen_as_gap)
    encoder = pickle.loads(pickle.dumps(encoder.fit(X.drop(columns="g"))))
    new = pd.DataFrame({"kind": ["a", None, "b", "new"], "one": 1, "size": 9})
    with sklearn.config_context(transform_output="polars"):
        encoded = encoder.transform(new)
    assert isinstance(encoded, np.ndarray)
    assert_array_equal(encoded, [[9, 0], [9, 1], [9, 2], [9, unseen]])


def test_an_unseen_category_gets_the_mean_of_the_gaps_but_not_their_certainty():
    X = pd.DataFrame({"kind": ["a", "b", "c", "a", None] * 12})
    y = 10.0 * X["kind"].isna() + np.random.default_rng(0).normal(0, 0.1, 60)
    model = FFCCRFRegressor(kernels=[], cv=2, random_state=0).fit(X, y)
    mean, std = model.predict(pd.DataFrame({"kind": ["new", None]}), return_std=True)
    assert mean[0] == mean[1] > 9
    assert std[0] > 0.9 * y.std()
    assert std[1] < 0.5


def test_an_unseen_category_does_not_get_the_class_of_the_gaps():
    X = pd.DataFrame({"kind": ["a", "b", "c", "a", None] * 12})
    model = FFCCRFClassifier(kernels=[], cv=2, random_state=0).fit(X, X["kind"].isna())
    unseen, gap = model.predict_proba(pd.DataFrame({"kind": ["new", None]}))[:, 1]
    assert unseen < 0.5
    assert gap > 0.9
