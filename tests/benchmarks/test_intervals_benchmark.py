import numpy as np
import pandas as pd


def test_quantiles_of_counts_and_noisy_labels(run_benchmark, dataset_file, table_rows):
    rng = np.random.default_rng(0)
    depth = rng.uniform(0, 2, 300)
    birds = pd.DataFrame({"depth": depth, "fulmar": rng.poisson(np.exp(3 * depth - 3))})
    birds.to_csv(dataset_file("fulmar"), index=False)
    rows = table_rows(run_benchmark("intervals", "--parts", "counts", "noisy_labels"))
    constant, *models, without, given = rows
    assert all(float(row["loss at 0.9"]) < float(constant["loss at 0.9"]) for row in models)
    assert float(given["RMSE"]) < float(without["RMSE"])
