import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TREE = DecisionTreeRegressor(random_state=0)
ON_RESIDUALS = [("near", GaussianKernel([0, 1], 0.4, on="residuals"))]


def waves(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 10, (n_rows, 2))
    return X, np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.1, n_rows)


def grid(side):
    return np.indices((side, side)).reshape(2, -1).T * 10 / (side - 1)


def spatial(**options):
    parts = [("mean", DummyRegressor())], [("near", GaussianKernel([0, 1], 0.4))]
    return FFCCRFRegressor(*parts, objective="pseudo_likelihood", random_state=0, **options)


def without_kernels(model, **options):
    return FFCCRFRegressor([("base", model)], [], random_state=0, **options)


def held(model, X, y):
    mean, std = model.predict(X, return_std=True)
    return np.abs(y - mean) < 1.645 * std


@pytest.mark.parametrize("neighbors", ["all", "train"])
def test_a_deviation_is_the_same_alone_as_inside_a_grid(neighbors):
    model, (new, _) = spatial(neighbors=neighbors).fit(*waves(300)), waves(5, seed=1)
    alone = [model.predict(row[None], return_std=True)[1][0] for row in new]
    assert_allclose(model.predict(np.vstack([new, grid(80)]), return_std=True)[1][:5], alone)


def test_a_deviation_grows_in_a_hole_and_shrinks_beside_known_rows():
    (X, y), (new, truth) = waves(500), waves(500, seed=1)
    model = spatial().fit(*(part[np.hypot(*(X - 5).T) > 2.5] for part in (X, y)))
    hole, rim = np.hypot(*(new - 5).T) < 1, np.hypot(*(new - 5).T) > 3
    _, std = model.predict(new, return_std=True)
    assert std[rim].mean() * 2 < std[hole].mean() < 1.5 * y.std()
    _, informed = model.predict(new, return_std=True, y_known=np.where(hole, np.nan, truth))
    assert informed[hole].mean() < 0.9 * std[hole].mean()


@pytest.mark.parametrize("kernels", [None, []])
def test_the_spread_of_an_areas_mean_settles(kernels):
    model = spatial() if kernels is None else spatial().set_params(kernels=kernels)
    model.fit(*waves(100))
    draws = [model.sample_y(grid(side), 300) for side in (25, 70)]
    assert draws[1].mean(axis=0).std() == pytest.approx(draws[0].mean(axis=0).std(), rel=0.25)
    _, std = model.predict(grid(25), return_std=True)
    assert np.mean(draws[0].std(axis=1) / std) == pytest.approx(1, abs=0.08)


def test_each_fifth_of_the_predictions_is_covered():
    rng = np.random.default_rng(0)
    X = rng.uniform(1, 10, (8000, 1))
    y = X[:, 0] * rng.normal(1, 0.1, 8000)
    inside = held(without_kernels(Ridge()).fit(X[:3000], y[:3000]), X[3000:], y[3000:])
    fifths = inside[np.argsort(X[3000:, 0])].reshape(5, -1).mean(axis=1)
    assert_allclose(fifths, 0.9, atol=0.04)


def test_rows_on_which_the_base_models_disagree_are_wider():
    rng = np.random.default_rng(0)
    y, spread = rng.normal(0, 5, 4000), np.tile([0.2, 2.0], 2000)
    X = y[:, None] + spread[:, None] * rng.normal(size=(4000, 3))
    model = FFCCRFRegressor([(f"s{j}", PredictionColumn(j)) for j in range(3)], [], random_state=0)
    _, std = model.fit(X[:2000], y[:2000]).predict(X[2000:], return_std=True)
    assert np.median(std[1::2]) > 4 * np.median(std[::2])


def test_only_a_column_that_matters_widens_rows_beyond_its_range():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 12, (300, 2))
    model = without_kernels(DecisionTreeRegressor(min_samples_leaf=5, random_state=0))
    model.fit(X, 2 * X[:, 0] + rng.normal(0, 0.3, 300))
    mean, std = model.predict([[6, 6], [6, 100], [24, 6], [-12, 6]], return_std=True)
    assert std[1] < 1.5 * std[0]
    assert (np.abs(mean[2:] - [48, -24]) < 2.5 * std[2:]).all()


def test_an_unseen_category_is_wide_enough_to_be_any():
    rng = np.random.default_rng(0)
    kind = rng.integers(6, size=300)
    X, y = pd.DataFrame({"kind": np.array(list("abcdef"))[kind]}), kind + rng.normal(0, 0.1, 300)
    model = without_kernels(make_pipeline(OneHotEncoder(handle_unknown="ignore"), Ridge()))
    _, std = model.fit(X, y).predict(pd.DataFrame({"kind": ["a", "new"]}), return_std=True)
    assert_allclose(std, [0.1, y.std()], rtol=0.25)


def test_later_dates_warn_unless_the_folds_held_out_the_future():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    y = np.cumsum(rng.normal(size=400))
    base = make_pipeline(
        make_column_transformer((FunctionTransformer(lambda day: day.astype("int64")), ["day"])),
        KNeighborsRegressor(),
    )
    shuffled = without_kernels(base).fit(X[:300], y[:300])
    shuffled.predict(X[300:])
    shuffled.predict(X[:310], return_std=True)
    with pytest.warns(UserWarning, match="'day'.*TimeSeriesSplit"):
        _, narrow = shuffled.predict(X[300:303], return_std=True)
    ordered = without_kernels(base, cv=TimeSeriesSplit()).fit(X[:300], y[:300])
    assert (ordered.predict(X[300:303], return_std=True)[1] > narrow).all()


@pytest.mark.parametrize(("on", "suffers"), [("residuals", False), ("outputs", True)])
def test_a_coupling_at_its_bound_warns_only_if_held_out_rows_suffer(on, suffers):
    X, y = waves(1000)
    sensor = y + np.sin(X[:, 0] / 3) if suffers else np.zeros(1000)
    parts = [("sensor", PredictionColumn(2))], [("near", GaussianKernel([0, 1], 0.4, on=on))]
    model = FFCCRFRegressor(*parts, neighbors="batch" if suffers else "all", random_state=0)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(np.column_stack([X, sensor]), y)
    assert model.shares_["near"] > 0.98
    assert [w.category for w in caught] == [ConvergenceWarning] * suffers


def clusters(seed):
    rng = np.random.default_rng(seed)
    X = (rng.uniform(0, 10, (10, 1, 2)) + rng.normal(0, 0.15, (10, 15, 2))).reshape(-1, 2)
    return X, np.sin(X[:, 0]) * np.cos(X[:, 1]) + rng.normal(0, 0.1, len(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("base", "kernels"),
    [
        (TREE, [("near", GaussianKernel([0, 1]))]),
        (Ridge(), [("near", GaussianKernel([0, 1]))]),
        (TREE, []),
    ],
)
def test_intervals_between_clusters_are_neither_narrow_nor_absurd(base, kernels):
    model = FFCCRFRegressor([("base", base)], kernels, random_state=0)
    (new, truth), coverages = waves(300, seed=9), []
    for seed in range(4):
        coverages.append(held(model.fit(*clusters(seed)), new, truth).mean())
        assert model.predict(new, return_std=True)[1].mean() < 2.5 * truth.std()
    assert np.mean(coverages) > 0.8
    assert min(coverages) > 0.7


def test_a_plane_is_no_wider_between_clusters():
    X, _ = clusters(0)
    y = np.random.default_rng(0).normal(X.sum(axis=1), 0.1)
    middle = X.mean(axis=0) + grid(3) / 10
    assert without_kernels(Ridge()).fit(X, y).predict(middle, return_std=True)[1].max() < 0.15


@pytest.mark.parametrize(
    ("base", "kernels"),
    [(Ridge(), ON_RESIDUALS), (KNeighborsRegressor(), ON_RESIDUALS), (KNeighborsRegressor(), [])],
)
def test_a_sparse_part_beside_a_dense_one_is_covered(base, kernels):
    coverages = []
    for seed in range(3):
        X, y = waves(5000, seed)
        is_sparse, row = X[:, 0] > 3, np.arange(5000)
        seen, new = row < np.where(is_sparse, 130, 4000), row >= 4000
        model = FFCCRFRegressor([("base", base)], kernels, random_state=0).fit(X[seen], y[seen])
        inside = held(model, X[new], y[new])
        coverages.append([inside[is_sparse[new]].mean(), inside[~is_sparse[new]].mean()])
    assert_allclose(np.mean(coverages, axis=0), 0.9, atol=0.04)


def test_distances_are_measured_in_the_coordinates_of_a_wide_table():
    X, y = clusters(0)
    rng = np.random.default_rng(0)
    X, far = (np.column_stack([rows, rng.normal(size=(len(rows), 3))]) for rows in (X, grid(5)))
    models = (without_kernels(TREE, coordinates=columns).fit(X, y) for columns in (None, [0, 1]))
    blind, told = (np.median(model.predict(far, return_std=True)[1]) for model in models)
    assert told > 1.5 * blind


@pytest.mark.parametrize(("n_distinct", "times"), [(8, 20), (25, 12)])
def test_a_few_rows_that_are_copied_many_times_are_covered(n_distinct, times):
    rows, coverages = np.repeat(np.arange(n_distinct), times), []
    for seed in range(6):
        X, y = waves(400, seed)
        coverages.append(held(without_kernels(TREE).fit(X[rows], y[rows]), X[25:], y[25:]).mean())
    assert np.mean(coverages) > 0.85


def test_weights_are_learned_from_one_of_each_rows_copies():
    (X, y), rows = waves(150), np.repeat(np.arange(150), 4)
    assert spatial().fit(X[rows], y[rows]).beta_ == pytest.approx(
        spatial().fit(X, y).beta_, rel=0.1
    )


def test_every_fold_of_a_few_large_sites_is_used():
    rng, site = np.random.default_rng(0), np.arange(40_000) % 10
    X = rng.normal(size=(40_000, 1))
    y = X[:, 0] + np.linspace(-2, 2, 10)[site] + rng.normal(0, 0.3, 40_000)
    models = (without_kernels(Ridge()).set_params(random_state=seed) for seed in range(4))
    stds = [model.fit(X, y, groups=site).predict(X[:1], return_std=True)[1][0] for model in models]
    assert max(stds) < 1.25 * min(stds)


def test_days_that_err_as_one_do_not_bend_the_intervals():
    rng, day = np.random.default_rng(0), np.repeat(np.arange(100), 30)
    X = rng.normal(size=(100, 1))[day] + rng.normal(0, 0.05, (3000, 1))
    y = X[:, 0] + rng.normal(size=100)[day] + rng.normal(0, 0.2, 3000)
    model = without_kernels(Ridge()).fit(X, y, groups=day)
    _, std = model.predict(np.linspace(-1.5, 1.5, 20)[:, None], return_std=True)
    assert std.max() < 1.05 * std.min()


def slopes(n_rows, seed=0):
    """A temperature that falls with the height, which rises towards the warmer east."""
    rng = np.random.default_rng(seed)
    east = rng.uniform(0, 10, n_rows)
    height = 1 + 0.12 * east + rng.gamma(2, 0.2, n_rows)
    return np.column_stack([east, height]), rng.normal(0.5 * east - 7 * height, 0.5)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_model_that_stops_following_a_slope_is_wider_than_one_that_goes_on(sign):
    X, y = slopes(1500)
    low, high, X = X[:, 1] < 2.2, X[:, 1] > 2.5, sign * X
    flat, straight = (without_kernels(base).fit(X[low], y[low]) for base in (TREE, Ridge()))
    assert 0.7 < held(flat, X[high], y[high]).mean() < 0.98
    assert held(straight, X[high], y[high]).mean() > 0.9
    widths = [model.predict(X[high], return_std=True)[1].mean() for model in (flat, straight)]
    assert widths[0] > 1.8 * widths[1]


@pytest.mark.parametrize("had_gaps", [False, True])
def test_a_gap_in_a_column_is_covered_whether_or_not_fit_saw_one(had_gaps):
    (X, y), (new, truth) = slopes(600), slopes(400, seed=1)
    X[: 200 * had_gaps, 1], new[:, 1] = np.nan, np.nan
    model = without_kernels(DecisionTreeRegressor(min_samples_leaf=4, random_state=0)).fit(X, y)
    assert held(model, new, truth).mean() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("gap", [None, np.nan])
def test_text_that_is_all_gaps_widens_as_a_gap_among_text_does(gap):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.random(100), "soil": rng.choice(["clay", "sand"], 100)})
    y = rng.normal(X["size"] + 5 * (X["soil"] == "clay"), 0.2)
    model = FFCCRFRegressor(kernels=[], cv=2, random_state=0).fit(X, y)
    alone = model.predict(X[:1].assign(soil=gap), return_std=True)[1][0]
    among_text = model.predict(X[:2].assign(soil=[None, "clay"]), return_std=True)[1][0]
    assert alone == pytest.approx(among_text)
    assert alone > 1.5


def test_the_deviation_has_no_steps_where_the_base_models_have_none():
    (X, y), bases = waves(400), [("a", KernelRidge(0.1, kernel="rbf")), ("b", SVR())]
    y = y + np.random.default_rng(1).normal(0, 0.3 * (y > 0))
    model = FFCCRFRegressor(bases, [], random_state=0).fit(X, y)
    lines = (np.column_stack([np.linspace(-3, 13, n), np.full(n, 5.0)]) for n in (250, 4000))
    coarse, fine = (
        np.abs(np.diff(model.predict(line, return_std=True)[1])).max() for line in lines
    )
    assert coarse > 8 * fine


@pytest.mark.parametrize("y_std", [(0.1, 1.0), (0.5, 0.5)])
def test_intervals_hold_the_values_beneath_noisy_labels(y_std):
    coverages = []
    for seed in range(6):
        (X, truth), rng = waves(900, seed), np.random.default_rng(seed + 10)
        errors = rng.uniform(*y_std, 400)
        model = FFCCRFRegressor([("base", Ridge())], ON_RESIDUALS, random_state=0)
        model.fit(X[:400], rng.normal(truth[:400], errors), y_std=errors)
        coverages.append(held(model, X[400:], truth[400:]).mean())
    assert 0.86 < np.mean(coverages) < 0.97
    assert min(coverages) > 0.75


@pytest.mark.parametrize("variance", ["calibrated", "marginal"])
@pytest.mark.parametrize("y_std", [1.0, 50.0])
def test_errors_that_the_labels_contradict_are_told(y_std, variance):
    X, y = waves(400)
    with pytest.warns(UserWarning, match=f"y_std is larger .* typically {y_std:g},"):
        model = without_kernels(Ridge(), variance=variance).fit(X[:200], y[:200], y_std=y_std)
    if variance == "calibrated":
        plain = without_kernels(Ridge()).fit(X[:200], y[:200])
        assert_allclose(*(m.predict(X, return_std=True) for m in (model, plain)), atol=0.02)


def test_noise_that_explains_all_errors_leaves_a_deviation():
    (X, y), (new, _) = waves(150), waves(50, seed=1)
    _, std = without_kernels(Ridge()).fit(X, y, y_std=0.55).predict(new, return_std=True)
    assert 0.1 < np.median(std) < 1


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_one_unlinked_held_out_row_does_not_lift_the_limit_on_deviations():
    X, y = waves(300)
    X[:3] += [[30, 0], [0, 30], [30, 30]]
    model = FFCCRFRegressor([("mean", DummyRegressor())], [("near", GaussianKernel([0, 1], 0.4))])
    model.set_params(random_state=0).fit(X, y)
    assert model.predict([[20.0, 20.0]], return_std=True)[1][0] < 2 * y.std()
