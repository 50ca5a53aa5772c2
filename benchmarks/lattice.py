"""The permutohedral lattice: its error, and its time beside pydensecrf's.

Times are the shortest of several interleaved runs, on one thread unless a column says otherwise.
"""

import importlib.util
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import _clouds
import numpy as np
from _clouds import Points, pydensecrf_readings, pydensecrf_rounds, pydensecrf_times, seconds
from _common import argument_parser, hardware, print_table
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from ffccrf import PermutohedralLattice

Clouds = dict[str, Points]

HAS_PEER = importlib.util.find_spec("pydensecrf") is not None


def random_values(*shape: int) -> np.ndarray:
    return np.random.default_rng(1).random(shape, dtype=np.float32)


def errors(points: Points, n_rows: int) -> dict[str, float]:
    """Return the relative L2 error against direct sums, over `n_rows` rows drawn at random."""
    values = random_values(len(points), 1) - np.float32([0, 0.5])
    rows = np.random.default_rng(2).permutation(len(points))[:n_rows]
    sources, direct = points.astype(float), []
    for row in rows:
        squared = cdist(sources[[row]], sources, "sqeuclidean")[0]
        near = squared < 100
        direct.append(np.exp(-0.5 * squared[near]) @ values[near])
    error = (PermutohedralLattice(points) @ values)[rows] - direct
    positive, zero_mean = 100 * np.linalg.norm(error, axis=0) / np.linalg.norm(direct, axis=0)
    return {"positive, %": positive, "zero-mean, %": zero_mean}


def own_times(points: Points) -> tuple[float, float, float]:
    """Return the seconds for a build, and for the first and a later pass over one channel."""
    lattice, values = PermutohedralLattice(points), random_values(len(points))
    one_pass = partial(lattice.dot, values)
    return seconds(lambda: PermutohedralLattice(points), 2), seconds(one_pass), seconds(one_pass, 6)


def accuracy(cases: Clouds, n_points: int, n_rows: int) -> None:
    rows = []
    for d in (1, 2, 3, 4, 5, 6, 8):
        points = _clouds.normal(n_points, d)
        diagonal = PermutohedralLattice(points).diagonal()
        row = {"d": d} | errors(points, n_points)
        rows.append(row | {"least diagonal": diagonal.min(), "greatest diagonal": diagonal.max()})
    print_table(rows, title=f"Error on {n_points:,} standard normal points", floatfmt=".2f")
    rows = [{"case": name} | errors(cases[name], n_rows) for name in cases]
    print_table(rows, title=f"Error on {n_rows} rows of each standard case", floatfmt=".1f")


def race(title: str, clouds: Clouds, rounds: int) -> None:
    rows = []
    for name, points in clouds.items():
        times, readings = [], []
        for _ in range(rounds):
            times.append(own_times(points))
            if HAS_PEER:
                readings.append(pydensecrf_readings(points))
        build, first_pass, one_pass = 1e3 * np.min(times, axis=0)
        row = {"case": name, "points": len(points), "d": points.shape[1]}
        row["vertices"] = PermutohedralLattice(points).n_vertices
        row |= {"build ms": build, "first filter ms": first_pass, "filter ms": one_pass}
        if HAS_PEER:
            peer_build, peer_pass = 1e3 * np.array(pydensecrf_times(readings))
            row |= {"build ×": peer_build / build, "filter ×": peer_pass / one_pass}
        rows.append(row)
    if HAS_PEER:
        means = {key: gmean([row[key] for row in rows]) for key in ("build ×", "filter ×")}
        rows.append({"case": "geometric mean"} | means)
    else:
        title += " (pip install pydensecrf2 to compare)"
    print_table(rows, title=title, floatfmt=".2f")


def other_clouds(shrink: int) -> Clouds:
    n = 400_000 // shrink**2
    photograph = _clouds.bilateral(640 // shrink)
    return {
        "uniform line": _clouds.uniform(n, 1, 5000 / shrink**2),
        "normal plane": _clouds.normal(n, 2),
        "uniform cube": _clouds.uniform(n, 3, 30),
        "grey bilateral": 2 * photograph[:, :3],
        "4 patch components": _clouds.patches(640 // shrink)[:, :4].copy(),
        "wide bilateral": photograph / np.float32([4, 4, 1, 1, 1]),
        "uniform 6-cube": _clouds.uniform(n // 2, 6, 5),
        "normal in 7": _clouds.normal(n // 2, 7),
        "uniform 8-cube": _clouds.uniform(n // 4, 8, 3),
    }


def threads(cases: Clouds, rounds: int) -> None:
    def times_on(points: Points, n_threads: int) -> tuple[float, ...]:
        with threadpool_limits(n_threads, "openmp"):
            return own_times(points)[::2]

    # A virtual machine's two cores may be the two halves of one real core for seconds on end. So
    # each case's rounds are spread over the whole run, and the median stands beside the best.
    times = [[[times_on(p, n) for n in (1, 2)] for p in cases.values()] for _ in range(rounds)]
    rows = []
    for name, (one, two) in zip(cases, np.transpose(times, (1, 2, 3, 0)), strict=True):
        row = {"case": name}
        for stage, alone, paired in zip(("build", "filter"), one, two, strict=True):
            row[f"{stage} ms"] = 1e3 * paired.min()
            row[f"{stage} ×"] = alone.min() / paired.min()
            row[f"{stage} ×, median"] = np.median(alone / paired)
        rows.append(row)
    print_table(rows, title="Two threads, and their speed-up over one", floatfmt=".2f")


def channels(clouds: Clouds, counts: tuple[int, ...], rounds: int) -> None:
    if not HAS_PEER:
        print("pip install pydensecrf2 to compare on several channels\n")
        return

    def own_time_and_lead(points: Points, count: int) -> tuple[float, float]:
        one_pass = partial(PermutohedralLattice(points).dot, random_values(len(points), count))
        peer = pydensecrf_rounds(points, count, 2)
        times, readings = zip(
            *[(seconds(one_pass, 2), next(peer)) for _ in range(rounds)], strict=True
        )
        return min(times), pydensecrf_times(readings)[1] / min(times)

    results = np.array([[own_time_and_lead(p, n) for n in counts] for p in clouds.values()])
    rows = [
        {"case": name}
        | {n: f"{lead:.1f} ({1e3 * time:.0f})" for n, (time, lead) in zip(counts, row, strict=True)}
        for name, row in zip(clouds, results, strict=True)
    ]
    means = [f"{mean:.2f}" for mean in gmean(results[..., 1])]
    rows.append({"case": "geometric mean"} | dict(zip(counts, means, strict=True)))
    print_table(rows, title="The filter × peer (and our ms) by the number of channels")


def bandwidth(cases: Clouds, megabytes: int) -> None:
    large = np.ones(megabytes * 10**6 // 8)
    limit = large.nbytes / seconds(lambda: large @ large, 5)
    rows = []
    for name, points in cases.items():
        _, _, shards, chains = PermutohedralLattice(points)._filter._plan.__reduce__()[1]
        # A pass reads the lattice's arrays twice, reads the values and writes the sums.
        size = sum(shard.blocks.nbytes + shard.to_lattice.nbytes for shard in shards)
        size += sum(chain.members.nbytes + chain.runs.nbytes for chain in chains)
        rate = (2 * size + 8 * len(points)) / own_times(points)[-1]
        row = {"case": name, "bytes a point": size / len(points), "streamed GB/s": rate / 1e9}
        rows.append(row | {"% of bandwidth": 100 * rate / limit})
    title = f"A pass beside one thread's bandwidth of {limit / 1e9:.1f} GB/s ({megabytes} MB read)"
    print_table(rows, title=title, floatfmt=".1f")


def leaks(n_rounds: int) -> None:
    statm = Path("/proc/self/statm")
    if not statm.exists():
        return
    points, values = _clouds.normal(10_000, 4), random_values(10_000, 3)
    rows = []
    for done in range(1, n_rounds + 1):
        lattice = PermutohedralLattice(points)
        lattice @ values
        lattice.diagonal()
        if done % (n_rounds // 4) == 0:
            resident = int(statm.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
            rows.append({"builds and filters": done, "resident MB": resident / 1e6})
    print_table(rows, title="Memory over repeated use", floatfmt=".1f")


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="print only these tables")
    arguments = parser.parse_args()
    quick = arguments.quick
    shrink, rounds = (16, 1) if quick else (1, 10)
    cases = _clouds.standard_cases(shrink)
    all_cases = cases | _clouds.photographs(shrink)
    tables: dict[str, Callable[[], None]] = {
        "accuracy": lambda: accuracy(all_cases, 3000 // shrink, 200 // shrink),
        "peer": lambda: race("The standard cases and two photographs", all_cases, rounds),
        "others": lambda: race("Other clouds", other_clouds(shrink), rounds),
        "threads": lambda: threads(cases, 1 if quick else 30),
        "channels": lambda: channels(all_cases, (2, 4, 8, 21), 1 if quick else 6),
        "bandwidth": lambda: bandwidth(cases, 400 // shrink),
        "leaks": lambda: leaks(8 if quick else 1000),
    }
    if not set(arguments.only or ()) <= set(tables):
        parser.error(f"--only takes some of: {', '.join(tables)}")
    print(f"{hardware()}\n")
    with threadpool_limits(1):
        for name in arguments.only or tables:
            tables[name]()


if __name__ == "__main__":
    main()
