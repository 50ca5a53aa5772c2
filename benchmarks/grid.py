"""The regular grid: its error against direct sums, and its speed against FINUFFT and the lattice.

FINUFFT makes the same sums by a transform of type 1, a product with the Gaussian's spectrum and a
transform of type 2. It gets its plans ready-made, and the quickest settings that reach the error.
"""

from collections.abc import Callable, Iterator
from itertools import product
from time import thread_time

import finufft
import numpy as np
from _common import argument_parser, hardware, print_table
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

from ffccrf import PermutohedralLattice, RegularGrid

Pass = Callable[[np.ndarray], np.ndarray]
# In bandwidths, by dimension.
WIDTHS = {1: 1000, 2: 100, 3: 20}


def direct_sums(points: np.ndarray, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    kernels = (np.exp(-0.5 * cdist(points[[row]], points, "sqeuclidean")[0]) for row in rows)
    return np.array([kernel @ values for kernel in kernels])


def relative_error(sums: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(sums - expected) / np.linalg.norm(expected))


def zero_mean_values(n: int) -> np.ndarray:
    values = np.random.default_rng(1).normal(size=n)
    return values - values.mean()


def clouds(n: int, d: int) -> Iterator[np.ndarray]:
    """Yield a uniform cloud, tight and loose clusters, and rasters of three pixel sizes."""
    rng = np.random.default_rng(0)
    yield rng.uniform(0, WIDTHS[d], (n, d))
    centres = rng.uniform(0, WIDTHS[d], (10, d))
    for spread in (0.1, 1.0):
        yield centres[rng.integers(10, size=n)] + rng.normal(0, spread, (n, d))
    pixels = np.indices((round(n ** (1 / d)),) * d).reshape(d, -1).T
    yield from (size * pixels for size in (0.25, 1.0, 2.0))


def accuracy(n: int, tols: list[float]) -> None:
    rows = []
    for d in WIDTHS:
        errors = []
        for points in clouds(n, d):
            values = zero_mean_values(len(points))
            expected = direct_sums(points, values, np.arange(len(points)))
            filters = [PermutohedralLattice(points), *(RegularGrid(points, tol) for tol in tols)]
            errors.append([relative_error(kernel @ values, expected) for kernel in filters])
        names = ["lattice", *(f"tol={tol:.0e}" for tol in tols)]
        rows.append({"dimensions": d, **dict(zip(names, np.max(errors, axis=0), strict=True))})
    title = f"The largest relative L2 error on six clouds of {n:,} points with zero-mean values"
    print_table(rows, title=title, floatfmt=".1e")


def fourier_pass(points: np.ndarray, tol: float, eps: float, upsampling: float, dtype: str) -> Pass:
    # Beyond this distance, and this frequency, the Gaussian is below a third of `tol`.
    reach = np.sqrt(2 * np.log(3 / tol))
    period = np.ptp(points) + reach
    highest = int(np.ceil(reach * period / (2 * np.pi)))
    frequencies = 2 * np.pi / period * np.arange(-highest, highest + 1)
    along = np.sqrt(2 * np.pi) / period * np.exp(-0.5 * frequencies**2)
    real = np.finfo(dtype).dtype
    spectrum = np.prod(np.meshgrid(*[along] * points.shape[1]), axis=0).astype(real)
    angles = np.ascontiguousarray(2 * np.pi / period * points.T, real)
    options = {"eps": eps, "dtype": dtype, "upsampfac": upsampling, "nthreads": 1, "showwarn": 0}
    forward = finufft.Plan(1, spectrum.shape, isign=1, **options)
    back = finufft.Plan(2, spectrum.shape, isign=-1, **options)
    forward.setpts(*angles)
    back.setpts(*angles)
    return lambda values: back.execute(spectrum * forward.execute(values.astype(dtype))).real


def milliseconds(work: Callable[..., object], argument: object) -> float:
    start = thread_time()
    work(argument)
    return 1e3 * (thread_time() - start)


def quickest_fourier_pass(
    points: np.ndarray, values: np.ndarray, tol: float, error_of: Callable[[np.ndarray], float]
) -> Pass:
    """Try single and double precision at both upsampling factors, each as loosely as will do."""
    passes = []
    # Single precision cannot place a point well enough for a smaller error.
    dtypes = ["complex128", "complex64"] if tol >= 1e-4 else ["complex128"]
    for upsampling, dtype in product([2.0, 1.25], dtypes):
        for eps in tol * 10.0 ** np.arange(1, -2.1, -0.5):
            candidate = fourier_pass(points, tol, eps, upsampling, dtype)
            if error_of(candidate(values)) <= tol:
                passes.append(candidate)
                break
    return min(passes, key=lambda work: min(milliseconds(work, values) for _ in range(2)))


def race(n: int, d: int, tols: list[float], repeats: int) -> Iterator[dict[str, float]]:
    points, values = np.random.default_rng(0).uniform(0, WIDTHS[d], (n, d)), zero_mean_values(n)
    checked = np.arange(200)
    expected = direct_sums(points, values, checked)

    def error_of(sums: np.ndarray) -> float:
        return relative_error(sums[checked], expected)

    lattice = PermutohedralLattice(points)
    for tol in tols:
        grid, fourier = (
            RegularGrid(points, tol),
            quickest_fourier_pass(points, values, tol, error_of),
        )
        passes = [grid.dot, fourier, lattice.dot]
        times = [[milliseconds(work, values) for work in passes] for _ in range(repeats)]
        ours, theirs, rough = np.min(times, axis=0)
        yield {
            "tol": tol,
            "dimensions": d,
            "grid error": error_of(grid @ values),
            "FINUFFT error": error_of(fourier(values)),
            "grid build, ms": milliseconds(lambda tol: RegularGrid(points, tol), tol),
            "grid, ms": ours,
            "FINUFFT, ms": theirs,
            "lattice, ms": rough,
            "FINUFFT ÷ grid": theirs / ours,
        }


def speed(n: int, repeats: int) -> None:
    tols = [1e-3, 1e-6]
    rows = [row for d in WIDTHS for row in race(n, d, tols, repeats)]
    rows.sort(key=lambda row: -row["tol"])
    title = f"One pass over {n:,} uniform points, on one thread; {hardware()}"
    print_table(rows, title=title, floatfmt=[".0e", "", ".1e", ".1e", *[".1f"] * 5])
    for tol in tols:
        ratio = gmean([row["FINUFFT ÷ grid"] for row in rows if row["tol"] == tol])
        print(f"Geometric mean of FINUFFT ÷ grid at {tol:.0e}: {ratio:.2f}\n")


def density(n: int, repeats: int) -> None:
    rows = []
    for d, per_volume in product([2, 3], [100, 10, 1, 0.1]):
        points = np.random.default_rng(0).uniform(0, (n / per_volume) ** (1 / d), (n, d))
        filters, values = [RegularGrid(points), PermutohedralLattice(points)], zero_mean_values(n)
        times = [[milliseconds(each.dot, values) for each in filters] for _ in range(repeats)]
        grid, lattice = np.min(times, axis=0)
        rows.append(
            {
                "dimensions": d,
                "points a unit volume": per_volume,
                "nodes a point": filters[0].n_nodes / n,
                "grid, ms": grid,
                "lattice, ms": lattice,
            }
        )
    title = f"One pass over {n:,} uniform points, at the default tol, on one thread"
    print_table(rows, title=title, floatfmt=["", "g", ".1f", ".1f", ".1f"])


def main() -> None:
    parser = argument_parser(__doc__, data=False)
    parser.add_argument("--only", choices=["accuracy", "speed", "density"])
    options = parser.parse_args()
    full = not options.quick
    with threadpool_limits(1):
        if options.only in (None, "accuracy"):
            accuracy(3000 if full else 343, [10.0**-k for k in (range(2, 9) if full else [3])])
        if options.only in (None, "speed"):
            speed(1_000_000 if full else 2000, 5 if full else 1)
        if options.only in (None, "density"):
            density(100_000 if full else 500, 5 if full else 1)


if __name__ == "__main__":
    main()
