import numpy as np
import pandas as pd
import pytest


def test_the_maps_benchmark_scores_and_draws_each_method(
    dataset_file, run_benchmark, table_rows, tmp_path
):
    pytest.importorskip("gpboost")
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(0, 4, (120, 2)), columns=["x", "y"])
    rainfall = np.sin(frame["x"]) + rng.normal(0, 0.1, 120)
    frame.assign(rainfall=rainfall, test=frame.index % 2).to_csv(dataset_file("sic97"))
    rows = table_rows(run_benchmark("maps"))
    assert [float(row["RMSE"]) < 0.2 for row in rows[:3]] == [True] * 3
    assert float(rows[0]["ratio to kriging"]) == 1
    assert float(rows[-1]["median change of deviation, %"]) < 10
    assert (tmp_path / "maps.jpg").exists()


def test_no_station_is_both_trained_on_and_tested(dataset_file, tmp_path):
    from _maps_data import croatia

    station, day = np.indices((50, 70)).reshape(2, -1)
    dates = pd.Timestamp("2008-01-01") + pd.to_timedelta(day, "D")
    frame = {
        "NAME": [f"s{s}" for s in station],
        "Lat": station,
        "Lon": 16,
        "DATE": dates,
        "TEMP": 0,
    }
    pd.DataFrame(frame).to_csv(dataset_file("croatia_temp_2008"))
    for split in croatia(tmp_path):
        assert not {*split.X["Lat"]} & {*split.X_test["Lat"]}
        assert (len(split.groups), len(split.y_test)) == (15 * 60, 35 * 60)


def test_the_kriging_speed_benchmark_runs(run_benchmark, table_rows):
    (row,) = table_rows(run_benchmark("kriging_speed", data=False))
    assert float(row["RMSE"]) < 0.2


def test_the_plain_tables_are_compared_with_a_saved_run(run_benchmark, table_rows, tmp_path):
    saved = tmp_path / "saved.csv"
    saved.write_text("set,seed,RMSE,CPU s\ndiabetes,0,100,1\n")
    (row,) = table_rows(run_benchmark("plain_tables", "--beside", str(saved)))
    assert 50 < float(row["RMSE"]) < 65
    assert float(row["RMSE ratio"]) == pytest.approx(float(row["RMSE"]) / 100, abs=1e-3)


def test_the_kriging_speed_benchmark_gives_its_peer_the_same_map(run_benchmark, table_rows):
    pytest.importorskip("krigekit")
    rows = table_rows(run_benchmark("kriging_speed", "--parts", "map", "row", data=False))
    assert [float(row["RMSE"]) < 0.3 for row in rows[:3]] == [True] * 3
    assert float(rows[0]["times as fast"]) == 1
