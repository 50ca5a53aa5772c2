import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from ffccrf import FFCCRFRegressor, LocalKriging


def hills(n_rows, seed=0):
    """It cools by 6 a unit of height, but the high east is warmer for other reasons."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(0, 8, (n_rows, 2)), columns=["east", "north"])
    X["height"] = 0.2 * X["east"] + rng.exponential(0.3, n_rows)
    field = 0.8 * X["east"] + np.sin(X["north"])
    return X, field - 6 * X["height"] + rng.normal(0, 0.2, n_rows)


def scores(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.sqrt(np.mean((mean - y) ** 2)), np.mean(np.abs(mean - y) < 1.645 * std)


@pytest.mark.parametrize("n_rows", [150, 900])
def test_the_slope_is_found_beside_a_regional_effect_and_carries_on(n_rows):
    model, (X, y) = LocalKriging(drift=["height"]).fit(*hills(n_rows)), hills(500, seed=1)
    assert_allclose(model.drift_coef_, [-6], atol=0.15)
    assert model.nugget_ == pytest.approx(0.04, rel=0.3)
    assert len(model.ranges_) == 2
    error, coverage = scores(model, X, y)
    assert error < 0.25
    assert 0.85 < coverage < 0.96
    stored, higher = pickle.loads(pickle.dumps(model)), X.assign(height=X["height"] + 30)
    mean, std = stored.predict(higher, return_std=True)
    assert_allclose(mean, model.predict(X) + 30 * model.drift_coef_)
    assert (std > 2 * np.sqrt(model.nugget_)).all()


def test_a_slope_is_in_its_columns_units():
    X, y = hills(80)
    kilometres = LocalKriging(drift=["height"]).fit(X, y)
    metres = LocalKriging(drift="height").fit(X.assign(height=1e3 * X["height"] + 1e7), y)
    assert_allclose(1e3 * metres.drift_coef_, kilometres.drift_coef_, rtol=1e-4)
    assert LocalKriging().fit(X, y).drift_coef_.shape == (0,)


def test_coordinates_may_be_a_drift_too():
    X, y = hills(80)
    model = LocalKriging(drift=[0]).fit(X[["east", "north"]], y + 6 * X["height"])
    assert len(model.ranges_) == 2
    assert_allclose(model.drift_coef_, [0.8], atol=0.1)


def test_a_drift_takes_what_a_trend_leaves():
    X, y = hills(300)
    X["shade"] = np.random.default_rng(2).normal(size=300)
    y += 2 * X["shade"]
    trend = make_pipeline(make_column_transformer(("passthrough", ["shade"])), LinearRegression())
    model = LocalKriging(["east", "north"], drift=["height"], trend=trend).fit(X[:200], y[:200])
    assert_allclose(model.drift_coef_, [-6], atol=0.2)
    assert scores(model, X[200:], y[200:])[0] < 0.3


@pytest.mark.parametrize("n_rows", [200, 800])
def test_gaps_in_a_drift_spare_the_other_rows_and_widen_their_own(n_rows):
    (X, y), (X_new, y_new) = hills(n_rows), hills(500, seed=1)
    X.loc[::4, "height"] = np.nan
    model = LocalKriging(drift=["height"]).fit(X, y)
    assert_allclose(model.drift_coef_, [-6], atol=0.2)
    assert scores(model, X_new, y_new)[0] < 0.25
    assert 0.85 < scores(model, X_new.assign(height=np.nan), y_new)[1] < 0.97


@pytest.mark.parametrize(
    ("drift", "message"),
    [
        (["slope"], "drift asks for the unknown column 'slope'"),
        (["soil"], "'soil' holds text.*get_dummies"),
        (["height", "one"], "'one' is constant.*Remove it"),
        (["empty"], "'empty' is constant or empty"),
        (["height", "feet"], r"'feet' is collinear with \['height'\].*Remove it"),
        (["height", "patchy"], "'patchy' is collinear"),
        (["height", "height"], "'height' is collinear"),
        (["endless"], "infinity in column 'endless'"),
    ],
)
def test_a_bad_drift_is_named(drift, message):
    X, y = hills(20)
    feet = 3281 * X["height"] + 7
    X = X.assign(soil="clay", one=0.1, empty=np.nan, feet=feet, patchy=feet[3:], endless=np.inf)
    with pytest.raises(ValueError, match=message):
        LocalKriging(["east", "north"], drift=drift).fit(X, y)


@pytest.mark.parametrize("options", [{"drift": ["height"]}, {"trend": LinearRegression()}])
def test_smoothed_labels_beat_the_labels_and_know_their_error(options):
    X, truth = hills(700)
    y_std = np.resize([0, 0.1, 0.3, 1], 700)
    y = truth + np.random.default_rng(1).normal(0, y_std)
    model = LocalKriging(["east", "north"], **options).fit(X, y, y_std=y_std)
    errors, noisy = model.smoothed_ - truth, y_std > 0
    assert_allclose([errors[~noisy], model.smoothed_std_[~noisy]], 0, atol=1e-12)
    assert (model.smoothed_std_ <= y_std).all()
    assert np.std(errors) < 0.4 * np.std(y - truth)
    assert np.std(errors[noisy] / model.smoothed_std_[noisy]) == pytest.approx(1, abs=0.12)
    assert not hasattr(model.fit(X[:30], y[:30]), "smoothed_")


def test_as_a_base_model_a_drift_may_be_constant_within_a_fold():
    X, y = hills(100)
    X["mine"] = np.arange(100) == 7
    kriging = LocalKriging(["east", "north"], drift=["height", "mine"])
    model = FFCCRFRegressor([("kriging", kriging)], kernels=[], random_state=0).fit(X, y)
    X, y = hills(300, seed=1)
    error, coverage = scores(model, X.assign(mine=False), y)
    assert error < 0.27
    assert coverage > 0.8
    assert model.sample_y(X.assign(mine=False)[:5], n_samples=3).shape == (5, 3)


def test_the_summary_gives_what_was_learned_in_the_columns_units():
    X, y = hills(60)
    X["day"] = pd.Timestamp("2020") + pd.to_timedelta(np.arange(60), "D")
    kriging = LocalKriging(["day"], latlon=("north", "east"), drift=["height"])
    model = FFCCRFRegressor([("kriging", kriging)], kernels=[], cv=2, random_state=0).fit(X, y)
    fitted, summary = model.estimators_[0][1], model.summary()
    along, across, days = (float(f"{reach:.3g}") for reach in fitted.ranges_ / [1, 1, 86400])
    assert f"range {along:g} by {across:g} km at {fitted.angle_:.0f}°" in summary
    assert f"{days:g} days in day; nugget {fitted.nugget_:.3g}" in summary
    assert f"slope {fitted.drift_coef_[0]:.3g} ± " in summary


@pytest.mark.parametrize("n_rows", [30, 700])
def test_labels_that_the_drift_explains_exactly(n_rows):
    X = np.column_stack([np.arange(n_rows), np.arange(n_rows) % 7, np.arange(n_rows) % 4])
    model = LocalKriging(drift=[2]).fit(X, 2.0 * X[:, 2])
    assert_allclose(model.predict([[3.5, 2, 5]], return_std=True), [[10], [0]], atol=1e-9)


def test_known_labels_of_new_rows_are_read_through_the_drift():
    (X, y), (X_new, y_new) = hills(15), hills(300, seed=1)
    kriging = LocalKriging(["east", "north"], drift=["height"])
    model = FFCCRFRegressor([("kriging", kriging)], kernels=[], random_state=0).fit(X, y)
    errors = model.predict(X_new, y_known=y_new.where(X_new.index < 200)) - y_new
    assert errors[200:].std() < 0.8 * (model.predict(X_new) - y_new)[200:].std()


def test_the_recipes_of_the_manual_give_what_they_say():
    page = (Path(__file__).parents[2] / "docs/guide/map-recipes.md").read_text(encoding="utf-8")
    found = {}
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), found)
    assert found["lapse_rate"] == pytest.approx(-7, abs=0.2)
    assert found["peak_error"] < 0.55
    assert found["smoothed_error"] < 0.6 * found["raw_error"]
    assert found["errors"][1] < 0.3 * found["errors"][0]
    assert abs(found["importance"]["unrelated"]) < 0.02 < 0.5 < found["importance"]["wetness"]
    assert np.ptp(found["curve"]["average"]) == pytest.approx(1.8, abs=0.2)
