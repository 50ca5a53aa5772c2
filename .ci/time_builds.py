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
N_ROUNDS = 15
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


def seconds(job):
    """Return one call's time on the clock, and on the processor."""

    def clocks():
        return np.array([time.perf_counter(), time.process_time()])

    start, count = clocks(), 0
    while (elapsed := clocks() - start)[1] < SECONDS_PER_SAMPLE:
        job()
        count += 1
    return elapsed / count


def serve():
    work = jobs()
    for name in sys.stdin:
        print(seconds(work[name.strip()])[1], flush=True)


def against(*python):
    """Print the ratios to the native build, from calls that take turns."""
    start = partial(subprocess.Popen, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    slow = []

    def ask(server, name):
        print(name, file=server.stdin, flush=True)
        return float(server.stdout.readline())

    print("| job | native, ms | ratio |\n|---|---|---|")
    with (
        start([*python, __file__, "serve"]) as other,
        start([sys.executable, __file__, "serve"]) as own,
    ):
        for name in jobs():
            theirs, ours = np.array([[ask(other, name), ask(own, name)] for _ in range(N_ROUNDS)]).T
            ratio = np.median(theirs / ours)
            print(f"| {name} | {1e3 * np.median(ours):.1f} | {ratio:.2f} |", flush=True)
            slow += [name] * bool(ratio > SLOWEST_RATIO)
    if slow:
        sys.exit(f"These take over {SLOWEST_RATIO} times the native build's time: {slow}")


def threads():
    def on(n_threads, job):
        with threadpool_limits(n_threads, "openmp"):
            return seconds(job)[0]

    gains = []
    print("| job | one thread, ms | two threads, ms | gain |\n|---|---|---|---|")
    for name, job in jobs().items():
        one, two = np.min([[on(1, job), on(2, job)] for _ in range(N_ROUNDS)], axis=0)
        gains.append(one / two)
        print(f"| {name} | {1e3 * one:.1f} | {1e3 * two:.1f} | {one / two:.2f} |", flush=True)
    mean = np.exp(np.mean(np.log(gains)))
    print(f"Geometric mean: {mean:.2f}")
    if mean < LEAST_GAIN:
        sys.exit(f"The second thread gains less than {LEAST_GAIN} times. Are two cores free?")


if __name__ == "__main__":
    {"serve": serve, "against": against, "threads": threads}[sys.argv[1]](*sys.argv[2:])
