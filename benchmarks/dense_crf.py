"""dense_crf beside pydensecrf: ten steps over 21 classes on 500×375 photographs.

Times are the shortest of several interleaved runs, from probabilities to refined probabilities.
"""

import numpy as np
from _clouds import seconds
from _common import argument_parser, hardware, print_table
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from skimage import data
from threadpoolctl import threadpool_limits

from ffccrf.image import dense_crf

N_CLASSES, N_STEPS = 21, 10


def made_up_probabilities(shape: tuple[int, int]) -> np.ndarray:
    """Return blobs of classes with noise on top, as a poor network might give."""
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((2, *shape, N_CLASSES), dtype=np.float32)
    blobs = gaussian_filter(noise[0], (shape[0] / 16, shape[0] / 16, 0))
    return softmax(2 * blobs / blobs.std() + noise[1], axis=-1)


def pydensecrf_steps(unary: np.ndarray, image: np.ndarray) -> np.ndarray:
    """Run the peer, which is given its unary energies ready made."""
    from pydensecrf.densecrf import DenseCRF2D

    field = DenseCRF2D(image.shape[1], image.shape[0], N_CLASSES)
    field.setUnaryEnergy(unary)
    field.addPairwiseGaussian(sxy=3, compat=3)
    field.addPairwiseBilateral(sxy=80, srgb=13, rgbim=image, compat=10)
    return np.asarray(field.inference(N_STEPS))


def race(image: np.ndarray, rounds: int) -> dict[str, float]:
    probabilities = made_up_probabilities(image.shape[:2])
    doubles = probabilities.astype(np.float64)
    unary = np.ascontiguousarray(-np.log(probabilities).reshape(-1, N_CLASSES).T)

    def own_seconds(given: np.ndarray, n_threads: int) -> float:
        with threadpool_limits(n_threads, "openmp"):
            return seconds(lambda: dense_crf(given, image, n_steps=N_STEPS))

    times = [
        [
            seconds(lambda: pydensecrf_steps(unary, image)),
            own_seconds(probabilities, 1),
            own_seconds(probabilities, 2),
            own_seconds(doubles, 1),
        ]
        for _ in range(rounds)
    ]
    peer, one, two, double = np.min(times, axis=0)
    theirs = pydensecrf_steps(unary, image).argmax(axis=0)
    ours = dense_crf(probabilities, image, n_steps=N_STEPS).argmax(axis=-1).ravel()
    return {
        "pydensecrf, ms": round(1e3 * peer),
        "dense_crf, ms": round(1e3 * one),
        "× peer": peer / one,
        "two threads, × peer": peer / two,
        "float64, × peer": peer / double,
        "same label, %": 100 * np.mean(ours == theirs),
        "labels changed, %": 100 * np.mean(ours != unary.argmin(axis=0)),
    }


def main() -> None:
    quick = argument_parser(__doc__, data=False).parse_args().quick
    shrink, rounds = (8, 1) if quick else (1, 7)
    print(f"{hardware()}\n")
    rows = []
    for name in ("astronaut", "coffee", "rocket"):
        image = getattr(data, name)()[:375:shrink, :500:shrink].copy()
        rows.append({"photograph": name} | race(image, rounds))
    print_table(rows, floatfmt=".1f")


if __name__ == "__main__":
    main()
