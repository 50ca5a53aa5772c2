"""A fully connected field of classes, as a layer."""

import copy
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Self

import torch
from torch import Tensor, nn

from ffccrf._filters import Backend
from ffccrf.image import _kernels
from ffccrf.torch._autograd import eager
from ffccrf.torch._inputs import as_maps, check_count, pixel_rows, read_labels, read_logits
from ffccrf.torch._mean_field import refined_logits
from ffccrf.torch._pixel_field import PixelField
from ffccrf.torch._pseudo_likelihood import summed_loss
from ffccrf.torch._refit import Example, best_temperature, raise_expected_accuracy


class DenseCRF(PixelField):
    """A fully connected field of classes over the pixels of a picture or volume.

    It is the model of :func:`ffccrf.image.dense_crf`, with the same defaults. Two kernels
    encourage pixels to take the same class: a smoothness kernel, on position, and an appearance
    kernel, on position and colour.

    Parameters
    ----------
    n_classes : int
        Number of the network's channels. A single one is the logit of a sigmoid, and stands for
        two classes: the background, 0, and the foreground, 1.
    n_steps : int, default=5
        Number of mean-field steps.
    smoothness_bandwidth : float, default=3
        Reach of the smoothness kernel, in the units of `spacing`.
    smoothness_weight : float, default=3
        Its first weight; 0 leaves the kernel out.
    appearance_bandwidth : float, default=80
        Reach of the appearance kernel, in the units of `spacing`.
    color_bandwidth : float or sequence of float, optional
        Its reach in colour, in the image's units; one for all channels, or one each. The default
        is 13 levels of 255, for a picture in 0–1 or 0–255. Give it for standardised images and
        for learned features.
    appearance_weight : float, default=10
        Its first weight; 0 leaves the kernel out.
    spacing : float or sequence of float, default=1
        Distance between adjacent pixels or voxels; one for all axes, or one each.
    learn_bandwidths : bool, default=False
        Whether the bandwidths require a gradient, which takes several times as long.
    learn_compatibility : bool, default=False
        Whether the tables require a gradient.
    ignore_index : int, default=-100
        The label of a pixel that has none.
    backend : {"lattice", "grid", "exact"}, default="lattice"
        The filter behind the kernels.

    Attributes
    ----------
    weights, bandwidths : Tensor
        The two weights and the bandwidths, in the order above. The parameters are their
        logarithms, ``log_weights`` and ``log_bandwidths``.
    compatibility : Parameter of shape (n_kernels, n_classes, n_classes)
        How much a neighbour of one class speaks for another. It starts as the identity, which is
        the Potts model, and only its symmetric part counts.
    temperature : Tensor of shape ()
        The divisor of the last step's logits: 1 until :meth:`refit` sets it.

    Examples
    --------
    >>> import torch
    >>> from ffccrf.torch import DenseCRF
    >>> labels = torch.ones(1, 24, 24, dtype=torch.long).tril()
    >>> image = labels[:, None].float()
    >>> noise = torch.randn(1, 2, 24, 24, generator=torch.Generator().manual_seed(0))
    >>> logits = torch.cat([1 - image, image], dim=1) + noise
    >>> crf = DenseCRF(2)
    >>> [int((scores.argmax(1) != labels).sum()) for scores in (logits, crf(logits, image))]
    [150, 0]
    >>> crf.loss(logits, image, labels).backward()
    """

    compatibility: nn.Parameter
    ignore_index: int
    temperature: Tensor

    def __init__(
        self,
        n_classes: int,
        *,
        n_steps: int = _kernels.N_STEPS,
        smoothness_bandwidth: float = _kernels.SMOOTHNESS_BANDWIDTH,
        smoothness_weight: float = _kernels.SMOOTHNESS_WEIGHT,
        appearance_bandwidth: float = _kernels.APPEARANCE_BANDWIDTH,
        color_bandwidth: float | Sequence[float] | None = None,
        appearance_weight: float = _kernels.APPEARANCE_WEIGHT,
        spacing: float | Sequence[float] = 1.0,
        learn_bandwidths: bool = False,
        learn_compatibility: bool = False,
        ignore_index: int = -100,
        backend: str = "lattice",
    ) -> None:
        super().__init__(
            (smoothness_weight, appearance_weight),
            (smoothness_bandwidth, appearance_bandwidth, color_bandwidth),
            spacing,
            learn_bandwidths,
            backend,
        )
        self.n_classes = check_count(n_classes, "n_classes", 1)
        self.n_steps = check_count(n_steps, "n_steps", 0)
        if not isinstance(ignore_index, Integral):
            raise ValueError(f"ignore_index must be an integer, got {ignore_index!r}.")
        self.ignore_index = int(ignore_index)
        tables = torch.eye(max(2, self.n_classes)).repeat(len(self.log_weights), 1, 1)
        self.compatibility = nn.Parameter(tables, requires_grad=bool(learn_compatibility))
        self.register_buffer("temperature", torch.ones(()))

    @eager
    def forward(self, logits: Tensor, image: Tensor) -> Tensor:
        """Run the mean-field steps, which can be differentiated through.

        Parameters
        ----------
        logits : Tensor of shape (batch, n_classes, ...)
            The network's output, with two or three axes of pixels. −inf rules a class out. If it
            is coarser than `image`, it is first enlarged by linear interpolation.
        image : Tensor of shape (batch, channels, ...)
            Colours, or any features that tell which pixels belong together.

        Returns
        -------
        Tensor of shape (batch, n_classes, ...)
            Log-probabilities at the image's pixels, which serve wherever logits do, of the type
            and on the device of `logits`. A single channel comes back as a sigmoid's logit.
        """
        unary = read_logits(logits, self.n_classes, image)
        kernels = self._kernels_of(self._pixels(image), keep_self=True)
        couplings, temperature = self._couplings(unary), self.temperature.item()
        refined = []
        for rows, own in zip(pixel_rows(unary), kernels, strict=True):
            scores = refined_logits(rows, own, couplings, self.n_steps) / temperature
            refined.append(scores.diff() if self.n_classes == 1 else scores.log_softmax(dim=1))
        return as_maps(refined, unary.shape[2:], logits)

    @eager
    def loss(
        self, logits: Tensor, image: Tensor, labels: Tensor, *, cross_entropy_weight: float = 1.0
    ) -> Tensor:
        """Compute the negative log pseudo-likelihood, plus the network's own cross-entropy.

        The first term predicts each label from the true labels of all other pixels, and takes no
        mean-field steps. Ignored pixels take no part in it, not even as neighbours.

        Parameters
        ----------
        logits, image : Tensor
            As in :meth:`forward`.
        labels : integer Tensor of shape (batch, ...)
            The class of each pixel of the image, or `ignore_index`. With one channel, a mask of
            floats or of shape (batch, 1, ...) will also do.
        cross_entropy_weight : float, default=1
            The second term's weight. At 0, true neighbours explain nearly every label, and leave
            the network little reason to learn.

        Returns
        -------
        Tensor of shape ()
            The mean over the batch's labelled pixels, or 0 if it has none.
        """
        own_weight = _kernels.check_weight(cross_entropy_weight, "cross_entropy_weight")
        examples = self._examples(logits, image, labels)
        tables = self._tables(examples[0].unary)
        labelled = [each for each in examples if len(each.known)]
        pictures = [each.pixels.take(each.known) for each in labelled]
        # Without labels the loss is still part of the graph, so that a backward pass gives zeros.
        total = 0 * tables.sum() + (0 if labelled else examples[0].unary[:0].sum())
        for each, kernels in zip(
            labelled, self._kernels_of(pictures, keep_self=False), strict=True
        ):
            total = total + summed_loss(
                each.unary, each.known, each.classes, kernels, tables, own_weight
            )
        return (total / max(1, sum(len(each.known) for each in labelled))).to(logits.device)

    @eager
    def refit(self, batches: Iterable[Sequence[Tensor]], *, n_epochs: int = 2) -> Self:
        """Fit the field to a frozen network by expected accuracy, and then set the temperature.

        Every parameter that requires a gradient moves, starting from its present value. Among
        settings of about equal accuracy, it prefers those of a lower log-loss.

        Parameters
        ----------
        batches : iterable of (logits, image, labels)
            As in :meth:`loss`, for pictures that the network was not trained on. They may differ
            in size between batches, and are all held in memory.
        n_epochs : int, default=2
            Number of passes over the pictures; 0 fits the temperature alone.

        Returns
        -------
        DenseCRF
            This layer.
        """
        n_epochs = check_count(n_epochs, "n_epochs", 0)
        examples = []
        for batch in batches:
            if isinstance(batch, Tensor) or len(batch) != 3:
                raise ValueError(
                    "batches must yield (logits, image, labels). For a single batch, pass "
                    "[(logits, image, labels)]."
                )
            # Copies, since a loader may reuse its tensors, and inference mode's allow no gradient.
            with torch.inference_mode(False), torch.no_grad():
                parts = (p.detach().clone() if isinstance(p, Tensor) else p for p in batch)
                examples += [each.within_reach() for each in self._examples(*parts)]
        examples = [each for each in examples if len(each.known)]
        if not examples:
            raise ValueError("batches hold no labelled pixel, so there is nothing to fit.")
        # The layer itself may have been made in inference mode too.
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            fitted = copy.deepcopy(self)
            fitted._fit(examples, n_epochs)
        with torch.inference_mode():
            self.load_state_dict(fitted.state_dict())
        return self

    def _fit(self, examples: list[Example], n_epochs: int) -> None:
        def refine(example: Example) -> Tensor:
            [kernels] = self._kernels_of([example.pixels], keep_self=True)
            couplings = self._couplings(example.unary)
            return refined_logits(example.unary, kernels, couplings, self.n_steps)

        if self.n_steps and any(parameter.requires_grad for parameter in self.parameters()):
            logarithms = [self.log_weights, self.log_bandwidths]
            raise_expected_accuracy(refine, examples, logarithms, self.compatibility, n_epochs)
        self.temperature.fill_(best_temperature(refine, examples))

    def _backend(self) -> Backend:
        return super()._backend().anchored()  # as in dense_crf

    def _examples(self, logits: Tensor, image: Tensor, labels: Tensor) -> list[Example]:
        unary = read_logits(logits, self.n_classes, image)
        pictures = self._pixels(image)
        labelled = read_labels(labels, unary, self.ignore_index, is_mask=self.n_classes == 1)
        parts = zip(pixel_rows(unary), pictures, labelled, strict=True)
        return [Example(rows, pixels, *truth) for rows, pixels, truth in parts]

    def _tables(self, like: Tensor) -> Tensor:
        """Return each kernel's weight times its symmetric table."""
        tables = self.compatibility.cpu().to(like)
        return self.log_weights.cpu().to(like).exp()[:, None, None] * (tables + tables.mT) / 2

    def _couplings(self, like: Tensor) -> Tensor:
        """Return the tables, or the weights alone where those say it all, which is faster."""
        tables = self.compatibility.cpu().to(like)
        is_learned = tables.requires_grad and torch.is_grad_enabled()
        if is_learned or (tables != torch.eye(tables.shape[1], device="cpu")).any():
            return self._tables(like)
        return self.log_weights.cpu().to(like).exp()
