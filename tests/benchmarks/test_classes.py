import numpy as np
import pytest

from ffccrf import FFCCRFClassifier, GaussianKernel, GraphKernel, ProbabilityColumns


def test_the_tables_are_printed(dataset_file, run_benchmark, table_rows):
    labels = np.indices((9, 9))[0] // 3
    cube = labels[:, :, None] + np.random.default_rng(0).normal(size=(9, 9, 4))
    np.savez(dataset_file("indian_pines"), cube=cube, labels=labels)
    rows = table_rows(run_benchmark("classes", "--only", "indian_pines"))
    assert len(rows) == 3
    assert all(float(row["Accuracy"]) > 50 for row in rows)


def test_the_quick_scaling_run_times_every_objective(run_benchmark, table_rows):
    rows = table_rows(run_benchmark("classes", "--only", "scaling"))
    assert [row["Step"] for row in rows] == ["fit", "predict"] * 3


@pytest.mark.parametrize(
    ("objective", "missing", "tol"),
    [("pseudo_likelihood", 0, 0.1), ("likelihood", 0, 0.1), ("likelihood", 0.7, 0.2)],
)
def test_the_potts_weight_is_recovered(objective, missing, tol):
    from _gibbs_fields import potts_fields

    (X,), (y,) = potts_fields(600, 1, 4.0, 30)
    parts = [("given", ProbabilityColumns([0, 1, 2]))], [("near", GaussianKernel([3, 4], 1.0))]
    model = FFCCRFClassifier(*parts, objective=objective, unlabeled=-1, max_iter=80, random_state=0)
    model.fit(X, np.where(np.arange(600) < 600 * missing, -1, y))
    assert model.beta_[0] == pytest.approx(4, rel=tol)


@pytest.mark.parametrize("objective", ["pseudo_likelihood", "likelihood"])
def test_the_ising_coupling_is_recovered(objective):
    from _gibbs_fields import grid_adjacency, ising_fields

    (X,), (y,) = ising_fields(35, 1, 0.3, 20)
    kernels = [("grid", GraphKernel(grid_adjacency(35), 2, normalize=False))]
    model = FFCCRFClassifier([("flat", ProbabilityColumns([0, 1]))], kernels, objective=objective)
    model.set_params(max_iter=60, random_state=0).fit(X, y)
    assert model.beta_[0] / 2 == pytest.approx(0.3, rel=0.15)
