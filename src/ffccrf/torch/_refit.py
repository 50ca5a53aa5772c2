"""Fitting a field of classes to a frozen network: by expected accuracy, then a temperature."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ffccrf._discrete.temperature import fit_temperature
from ffccrf._support.sampling import sample_rows
from ffccrf.torch._pixel_field import Pixels

_PICTURES_PER_STEP = 4
# Adam's first step, in the logarithms and in a table's entries. A table has hundreds of those,
# which at the logarithms' pace would learn the pictures by heart.
_LOG_RATE, _TABLE_RATE = 0.15, 0.005
# The momentum of a run of tens of steps has to be short.
_MOMENTA = (0.8, 0.99)
# Expected accuracy rewards sure beliefs as well as right ones. Sharpening them by this factor
# leaves the weights no reason to grow for that alone.
_SHARPNESS = 3.0
# Accuracy is flat over a wide range of weights. This much log-loss, at a temperature that is
# learned alongside, picks the end of that range whose probabilities are worth having.
_LOG_LOSS_SHARE, _FIRST_TEMPERATURE = 0.1, 2.0
# Stands in for a logit of −inf, which would make the temperature's gradient NaN.
_LEAST_LOGIT = -1e9
# One temperature needs no more pixels than this.
_TEMPERATURE_PIXELS = 100_000


class Example(NamedTuple):
    """One picture with a frozen network's logits, its labelled pixels and their classes."""

    unary: Tensor
    pixels: Pixels
    known: Tensor
    classes: Tensor

    def within_reach(self) -> "Example":
        """Drop the labels that the network has ruled out: no field or temperature helps those."""
        possible = self.unary[self.known, self.classes].isfinite()
        return self._replace(known=self.known[possible], classes=self.classes[possible])


# Maps a picture to the field's logits for all its pixels.
Refine = Callable[[Example], Tensor]


def raise_expected_accuracy(
    refine: Refine,
    examples: Sequence[Example],
    logarithms: Sequence[Tensor],
    tables: Tensor,
    n_epochs: int,
) -> None:
    """Raise the sum of the beliefs in the true classes, by a run of Adam that slows to a halt."""
    log_temperature = torch.tensor(_FIRST_TEMPERATURE, device="cpu").log().requires_grad_()
    groups = [
        {"params": [*logarithms, log_temperature], "lr": _LOG_RATE},
        {"params": [tables], "lr": _TABLE_RATE},
    ]
    optimizer = torch.optim.Adam(groups, betas=_MOMENTA)
    generator = torch.Generator().manual_seed(0)  # the caller's random state is left alone
    orders = [
        torch.randperm(len(examples), generator=generator, device="cpu") for _ in range(n_epochs)
    ]
    steps = [batch.tolist() for order in orders for batch in order.split(_PICTURES_PER_STEP)]
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, len(steps))
    mean_size = sum(len(example.known) for example in examples) / len(examples)
    optimizer.zero_grad()
    for batch in steps:
        for example in (examples[place] for place in batch):
            logits = refine(example).index_select(0, example.known).clamp(min=_LEAST_LOGIT)
            hits = (_SHARPNESS * logits).softmax(dim=1).gather(1, example.classes[:, None]).sum()
            tempered = logits * (-log_temperature).exp()
            log_loss = functional.cross_entropy(tempered, example.classes, reduction="sum")
            ((_LOG_LOSS_SHARE * log_loss - hits) / mean_size).backward()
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
    return fit_temperature(torch.cat(logits).double().numpy(), torch.cat(classes).numpy())[0]
