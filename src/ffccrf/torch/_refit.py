"""Fitting a field of classes to a frozen network: by expected accuracy, then a temperature."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ffccrf._discrete.temperature import fit_temperature
from ffccrf._support.sampling import sample_rows
from ffccrf.torch._pixel_field import Pixels

_PICTURES_PER_STEP = 4
# Adam's first step, in the logarithms and in a table's entries. A table has hundreds of those,
# which at the logarithms' pace would learn the pictures by heart.
_LOG_RATE, _TABLE_RATE = 0.15, 0.005
# The momentum of a run of tens of steps has to be short.
_MOMENTA = (0.8, 0.99)
# One temperature needs no more pixels than this.
_TEMPERATURE_PIXELS = 100_000


class Example(NamedTuple):
    """One picture with a frozen network's logits, its labelled pixels and their classes."""

    unary: Tensor
    pixels: Pixels
    known: Tensor
    classes: Tensor


# Maps a picture to the field's logits for all its pixels.
Refine = Callable[[Example], Tensor]


def raise_expected_accuracy(
    refine: Refine,
    examples: Sequence[Example],
    logarithms: list[nn.Parameter],
    tables: nn.Parameter,
    n_epochs: int,
) -> None:
    """Raise the sum of the beliefs in the true classes, by a run of Adam that slows to a halt."""
    groups = [{"params": logarithms, "lr": _LOG_RATE}, {"params": [tables], "lr": _TABLE_RATE}]
    optimizer = torch.optim.Adam(groups, betas=_MOMENTA)
    generator = torch.Generator().manual_seed(0)  # the caller's random state is left alone
    steps = [
        batch.tolist()
        for _ in range(n_epochs)
        for batch in torch.randperm(len(examples), generator=generator).split(_PICTURES_PER_STEP)
    ]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(steps))
    mean_size = sum(len(example.known) for example in examples) / len(examples)
    optimizer.zero_grad()
    for batch in steps:
        for example in (examples[place] for place in batch):
            beliefs = refine(example).softmax(dim=1)
            (-beliefs[example.known, example.classes].sum() / mean_size).backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()


@torch.no_grad()
def best_temperature(refine: Refine, examples: Sequence[Example]) -> float:
    """Return the divisor of the field's logits that gives the least log-loss."""
    share = min(1.0, _TEMPERATURE_PIXELS / sum(len(example.known) for example in examples))
    logits, classes = [], []
    for example in examples:
        n_known = len(example.known)
        rows = sample_rows(n_known, max(1, round(share * n_known)))
        logits.append(refine(example)[example.known[rows]])
        classes.append(example.classes[rows])
    table, truth = torch.cat(logits).double(), torch.cat(classes)
    # No temperature helps a pixel whose true class the network has ruled out.
    possible = table[torch.arange(len(truth)), truth].isfinite()
    return fit_temperature(table[possible].numpy(), truth[possible].numpy())[0]
