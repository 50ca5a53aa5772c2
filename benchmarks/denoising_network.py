"""Denoise the 68 test images at σ = 25 with a small network, alone and with ContinuousCRF.

--quick takes a hundredth of the steps, and two images.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from time import process_time

import numpy as np
import torch
from _common import argument_parser, hardware, print_table, psnr
from _denoising_recipe import add_noise, read_images
from _unet import BATCH, Loss, train
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ffccrf.torch import ContinuousCRF

SIGMA = 25
BM3D = 28.6  # dB, as published
CROP, WIDTH, N_HIDDEN = 40, 32, 4
FIRST_STEPS, FIELD_STEPS, CONTROL_STEPS = 2000, 200, 1200
# To go on with: the trained network takes small steps, and the field's logarithms have far to go.
RATES = (5e-4, 0.05)
# 1 / (2 MSE) for an estimate of 28 dB, on grey levels from 0 to 1.
PRECISION = 300


class Denoiser(nn.Module):
    """Convolutions at half the resolution, which estimate the noise."""

    def __init__(self) -> None:
        super().__init__()
        layers = [nn.PixelUnshuffle(2), nn.Conv2d(4, WIDTH, 3, padding=1), nn.ReLU()]
        for _ in range(N_HIDDEN):
            layers += [nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.ReLU()]
        self.noise = nn.Sequential(*layers, nn.Conv2d(WIDTH, 4, 3, padding=1), nn.PixelShuffle(2))
        self.to(memory_format=torch.channels_last)

    def forward(self, noisy: Tensor) -> Tensor:
        height, width = noisy.shape[2:]
        even = functional.pad(noisy, (0, width % 2, 0, height % 2), mode="reflect")
        return noisy - 0.1 * self.noise(4 * (even - 0.5))[..., :height, :width]


def new_field() -> ContinuousCRF:
    """Return a field between the estimate and the noisy image, with the estimate as its guide."""
    return ContinuousCRF(
        2,
        prediction_weight=(PRECISION, 0.03 * PRECISION),
        smoothness_weight=0.01 * PRECISION,
        appearance_weight=0.1 * PRECISION,
        color_bandwidth=6 / 255,
        learn_bandwidths=True,
    )


def field_inputs(estimate: Tensor, noisy: Tensor) -> tuple[Tensor, Tensor]:
    return torch.cat([estimate, noisy], dim=1), estimate


def crops(images: Sequence[NDArray], seed: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield batches of noisy and clean squares for ever, turned at random."""
    rng = np.random.default_rng(seed)
    while True:
        squares = []
        for image in (images[place] for place in rng.integers(len(images), size=BATCH)):
            top, left = rng.integers(np.subtract(image.shape, CROP), endpoint=True)
            squares.append(np.rot90(image[top : top + CROP, left : left + CROP], rng.integers(4)))
        clean = np.stack(squares)[:, None]
        yield as_tensor(rng.normal(clean, SIGMA)), as_tensor(clean)


def as_tensor(levels: NDArray) -> Tensor:
    return torch.from_numpy(levels / 255).float()


@torch.no_grad()
def mean_psnr(network: Denoiser, field: ContinuousCRF | None, images: Sequence[NDArray]) -> float:
    scores = []
    for clean, levels in zip(images, add_noise(images, SIGMA, seed=1), strict=True):
        noisy = as_tensor(levels)[None, None]
        estimate = network(noisy) if field is None else field(*field_inputs(network(noisy), noisy))
        scores.append(psnr(clean, 255 * estimate.clip(0, 1).numpy()))
    return float(np.mean(scores))


def loss_of(field: ContinuousCRF | None, by_pseudo_likelihood: bool = False) -> Loss:
    def loss(estimate: Tensor, noisy: Tensor, clean: Tensor) -> Tensor:
        if field is not None:
            if by_pseudo_likelihood:
                return field.loss(*field_inputs(estimate, noisy), clean)
            estimate = field(*field_inputs(estimate, noisy))
        return PRECISION * functional.mse_loss(estimate, clean)

    return loss


def timed(work: Callable[..., None], *arguments: object) -> float:
    start = process_time()
    work(*arguments)
    return process_time() - start


def compare(training: Sequence[NDArray], test: Sequence[NDArray], shortening: int) -> list[dict]:
    """Train the network, go on from it in three ways, and score all four."""
    torch.manual_seed(0)
    first = Denoiser()
    seconds = timed(train, first, loss_of(None), crops(training, 0), FIRST_STEPS // shortening)
    rows = [("Network", mean_psnr(first, None, test), seconds)]
    for name, field, by_pseudo_likelihood in [
        ("Network, trained on alone", None, False),
        ("Trained on with the field, by squared error", new_field(), False),
        ("Trained on with the field, by pseudo-likelihood", new_field(), True),
    ]:
        network, loss = copy.deepcopy(first), loss_of(field, by_pseudo_likelihood)
        n_steps = (CONTROL_STEPS if field is None else FIELD_STEPS) // shortening
        parameters = [] if field is None else list(field.parameters())
        more = timed(train, network, loss, crops(training, 1), n_steps, parameters, RATES)
        rows.append((name, mean_psnr(network, field, test), seconds + more))
        if field is not None:
            print(f"{name}: α = {field.prediction_weights.numpy(force=True).round(1)}, {field}")
    return [dict(zip(("Method", "PSNR", "Training, CPU s"), row, strict=True)) for row in rows]


def main() -> None:
    args = argument_parser(__doc__).parse_args()
    test = read_images(args.data, "bsd68")[: 2 if args.quick else None]
    rows = compare(read_images(args.data, "bsd_train40"), test, 100 if args.quick else 1)
    rows.append({"Method": "Published BM3D", "PSNR": BM3D})
    print_table(
        rows, title=f"\nσ = {SIGMA}, mean of {len(test)} images", floatfmt=("", ".2f", ".0f")
    )
    print(hardware())


if __name__ == "__main__":
    main()
