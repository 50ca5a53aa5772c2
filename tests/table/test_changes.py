"""A table that is not what it seems, or not what it was in ``fit``, gets a message."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.dummy import DummyRegressor

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn
from ffccrf._estimators.summary import describe_columns
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table
from ffccrf._table.text import warn_of_text

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

ROWS = np.arange(120)
SALES = pd.DataFrame(
    {
        "size": 1000 + 7.25 * ROWS,
        "sold": pd.Timestamp("2024-03-01") + pd.to_timedelta(ROWS // 4, "D"),
        "zone": (101 + ROWS % 3).astype(str),
        "town": np.array(["Ash", "Elm"])[ROWS % 2],
        "one": 1.0,
    }
)
Y = np.sin(ROWS / 9)
DEFAULTS = {"is_encoded": True, "group_column": None}


def check(new, seen=SALES, **options):
    schema, _ = Schema.of(Table(seen), **DEFAULTS | options)
    return schema.groups(schema.read(Table(new, list(seen.columns)), (), may_move=False))


def changed(name, change):
    return SALES.assign(**{name: change(SALES[name])})


@pytest.mark.parametrize(
    ("name", "change", "now", "before"),
    [
        ("zone", lambda c: c.astype(int), "numbers", "text"),
        ("size", lambda c: c.astype(str), "text", "numbers"),
        ("sold", lambda c: c.astype("int64"), "numbers", "dates"),
        ("sold", lambda c: c.astype(str), "text", "dates"),
        ("sold", lambda c: c - c[0], "durations", "dates"),
        ("sold", lambda c: c.dt.time, "times of day", "dates"),
        ("sold", lambda c: c.astype("category"), "categories of dates", "dates"),
    ],
)
def test_a_column_of_another_type(name, change, now, before):
    message = f"Column '{name}' holds {now}, but in fit it held {before}. Convert"
    new = changed(name, change)
    for rows in (new[:1], pd.concat([new] * 20)):
        with pytest.raises(ValueError, match=message):
            check(rows)
    with pytest.warns(UserWarning, match=message):
        check(new, is_encoded=False)
    with pytest.warns(UserWarning, match=f"group_column '{name}' holds {now}"):
        check(new, group_column=name)


HARMLESS = {
    "integers": changed("size", lambda c: c.astype(int)),
    "categorical": changed("zone", lambda c: c.astype("category")),
    "date objects": changed("sold", lambda c: c.dt.date),
    "periods": changed("sold", lambda c: c.dt.to_period("D")),
    "gaps alone": SALES.assign(size=None, sold=np.nan, zone=np.nan, town=pd.NaT),
    "an unused column": SALES.assign(one="word"),
    "a new category": SALES.assign(town="Oak"),
    "polars": pl.from_pandas(SALES),
    "array": SALES.to_numpy(),
}


@pytest.mark.parametrize("form", HARMLESS)
def test_harmless_changes_pass_in_silence(form):
    assert check(HARMLESS[form]) is None


def test_groups_match_across_the_types_of_one_value():
    days = check(changed("sold", lambda c: c.dt.date)[::-1], group_column="sold")
    assert_array_equal(days, ROWS[::-1] // 4)
    seen = changed("zone", lambda c: c.astype(int))
    for dtype in (float, "category", "int64[pyarrow]"):
        zones = check(seen.astype({"zone": dtype})[1:], seen, group_column="zone")
        assert_array_equal(zones, ROWS[1:] % 3)


def test_group_labels_in_another_precision():
    seen = SALES.assign(one=ROWS % 3 / 10)
    check(seen.assign(one=0.7), seen, group_column="one")
    with pytest.warns(UserWarning, match="'one' has labels that equal those of fit only when"):
        check(seen.astype({"one": np.float32}), seen, group_column="one")


def test_a_time_zone_in_one_table_alone():
    tokyo = changed("sold", lambda c: c.dt.tz_localize("Asia/Tokyo"))
    for new, seen in [(tokyo, SALES), (SALES, tokyo)]:
        with pytest.warns(UserWarning, match="'sold' holds dates.*read as UTC"):
            check(new, seen)
    lima = tokyo.assign(sold=tokyo["sold"].dt.tz_convert("America/Lima"))
    assert_array_equal(check(lima, tokyo, group_column="sold"), ROWS // 4)


def test_the_estimator_checks_each_new_table():
    model = FFCCRFRegressor(kernels=[], cv=2).fit(SALES[:30], Y[:30])
    with pytest.raises(ValueError, match="'zone' holds numbers"):
        model.predict(SALES.astype({"zone": int}))


@pytest.mark.parametrize("spelling", ["ash", "Ash ", " ASH"])
@pytest.mark.parametrize("group_column", [None, "town"])
def test_a_category_spelled_another_way(spelling, group_column):
    with pytest.warns(UserWarning, match=f"'town' holds '{spelling}'.*it was 'Ash'"):
        check(SALES.assign(town=spelling), group_column=group_column)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["?", *SALES["size"].astype(str)[1:]], r"look like numbers.*'1007.25', beside '\?'"),
        (["n/a", *SALES["size"][1:]], "look like numbers.*beside 'n/a'"),
        ([f"${size:,.2f}" for size in SALES["size"]], "look like numbers"),
        ([f"{row % 30},5 kg" for row in ROWS], "look like numbers"),
        (SALES["sold"].dt.strftime("%d/%m/%Y"), "30 distinct values that look like.*dates"),
        (SALES["sold"].dt.strftime("%B %d, %Y"), "look like numbers or dates"),
        ([f"house {row}" for row in ROWS], "120 distinct values.*too many"),
        ([f"street {row % 300}" for row in range(900)], "300 distinct values.*too many"),
        (["Ash", "Elm", "Ash "], "both 'Ash ' and 'Ash'"),
    ],
)
def test_text_that_is_no_set_of_categories(cells, message):
    with pytest.warns(UserWarning, match=f"Column 'c' .*{message}"):
        warn_of_text(Table(pd.DataFrame({"c": cells})), None, is_encoded=True)


def test_text_warns_only_where_the_library_reads_it():
    codes = (ROWS % 40).astype(str)
    fine = pd.DataFrame({"station": np.char.add("S", codes), "code": pd.Categorical(codes)})
    warn_of_text(Table(fine.assign(day=codes, zone=SALES["zone"])), 2, is_encoded=True)
    own = FFCCRFRegressor([("mean", DummyRegressor())])
    own.fit(pd.DataFrame({"review": [f"house {row}" for row in ROWS]}), Y)
    with pytest.warns(UserWarning, match="'east' is text") as caught:
        own.fit(pd.DataFrame({"east": codes}), Y)
    assert caught[0].filename == __file__
    own.set_params(kernels=[]).fit(pd.DataFrame({"east": codes}), Y)


def reader():
    near = [("near", GaussianKernel(["size"], 20.0))]
    return FFCCRFRegressor([("one", PredictionColumn("one"))], near, objective="pseudo_likelihood")


@pytest.mark.parametrize("name", ["y", "groups", "y_std", "y_known"])
def test_an_index_in_another_order_warns_and_position_counts(name):
    X, values = SALES[::-1], pd.Series(ROWS // 10 + 1.0) / 100

    def answer(given):
        arguments = {"y": Y, name: given}
        known = arguments.pop("y_known", None)
        return reader().set_params(random_state=0).fit(X, **arguments).predict(X, y_known=known)

    with pytest.warns(UserWarning, match=rf"index of {name} disagrees.*{name}.loc\[X.index\]"):
        assert_array_equal(answer(values), answer(values.to_numpy()))


def test_which_indexes_disagree():
    model, X, y = reader().set_params(variance="marginal"), SALES[1::2], pd.Series(Y[1::2])
    model.fit(X, y)
    model.fit(X.reset_index(drop=True), y.set_axis(X.index))
    model.fit(X, y.set_axis(X["sold"]))
    model.fit(X.set_index(["zone", "town"]), y)
    with pytest.warns(UserWarning, match="index of y disagrees"):
        model.fit(X, y.set_axis(X.index + 2))


def test_the_summary_says_how_each_column_was_read():
    schema, _ = Schema.of(Table(SALES), "town", ["size", "sold"], is_encoded=True)
    assert describe_columns(schema) == [
        "Read as numbers: size.",
        "Read as dates: sold.",
        "Read as categories: zone (3).",
        "Read as groups: town (2).",
        "Read as constant, and left out: one.",
        "Coordinates: size, sold.",
    ]
    wide, _ = Schema.of(Table(np.eye(1000)), None, is_encoded=True)
    assert describe_columns(wide) == ["Read as numbers: 0, 1, 2, 3, 4, 5, 6, 7 and 992 more."]
    assert "Read as numbers: size, one." in reader().fit(SALES, Y).summary()
