import numpy as np
import pytest
from PIL import Image
from skimage.data import camera

from ffccrf.image import refine
from ffccrf.image._denoiser_weights import MIXING


@pytest.fixture
def photographs(dataset_file):
    for name, tops in {"bsd_train40": (80, 120, 160), "bsd68": (100, 140)}.items():
        for top in tops:
            Image.fromarray(camera()[top : top + 40, 200:248]).save(
                dataset_file(name) / f"{top}.png"
            )


@pytest.mark.usefixtures("photographs")
def test_denoising_improves_on_non_local_means(run_benchmark, table_rows, tmp_path):
    psnr_table = run_benchmark("denoising").split("RMSE")[0]
    psnr = {row["Method"]: float(row["σ = 25"]) for row in table_rows(psnr_table)}
    assert psnr["FF-CCRF, extended"] > psnr["NLM"] > 24
    assert psnr["FF-CCRF, squared_error"] > psnr["NLM"]
    assert (tmp_path / "denoising.png").exists()


@pytest.mark.usefixtures("photographs")
def test_scaling_agrees_with_dense_algebra(run_benchmark, table_rows, tmp_path):
    rows = table_rows(run_benchmark("scaling"))
    assert [row["Pixels"] for row in rows] == ["256", "1024"]
    for row in rows:
        assert float(row["FF-CCRF (dB)"]) == pytest.approx(float(row["Exact (dB)"]), abs=0.5)
        assert float(row["FF-CCRF (dB)"]) > float(row["NLM (dB)"])
    assert (tmp_path / "scaling.png").exists()


def test_depth_upsampling_finds_the_edges(run_benchmark, table_rows, dataset_file):
    folder, rng = dataset_file("middlebury"), np.random.default_rng(0)
    row, column = np.indices((48, 64))
    for name, radius in {"art": 14, "books": 17, "moebius": 20}.items():
        disc = np.hypot(row - 24, column - 30) < radius
        disparity = np.where(disc, 180, 100)
        coarse = disparity.reshape(6, 8, 8, 8).mean(axis=(1, 3))
        parts = {
            "color": np.where(disc[..., None], (200, 60, 40), (50, 90, 160)),
            "disparity": disparity,
            "noisy_x8": rng.normal(coarse, 650 / coarse),
        }
        for part, image in parts.items():
            Image.fromarray(image.astype(np.uint8)).save(folder / f"{name}_{part}.png")
    rows = table_rows(run_benchmark("depth"))
    assert len(rows) == 3
    assert all(float(row["FF-CCRF"]) < float(row["Bicubic"]) / 2 for row in rows)


@pytest.mark.usefixtures("photographs")
def test_denoise_is_scored_with_and_without_the_field(run_benchmark, table_rows):
    rows = table_rows(run_benchmark("denoise", "--no-peer"))
    assert [row["σ"] for row in rows] == ["25", "15", "50", "25"]
    assert all(float(row["denoise"]) > 22 for row in rows)
    assert any(row["denoise"] != row["Without the field"] for row in rows)


@pytest.mark.usefixtures("photographs")
def test_learning_prints_a_module_like_the_shipped_weights(run_benchmark):
    learned = {}
    exec(run_benchmark("learn_denoiser"), learned)
    assert learned["MIXING"].shape == learned["MIXING_WITHOUT_FIELD"].shape == MIXING.shape
    assert 0 < learned["BETA"] < 10


def test_refine_beats_the_tuned_smoother_on_a_made_scene():
    pytest.importorskip("cv2")
    from _opencv_peers import SMOOTHER_GRID, global_smoother
    from _refine_tasks import depth_tasks, made_scene
    from refine import best_settings, measure, with_settings

    task = next(depth_tasks("scene", *made_scene(0, (96, 128))))
    peer = with_settings(global_smoother, best_settings(global_smoother, SMOOTHER_GRID, [task]))
    row = measure(task, {"ours": refine, "peer": peer}, n_runs=1)
    assert row["ours"] < row["peer"] < np.std(task.truth)
