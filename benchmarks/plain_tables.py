"""The regressor with no arguments on tables that have no position.

To compare two versions, run the first with --save FILE and the second with --beside FILE.
"""

import time
from pathlib import Path

import pandas as pd
from _common import argument_parser, coverage, hardware, print_table, rmse
from _plain_data import LOADERS, Split
from scipy.stats import gmean

from ffccrf import FFCCRFRegressor


def score(split: Split) -> dict[str, float]:
    X, X_test, y, y_test = split
    start = time.process_time()
    mean, std = FFCCRFRegressor(random_state=0).fit(X, y).predict(X_test, return_std=True)
    return {
        "RMSE": rmse(y_test, mean),
        "90% coverage": coverage(y_test, mean, std),
        "CPU s": time.process_time() - start,
    }


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--sets", nargs="+", choices=LOADERS, help="run only these")
    parser.add_argument("--save", type=Path, help="a CSV file for the score of each split")
    parser.add_argument("--beside", type=Path, help="a file that --save wrote, to compare with")
    arguments = parser.parse_args()
    names = arguments.sets or (["diabetes"] if arguments.quick else LOADERS)
    scores = pd.DataFrame(
        {"set": name, "seed": seed, **score(LOADERS[name](arguments.data, seed))}
        for name in names
        for seed in range(1 if arguments.quick else 2 if name == "deliveries" else 5)
    ).set_index(["set", "seed"])
    if arguments.save:
        scores.to_csv(arguments.save)
    table = scores.groupby("set", sort=False).mean()
    if arguments.beside:
        other = pd.read_csv(arguments.beside, index_col=["set", "seed"]).loc[scores.index]
        for column in ("RMSE", "CPU s"):
            table[f"{column} ratio"] = (scores[column] / other[column]).groupby("set").agg(gmean)
    title = f"Means over each set's splits; {hardware()}"
    print_table(table.reset_index().to_dict("records"), title=title, floatfmt=".4g")
    if arguments.beside:
        print(f"Geometric mean of the RMSE ratios: {gmean(table['RMSE ratio']):.3f}")


if __name__ == "__main__":
    main()
