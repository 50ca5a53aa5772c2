import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold, KFold

from ffccrf._position.choice import find_position
from ffccrf._position.nearby_gain import Labels, NearbyGain
from ffccrf._position.neighbours import Places, PositionAxes
from ffccrf._position.screening import Screen
from ffccrf._position.spacing import axis_units, label_spacing
from ffccrf._table.schema import Schema
from ffccrf._table.table import Table


def labels_of(y, baseline=None, stations=None):
    splitter = KFold(5, shuffle=True, random_state=0) if stations is None else GroupKFold(5)
    folds = list(splitter.split(y, groups=stations))
    return Labels(
        slice(None), y, [np.full(len(y), y.mean()) if baseline is None else baseline], None, folds
    )


def found_in(X, y, baseline=None, stations=None, coordinates=None):
    table = Table(X)
    schema = Schema.of(table, None, coordinates, True)[0]
    found = find_position(table, schema, labels_of(y, baseline, stations), 0)
    return found and found.axes


def field(a, b):
    return np.sin(6 * a) * np.cos(6 * b)


def test_a_pair_is_found_among_other_columns_at_any_scale_of_y():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(400, 6))
    y = field(X[:, 1], X[:, 4]) + rng.normal(0, 0.1, 400)
    assert [found_in(X, scale * y).columns for scale in (1e-100, 1, 1e100)] == [(1, 4)] * 3


def test_noise_seldom_has_a_position():
    tables = (np.random.default_rng(seed).normal(size=(200, 7)) for seed in range(20))
    assert sum(found_in(table[:, 1:], table[:, 0]) is not None for table in tables) <= 2


def test_a_faint_field_is_believed_only_of_columns_that_look_like_a_map():
    def times_found(change):
        count = 0
        for seed in range(8):
            rng = np.random.default_rng(seed)
            X = rng.uniform(size=(300, 4))
            y = field(X[:, 0], X[:, 1]) + rng.normal(0, 1.2, 300)
            count += len(getattr(found_in(change(X), y), "columns", ())) == 2
        return count

    assert times_found(lambda X: X) >= 7
    assert times_found(lambda X: X[:, [0, 2, 1, 3]]) <= 4
    assert times_found(lambda X: X * [1, 100, 1, 100]) <= 4
    assert times_found(lambda X: np.round(12 * X)) <= 4


@pytest.mark.parametrize(("strength", "expected"), [(1.2, {0, 1}), (3, {2, 4})])
def test_a_map_is_preferred_unless_other_columns_gain_far_more(strength, expected):
    X = np.random.default_rng(0).uniform(size=(1000, 5)) * [1, 1, 100, 1, 100]
    y = field(X[:, 0], X[:, 1]) + strength * field(X[:, 2] / 100, X[:, 4] / 100)
    assert set(found_in(X, y).columns[:2]) == expected


def test_a_table_of_nothing_but_a_place_needs_only_to_beat_the_mean():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(200, 3))
    truth = field(X[:, 0], X[:, 1])
    y = truth + rng.normal(0, 0.2, 200)
    assert found_in(X[:, :2], y, baseline=truth).columns == (0, 1)
    assert found_in(X, y, baseline=truth) is None
    assert found_in(X[:, :2], y - truth) is None


@pytest.mark.parametrize("coordinates", [None, ["x", "y"]])
def test_a_date_joins_the_place_at_a_scale_that_keeps_days_apart(coordinates):
    rng = np.random.default_rng(0)
    station, day = np.divmod(np.arange(40 * 30), 30)
    X = pd.DataFrame(rng.uniform(size=(40, 2))[station], columns=["x", "y"])
    X["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    y = np.sin(3 * X.x + 2 * X.y + rng.uniform(0, 7, 30)[day]).to_numpy()
    axes = found_in(X, y, stations=station, coordinates=coordinates)
    assert (axes.positions.space, axes.positions.time) == (("x", "y"), ("date",))
    assert axes.scales[0] == axes.scales[1]
    assert axes.scales[2] < 86_400


def test_infinite_and_nested_columns_are_passed_over():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.uniform(size=(300, 3)), columns=["x", "y", "ratio"])
    X["tags"], X.loc[0, "ratio"] = [[1, 2]] * 300, np.inf
    table = Table(X)
    schema = Schema.of(table, None, None, False)[0]
    found = find_position(table, schema, labels_of(field(X.x, X.y).to_numpy()), 0)
    assert found.axes.positions.space == ("x", "y")


def test_the_gain_is_the_share_of_the_error_that_the_field_holds():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(3000, 3))
    covariate, smooth, noise = 5 * X[:, 2], field(X[:, 0], X[:, 1]), rng.normal(0, 0.5, 3000)
    judge = NearbyGain(X, labels_of(covariate + smooth + noise, covariate))
    gain = judge.gain(PositionAxes((0, 1), (1.0, 1.0), 2))
    assert gain.share == pytest.approx(smooth.var() / (smooth + noise).var(), abs=0.06)
    assert_allclose(gain.saved, judge.errors[gain.rows] ** 2 - gain.errors**2, atol=1e-9)


def test_the_screen_does_not_credit_a_column_with_telling_stations_apart():
    rng = np.random.default_rng(0)
    station = np.repeat(np.arange(150), 10)
    place, number = rng.uniform(size=1500), station.astype(float)
    y = 0.5 * np.sin(9 * place) + rng.normal(size=150)[station]
    for apart, best in ((None, (1,)), (station % 5, (0,))):
        assert Screen([place, number], y, None, apart).ranked([(0,), (1,)], y)[0] == best


def test_neighbours_are_the_nearest_others_in_the_graph_and_fold():
    rng = np.random.default_rng(0)
    points, groups, fold_of = rng.normal(size=(40, 2)), *rng.integers(0, 3, (2, 40))
    points[0], points[1] = np.nan, points[2]
    folds = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(3)]
    lengths = np.nan_to_num(np.linalg.norm(points[:, None] - points, axis=2), nan=np.inf)
    lengths[groups[:, None] != groups] = np.inf
    for given, hidden in ((None, np.eye(40, dtype=bool)), (folds, fold_of[:, None] == fold_of)):
        allowed = np.where(hidden, np.inf, lengths)
        rows, distances = Places(points, groups).nearest_others(12, given)
        assert_allclose(distances, np.sort(allowed)[:, :12])
        found = np.isfinite(distances)
        assert_allclose(np.take_along_axis(allowed, rows, 1)[found], distances[found])


def test_the_units_of_points_on_the_sphere_are_kilometres():
    axes = PositionAxes((0, 1, 2), (3.0, 3.0, 5.0), 2, on_sphere=True)
    first, second = axes.points(np.array([[60, 10, 0], [60, 11, 20.0]])) * axes.units
    assert np.linalg.norm((second - first)[:3]) == pytest.approx(55.6, abs=0.05)
    assert second[3] == pytest.approx(20)


def test_a_plane_shares_one_spacing_and_time_has_its_own():
    x, y, time = (np.indices((10, 5, 4)).reshape(3, -1).T * [2.0, 3.0, 500.0]).T
    axes = [[x], [y], [time]]
    assert_allclose(axis_units(axes, [0, 1], None), [2, 2, 500])
    assert_allclose(axis_units(axes, [0, 2], None), [2, 3, 500])
    # Within a group, only every other x is there.
    assert label_spacing(axes[:1], np.ones(1), (x / 2 % 2).astype(int)) == 4


def test_a_named_date_is_the_only_one_although_another_would_help():
    rng = np.random.default_rng(0)
    days = rng.uniform(0, 100, (400, 2))
    X = pd.DataFrame({"x": rng.uniform(size=400)})
    X["sown"], X["picked"] = (pd.Timestamp("2020") + pd.to_timedelta(d, "D") for d in days.T)
    y = field(X.x, days[:, 1] / 100).to_numpy()
    named, open_ = (found_in(X, y, coordinates=columns) for columns in (["x", "sown"], ["x"]))
    assert (named.place, named.dates, open_.place, open_.dates) == ((0,), (1,), (0,), (2,))


def test_the_shares_of_neighbours_fall_with_rank_and_sum_to_one():
    neighbours = Places(np.arange(4.0)[:, None], None).nearest(Places(np.zeros((1, 1)), None), 5)
    expected = np.array([2**-1.5, 3**-1.5, 0.5 * 4**-1.5, 5**-1.5, 0])
    assert_allclose(neighbours.shares(np.array([1, 1, 0.5, 1]))[0], expected / expected.sum())
