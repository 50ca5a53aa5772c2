def test_means_and_intervals_hold_in_the_quick_part(run_benchmark, table_rows):
    rows = {
        row["cases"]: row
        for row in table_rows(run_benchmark("sweep", data=False))
        if "cases" in row
    }
    assert len(rows) == 16  # every level of every factor was met
    overall = {
        name: float(value) for name, value in rows["all positive"].items() if name != "cases"
    }
    assert 0.9 < overall["least mean ratio"] <= overall["greatest mean ratio"] < 1.1
    assert 0.85 < overall["coverage"] < 0.95
    assert overall["least coverage"] > 0.75
    assert 0.8 < float(rows["zeros"]["least mean ratio"]) < 1.2
