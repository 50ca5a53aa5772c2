"""What the default models do beyond the training range, between labels and across gaps."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from oracle import rmse

from ffccrf import FFCCRFRegressor, LocalKriging
from ffccrf._base_models.defaults.examples import Examples
from ffccrf._base_models.defaults.linear import LinearFeatures, LinearTrend
from ffccrf._base_models.defaults.slopes import find_slopes

pytestmark = pytest.mark.filterwarnings("ignore:Column .* holds")


def model_of(**options):
    return FFCCRFRegressor(kernels=[], cv=3, random_state=0, **options)


def hills(n_rows, seed=0):
    """The temperature falls by 6 for each 1,000 of height, and the high side is the warmer."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 100, (n_rows, 2)), columns=["x", "y"])
    X["height"] = 5 * X.x + rng.uniform(0, 1000, n_rows)
    y = 2 * np.sin(X.x / 40) * np.cos(X.y / 15) + 0.03 * X.x - 0.006 * X.height
    return X, y.to_numpy() + rng.normal(0, 0.2, n_rows)


@pytest.fixture(scope="module")
def on_hills():
    return model_of().fit(*hills(250))


@pytest.mark.parametrize("height", [2000, -1500])
def test_every_model_carries_a_lapse_rate_beyond_the_training_range(on_hills, height):
    X = hills(50, seed=1)[0].assign(height=height)
    for model in (on_hills, *dict(on_hills.estimators_).values()):
        assert_allclose(
            model.predict(X.assign(height=height + 500)) - model.predict(X), -3, atol=0.15
        )


def test_the_map_is_right_above_the_highest_label(on_hills):
    X, y = hills(200, seed=1)
    assert rmse(on_hills.predict(X.assign(height=X.height + 1500)), y - 9) < 0.35


@pytest.mark.parametrize("wild", [32767, -9999, 1e300])
def test_a_wild_value_counts_as_the_end_of_the_range(on_hills, wild):
    X, heights = hills(20, seed=1)[0], hills(250)[0].height
    end = heights.max() if wild > 0 else heights.min()
    assert_allclose(*(on_hills.predict(X.assign(height=height)) for height in (wild, end)))


def test_the_summary_is_in_the_units_of_the_columns(on_hills):
    def numbers(model):
        line = next(line for line in model.summary().splitlines() if "range" in line)
        return np.array(re.findall(r"-?\d[\d.]*(?:e-?\d+)?", line[line.index("range") :]), float)

    alone = model_of(estimators=[("alone", LocalKriging(["x", "y"], drift=["height"]))])
    assert_allclose(numbers(on_hills), numbers(alone.fit(*hills(250))), rtol=0.1)
    assert numbers(on_hills)[-2] == pytest.approx(-0.006, rel=0.03)
    assert "in height" in on_hills.summary()


def slopes_of(x, y, weights=None):
    encoded, is_category = x[:, None], np.array([False])
    scaler = LinearFeatures.of(encoded, is_category)
    rows = Examples(encoded, is_category, scaler.transform(encoded), y=y, weights=weights)
    trend = LinearTrend.fit(rows.features, y, weights)
    return find_slopes(rows, trend, y - trend.predict(rows), scaler.sources)


@pytest.mark.parametrize(
    ("shape", "below", "above", "is_straight"),
    [
        (lambda x: 2 * x, 2, 2, True),
        (lambda x: 2 * np.minimum(x, 6), 1.3, 0, False),
        (lambda x: -2 * np.maximum(x, 4), 0, -1.3, False),
        (lambda x: 2 * np.minimum(x, 9.6), 2, 0, False),
        (lambda x: 8.0 * (x > 5), 0, 0, False),
    ],
)
def test_a_slope_goes_on_only_where_the_end_of_the_column_shows_it(
    shape, below, above, is_straight
):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 2000)
    found = slopes_of(x, shape(x) + rng.normal(0, 0.02, 2000))
    assert_allclose([found.below[0], found.above[0]], [below, above], atol=0.25)
    assert found.is_straight[0] == is_straight


def test_a_weak_effect_stops_at_the_range_however_sure_it_is():
    x, noise = np.random.default_rng(0).normal(size=(2, 5000))
    assert [len(slopes_of(x, slope * x + noise).columns) for slope in (1.1, 1.5)] == [0, 1]


def test_wild_values_gaps_and_noisy_labels_in_training_leave_the_slope_alone():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 300)
    weights = np.resize([1, 1e-4], 300)
    y = 2 * x + rng.normal(0, 0.3 / np.sqrt(weights))
    x[:3] = 1e6, -9999, np.nan
    found = slopes_of(x, y, weights)
    assert_allclose([found.low[0], found.high[0], found.above[0]], [0, 10, 2], atol=0.1)
    assert_allclose(found.beyond(np.array([[np.nan], [5], [15]])), [0, 0, 10], atol=0.5)


def test_collinear_bands_continue_together():
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(0, 0.5, (1100, 3))
    X = amounts @ rng.uniform(size=(3, 8)) + rng.normal(0, 0.002, (1100, 8))
    model = model_of(coordinates=[]).fit(X[:100], amounts[:100, 0])
    assert rmse(model.predict(X[100:]), amounts[100:, 0]) < 0.04


def zones(n_rows, step):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (n_rows, 2))
    y = np.sin(X[:, 0] + X[:, 1]) + step * ((X[:, 0] > 5) + 2.0 * (X[:, 1] > 3))
    return X, y + rng.normal(0, 0.1, n_rows)


def test_a_map_of_position_alone_has_no_steps():
    model = model_of().fit(*zones(300, step=0.5))
    assert [name for name, share in model.shares_.items() if share] == ["kriging"]
    assert len(model.estimators_) == 4
    coarse, fine = (
        np.abs(np.diff(model.predict(np.linspace([0, 1], [10, 9], n), return_std=True))).max(axis=1)
        for n in (500, 8000)
    )
    assert (coarse > 10 * fine).all()


def test_true_steps_keep_their_trees_unless_the_columns_are_declared_a_position():
    X, y = zones(400, step=6)
    assert model_of().fit(X, y).shares_.get("kriging", 0) < 0.7
    assert model_of(coordinates=[0, 1]).fit(X, y).shares_["kriging"] == 1


def test_beside_covariates_trees_get_a_weight_only_if_they_earn_it(on_hills):
    assert on_hills.shares_["trees"] == on_hills.shares_["boosted_linear"] == 0
    X, y = hills(250)
    shares = model_of().fit(X, y + np.sign(np.sin(X.height / 100))).shares_
    assert shares["trees"] + shares["boosted_linear"] > 0.5


def test_across_a_gap_the_labels_nearby_count_for_less():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (2500, 3))
    y = np.sin(3 * X[:, 0]) * np.sin(3 * X[:, 1]) + X[:, 2] + rng.normal(0, 0.1, 2500)
    hidden = (np.abs(X[:, :2] - 5) < 3).all(axis=1)
    amid = ~hidden & (np.arange(2500) % 5 == 0)
    seen = ~hidden & ~amid
    model = model_of(coordinates=[0, 1], variance="marginal").fit(X[seen], y[seen])
    boosted = model.estimators_[2][1]
    errors = [rmse(boosted.predict(X[rows]), y[rows]) for rows in (hidden, amid)]
    boosted.part_ = replace(boosted.part_, plain=None)
    assert errors[0] < 0.95 * rmse(boosted.predict(X[hidden]), y[hidden])
    assert errors[1] < 1.1 * rmse(boosted.predict(X[amid]), y[amid])


def test_kriging_is_left_out_where_a_found_position_serves_only_the_trees():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(500, 5))
    y = np.sin(6 * X[:, 0]) * np.cos(6 * X[:, 1]) + 2 * np.sign(X[:, 2:] - 0.5).sum(axis=1) * (
        X[:, 2] > 0.2
    )
    found, given = (model_of(coordinates=named).fit(X, y) for named in (None, [0, 1]))
    assert "labels nearby" in found.summary()
    assert ("kriging" in found.shares_, "kriging" in given.shares_) == (False, True)


@pytest.mark.parametrize("slopes", [[2], [2, -3]])
def test_a_plain_line_goes_on_although_its_columns_pass_for_a_position(slopes):
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 10, (150, len(slopes)))
    model = model_of().fit(X, X @ slopes + rng.normal(0, 1, 150))
    assert rmse(model.predict(X), X @ slopes) < 0.25
    assert rmse(model.predict(X + 10), (X + 10) @ slopes) < 1


def test_a_slope_is_found_at_any_scale_of_y():
    x, noise = np.random.default_rng(0).normal(size=(2, 100))
    assert slopes_of(x, 1e-20 * (5 * x + noise)).above[0] / 1e-20 == pytest.approx(5, abs=0.3)


def test_trees_that_start_from_more_take_fewer_and_shorter_steps(on_hills):
    plain, _, boosted, _ = (model.part_ for _, model in on_hills.estimators_)
    first, second = plain.model, boosted.trees.model
    # On 250 rows, each gets the root of 250 / 500 of its full effort.
    assert (first.n_iter_, second.n_iter_) == (81, 60)
    assert_allclose([first.learning_rate, second.learning_rate], [14 / 115, 6.8 / 85], rtol=0.01)


def test_two_columns_in_different_units_are_no_map():
    rng = np.random.default_rng(0)
    height = rng.uniform(size=200)
    model = model_of().fit(np.outer(height, [1, 3280]), 3 * height + rng.normal(size=200))
    assert model.shares_["linear"] > 0.3
