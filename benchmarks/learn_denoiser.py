"""Learn the weights of `ffccrf.image.denoise` on bsd_train40, and print them as its module.

They minimise the squared error of the field's mean. To install them, send the output to
src/ffccrf/image/_denoiser_weights.py. --quick takes four images.
"""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from _common import argument_parser
from _denoising_recipe import read_images
from numpy.typing import NDArray
from scipy.optimize import minimize

from ffccrf._gaussian.mean import Solver
from ffccrf._graph.edges import Edges
from ffccrf.image._denoiser import ACTIVITIES, Predictions, field_of, kernel_of

SIGMAS = (10, 25, 50, 15, 25, 75)
SIDE = 256
MODULE = '''"""The weights of `denoise`, as printed by ``benchmarks/learn_denoiser.py``."""

import numpy as np

# A row for each level of activity, and a column for each of `Predictions.others`.
MIXING = np.array({})
BETA = {:.3f}
# The best mixing where β is 0, with which the benchmark measures what the field adds.
MIXING_WITHOUT_FIELD = np.array({})'''


class Example(NamedTuple):
    """A picture in units of its noise. The mixed prediction is ``main + weights @ features``."""

    clean: NDArray
    main: NDArray
    features: NDArray
    kernel: Edges
    # One over the main estimate's squared error, so that each picture's decibels count alike.
    importance: float


def example(clean: NDArray, rng: np.random.Generator) -> Example:
    predictions = Predictions.of(rng.normal(clean).astype(np.float32))
    main, shape = predictions.main.ravel(), (len(ACTIVITIES), len(predictions.others))
    units = np.eye(np.prod(shape)).reshape(-1, *shape)
    features = np.array([predictions.mixed(unit).ravel() - main for unit in units], np.float32)
    importance = 1 / np.sum((main - clean.ravel()) ** 2)
    return Example(clean.ravel(), main, features, kernel_of([predictions.main]), importance)


def learn(examples: list[Example]) -> tuple[NDArray, float, NDArray]:
    """Return the mixing and β of the field, and the least-squares mixing without it."""
    gram = sum(e.importance * (e.features.astype(float) @ e.features.T) for e in examples)
    products = sum(e.importance * (e.features @ (e.clean - e.main)) for e in examples)
    gram += 1e-5 * np.trace(gram) * np.eye(len(gram)) / len(gram)
    plain = np.linalg.solve(gram, products)
    # In these coordinates the loss is nearly round, and a few steps reach its minimum.
    to_weights = np.linalg.inv(np.linalg.cholesky(gram / len(examples))).T
    solver, log_scale = Solver(tol=3e-3), 5

    def loss(point: NDArray) -> tuple[float, NDArray]:
        weights, beta = plain + to_weights @ point[1:], np.exp(log_scale * point[0])
        value, gradient = 0.0, np.zeros(len(point))
        for e in examples:
            field = field_of(
                e.main + (weights.astype(np.float32) @ e.features).astype(float), e.kernel, beta
            )
            mean = solver.mean(field).x
            slope = 2 * e.importance * (mean - e.clean)
            value += slope @ (mean - e.clean) / 2
            adjoint = solver.solve(field, slope.copy(), slope).x
            gradient[0] -= log_scale * beta * adjoint @ field.graph.terms[1].product(mean)
            gradient[1:] += (e.features @ adjoint.astype(np.float32)) @ to_weights
        return value / len(examples), gradient / len(examples)

    start = np.append(np.log(0.5) / log_scale, np.zeros(len(plain)))
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 12}).x
    return plain + to_weights @ best[1:], float(np.exp(log_scale * best[0])), plain


def formatted(weights: NDArray) -> str:
    rows = "".join(
        f"        {row},\n" for row in weights.reshape(len(ACTIVITIES), -1).round(3).tolist()
    )
    return f"\n    [\n{rows}    ]\n"


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    rng, examples = np.random.default_rng(0), []
    images = read_images(args.data, "bsd_train40")[: 4 if args.quick else None]
    for image, sigma in zip(images, cycle(SIGMAS)):
        side = min(SIDE, *image.shape)
        top, left = rng.integers(np.subtract(image.shape, side), endpoint=True)
        examples.append(example(image[top : top + side, left : left + side] / sigma, rng))
    mixing, beta, plain = learn(examples)
    print(MODULE.format(formatted(mixing), beta, formatted(plain)))


if __name__ == "__main__":
    main()
