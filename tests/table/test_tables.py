"""Each form of a table must give the answer of the clean one."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from oracle import Dense, make_model, make_table, one_kernel_model, rmse

from ffccrf import FFCCRFRegressor, GaussianKernel, PredictionColumn

BASE = [("one", PredictionColumn("r2"))]


def to_polars(frame):
    lists = {name: [None if pd.isna(v) else v for v in frame[name].tolist()] for name in frame}
    return pl.DataFrame(lists)


def answer(model, X, y):
    """Fit on the first three quarters; return the means and deviations of the rest."""
    cut = 3 * len(y) // 4
    return np.array(model.fit(X[:cut], y[:cut]).predict(X[cut:], return_std=True))


def automatic(kernels="auto", **options):
    return FFCCRFRegressor(BASE, kernels, objective="pseudo_likelihood", random_state=0, **options)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], 240)
    flag, count, days = rng.random(240) < 0.5, rng.integers(0, 5, 240), rng.integers(0, 300, 240)
    y = 2.0 * (colour == "red") + flag + 0.5 * count + days / 100 + rng.normal(0, 0.1, 240)
    X = pd.DataFrame({"colour": colour, "flag": flag * 1.0, "count": count * 1.0})
    X["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    for offset, name in enumerate(X):
        X.loc[offset:100:25, name] = None
    return X, y, answer(FFCCRFRegressor(cv=2, random_state=0), X, y)


def test_the_defaults_use_text_flags_and_dates(mixed):
    _, y, (mean, _) = mixed
    assert rmse(mean, y[180:]) < 0.3


FORMS = {
    "categorical": lambda X: X.astype({"colour": "category"}),
    "nullable": lambda X: X.astype({"colour": "string", "flag": "boolean", "count": "Int64"}),
    "objects": lambda X: X.astype({"colour": object, "flag": "boolean"}).astype({"flag": object}),
    "decimals": lambda X: X.assign(count=[None if np.isnan(v) else Decimal(v) for v in X["count"]]),
    "sparse": lambda X: X.astype({"count": "Sparse[float]"}),
    "date objects": lambda X: X.assign(day=X["day"].dt.date),
    "object array": lambda X: X.astype({"colour": "string", "count": "Int64"}).to_numpy(),
    "time zone": lambda X: X.assign(day=X["day"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
    "index": lambda X: X.set_axis(["b", "a"] * 120),
    "unnamed": lambda X: X.set_axis([7, 0, 3, 1], axis=1),
    "constant columns": lambda X: X.assign(one=1.0, word="same", empty=np.nan),
    "polars": to_polars,
    "arrow from polars": lambda X: pa.table(to_polars(X)),
    "arrow categories": lambda X: pa.table(to_polars(X).cast({"colour": pl.Categorical})),
    "polars types": lambda X: to_polars(X).cast(
        {"colour": pl.Categorical, "count": pl.Int8, "flag": pl.Boolean, "day": pl.Date}
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_a_mixed_table(form, mixed):
    X, y, expected = mixed
    assert_allclose(answer(FFCCRFRegressor(cv=2, random_state=0), FORMS[form](X), y), expected)


LABELS = {
    "text": lambda g: f"day {-g}",
    "float": lambda g: g / 7 - 1,
    "huge": lambda g: 2**62 + g,
    "date": lambda g: date(2020, 1, 1) + timedelta(g),
    "timestamp": lambda g: datetime(2020, 1, 1) + timedelta(seconds=g),
    "tuple": lambda g: (g % 2, str(g)),
    "mixed": lambda g: g if g % 2 else str(g),
}


@pytest.mark.parametrize("kind", LABELS)
def test_group_labels_of_any_type_in_any_order(kind):
    (X, y), (new, _) = make_table(80, n_groups=4), make_table(40, seed=1, n_groups=5)
    X.loc[:1, "g"], new.loc[:1, "g"] = [10, 11], [11, 12]  # groups of one row
    expected, _ = Dense(X, y).posterior(new, "all")
    X, new = (T.assign(g=[LABELS[kind](g) for g in T["g"].tolist()]) for T in (X, new))
    assert_allclose(make_model(neighbors="all").fit(X, y).predict(new), expected)


@pytest.mark.parametrize(
    "width", [timedelta(hours=12), pd.Timedelta("12h"), np.timedelta64(12, "h")]
)
@pytest.mark.parametrize("frame", [pd.DataFrame, to_polars])
def test_a_date_is_a_coordinate(frame, width):
    X, y = make_table(200)
    X["u"] = X["u"].round(3).mask(X.index % 9 == 0)
    expected = answer(automatic([("near", GaussianKernel(["u", "v"], [0.5, 1.0]))]), X, y)
    X["u"] = pd.Timestamp("2024-02-27") + pd.to_timedelta(X["u"], "D").dt.round("ms")
    model = automatic([("near", GaussianKernel(["u", "v"], [width, 1.0]))])
    assert_allclose(answer(model, frame(X), y), expected, rtol=1e-5)


def test_a_learned_bandwidth_of_a_date_is_a_timedelta():
    X, y = make_table(500)
    in_days = automatic([("near", GaussianKernel("u"))]).fit(X, y).kernels_[0][1].bandwidth
    X["u"] = pd.Timestamp("2024-02-27") + pd.to_timedelta(X["u"], "D")
    learned = automatic([("near", GaussianKernel("u"))]).fit(X, y).kernels_[0][1].bandwidth
    assert learned / timedelta(days=1) == pytest.approx(in_days, rel=0.01)
    assert any("u" in kernel.columns for _, kernel in automatic().fit(X, y).kernels_)


@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_duplicate_coordinates_agree_with_the_exact_back_end(neighbors):
    X, y = make_table(800)
    X[["u", "v"]] = (X[["u", "v"]] * 2).round() / 2
    lattice, exact = (
        answer(make_model(backend=b, neighbors=neighbors), X, y) for b in ("lattice", "exact")
    )
    assert rmse(lattice[0], exact[0]) < 0.05 * rmse(X["r1"][600:], exact[0])
    assert_allclose(lattice[1], exact[1], rtol=0.06)


@pytest.mark.parametrize("neighbors", ["batch", "train", "all"])
def test_rows_without_coordinates_keep_their_base_prediction(neighbors):
    X, y = make_table(300)
    model = automatic([("near", GaussianKernel(["u", "v"], 0.5))], neighbors=neighbors).fit(X, y)
    assert_allclose(model.predict(X.assign(u=np.nan)), X["r2"])
    assert_allclose(
        model.predict(X.assign(v=X["v"].mask(X["u"] < 2)))[X["u"] < 2], X["r2"][X["u"] < 2]
    )


@pytest.mark.parametrize("kernels", ["auto", [("near", GaussianKernel(["u", "v"]))]])
def test_coordinates_in_metres(kernels):
    X, y = make_table(600)
    metres = X.assign(u=X["u"] * 1000 + 5e5, v=X["v"] * 1000 + 4e6)
    assert_allclose(
        answer(automatic(kernels), metres, y), answer(automatic(kernels), X, y), rtol=1e-5
    )


@pytest.mark.parametrize("bandwidth", ["auto", 0.5])
def test_a_constant_column_in_a_kernel(bandwidth):
    X, y = make_table(400)
    clean, padded = (
        automatic([("near", GaussianKernel(c, bandwidth))]) for c in (["u", "v"], ["u", "g", "v"])
    )
    assert_allclose(answer(padded, X, y), answer(clean, X, y))
    # Far along that column, a new row has no labelled neighbours.
    assert padded.predict(X[:1].assign(g=100)) == pytest.approx(X["r2"][0])


@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1.0), (0.0, 1e-7)])
def test_a_shifted_or_scaled_target(shift, scale):
    X, y = make_table(400)
    moved = X.assign(r2=X["r2"] * scale + shift)
    plain = FFCCRFRegressor(cv=2, random_state=0)
    for model, table in [(automatic(), moved), (plain, X)]:
        mean, std = answer(model, table, y * scale + shift)
        # At 1e9 a label keeps seven decimals, so the optimiser stops elsewhere within its tol.
        assert_allclose([(mean - shift) / scale, std / scale], answer(model, X, y), atol=2e-3)


def on_the_sphere(longitude):
    X, y = make_table(1200)
    X = X.assign(v=X["v"] / 10 + 60, u=longitude(X["u"] / 5 - 0.8))
    return answer(automatic([("near", GaussianKernel(latlon=("v", "u"), bandwidth=5.0))]), X, y)


def test_longitudes_wrap():
    expected = on_the_sphere(lambda lon: lon)
    assert_allclose(on_the_sphere(lambda lon: lon % 360), expected, rtol=1e-5)
    across_the_date_line = on_the_sphere(lambda lon: lon % 360 - 180)
    assert rmse(across_the_date_line, expected) < 0.03


def test_latlon_is_in_kilometres():
    # At 60° north, a degree of longitude is half of 111.195 km.
    X = np.array([[60.0, 10.0, 0.0], [60.0, 11.0, 1.0]])
    model = one_kernel_model(backend="exact", optimizer=None, alpha_init=1, beta_init=0.5)
    model.set_params(near=GaussianKernel(latlon=(0, 1), bandwidth=55.597, normalize=False))
    edge = np.exp(-0.5)
    assert model.fit(X, X[:, 2]).predict(X)[0] == pytest.approx(edge / (1 + 2 * edge), rel=1e-4)


def test_a_full_precision_matrix():
    rng = np.random.default_rng(0)
    X, precision = rng.normal(size=(50, 3)), np.array([[2.0, -1.2], [-1.2, 1.0]])
    offsets = X[:, None, :2] - X[:, :2]
    K = np.exp(-0.5 * np.einsum("ijk,kl,ijl->ij", offsets, precision, offsets))
    model = one_kernel_model(
        backend="exact", optimizer=None, alpha_init=1, beta_init=1, solver_tol=1e-12
    )
    model.set_params(near=GaussianKernel([0, 1], precision=precision, normalize=False))
    expected = np.linalg.solve(np.diag(1 + 2 * K.sum(1)) - 2 * K, X[:, 2])
    assert_allclose(model.fit(X, X[:, 0]).predict(X), expected)


def test_a_mask_marks_gaps():
    X, y = make_table(100)
    X, y_known = X[["u", "v", "r2"]].mask(X > 7.5).to_numpy(), np.where(X["u"] < 2, y, np.nan)
    masked = [np.ma.masked_equal(np.nan_to_num(a, nan=-999), -999) for a in (X, y_known)]
    model = one_kernel_model(objective="pseudo_likelihood").fit(X, y)
    assert_allclose(model.predict(masked[0], True, masked[1]), model.predict(X, True, y_known))
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(X, masked[1])


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


ARRAYS = {
    "integer": lambda X: X.astype(np.int16),
    "float32": lambda X: X.astype(np.float32),
    "object": lambda X: X.astype(object),
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "read-only": read_only,
    "list": np.ndarray.tolist,
}


@pytest.mark.parametrize("form", ARRAYS)
def test_forms_of_an_array(form):
    X, y = make_table(200)
    X = (X[["u", "v", "r2"]].to_numpy() * 10).round()
    model = one_kernel_model(bandwidth=6.0, neighbors="all", objective="pseudo_likelihood")
    assert_allclose(answer(model, ARRAYS[form](X), 10 * y), answer(model, X, 10 * y), rtol=1e-6)


def test_a_kernel_without_columns_takes_the_numeric_ones_but_the_group():
    X, y = make_table(100, n_groups=2)
    model = automatic([("all", GaussianKernel())], group_column="g").fit(X.assign(text="a"), y)
    assert model.kernels_[0][1].columns == ["u", "v", "r1", "r2", "w"]
