import sys

import pytest
from PIL import Image
from skimage.data import camera


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_speed(run_benchmark, table_rows, dataset_file, tmp_path):
    Image.fromarray(camera()[100:150, 200:250]).save(dataset_file("bsd_train40") / "a.png")
    rows = table_rows(run_benchmark("speed"))
    default, converged = (float(row["PSNR, dB"]) for row in rows if "solver_tol" in row)
    assert default == pytest.approx(converged, abs=0.01)
    assert [row["rows"] for row in rows if "rows" in row] == ["1024", "4096"]
    assert (tmp_path / "time_against_rows.png").exists()


def test_one_row(run_benchmark, table_rows):
    rows = table_rows(run_benchmark("one_row", data=False))
    assert [row["training rows"] for row in rows] == ["300", "3000"]
    first, second = (float(row["one row, ms"]) for row in rows)
    assert [float(row["ratio"]) for row in rows] == pytest.approx([1, second / first], rel=0.05)
    assert all(float(row["difference from one call"]) < 1e-12 for row in rows)
