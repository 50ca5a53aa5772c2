import pytest


def test_both_filters_are_timed_at_the_same_error(run_benchmark, table_rows):
    pytest.importorskip("finufft")
    rows = table_rows(run_benchmark("grid", data=False))
    assert [float(row["tol=1e-03"]) <= 1e-3 for row in rows if "lattice" in row] == [True] * 3
    races = [row for row in rows if "FINUFFT error" in row]
    assert len(races) == 6
    for row in races:
        assert max(float(row["grid error"]), float(row["FINUFFT error"])) <= float(row["tol"])
