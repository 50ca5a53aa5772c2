"""Fill values, and columns that come back in other units or another order."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from ffccrf import FFCCRFClassifier, FFCCRFRegressor, GaussianKernel, LocalKriging, PredictionColumn
from ffccrf._table.extents import extent_of

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.uniform(0, 1, (120, 3)) * [9000, 9000, 3000], columns=["east", "north", "dem"])
Y = np.sin(X["east"] / 2000) + X["dem"] / 3000 + RNG.normal(0, 0.1, 120)
UTM = X + np.array([500_000, 4_100_000, 0])
DEGREES = X / [1000, 1000, 1] + np.array([6, 46, 0])
MODELS = {
    "regressor": lambda **o: FFCCRFRegressor([("ridge", Ridge())], [], cv=2, **o),
    "classifier": lambda **o: FFCCRFClassifier(
        [("logit", LogisticRegression(tol=1))], [], cv=2, **o
    ),
    "kriging": lambda: LocalKriging(),
}


def fitted(kind, table, **options):
    return MODELS[kind](**options).fit(table, Y > 0.8 if kind == "classifier" else Y)


def holding(table, value, rows=slice(0, 0)):
    table = table.copy()
    table.loc[rows, "dem"] = value
    return table


@pytest.mark.parametrize("value", [-9999, 9999.9, 32767, -32768, 65535, -3.4e38, 1e20, -123456])
@pytest.mark.parametrize("n_rows", [1, 400, 9000])
def test_a_fill_value_is_named_and_left_out_of_the_extent(value, n_rows):
    values = np.append(np.linspace(0, 3000, 5000), np.full(n_rows, value)).astype(np.float32)
    with pytest.warns(UserWarning, match="fill value") as caught:
        extent = extent_of(values, "dem")
    assert f"dem holds {np.float32(value):.7g}," in str(caught[0].message)
    np.testing.assert_allclose(extent, [0, 750, 1500, 2250, 3000], atol=5)


@pytest.mark.parametrize(
    "values",
    [
        [0] * 50 + list(range(1935, 2015)),  # the year of a renovation, if there was one
        [*range(12), 33],  # bedrooms
        [0, 255],  # a mask
        [0.001, 0.01, 0.1, 100],  # doses
        [*range(0, 200, 3), 255],  # a saturated pixel
        [-1.9, *np.geomspace(0.004, 2, 200)],  # far only beside the short tail
        [np.nan, 3],
    ],
)
def test_ordinary_columns_pass(values):
    assert extent_of(np.array(values, float), "column")[-1] == np.nanmax(values)


@given(st.integers(0, 1000), st.integers(20, 6000), st.floats(0.1, 3))
def test_long_tails_pass(seed, n_rows, spread):
    values = np.random.default_rng(seed).lognormal(0, spread, n_rows)
    assert extent_of(values, "price")[-1] == values.max()


@pytest.mark.parametrize("kind", MODELS)
def test_every_estimator_tells_a_fill_value_in_fit_and_in_predict(kind):
    with pytest.warns(UserWarning, match="'dem' holds -9999.*NaN"):
        fitted(kind, holding(X, -9999))
    model = fitted(kind, X)
    for new in (holding(X, 32767), holding(X, 32767)[:1]):
        with pytest.warns(UserWarning, match="'dem' holds 32767.*NaN"):
            model.predict(new)


@pytest.mark.parametrize("kind", ["regressor", "kriging"])
def test_a_fill_value_among_the_labels(kind):
    with pytest.warns(UserWarning, match="y holds -999,.*drop those rows"):
        MODELS[kind]().fit(X, np.append(-999, Y[1:]))


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(
    ("table", "new"),
    [
        (UTM, UTM / [1000, 1000, 1]),
        (UTM, UTM[:1] * [3.28, 3.28, 1]),
        (X, X / [1000, 1000, 1]),
        (X / [1000, 1000, 1], X),
        (DEGREES, DEGREES.assign(east=DEGREES["north"], north=DEGREES["east"])),
        (X + np.array([0, 9500, 0]), X + np.array([9500, 0, 0])),
    ],
    ids=["kilometres", "feet", "local kilometres", "local metres", "swapped", "swapped nearby"],
)
def test_coordinates_in_other_units_or_order(kind, table, new):
    with pytest.warns(UserWarning, match="'(east|north)' holds .* units and the order"):
        fitted(kind, table).predict(new)


def test_one_coordinate_may_not_move_but_one_covariate_may():
    new = X + np.array([40_000, 0, 0])
    fitted("regressor", X).predict(new)
    with pytest.warns(UserWarning, match="'east'"):
        fitted("regressor", X, coordinates=["east", "north"]).predict(new)


@pytest.mark.parametrize("kind", MODELS)
def test_a_wider_map_and_a_small_tile_pass(kind):
    model = fitted(kind, UTM)
    for new in (UTM + np.array([9000, 9000, 2000]), UTM.min() + X / 1000, UTM[:1]):
        assert len(model.predict(new)) == len(new)


@pytest.mark.parametrize("draw", ["uniform", "normal"])
def test_single_rows_of_many_like_columns_are_not_taken_for_swapped(draw):
    table = getattr(np.random.default_rng(0), draw)(size=(60, 200))
    model = fitted("regressor", np.vstack([table[:40]] * 3))
    assert np.isfinite([model.predict(row[None]) for row in table[40:]]).all()


def test_rows_that_only_see_each_other_may_lie_anywhere():
    near = [("near", GaussianKernel(["east", "north"], 900.0))]
    model = FFCCRFRegressor([("given", PredictionColumn("dem"))], near, neighbors="batch")
    model.fit(X, X["dem"] + 300 * Y)
    np.testing.assert_allclose(model.predict(UTM), model.predict(X), rtol=0.05, atol=30)


@pytest.mark.parametrize("kind", MODELS)
def test_two_outputs_are_told_that_one_is_supported(kind):
    with pytest.raises(ValueError, match="only one output is supported"):
        MODELS[kind]().fit(X, np.c_[Y > 0.8, Y > 1])
