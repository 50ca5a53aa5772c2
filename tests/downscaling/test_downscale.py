"""What users of `downscale` rely on: exact aggregates, invariances, detail, and clear errors."""

import geopandas
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter

from ffccrf import downscale

pytestmark = pytest.mark.filterwarnings("error")
XY = {"coordinates": [0, 1]}
examples = settings(max_examples=8, deadline=None, derandomize=True)
seeds = st.integers(0, 2**16)


def texture(width, seed, side=48):
    values = gaussian_filter(np.random.default_rng(seed).normal(size=(side, side)), width)
    return values.ravel() / values.std()


def grid(side=48, factor=6):
    rows, columns = np.indices((side, side)).reshape(2, -1)
    return np.column_stack([rows, columns]), rows // factor * (side // factor) + columns // factor


def means_of(values, cells, weights=None):
    weights = np.ones(len(cells)) if weights is None else weights
    return np.bincount(cells, weights * values) / np.bincount(cells, weights)


def error(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


def districts(seed, n_rows=300, n_cells=25):
    """Return scattered rows with two covariates, cells of very uneven sizes, and a truth."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(0, 3, (n_rows, 2)) ** 2, rng.gamma(2, size=(n_rows, 2))])
    cells = np.square(X[:, None, :2] - X[:n_cells, :2]).sum(axis=2).argmin(axis=1)
    return X, cells, np.sin(X[:, 0]) + X[:, 2] + rng.normal(0, 0.2, n_rows)


@examples
@given(seeds, st.integers(1, 40), st.sampled_from(["mean", "sum"]), st.booleans(), st.booleans())
def test_the_aggregates_hold(seed, n_cells, aggregate, is_weighted, is_skewed):
    X, cells, truth = districts(seed, n_cells=n_cells)
    truth = np.exp(3 * truth) * (X[:, 1] > 2) if is_skewed else truth - 2
    weights = np.where(np.arange(300) % 50 == 49, 0, X[:, 3]) if is_weighted else None
    total = np.bincount if aggregate == "sum" else lambda c, v: means_of(v, c, weights)
    values = total(cells, truth)
    fine = downscale(X, cells, values, aggregate=aggregate, weights=weights, **XY)
    assert_allclose(total(cells, fine), values, rtol=1e-9, atol=1e-13 * np.abs(values).max())
    if aggregate == "sum" and is_skewed:
        assert fine.min() >= 0


@settings(examples, max_examples=3)
@given(seeds)
def test_the_order_of_rows_and_the_ids_do_not_matter(seed):
    X, cells, truth = districts(seed)
    values, order = means_of(truth, cells), np.random.default_rng(seed).permutation(len(X))
    options = {"return_std": True, "random_state": 0, **XY}
    by_name = {f"zone {-cell}": value for cell, value in enumerate(values)}
    shuffled = downscale(X[order], [f"zone {-cell}" for cell in cells[order]], by_name, **options)
    assert_array_equal(shuffled, np.array(downscale(X, cells, values, **options))[:, order])


@settings(examples, max_examples=4)
@given(seeds, st.sampled_from([1e-30, -3.0, 1e30]), st.sampled_from([1e-9, -2.0, 1e9]))
def test_units_do_not_matter(seed, of_y, of_covariate):
    X, cells, truth = districts(seed)
    values = means_of(truth, cells)
    other = (X + np.array([1e4, -50, 273, 0])) * [1000, 1000, of_covariate, 7]
    converted = downscale(other, cells, of_y * (values + 32), **XY)
    assert_allclose(converted / of_y - 32, downscale(X, cells, values, **XY), atol=1e-3)


def test_units_do_not_matter_on_a_grid_of_several_patches():
    (points, cells), covariate = grid(factor=3), texture(1, 0)
    values, X = means_of(covariate**2 + texture(3, 1), cells), np.column_stack([points, covariate])
    converted = downscale(X * [0.1, 0.1, 1.8] + 32, cells, 10 * values, **XY)
    assert_allclose(converted / 10, downscale(X, cells, values, **XY), atol=1e-3)


def test_a_slope_is_carried_to_the_rows():
    (points, cells), covariate = grid(), texture(1, 0)
    fine = downscale(
        np.column_stack([points, covariate]), cells, means_of(3 * covariate, cells), **XY
    )
    assert error(fine, 3 * covariate) < 0.02


def test_a_curved_relation_is_found_among_useless_covariates():
    points, cells = grid(96)
    covariates = [texture(1 + k % 3, k, 96) for k in range(9)]
    truth = np.abs(covariates[8]) + 0.3 * texture(8, 20, 96)
    values = means_of(truth, cells)
    fine = downscale(np.column_stack([points, *covariates]), cells, values, **XY)
    assert error(fine, truth) < 0.55 * error(downscale(points, cells, values, **XY), truth)


def test_noise_in_a_covariate_is_damped():
    (points, cells), signal = grid(), texture(2, 0)
    truth, noise = signal + 0.5 * texture(2, 1), np.random.default_rng(2).normal(0, 0.5, len(cells))
    fine = downscale(np.column_stack([points, signal + noise]), cells, means_of(truth, cells), **XY)
    assert np.polyfit(noise, fine - truth, 1)[0] < 0.8


def test_texture_is_not_copied_onto_plateaus():
    points, cells = grid(64, 8)
    truth = 1.0 * (np.hypot(*(points - 30).T) < 19)
    guide = truth + 0.15 * texture(1, 0, 64)
    fine = downscale(np.column_stack([points, guide]), cells, means_of(truth, cells), **XY)
    assert error(fine, truth) < 0.015


@pytest.mark.parametrize("aggregate", ["mean", "sum"])
def test_the_outlines_of_the_cells_do_not_show(aggregate):
    (points, cells), truth = grid(), np.exp(texture(1, 0))
    fine = downscale(points, cells, means_of(truth, cells), aggregate=aggregate, **XY)
    bends = np.abs(np.diff(fine.reshape(48, 48), 2, axis=1)).mean(axis=0)
    at_border = np.isin(np.arange(1, 47) % 6, [0, 5])
    assert bends[at_border].mean() < 1.2 * bends[~at_border].mean()


def test_a_smooth_map_comes_back_and_a_useless_covariate_adds_no_noise():
    (points, cells), useless = grid(), texture(0.5, 0)
    truth = np.sin(points[:, 0] / 9) * np.cos(points[:, 1] / 12)
    values = means_of(truth, cells)
    fine = downscale(np.column_stack([points, useless]), cells, values, **XY)
    assert error(fine, truth) < 0.15 * error(values[cells], truth)
    assert error(fine, truth) < 1.1 * error(downscale(points, cells, values, **XY), truth)


def test_skewed_sums_do_not_ring():
    (points, cells), truth = grid(), np.exp(2.5 * texture(5, 0))
    fine = downscale(points, cells, np.bincount(cells, truth), aggregate="sum", **XY)
    assert np.quantile(np.abs(np.log((fine + 1e-9) / truth)), 0.9) < 0.7


def test_weights_spread_a_sum():
    X, cells, _ = districts(0)
    people = np.where(cells == 3, 0, X[:, 3])
    fine = downscale(
        X, cells, np.bincount(cells, 2 * people), aggregate="sum", weights=people, **XY
    )
    assert_allclose(fine, 2 * people)


def test_a_cell_without_a_value_is_filled_and_less_certain():
    (points, cells), truth = grid(), texture(6, 0)
    values = means_of(truth, cells)
    values[27] = np.nan
    fine, std = downscale(points, cells, values, return_std=True, random_state=0, **XY)
    assert error(fine[cells == 27], truth[cells == 27]) < 0.25
    assert std[cells == 27].mean() > 1.1 * std[np.isin(cells, [19, 26, 28, 35])].mean()


def test_deviations_cover_and_follow_the_roughness():
    points, cells = grid(72)
    is_rough = points[:, 0] < 36
    truth = (texture(1.5, 0, 72) + texture(4, 1, 72)) * np.where(is_rough, 1, 0.2)
    fine, std = downscale(
        points, cells, means_of(truth, cells), return_std=True, random_state=0, **XY
    )
    assert 0.85 < np.mean(np.abs(fine - truth) < 1.645 * std) < 0.99
    assert std[is_rough].mean() > 1.8 * std[~is_rough].mean()


def test_a_town_of_small_cells_does_not_set_the_scale_of_the_country():
    X, held = grid(96)[0], []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        seats = np.vstack([rng.normal(48, 5, (120, 2)), rng.uniform(0, 96, (15, 2))])
        nearest = np.square(X[:, None] - seats).sum(axis=2).argmin(axis=1)
        cells = np.unique(nearest, return_inverse=True)[1]
        guide = texture(1, seed, 96)
        truth = texture(6, seed + 10, 96) + 0.5 * (texture(1.5, seed + 20, 96) + guide)
        values = means_of(truth, cells)
        fine, std = downscale(np.c_[X, guide], cells, values, return_std=True, random_state=0, **XY)
        held.append(np.mean(np.abs(fine - truth) < 1.645 * std))
    # With the median cell's width as the unit, they hold 74%.
    assert np.mean(held) > 0.78


def test_the_obvious_answers():
    X, cells, truth = districts(0)
    assert_array_equal(downscale(X, ["all"] * 300, {"all": 2.5}, **XY), 2.5)
    assert_allclose(downscale(X, np.zeros(300, int), [600], aggregate="sum", **XY), 2)
    assert_array_equal(downscale(X, cells, np.zeros(25), aggregate="sum", return_std=True, **XY), 0)
    assert_allclose(downscale(X, np.arange(300), truth, return_std=True, **XY), [truth, 0 * truth])
    values, constant = means_of(truth, cells), np.column_stack([X, np.full(300, 0.1)])
    assert_array_equal(downscale(constant, cells, values, **XY), downscale(X, cells, values, **XY))
    with pytest.warns(UserWarning, match="One cell"):
        downscale(X, np.zeros(300, int), [1.0], return_std=True, **XY)


@pytest.mark.parametrize("n_rows", [2, 3, 40])
@pytest.mark.parametrize("place", ["one point", "a line", "a point a cell"])
def test_degenerate_positions(n_rows, place):
    cells, steps = np.arange(n_rows) % 2, np.arange(n_rows)
    x = {"one point": 0 * steps, "a line": steps, "a point a cell": cells}[place]
    X = np.column_stack([x, 0 * x, np.sin(steps)])
    fine, std = downscale(X, cells, [1, 3], return_std=True, **XY)
    assert_allclose(means_of(fine, cells), [1, 3])
    assert np.isfinite(std).all()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_text_dates_and_gaps(frame):
    points, cells = grid()
    cover = np.array(["wood", "field", "town"])[np.digitize(texture(1.5, 0), [-0.4, 0.6])]
    truth = 2.0 * (cover == "town") - (cover == "field")
    is_gap = np.arange(len(cells)) % 97 == 0
    columns = {
        "x": np.where(np.roll(is_gap, 5), np.nan, points[:, 0]),
        "y": points[:, 1],
        "cover": np.where(is_gap, None, cover).tolist(),
        "height": np.where(is_gap, np.nan, texture(3, 1)),
        "built": np.datetime64("2000-01-01", "ms") + np.arange(len(cells)) * 7 % 13 * 10**9,
    }
    values = pd.Series(means_of(truth, cells))[::-1]
    fine = downscale(frame(columns), cells, values, coordinates=["x", "y"])
    assert error(fine, truth) < 0.25 * error(values[cells].to_numpy(), truth)


def test_a_geodataframe_across_the_date_line():
    (points, cells), truth = grid(), texture(5, 0)
    lon, lat = (179 + points[:, 0] / 12 + 180) % 360 - 180, 60 + points[:, 1] / 24
    houses = geopandas.GeoDataFrame(geometry=geopandas.points_from_xy(lon, lat, crs=4326))
    values = means_of(truth, cells)
    assert error(downscale(houses, cells, values), truth) < 1.25 * error(
        downscale(points, cells, values, **XY), truth
    )


def test_unrelated_days_are_kept_apart():
    points, cells = grid(24)
    days = np.repeat(np.arange(4), len(cells))
    X = pd.DataFrame(np.tile(points, (4, 1)), columns=["x", "y"])
    X["day"] = np.datetime64("2020-01-01") + days
    truth = np.concatenate([texture(4, day, 24) for day in range(4)])
    cells = np.tile(cells, 4) + 16 * days
    values = means_of(truth, cells)
    fine = downscale(X, cells, values, coordinates=["x", "y", "day"])
    assert error(fine, truth) < 0.5 * error(values[cells], truth)


def test_values_in_xarray_are_read_by_their_coordinate():
    X, cells, truth = districts(0)
    values = xr.DataArray(means_of(truth, cells), {"zone": np.arange(25)})
    assert_allclose(means_of(downscale(X, cells, values[::-1], **XY), cells), values)


def test_a_few_cells_tell_a_slope():
    (points, cells), covariate = grid(factor=12), texture(2, 0)
    truth = covariate + 0.5 * texture(4, 1)
    values = means_of(truth, cells)
    fine = downscale(np.column_stack([points, covariate]), cells, values, **XY)
    assert error(fine, truth) < 0.55 * error(values[cells], truth)


def test_progress_and_read_only_input(capsys):
    X, cells, truth = districts(0)
    values, weights = means_of(truth, cells), np.ones(300)
    for array in (X, cells, values, weights):
        array.flags.writeable = False
    downscale(X, cells, values, weights=weights, **XY)
    assert capsys.readouterr().err == ""
    downscale(X, cells, values, verbose=1, **XY)
    assert "Covariances" in capsys.readouterr().err


GOOD = {"X": np.arange(12.0).reshape(4, 3), "cells": [0, 0, 1, 1], "values": [1, 2], **XY}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cells": [0, 1]}, "X has 4 rows. Pass the id of its cell"),
        ({"cells": [0, 0, 1, 2]}, "does not name 1 of the cells, such as 2.*NaN"),
        ({"cells": [0, 0, 1, -1]}, "such as -1"),
        ({"cells": ["0", "0", "1", "1"]}, "ids of the same type"),
        ({"cells": [0, 0, 1, np.nan]}, "missing ids"),
        ({"cells": ["a", "a", None, "b"]}, "missing ids"),
        ({"values": [1, np.inf]}, "infinite for cell 1. Mark"),
        ({"values": [np.nan, None]}, "Give values for at least one"),
        ({"values": ["low", "high"]}, "must hold numbers"),
        ({"values": np.ones((2, 2))}, "ravel"),
        ({"values": pd.Series([1, 2, 3], [0, 1, 1])}, "more than once"),
        ({"weights": [1, -1, 1, 1]}, "negative.*area or population"),
        ({"weights": [1, 1]}, "weights has shape"),
        ({"weights": [0, 0, 1, 1]}, "Cell 0 has a value, but the weights"),
        ({"coordinates": None}, "Name the columns of position"),
        ({"coordinates": []}, "Name the columns of position"),
        ({"coordinates": ["x"]}, "unknown column"),
        ({"X": np.ones((4, 6)), "coordinates": range(5)}, "takes 4"),
        ({"X": np.full((4, 2), np.nan)}, "No row has a value"),
        ({"X": np.where(GOOD["X"] == 5, np.inf, GOOD["X"])}, "infinity in column 2"),
        ({"aggregate": "max"}, "'mean' or 'sum'"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        downscale(**GOOD | change)
