"""Segment MSRC-21 with a small U-net: alone, under a field, and trained together with one.

Every setting comes from the training and validation images. --quick takes three of the methods,
one seed, eight images of each kind and a hundredth of the steps. --plain takes only the five
methods that share the first network.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from _common import argument_parser, hardware, picture_path, print_table
from _segmentation_networks import Split, Trained, Trainer, cached, new_field, read_msrc21
from _unet import BATCH, N_CLASSES, VOID
from matplotlib import colormaps
from matplotlib.figure import Figure
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

# Maps logits and pictures to log-probabilities.
Refiner = Callable[[Tensor, Tensor], Tensor]

# pydensecrf's settings: the smoothness kernel's bandwidth and weight, and then the appearance
# kernel's bandwidths in position and colour and its weight.
USUAL = (3, 3, 80, 13, 10)
GRID = list(product((1.5,), (3,), (25, 50), (4, 7, 13), (5, 10)))
DRAWN = ("Network", "Network, DenseCRF refitted", "End to end, field refitted")
N_DRAWN = 8
# A temperature is fitted to about as many pixels as in DenseCRF.refit.
TEMPERATURE_STRIDE = 5
SCORES = ["Accuracy", "Mean IoU", "Log-loss"]


def pydensecrf(settings: tuple[float, ...], logits: Tensor, pictures: Tensor) -> Tensor:
    from pydensecrf.densecrf import DenseCRF2D

    height, width = pictures.shape[2:]
    energies = -logits.log_softmax(dim=1).flatten(2).contiguous().numpy()
    levels = (255 * pictures).round().byte().movedim(1, -1).contiguous().numpy()
    beliefs = []
    for energy, colors in zip(energies, levels, strict=True):
        field = DenseCRF2D(width, height, N_CLASSES)
        field.setUnaryEnergy(np.ascontiguousarray(energy))
        field.addPairwiseGaussian(*settings[:2])
        field.addPairwiseBilateral(*settings[2:4], colors, settings[4])
        beliefs.append(np.array(field.inference(5)))
    table = torch.from_numpy(np.stack(beliefs)).clamp(min=torch.finfo(torch.float32).tiny)
    return table.log().reshape(logits.shape)


@torch.no_grad()
def outputs(network: nn.Module, split: Split) -> list[tuple[Tensor, Tensor, Tensor]]:
    """Return batches of logits, pictures and labels."""
    parts = zip(split.pictures.split(BATCH), split.labels.split(BATCH), strict=True)
    return [(network(pictures), pictures, labels) for pictures, labels in parts]


@torch.no_grad()
def score(refine: Refiner, batches: list[tuple[Tensor, Tensor, Tensor]]) -> dict[str, Any]:
    """Return the scores over all labelled pixels, and the predicted classes."""
    counts, log_loss, predicted = torch.zeros(N_CLASSES**2), 0.0, []
    for logits, pictures, labels in batches:
        refined, known = refine(logits, pictures), labels != VOID
        predicted.append(refined.max(dim=1).indices.byte())
        counts += (N_CLASSES * labels + predicted[-1])[known].bincount(minlength=N_CLASSES**2)
        log_loss -= refined.gather(1, (labels * known)[:, None])[:, 0][known].sum().item()
    confusion = counts.view(N_CLASSES, N_CLASSES).double()
    hits, total = confusion.diag(), confusion.sum().item()
    return {
        "Accuracy": 100 * hits.sum().item() / total,
        "Mean IoU": 100 * (hits / (confusion.sum(0) + confusion.sum(1) - hits)).nanmean().item(),
        "Log-loss": log_loss / total,
        "predicted": torch.cat(predicted),
    }


def tempered(refine: Refiner, batches: list[tuple[Tensor, Tensor, Tensor]]) -> Refiner:
    """Divide the log-probabilities by the temperature of least log-loss on these batches."""
    rows, classes = [], []
    for logits, pictures, labels in batches:
        rows.append(refine(logits, pictures).movedim(1, -1)[labels != VOID][::TEMPERATURE_STRIDE])
        classes.append(labels[labels != VOID][::TEMPERATURE_STRIDE])
    scores, truth = torch.cat(rows).double(), torch.cat(classes)
    best = minimize_scalar(lambda t: cross_entropy(scores / t, truth).item(), bounds=(0.1, 100))
    print(f"Temperature: {best.x:.2f}", flush=True)
    return lambda logits, pictures: (refine(logits, pictures) / best.x).log_softmax(dim=1)


def alone(trained: Trained, validation: Split) -> Refiner:
    return lambda logits, pictures: logits.log_softmax(dim=1)


def alone_tempered(trained: Trained, validation: Split) -> Refiner:
    return tempered(alone(trained, validation), outputs(trained.network, validation))


def as_trained(trained: Trained, validation: Split) -> Refiner:
    return trained.field


def refitted(trained: Trained, validation: Split) -> Refiner:
    field = new_field().refit(outputs(trained.network, validation))
    print(f"Refitted: {field}, temperature {field.temperature:.2f}", flush=True)
    return field


def usual_peer(trained: Trained, validation: Split) -> Refiner:
    return tempered(partial(pydensecrf, USUAL), outputs(trained.network, validation))


def searched_peer(trained: Trained, validation: Split) -> Refiner:
    """Return pydensecrf at the settings that are most accurate on the validation images."""
    batches = outputs(trained.network, validation)
    best = max(
        [USUAL, *GRID], key=lambda each: score(partial(pydensecrf, each), batches)["Accuracy"]
    )
    print(f"pydensecrf's best settings: {best}", flush=True)
    return tempered(partial(pydensecrf, best), batches)


# How each method's network is trained, and what then refines its logits.
METHODS = {
    "Network": ("plain", alone),
    "Network, tempered": ("plain", alone_tempered),
    "Network, pydensecrf as usual": ("plain", usual_peer),
    "Network, pydensecrf searched": ("plain", searched_peer),
    "Network, DenseCRF refitted": ("plain", refitted),
    "End to end, network only": ("end to end", alone),
    "End to end, field as trained": ("end to end", as_trained),
    "End to end, field refitted": ("end to end", refitted),
    "Network trained longer": ("longer", alone),
    "Network trained longer, DenseCRF refitted": ("longer", refitted),
    "End to end by plain pseudo-likelihood": ("pseudo-likelihood", as_trained),
}


def result(method: str, trainer: Trainer, validation: Split, test: Split) -> dict[str, Any]:
    recipe, choose = METHODS[method]
    trained = trainer(recipe)
    scores = score(choose(trained, validation), outputs(trained.network, test))
    return {"Method": method, "Seed": trainer.seed, "Training, CPU s": trained.seconds, **scores}


def print_results(results: list[dict[str, Any]]) -> None:
    table = pd.DataFrame(results).set_index(["Method", "Seed"])
    gains = table["Accuracy"].sub(table.loc["Network", "Accuracy"], level="Seed")
    means = table[[*SCORES, "Training, CPU s"]].groupby("Method", sort=False).mean()
    means["Gain in accuracy, by seed"] = (
        gains.map("{:+.1f}".format).groupby("Method").agg(", ".join)
    )
    print_table(
        means.reset_index().to_dict("records"),
        title="\nTest images, mean over the seeds",
        floatfmt=("", ".2f", ".2f", ".3f", ".0f", ""),
    )


def draw(results: list[dict[str, Any]], test: Split, path: Path, photographs: bool) -> None:
    """Draw evenly spaced test images, for the first seed."""
    shown = np.linspace(0, len(test.labels) - 1, N_DRAWN).round().astype(int)
    palette = np.array([*colormaps["tab20"].colors, (0.1, 0.2, 0.4), (1, 1, 1)])
    predicted = {each["Method"]: each["predicted"] for each in results if each["Seed"] == 0}
    maps = {"Labels": test.labels} | {method: predicted[method] for method in DRAWN}
    panels = {"Photograph": test.pictures.movedim(1, -1).numpy()[shown]} if photographs else {}
    panels |= {name: palette[classes.numpy()[shown]] for name, classes in maps.items()}
    figure = Figure(figsize=(1.3 * N_DRAWN + 0.5, 0.92 * len(panels)), layout="constrained")
    for row, (name, images) in zip(
        figure.subplots(len(panels), N_DRAWN), panels.items(), strict=True
    ):
        row[0].set_ylabel(name.replace(", ", ",\n"), fontsize=7)
        for axes, image in zip(row, images, strict=True):
            axes.imshow(image, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    figure.savefig(path)


def main() -> None:
    parser = argument_parser(__doc__)
    parser.add_argument("--cache", type=Path, help="a folder that keeps each finished stage")
    parser.add_argument("--plain", action="store_true", help="train no network a second time")
    args = parser.parse_args()
    cache = None if args.quick else args.cache
    training, validation, test = read_msrc21(args.data, args.quick)
    methods = DRAWN if args.quick else METHODS
    if args.plain:
        methods = [method for method in methods if METHODS[method][0] == "plain"]
    results = []
    for seed, method in product(range(1 if args.quick else 3), methods):
        trainer = Trainer(training, seed, cache, args.quick)
        compute = partial(result, method, trainer, validation, test)
        results.append(cached(cache, f"scores of {method} {seed}", compute))
    print_results(results)
    if not args.plain:
        # The photographs are for research only, so the manual shows the first of these.
        draw(results, test, picture_path(args.output, "segmentation.png"), photographs=False)
        draw(
            results,
            test,
            picture_path(args.output, "segmentation_photographs.png"),
            photographs=True,
        )
    print(hardware())


if __name__ == "__main__":
    main()
