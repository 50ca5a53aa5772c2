"""Time the native code against another Python's build of it, or on one thread against two.

python time_builds.py against wine python.exe
python time_builds.py threads
"""

import subprocess
import sys
import time
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ffccrf import LocalKriging, PermutohedralLattice, image

SLOWEST_RATIO = 1.3
LEAST_GAIN = 1.5
N_ROUNDS = 5
# Windows counts processor time in steps of 10 ms or more.
SECONDS_PER_SAMPLE = 0.25


def jobs():
    rng = np.random.default_rng(0)
    rows, columns = np.mgrid[:375, :500]
    waves = [np.sin(rows / (30 + 9 * k)) * np.cos(columns / (50 - 9 * k)) for k in range(3)]
    photograph = (128 + 90 * np.dstack(waves) + rng.normal(0, 4, (375, 500, 3))).astype(np.uint8)
    probabilities = rng.dirichlet(np.ones(21), rows.shape).astype(np.float32)
    points = rng.normal(size=(400_000, 5))
    lattice, values = PermutohedralLattice(points), rng.random((len(points), 21), np.float32)
    places = rng.uniform(0, 20, (10_000, 2))
    y = np.sin(places).prod(axis=1) + rng.normal(0, 0.3, len(places))
    noisy = photograph[..., 0] + rng.normal(0, 25, rows.shape)
    return {
        "lattice, build": partial(PermutohedralLattice, points),
        "lattice, one channel": partial(lattice.dot, values[:, 0].copy()),
        "lattice, 21 channels": partial(lattice.dot, values),
        "dense_crf": partial(image.dense_crf, probabilities, photograph),
        "kriging": lambda: LocalKriging().fit(places, y).predict(places + 0.1, return_std=True),
        "denoise": lambda: image.denoise(noisy, 25),
    }


def seconds(job, clock):
    start, count = clock(), 0
    while (elapsed := clock() - start) < SECONDS_PER_SAMPLE:
        job()
        count += 1
    return elapsed / count


def report(titles, timers, names):
    """Print and return each job's ratio of two timers, from the best of interleaved rounds."""
    print(f"| job | {titles[0]}, ms | {titles[1]}, ms | ratio |\n|---|---|---|---|")
    ratios = {}
    for name in names:
        first, second = np.min([[timer(name) for timer in timers] for _ in range(N_ROUNDS)], axis=0)
        ratios[name] = first / second
        print(f"| {name} | {1e3 * first:.1f} | {1e3 * second:.1f} | {ratios[name]:.2f} |")
    return ratios


def serve():
    work = jobs()
    for name in sys.stdin:
        print(seconds(work[name.strip()], time.process_time), flush=True)


def against(*python):
    work, pipe = jobs(), subprocess.PIPE
    with subprocess.Popen(
        [*python, __file__, "serve"], stdin=pipe, stdout=pipe, text=True
    ) as other:

        def theirs(name):
            print(name, file=other.stdin, flush=True)
            return float(other.stdout.readline())

        timers = theirs, lambda name: seconds(work[name], time.process_time)
        ratios = report(("other build", "native"), timers, work)
    if slow := [name for name, ratio in ratios.items() if ratio > SLOWEST_RATIO]:
        sys.exit(f"These take over {SLOWEST_RATIO} times the native build's time: {slow}")


def threads():
    work = jobs()

    def on(n_threads, name):
        with threadpool_limits(n_threads, "openmp"):
            return seconds(work[name], time.perf_counter)

    gains = report(("one thread", "two threads"), (partial(on, 1), partial(on, 2)), work)
    mean = np.exp(np.mean(np.log(list(gains.values()))))
    print(f"Geometric mean: {mean:.2f}")
    if mean < LEAST_GAIN:
        sys.exit(f"The second thread gains less than {LEAST_GAIN} times. Are two cores free?")


if __name__ == "__main__":
    {"serve": serve, "against": against, "threads": threads}[sys.argv[1]](*sys.argv[2:])
