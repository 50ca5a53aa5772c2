"""Tensors on their way in and out: their checks, their device and their type."""

import math
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from ffccrf._filters import BACKENDS, Backend


def backend_named(name: str) -> Backend:
    if not isinstance(name, str) or name not in BACKENDS:
        raise ValueError(f"backend={name!r} is unknown. Use one of {list(BACKENDS)}.")
    return BACKENDS[name]


def check_count(value: Any, name: str, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, got {value!r}.")
    return int(value)


def check_tensor(tensor: Any, name: str) -> None:
    if not isinstance(tensor, Tensor):
        raise ValueError(
            f"{name} must be a torch.Tensor, not {type(tensor).__name__}. Use torch.as_tensor."
        )
    if tensor.is_complex() or tensor.layout != torch.strided:
        raise ValueError(f"{name} must be a dense tensor of real numbers. Convert it to one.")


def on_cpu(tensor: Tensor, name: str) -> Tensor:
    """Return the tensor on the CPU, as float64 if it is that and otherwise as float32."""
    check_tensor(tensor, name)
    return tensor.to("cpu", torch.float64 if tensor.dtype == torch.float64 else torch.float32)


def result_like(result: Tensor, given: Tensor) -> Tensor:
    """Return `result` on the device of `given`, and in its type if that is a floating one."""
    return result.to(given.device, given.dtype if given.is_floating_point() else result.dtype)


def _extremes(maps: Tensor) -> tuple[float, float]:
    """Return the least and greatest value, or NaN. (`aminmax` would copy channels-last maps.)"""
    return maps.detach().amin().item(), maps.detach().amax().item()


def check_finite(maps: Tensor, name: str) -> None:
    if not all(map(math.isfinite, _extremes(maps))):
        raise ValueError(f"{name} contains NaN or infinity. Fill those pixels.")


def read_maps(maps: Tensor, name: str, n_channels: int, setting: str) -> Tensor:
    """Return a batch of a network's outputs, whose channels the layer's `setting` counts."""
    maps = on_cpu(maps, name)
    if maps.ndim not in (4, 5) or maps.shape[1] != n_channels or not maps.numel():
        raise ValueError(
            f"{name} must have the shape (batch, {n_channels}, height, width) or (batch, "
            f"{n_channels}, depth, height, width), since {setting}={n_channels}, with no empty "
            f"axis, not {tuple(maps.shape)}."
        )
    return maps


def check_beside(tensor: Tensor, name: str, maps: Tensor, channels: tuple[int | str, ...]) -> None:
    """Check that a tensor has the batch and pixels of `maps`. A name stands for any size."""
    check_tensor(tensor, name)
    wanted = (len(maps), *channels, *maps.shape[2:])
    fits = tensor.ndim == len(wanted) and all(
        size > 0 if isinstance(goal, str) else size == goal
        for size, goal in zip(tensor.shape, wanted, strict=True)
    )
    if not fits:
        raise ValueError(
            f"{name} must have the shape ({', '.join(map(str, wanted))}), to match the "
            f"network's output, not {tuple(tensor.shape)}."
        )


def pixel_rows(maps: Tensor) -> tuple[Tensor, ...]:
    """Return each picture of a batch as (n_pixels, channels): a view, if channels come last."""
    return maps.movedim(1, -1).flatten(1, -2).contiguous().unbind()


def as_maps(rows: list[Tensor], like: Tensor) -> Tensor:
    """Undo `pixel_rows`, for a result with the pixels, memory format, device and type of `like`."""
    maps = torch.stack(rows).unflatten(1, like.shape[2:]).movedim(-1, 1)
    return result_like(maps.contiguous() if like.is_contiguous() else maps, like)


def read_logits(logits: Tensor, n_classes: int) -> Tensor:
    """Return a batch of logits, in which −inf may rule classes out."""
    unary = read_maps(logits, "logits", n_classes, "n_classes")
    least, greatest = _extremes(unary)
    if least == -math.inf:
        least = unary.detach().amax(dim=1).min().item()
    if not -math.inf < least <= greatest < math.inf:
        raise ValueError(
            "logits contain NaN or +inf, or are −inf for every class of a pixel. If the network "
            "has diverged, lower its learning rate."
        )
    return unary


def read_labels(labels: Tensor, logits: Tensor, ignore_index: int) -> list[tuple[Tensor, Tensor]]:
    """Return each picture's labelled pixels, and their classes."""
    check_beside(labels, "labels", logits, ())
    if labels.is_floating_point():
        raise ValueError(f"labels must be integers, not {labels.dtype}. Use labels.long().")
    pictures = []
    for row in labels.to("cpu", torch.int64).flatten(1):
        known = (row != ignore_index).nonzero()[:, 0]
        classes = row[known]
        outside = classes[(classes < 0) | (classes >= logits.shape[1])]
        if len(outside):
            raise ValueError(
                f"labels contain {outside[0]}, which is neither a class from 0 to "
                f"{logits.shape[1] - 1} nor ignore_index={ignore_index}. If it marks pixels "
                "without a label, pass it as the layer's ignore_index."
            )
        pictures.append((known, classes))
    return pictures
