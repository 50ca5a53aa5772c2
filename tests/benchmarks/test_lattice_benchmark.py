import pytest


def test_every_table_is_printed(run_benchmark, table_rows):
    rows = table_rows(run_benchmark("lattice", data=False))
    errors = [row for row in rows if "least diagonal" in row]
    assert len(errors) == 7
    assert 0 < float(errors[0]["positive, %"]) < float(errors[0]["zero-mean, %"]) < 10
    assert {"vertices", "filter ×", "% of bandwidth"} <= {key for row in rows for key in row}


def test_dense_crf_races_a_peer_that_does_the_same_job(run_benchmark, table_rows):
    pytest.importorskip("pydensecrf")
    rows = table_rows(run_benchmark("dense_crf", data=False))
    assert [float(row["same label, %"]) > 90 for row in rows] == [True] * 3


def test_a_slow_bare_step_does_not_shorten_the_peers_pass():
    from _clouds import pydensecrf_times

    quiet, held_up = (30.0, 5.0, 3.0), (31.0, 5.0, 6.0)
    assert pydensecrf_times([quiet, held_up]) == (28.0, 2.0)
