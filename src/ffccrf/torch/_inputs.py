"""Tensors on their way in and out: their checks, their device and their type."""

import math
from numbers import Integral
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import functional

from ffccrf._filters import BACKENDS, Backend
from ffccrf.image._logits import covers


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
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a tangent, but ffccrf.torch has only backward derivatives.")


def on_cpu(tensor: Tensor, name: str) -> Tensor:
    """Return the tensor on the CPU, as float64 if it is that and otherwise as float32."""
    check_tensor(tensor, name)
    if tensor.is_inference() and torch.is_grad_enabled():
        tensor = tensor.clone()  # autograd cannot keep what was made in inference mode
    return tensor.cpu().to(torch.float64 if tensor.dtype == torch.float64 else torch.float32)


def moved(result: Tensor, dtype: torch.dtype, device: torch.device) -> Tensor:
    """Cast on the CPU and then move, since Apple's GPUs have no float64."""
    return result.to(dtype).to(device)


def result_like(result: Tensor, given: Tensor) -> Tensor:
    """Return `result` on the device of `given`, and in its type if that is a floating one."""
    return moved(result, given.dtype if given.is_floating_point() else result.dtype, given.device)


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


def pixels_beside(image: Tensor, maps: Tensor) -> torch.Size:
    """Return the image's size in pixels, which is that of `maps` or finer."""
    check_tensor(image, "image")
    has_axes = image.ndim == maps.ndim and len(image) == len(maps) and image.shape[1] > 0
    if not has_axes or not covers(maps.shape[2:], image.shape[2:]):
        sides = ", ".join(map(str, maps.shape[2:]))
        raise ValueError(
            f"image must have the shape ({len(maps)}, channels, {sides}), to match the network's "
            f"output, or be finer by one stride along all axes, not {tuple(image.shape)}. Resize "
            "an output of another aspect with torch.nn.functional.interpolate."
        )
    return image.shape[2:]


def check_shape(tensor: Tensor, name: str, wanted: tuple[int, ...]) -> None:
    if tensor.shape != wanted:
        raise ValueError(
            f"{name} must have the shape {wanted}, to match the image, not {tuple(tensor.shape)}."
        )


def enlarged(maps: Tensor, pixels: torch.Size) -> Tensor:
    """Interpolate linearly between the centres of the cells."""
    return functional.interpolate(
        maps, pixels, mode="bilinear" if len(pixels) == 2 else "trilinear"
    )


def enlarged_among(maps: Tensor, known: Tensor, pixels: torch.Size) -> tuple[Tensor, Tensor]:
    """Interpolate among the known cells alone. Also return their share in each pixel."""
    shares = enlarged(known.to(maps.dtype), pixels)
    return enlarged(maps.where(known, 0), pixels) / shares.where(shares > 0, 1), shares


def pixel_rows(maps: Tensor) -> tuple[Tensor, ...]:
    """Return each picture of a batch as (n_pixels, channels): a view, if channels come last."""
    return maps.movedim(1, -1).flatten(1, -2).contiguous().unbind()


def as_maps(rows: list[Tensor], pixels: torch.Size, like: Tensor) -> Tensor:
    """Undo `pixel_rows`, for a result with the memory format, device and type of `like`."""
    maps = torch.stack(rows).unflatten(1, pixels).movedim(-1, 1)
    return result_like(maps.contiguous() if like.is_contiguous() else maps, like)


def read_logits(logits: Tensor, n_classes: int, image: Tensor) -> Tensor:
    """Return logits at the image's pixels. −inf rules a class out, and one channel gives two."""
    unary = read_maps(logits, "logits", n_classes, "n_classes")
    pixels = pixels_beside(image, unary)
    if n_classes == 1:
        unary = functional.logsigmoid(torch.cat([-unary, unary], dim=1))
    least, greatest = _extremes(unary)
    rules_out = least == -math.inf
    if rules_out:
        least = unary.detach().amax(dim=1).min().item()
    if not -math.inf < least <= greatest < math.inf:
        raise ValueError(
            "logits contain NaN or +inf, or are −inf for every class of a pixel. If the network "
            "has diverged, lower its learning rate."
        )
    if unary.shape[2:] == pixels:
        return unary
    if not rules_out:
        return enlarged(unary, pixels)
    unary, shares = enlarged_among(unary - unary.amax(1, keepdim=True), unary.isfinite(), pixels)
    return unary + shares.log()


def read_predictions(predictions: Tensor, n_predictions: int, image: Tensor) -> Tensor:
    """Return predictions at the image's pixels, in which NaN marks a hole."""
    maps = read_maps(predictions, "predictions", n_predictions, "n_predictions")
    pixels, holes = pixels_beside(image, maps), maps.isnan()
    if maps.isinf().any() or holes.flatten(1).all(dim=1).any():
        raise ValueError(
            "predictions contain NaN at every pixel of a picture, or infinity. Mark holes with "
            "NaN, and leave out pictures that have no prediction."
        )
    if maps.shape[2:] == pixels:
        return maps
    maps, shares = enlarged_among(maps, ~holes, pixels)
    return maps.where(shares > 0, math.nan)


def read_labels(
    labels: Tensor, logits: Tensor, ignore_index: int, is_mask: bool
) -> list[tuple[Tensor, Tensor]]:
    """Return each picture's labelled pixels, and their classes.

    A mask may be given as for binary cross-entropy: as floats, and with an axis of one channel.
    """
    check_tensor(labels, "labels")
    if is_mask and labels.ndim == logits.ndim:
        labels = labels.squeeze(1)
    check_shape(labels, "labels", (len(logits), *logits.shape[2:]))
    if labels.is_floating_point() and (not is_mask or labels.frac().any()):
        raise ValueError(f"labels must be integers, not {labels.dtype}. Use labels.round().long().")
    pictures = []
    for row in labels.cpu().long().flatten(1):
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
