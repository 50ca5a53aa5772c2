"""What the two layers share: a smoothness and an appearance kernel over each picture."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ffccrf._filters import Backend, PointCloud
from ffccrf._graph.rows import Geometry
from ffccrf.image import _kernels
from ffccrf.torch._inputs import backend_named, check_beside, check_finite, on_cpu, pixel_rows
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

    color_in_levels: Tensor

    def __init__(
        self,
        weights: tuple[float, float],
        bandwidths: tuple[float, float, float | None],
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
        *reaches, color = bandwidths
        names = ("smoothness_bandwidth", "appearance_bandwidth", "color_bandwidth")
        given = (*reaches, _kernels.COLOR_BANDWIDTH if color is None else color)
        widths = [_kernels.positive_numbers(b, 1, n)[0] for b, n in zip(given, names, strict=True)]
        self.log_weights = log_parameter([weights[kind] for kind in self._kinds])
        self.log_bandwidths = log_parameter(widths).requires_grad_(bool(learn_bandwidths))
        self.register_buffer("color_in_levels", torch.tensor(color is None))

    @property
    def weights(self) -> Tensor:
        """The weights of the smoothness and the appearance kernel."""
        weights = self.log_weights.new_zeros(2)
        weights[self._kinds] = self.log_weights.exp()
        return weights

    @property
    def bandwidths(self) -> Tensor:
        """The smoothness, appearance and colour bandwidths."""
        return self.log_bandwidths.exp()

    def extra_repr(self) -> str:
        weights, bandwidths = (
            ", ".join(f"{number:.3g}" for number in numbers.tolist())
            for numbers in (self.weights, self.bandwidths)
        )
        return f"weights=({weights}), bandwidths=({bandwidths}), backend={self.backend!r}"

    def _backend(self) -> Backend:
        return backend_named(self.backend)

    def _pixels(self, image: Tensor, maps: Tensor) -> list[Pixels]:
        """Check the layer and the `image` beside a network's `maps`, and return its pictures."""
        for name, parameter in self.named_parameters():
            if not parameter.isfinite().all():
                raise ValueError(f"The layer's {name} has diverged. Lower the learning rate.")
        check_beside(image, "image", maps, ("channels",))
        colors = on_cpu(image, "image")
        check_finite(colors, "image")
        shape = image.shape[2:]
        steps = _kernels.positive_numbers(self.spacing, len(shape), "spacing")
        # The lattice's error depends on the order of the axes, so they go as in dense_crf.
        places = (np.indices(shape).reshape(len(shape), -1).T * steps)[:, ::-1]
        positions = torch.from_numpy(places.copy()).to(colors.dtype)
        unit = 1.0
        if APPEARANCE in self._kinds:
            _kernels.check_dimensions(len(shape) + image.shape[1], self._backend())
            unit = self._color_unit(colors if image.is_floating_point() else image)
        return [Pixels(positions, rows, unit) for rows in pixel_rows(colors)]

    def _color_unit(self, image: Tensor) -> float:
        """Read the batch's scale as dense_crf does, and warn if the bandwidth suits another."""
        levels = image.numpy(force=True)[..., None]
        if self.color_in_levels:
            return _kernels.color_bandwidths(levels, None)[0] / _kernels.COLOR_BANDWIDTH
        if not image.requires_grad:  # learned features find their own scale
            _kernels.color_bandwidths(levels, self.bandwidths[2].item())
        return 1.0

    def _kernel(self, kind: int, pixels: Pixels, keep_self: bool) -> Kernel:
        # In float64, so that the filter's scales do not depend on the layer's type.
        bandwidths = self.log_bandwidths.to("cpu").double().exp()
        parts = [(pixels.positions, bandwidths[kind])]
        if kind == APPEARANCE:
            parts.append((pixels.colors, bandwidths[2] * pixels.color_unit))
        cloud = PointCloud(
            tuple(column for table, _ in parts for column in table.numpy(force=True).T),
            tuple(1 / width.item() for table, width in parts for _ in range(table.shape[1])),
        )
        points = None
        if torch.is_grad_enabled() and any(t.requires_grad for part in parts for t in part):
            points = torch.cat([table / width for table, width in parts], dim=1)
        geometry = Geometry(cloud, self._backend(), normalize=True)
        return Kernel(geometry, points, keep_self)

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
