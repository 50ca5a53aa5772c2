import sys

import numpy as np
import pytest
from PIL import Image
from skimage.data import camera
from torch_oracle import torch, two_regions


@pytest.fixture
def _segmented(dataset_file):
    arrays = {}
    for seed, part in enumerate(("train", "val", "test")):
        _, image, labels = two_regions(4, side=20, seed=seed)
        labels[:, 0] = 21
        arrays[f"{part}_x"] = (255 * image).byte().movedim(1, -1).numpy()
        arrays[f"{part}_y"] = labels.byte().numpy()
    np.savez(dataset_file("msrc21"), **arrays)


@pytest.mark.usefixtures("_segmented")
def test_segmentation_learns_the_regions(run_benchmark, table_rows, tmp_path):
    accuracy = {
        r["Method"]: float(r["Accuracy"]) for r in table_rows(run_benchmark("segmentation"))
    }
    assert accuracy["End to end, field refitted"] > accuracy["Network"] + 10
    assert (tmp_path / "segmentation.png").exists()


def test_the_segmentation_scores_leave_void_out():
    from segmentation import score

    labels = torch.tensor([[[0, 0, 0, 1, 21]]])
    beliefs = 0.025 + 0.475 * torch.eye(21)[torch.tensor([[[0, 0, 1, 1, 5]]])].movedim(-1, 1)
    scores = score(lambda logits, _: logits, [(beliefs.log(), None, labels)])
    assert scores["Accuracy"] == 75
    assert scores["Mean IoU"] == pytest.approx(100 * (2 / 3 + 1 / 2) / 2)
    assert scores["Log-loss"] == pytest.approx(-np.log([0.5, 0.5, 0.025, 0.5]).mean())


def test_the_peers_temperature_undoes_its_overconfidence():
    from segmentation import tempered

    generator = torch.Generator().manual_seed(0)
    truth = torch.randn(1, 3, 100, 100, generator=generator).log_softmax(dim=1)
    labels = (torch.rand(1, 1, 100, 100, generator=generator) > truth.exp().cumsum(1)).sum(1)
    refine = tempered(lambda logits, _: 4 * logits, [(truth, None, labels)])
    assert (refine(truth, None).exp() - truth.exp()).abs().max() < 0.05


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.usefixtures("_segmented")
def test_the_step_benchmark_reports_memory_and_times(run_benchmark, table_rows):
    rows = table_rows(run_benchmark("torch_step"))
    assert [row["Up to step"] for row in rows[:5]] == list("12345")
    assert float(rows[5]["Ratio"]) == 1


def test_the_denoising_network_improves_on_the_noise(run_benchmark, table_rows, dataset_file):
    for name in ("bsd_train40", "bsd68"):
        Image.fromarray(camera()[80:121, 200:249]).save(dataset_file(name) / "camera.png")
    psnr = [float(row["PSNR"]) for row in table_rows(run_benchmark("denoising_network"))]
    assert len(psnr) == 5
    assert min(psnr) > 21  # the noise has 20.2 dB
