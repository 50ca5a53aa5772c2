"""The weights of a field of classes, and logits that are linear in them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ffccrf._support.pickling import Stored
from ffccrf._support.types import Floats, Selection


@dataclass(frozen=True)
class ClassWeights(Stored):
    """α for each base model, and for each pairwise term the table ``β I + deviation``.

    A gradient in the weights has the same form.
    """

    alpha: Floats
    beta: Floats
    # (terms, K, K), each symmetric. None is the Potts model.
    deviations: Floats | None = None

    def total(self, terms: list[int], n_classes: int) -> Floats:
        """Return the sum of some terms' tables."""
        potts = self.beta[terms].sum() * np.eye(n_classes)
        return potts if self.deviations is None else potts + self.deviations[terms].sum(axis=0)

    def active(self) -> list[int]:
        """Return the terms that have any effect."""
        deviates = False if self.deviations is None else self.deviations.any(axis=(1, 2))
        return np.flatnonzero((self.beta != 0) | deviates).tolist()

    def mixed(self, mixing: Floats) -> "ClassWeights":
        """Return new terms, each the sum of these terms with a row of `mixing` as factors."""
        deviations = None if self.deviations is None else np.tensordot(mixing, self.deviations, 1)
        return ClassWeights(self.alpha, mixing @ self.beta, deviations)

    def strengths_and_tables(self, n_classes: int) -> tuple[Floats, Floats]:
        """Split each table into a factor, and a table with as much contrast as the identity."""
        identity = np.eye(n_classes)
        tables = np.tile(identity, (len(self.beta), 1, 1))
        if self.deviations is None:
            return self.beta.copy(), tables
        whole = self.beta[:, None, None] * identity + self.deviations
        strengths = whole.std(axis=(1, 2)) / identity.std()
        factors = strengths[:, None, None]
        return strengths, np.divide(whole, factors, out=tables, where=factors > 0)


class Evidence(NamedTuple):
    """What the weights multiply: each base model's logarithms, and each term's messages.

    All are (n, K). A message of None is 0.
    """

    log_probabilities: Floats
    messages: Sequence[Floats | None]

    @classmethod
    def joined(cls, parts: Sequence["Evidence"]) -> "Evidence":
        """Return the evidence at the rows of all `parts`."""
        filled = [part.filled() for part in parts]
        messages = [np.concatenate(term) for term in zip(*filled, strict=True)]
        return cls(np.concatenate([part.log_probabilities for part in parts], axis=1), messages)

    def filled(self) -> list[Floats]:
        """Return the messages, with zeros for None."""
        nothing = np.zeros(self.log_probabilities.shape[1:])
        return [nothing if message is None else message for message in self.messages]

    def take(self, rows: Selection) -> "Evidence":
        messages = [None if message is None else message[rows] for message in self.messages]
        return Evidence(self.log_probabilities[:, rows], messages)

    def logits(self, weights: ClassWeights) -> Floats:
        logits = np.tensordot(weights.alpha, self.log_probabilities, 1)
        for term in weights.active():
            if (message := self.messages[term]) is None:
                continue
            if weights.deviations is None:
                logits += weights.beta[term] * message
            else:
                logits += message @ weights.total([term], logits.shape[1])
        return logits

    def slopes(self, in_logits: Floats) -> tuple[Floats, Floats]:
        """Carry a gradient in the logits back to α, and to each term's (K, K) table."""
        in_tables = np.zeros((len(self.messages), in_logits.shape[1], in_logits.shape[1]))
        for term, message in enumerate(self.messages):
            if message is not None:
                in_tables[term] = message.T @ in_logits
        return np.tensordot(self.log_probabilities, in_logits, 2), in_tables


def as_gradient(in_alpha: Floats, in_tables: Floats) -> ClassWeights:
    symmetric = (in_tables + in_tables.transpose(0, 2, 1)) / 2
    return ClassWeights(in_alpha, np.trace(in_tables, axis1=1, axis2=2), symmetric)
