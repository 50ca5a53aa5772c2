"""Downscale maps whose fine values are known, beside four peers.

`development` and `test` score those cases; `uneven` puts development maps into districts of very
different sizes; `large` is a picture of a million pixels; `speed` times mirrored Landsat bands,
with memory read as on Linux; `tobler` needs tobler and astropy.
"""

import os
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from _common import argument_parser, coverage, hardware, print_table, rmse
from _downscaling_cases import (
    DEVELOPMENT,
    TEST,
    UNEVEN,
    Case,
    has_new_truth,
    landsat,
    load_case,
    raster_case,
)
from _downscaling_peers import Peers
from _memory import added_bytes
from scipy.stats import gmean
from sklearn.exceptions import ConvergenceWarning

from ffccrf import downscale

PEERS = ["kriging", "dissever", "local_linear", "joint_bilateral"]


def ours(case: Case, with_covariates: bool = True, **options: object) -> np.ndarray:
    X = np.c_[case.points, case.covariates] if with_covariates else case.points
    return downscale(X, case.cells, case.values, coordinates=[0, 1], random_state=0, **options)


def scores_of(name: str, case: Case) -> dict:
    peers = Peers(case)
    maps = {peer: getattr(peers, peer)() for peer in PEERS}
    errors = {peer: None if fine is None else rmse(case.truth, fine) for peer, fine in maps.items()}
    best = min(error for error in errors.values() if error is not None)
    fine, std = ours(case, return_std=True)
    with patch("ffccrf._downscaling.terms._JOINT_BANDWIDTHS", ()):
        slopes_only = ours(case)
    return {
        "case": name,
        **errors,
        "downscale": rmse(case.truth, fine),
        "÷ best peer": rmse(case.truth, fine) / best,
        "without kernels on covariates": rmse(case.truth, slopes_only) / best,
        "90% coverage": coverage(case.truth, fine, std),
    }


def accuracy(data: Path, names: list[str], title: str) -> None:
    rows = [scores_of(name, load_case(data, name)) for name in names]
    print_table(rows, title=f"RMSE on the {title} cases", floatfmt=["", *[".4g"] * 5, *[".3f"] * 3])
    subsets = {"all": rows, "new truth": [row for row in rows if has_new_truth(row["case"])]}
    summaries = []
    for subset, own in subsets.items():
        if own:
            ratios = {
                f"÷ {peer}": gmean([row["downscale"] / row[peer] for row in own if row[peer]])
                for peer in PEERS
                if any(row[peer] for row in own)
            }
            for column in ("÷ best peer", "without kernels on covariates"):
                ratios[column] = gmean([row[column] for row in own])
            held = np.median([row["90% coverage"] for row in own])
            summaries.append({"cases": f"{subset} ({len(own)})", **ratios, "median coverage": held})
    print_table(summaries, title="Geometric means of the ratios")


def timed(name: str, case: Case, **options: object) -> dict:
    results, start = [], os.times()
    memory = added_bytes(lambda: results.append(ours(case, **options)))
    user, system = np.subtract(os.times(), start)[:2]
    return {
        "case": name,
        "rows": len(case.truth),
        "cells": len(case.values),
        "CPU seconds": user + system,
        "of which the system's": system,
        "added GB": memory / 1e9,
        "RMSE": rmse(case.truth, np.atleast_2d(results[0])[0]),
    }


def speed(data: Path, sizes: list[int], factors: list[int], return_std: bool) -> None:
    bands, rows = landsat(data), []
    for factor in factors:
        for n_rows in sizes:
            side = round(n_rows**0.5 / factor) * factor
            tiled = np.pad(bands, [(0, side), (0, side), (0, 0)], "symmetric")[:side, :side]
            case = raster_case(tiled[..., 4], tiled[..., :4], factor)
            rows.append(timed(f"ls5/{factor}", case, return_std=return_std))
    print_table(rows, title=hardware(), floatfmt=".2f")


def against_tobler(data: Path) -> None:
    # Its time grows with the cells times the pixels, so it gets a corner of the scene.
    bands, rows = landsat(data)[:128, :128], []
    for factor in (8, 16):
        case = raster_case(bands[..., 3], bands[..., :3], factor)
        maps = {
            "tobler": Peers(case).tobler(),
            "position alone": ours(case, False),
            "downscale": ours(case),
        }
        rows.append({"cell": factor} | {key: rmse(case.truth, fine) for key, fine in maps.items()})
    print_table(rows, title="RMSE beside tobler", floatfmt=".4g")


def main() -> None:
    parser = argument_parser(__doc__)
    parts = ["development", "test", "uneven", "large", "speed", "tobler"]
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**5, 10**6], help="for speed")
    parser.add_argument("--factors", type=int, nargs="+", default=[4, 16], help="for speed")
    parser.add_argument("--std", action="store_true", help="time the deviations too")
    options = parser.parse_args()
    if options.quick:
        accuracy(options.data, ["ip120/8"], "development")
        return
    if options.only in (None, "development"):
        accuracy(options.data, DEVELOPMENT, "development")
    if options.only in (None, "test"):
        accuracy(options.data, TEST, "test")
    if options.only in (None, "uneven"):
        accuracy(options.data, UNEVEN, "uneven")
    if options.only in (None, "large"):
        print_table([timed("art1024/16", load_case(options.data, "art1024/16"))], floatfmt=".2f")
    if options.only in (None, "speed"):
        speed(options.data, options.rows, options.factors, options.std)
    if options.only == "tobler":
        against_tobler(options.data)


if __name__ == "__main__":
    with warnings.catch_warnings(action="error", category=ConvergenceWarning):
        main()
