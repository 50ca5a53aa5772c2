"""What the two layers share: a smoothness and an appearance kernel over each picture."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ffccrf._filters import Backend, PointCloud
from ffccrf.image import _kernels
from ffccrf.image._pixel_field import pixel_edges
from ffccrf.torch._inputs import backend_named, check_finite, on_cpu, pixel_rows
from ffccrf.torch._kernel import Kernel

SMOOTHNESS, APPEARANCE = 0, 1


class Pixels(NamedTuple):
    """One picture's pixels, a row each."""

    positions: Tensor
    colors: Tensor
    # The colours' unit in the layer's: 1/255 if those run to 1 and its bandwidth is in levels.
    color_unit: float

    def take(self, rows: Tensor) -> "Pixels":
        """Return the given rows, which are distinct and in order."""
        if len(rows) == len(self.colors):
            return self
        positions, colors = (table.index_select(0, rows) for table in (self.positions, self.colors))
        return Pixels(positions, colors, self.color_unit)


class PixelField(nn.Module):
    """The weights and bandwidths of the two kernels. A kernel of weight 0 has no parameter."""

    # Both hold 0 or 1, as floats, since weight averaging does arithmetic on every buffer.
    color_in_levels: Tensor
    kernels_in_use: Tensor

    def __init__(
        self,
        weights: tuple[float, float],
        bandwidths: tuple[float, float, float | Sequence[float] | None],
        spacing: float | Sequence[float],
        learn_bandwidths: bool,
        backend: str,
    ) -> None:
        super().__init__()
        backend_named(backend)
        _kernels.positive_numbers(spacing, np.size(spacing), "spacing")
        self.backend, self.spacing = backend, spacing
        _kernels.check_weight(weights[SMOOTHNESS], "smoothness_weight")
        _kernels.check_weight(weights[APPEARANCE], "appearance_weight")
        self._kinds = [kind for kind in (SMOOTHNESS, APPEARANCE) if weights[kind] > 0]
        if not self._kinds:
            raise ValueError("smoothness_weight and appearance_weight are both 0. Raise one.")
        near, far, color = bandwidths
        alike = _kernels.COLOR_BANDWIDTH if color is None else color
        widths = [
            *_kernels.positive_numbers(near, 1, "smoothness_bandwidth"),
            *_kernels.positive_numbers(far, 1, "appearance_bandwidth"),
            *_kernels.positive_numbers(alike, max(1, np.size(alike)), "color_bandwidth"),
        ]
        self.log_weights = log_parameter([weights[kind] for kind in self._kinds])
        self.log_bandwidths = log_parameter(widths).requires_grad_(bool(learn_bandwidths))
        self._register_flags(color is None)

    def _register_flags(self, color_in_levels: bool) -> None:
        in_use = [kind in self._kinds for kind in (SMOOTHNESS, APPEARANCE)]
        self.register_buffer("color_in_levels", self.log_weights.new_tensor(color_in_levels))
        self.register_buffer("kernels_in_use", self.log_weights.new_tensor(in_use))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "kernels_in_use" not in self._buffers:  # pickled by an earlier release
            self._register_flags(bool(self.color_in_levels))

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        # Earlier releases did not record their kernels.
        saved = state.setdefault(prefix + "kernels_in_use", self.kernels_in_use)
        if saved is not self.kernels_in_use:
            kinds = [kind for kind, flag in enumerate(saved.tolist()) if flag > 0.5]
            if kinds != self._kinds:
                theirs, ours = (
                    " and ".join(_kernels.WEIGHT_NAMES[kind] for kind in each)
                    for each in (kinds, self._kinds)
                )
                *_, errors = rest
                errors.append(
                    f"{prefix}log_weights were saved for the kernels of {theirs}, but this layer "
                    f"has those of {ours}. Build it with a weight of 0 for the same kernels."
                )
                return
        super()._load_from_state_dict(state, prefix, *rest)

    @property
    def weights(self) -> Tensor:
        """The weights of the smoothness and the appearance kernel."""
        weights = self.log_weights.new_zeros(2)
        weights[self._kinds] = self.log_weights.exp()
        return weights

    @property
    def bandwidths(self) -> Tensor:
        """The smoothness and the appearance bandwidth, and then those of the colours."""
        return self.log_bandwidths.exp()

    def extra_repr(self) -> str:
        weights, bandwidths = (
            ", ".join(f"{number:.3g}" for number in numbers.tolist())
            for numbers in (self.weights, self.bandwidths)
        )
        return f"weights=({weights}), bandwidths=({bandwidths}), backend={self.backend!r}"

    def _backend(self) -> Backend:
        return backend_named(self.backend)

    def _pixels(self, image: Tensor) -> list[Pixels]:
        """Check the layer and an image of a valid shape, and return its pictures."""
        for name, parameter in self.named_parameters():
            if not parameter.detach().isfinite().all():
                raise ValueError(f"The layer's {name} has diverged. Lower the learning rate.")
        for kind, logarithm in zip(self._kinds, self.log_weights.tolist(), strict=True):
            weight = math.exp(min(logarithm, 700))
            _kernels.check_strength(weight, np.float32, _kernels.WEIGHT_NAMES[kind])
        colors = on_cpu(image, "image")
        check_finite(colors, "image")
        shape = image.shape[2:]
        steps = _kernels.positive_numbers(self.spacing, len(shape), "spacing")
        # The lattice's error depends on the order of the axes, so they go as in dense_crf.
        places = (np.indices(shape).reshape(len(shape), -1).T * steps)[:, ::-1]
        positions = torch.from_numpy(places.copy()).to(colors.dtype)
        units = [1.0] * len(image)
        if APPEARANCE in self._kinds:
            _kernels.check_dimensions(len(shape) + image.shape[1], self._backend())
            units = self._color_units(colors if image.is_floating_point() else image)
        return [Pixels(positions, *own) for own in zip(pixel_rows(colors), units, strict=True)]

    def _color_units(self, image: Tensor) -> list[float]:
        """Read each picture's scale as dense_crf does, and warn if the bandwidth suits another."""
        widths, pictures = self.bandwidths[2:], image.numpy(force=True)
        if len(widths) not in (1, image.shape[1]):
            raise ValueError(
                f"color_bandwidth has {len(widths)} numbers, but image has {image.shape[1]} "
                "channels. Give one number, or one for each channel."
            )
        if self.color_in_levels > 0.5:
            return [_kernels.color_level(picture) for picture in pictures]
        if not image.requires_grad:  # learned features find their own scale
            _kernels.check_color_bandwidth(pictures, widths.min().item())
        return [1.0] * len(image)

    def _kernel(self, kind: int, pixels: Pixels, keep_self: bool) -> Kernel:
        # In float64, so that the filter's scales do not depend on the layer's type.
        bandwidths = self.log_bandwidths.to("cpu").double().exp()
        parts = [(pixels.positions, bandwidths[kind])]
        if kind == APPEARANCE:
            parts.append((pixels.colors, bandwidths[2:] * pixels.color_unit))
        cloud = PointCloud(
            tuple(column for table, _ in parts for column in table.numpy(force=True).T),
            tuple(1 / w for table, widths in parts for w in widths.expand(table.shape[1]).tolist()),
        )
        points = None
        if torch.is_grad_enabled() and any(t.requires_grad for part in parts for t in part):
            points = torch.cat([table / width for table, width in parts], dim=1)
        return Kernel(pixel_edges(cloud, self._backend()), points, keep_self)

    def _kernels_of(self, pictures: list[Pixels], keep_self: bool) -> Iterator[list[Kernel]]:
        """Yield each picture's kernels. Pictures with the same positions share the first."""
        smoothness: dict[int, Kernel] = {}
        for pixels in pictures:
            kernels = []
            if SMOOTHNESS in self._kinds:
                key = id(pixels.positions)
                if key not in smoothness:
                    smoothness[key] = self._kernel(SMOOTHNESS, pixels, keep_self)
                kernels.append(smoothness[key])
            if APPEARANCE in self._kinds:
                kernels.append(self._kernel(APPEARANCE, pixels, keep_self))
            yield kernels


def log_parameter(numbers: ArrayLike) -> nn.Parameter:
    """Return the logarithms as a parameter: no step can then make the numbers negative."""
    return nn.Parameter(torch.tensor(np.log(numbers), dtype=torch.get_default_dtype()))
