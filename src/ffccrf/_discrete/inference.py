"""A learned field as it predicts new rows: its weights, its steps and its calibration."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag
from scipy.special import softmax

from ffccrf._discrete.draws import draw_labels
from ffccrf._discrete.field import ClassField, clamped
from ffccrf._discrete.nodes import ClassNodes
from ffccrf._discrete.temperature import logits_of
from ffccrf._discrete.weights import ClassWeights
from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Indices


@dataclass(frozen=True)
class ClassInference(Stored):
    # A term for each kernel's edges to labels, and then one for its edges among the new rows.
    weights: ClassWeights
    # A term for each kernel: what joins the rows of a draw.
    coupling: ClassWeights
    # Whether `coupling` was learned as a joint distribution, and not only for what it predicts.
    is_gibbs: bool
    n_steps: int
    temperature: float = 1.0
    # Where labels are near, they explain nearly everything and α may be small. A row with less
    # support than `usual_support` therefore moves towards the base models' own `plain_alpha`.
    plain_alpha: Floats | None = None
    usual_support: float = 0.0

    @property
    def linking(self) -> list[int]:
        """The kernels that join new rows to each other."""
        n_kernels = len(self.coupling.beta)
        return [term - n_kernels for term in self.weights.active() if term >= n_kernels]

    def with_kernels(self, kept: list[int]) -> "ClassInference":
        picking = np.eye(len(self.coupling.beta))[kept]
        weights = self.weights.mixed(block_diag(picking, picking))
        return replace(self, weights=weights, coupling=self.coupling.mixed(picking))

    def support(self, field: ClassField) -> Floats:
        """Return the weight of each row's edges to labels."""
        n_rows, n_classes = field.evidence.log_probabilities.shape[1:]
        strengths = self.weights.strengths_and_tables(n_classes)[0]
        return sum((strengths[term] * pull for term, pull in field.pulls.items()), np.zeros(n_rows))

    def beliefs(self, field: ClassField, given: Indices | None = None) -> Floats:
        """Return the mean field of new rows, before the temperature."""
        weights = self.weights
        if self.plain_alpha is not None and self.usual_support > 0:
            lack = np.maximum(1 - self.support(field) / self.usual_support, 0)
            alphas = weights.alpha + np.outer(lack, self.plain_alpha - weights.alpha)
            unary = np.einsum("nm,mnk->nk", alphas, field.evidence.log_probabilities)
            field = replace(field, evidence=field.evidence._replace(log_probabilities=unary[None]))
            weights = replace(weights, alpha=np.ones(1))
        return field.beliefs(weights, self.n_steps, given)

    def probabilities(self, nodes: ClassNodes, linked: bool) -> Floats:
        """Return calibrated probabilities. Rows that have a label are held at it."""
        field = ClassField.of_new_rows(nodes, self.linking if linked else [])
        logits = logits_of(self.beliefs(field, nodes.labels)) / self.temperature
        return softmax(clamped(logits, nodes.labels), axis=1)

    def draws(
        self, nodes: ClassNodes, linked: bool, n_draws: int, rng: np.random.Generator
    ) -> Indices:
        field = ClassField.among(nodes, self.coupling.active() if linked else [])
        sees_labels = any(link.to_labels is not None for link in nodes.rows.links)
        is_whole_model = self.is_gibbs and not sees_labels and bool(field.couplings)
        marginals = None if is_whole_model else self.probabilities(nodes, linked)
        return draw_labels(field, self.coupling, nodes.labels, marginals, n_draws, rng)
