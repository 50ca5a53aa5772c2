"""The data of the segmentation benchmark, and the four ways in which it trains its U-net."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from time import process_time
from typing import Any, NamedTuple

import numpy as np
import torch
from _datasets import dataset_path
from _unet import N_CLASSES, VOID, UNet, batches, cross_entropy, train
from torch import Tensor

from ffccrf.torch import DenseCRF

PLAIN_STEPS = 800
# The other three go on from the plain network. A step with the field costs up to two without.
FURTHER_STEPS = {"longer": 1200, "end to end": 600, "pseudo-likelihood": 200}


class Split(NamedTuple):
    pictures: Tensor
    labels: Tensor


def read_msrc21(data: Path, quick: bool) -> list[Split]:
    """Return the training, validation and test pictures."""
    arrays, rows = np.load(dataset_path(data, "msrc21")), slice(8 if quick else None)
    return [
        Split(
            torch.from_numpy(arrays[f"{part}_x"][rows]).movedim(-1, 1) / 255,
            torch.from_numpy(arrays[f"{part}_y"][rows]).long(),
        )
        for part in ("train", "val", "test")
    ]


def new_field(**settings: Any) -> DenseCRF:
    """Return a field whose first settings suit pictures of 120×80, by the validation images."""
    return DenseCRF(
        N_CLASSES,
        smoothness_bandwidth=1.5,
        appearance_bandwidth=50,
        color_bandwidth=7 / 255,
        appearance_weight=5,
        ignore_index=VOID,
        **settings,
    )


def cached(folder: Path | None, name: str, compute: Callable[[], Any]) -> Any:
    """Return what `compute` returns, which is kept in the folder, if there is one."""
    if folder is None:
        return compute()
    file = folder / f"{name}.pt"
    if not file.exists():
        folder.mkdir(parents=True, exist_ok=True)
        torch.save(compute(), file)
    return torch.load(file)


class Trained(NamedTuple):
    network: UNet
    field: DenseCRF
    seconds: float


@dataclass(frozen=True)
class Trainer:
    """Trains the networks of one seed."""

    training: Split
    seed: int
    cache: Path | None
    quick: bool = False

    def __call__(self, recipe: str) -> Trained:
        state = cached(self.cache, f"{recipe} {self.seed}", partial(self._train, recipe))
        network, field = UNet().eval(), new_field()
        network.load_state_dict(state["network"])
        field.load_state_dict(state["field"])
        return Trained(network, field, state["seconds"])

    def _train(self, recipe: str) -> dict[str, Any]:
        torch.manual_seed(self.seed)
        is_first = recipe == "plain"
        network, field, seconds = Trained(UNet(), new_field(), 0.0) if is_first else self("plain")
        loss = {
            "end to end": field.loss,
            "pseudo-likelihood": partial(field.loss, cross_entropy_weight=0),
        }.get(recipe, cross_entropy)
        n_steps = (PLAIN_STEPS if is_first else FURTHER_STEPS[recipe]) // (100 if self.quick else 1)
        stream = batches(*self.training, self.seed if is_first else self.seed + 100)
        start = process_time()
        train(network, loss, stream, n_steps, list(field.parameters()))
        seconds += process_time() - start
        return {"network": network.state_dict(), "field": field.state_dict(), "seconds": seconds}
