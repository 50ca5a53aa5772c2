"""The Gibbs field over some rows, ready to take any weights."""

from dataclasses import dataclass

import numpy as np

from ffccrf._discrete.mean_field import PairwiseTerm, add_messages, mean_field
from ffccrf._discrete.nodes import UNKNOWN, ClassNodes
from ffccrf._discrete.weights import ClassWeights, Evidence
from ffccrf._graph.edges import Edges, edges_among
from ffccrf._support.types import Floats, Indices


def from_others(edges: Edges, values: Floats) -> Floats:
    """Return each row's sum of the other rows' (n, K) values, weighted by its edges."""
    sums = np.zeros(values.shape, values.dtype)
    add_messages(PairwiseTerm(edges, 1.0), np.ascontiguousarray(values), sums, sums, False)
    return sums


def clamped(unary: Floats, labels: Indices | None) -> Floats:
    """Return unary terms that leave a row with a label no other class."""
    if labels is not None and len(known := np.flatnonzero(labels != UNKNOWN)):
        unary = unary.copy()
        unary[known] = -np.inf
        unary[known, labels[known]] = 0.0
    return unary


@dataclass(frozen=True)
class ClassField:
    """Pairwise terms with a fixed part, in `evidence`, and a part that joins the rows.

    A term on residuals sends ``Y − P``: its edges carry Y, and what they make of −P is fixed.
    """

    evidence: Evidence
    # Each kernel matrix, with the terms that share it.
    couplings: list[tuple[Edges, list[int]]]
    # For each term that reaches labelled rows, the sum of a row's edges to them.
    pulls: dict[int, Floats]

    @classmethod
    def among(cls, nodes: ClassNodes, wanted: list[int] | None = None) -> "ClassField":
        """Give each kernel, or each that is `wanted`, a term that joins the rows."""
        links = nodes.rows.links
        kernels = range(len(links)) if wanted is None else wanted
        messages: list[Floats | None] = [None] * len(links)
        couplings = []
        for place, geometry in enumerate(nodes.rows.geometries):
            if not (terms := [term for term in kernels if links[term].geometry == place]):
                continue
            sums = links[terms[0]].to_labels
            if (edges := edges_among(geometry, None if sums is None else sums.mass)) is None:
                continue
            couplings.append((edges, terms))
            for term in terms:
                if links[term].on_residuals:
                    messages[term] = -from_others(edges, nodes.blend)
        return cls(Evidence(nodes.log_probabilities, messages), couplings, {})

    @classmethod
    def of_new_rows(cls, nodes: ClassNodes, linking: list[int]) -> "ClassField":
        """Give the L kernels a term each for edges to labels, and then L for edges among the rows.

        Of the latter, only those of the kernels in `linking` are built.
        """
        among, links = cls.among(nodes, linking), nodes.rows.links
        to_labels = [None if link.to_labels is None else link.to_labels.total for link in links]
        return cls(
            Evidence(nodes.log_probabilities, [*to_labels, *among.evidence.messages]),
            [(edges, [len(links) + term for term in terms]) for edges, terms in among.couplings],
            {
                t: link.to_labels.degree
                for t, link in enumerate(links)
                if link.to_labels is not None
            },
        )

    def pairwise(self, weights: ClassWeights) -> list[PairwiseTerm]:
        """Return one term for each kernel matrix."""
        if weights.deviations is None:
            return [PairwiseTerm(e, float(weights.beta[ts].sum())) for e, ts in self.couplings]
        n_classes = weights.deviations.shape[1]
        return [PairwiseTerm(e, 1.0, weights.total(ts, n_classes)) for e, ts in self.couplings]

    @property
    def unheard(self) -> Evidence:
        """The evidence before any row has heard from another."""
        joining = {term for _, terms in self.couplings for term in terms}
        messages = [None if t in joining else m for t, m in enumerate(self.evidence.messages)]
        return self.evidence._replace(messages=messages)

    def start(self, weights: ClassWeights, given: Indices | None = None) -> Floats:
        return mean_field(clamped(self.unheard.logits(weights), given), [], 0)

    def beliefs(self, weights: ClassWeights, n_steps: int, given: Indices | None = None) -> Floats:
        """Return the mean field after `n_steps`, with the rows that are `given` a label held."""
        start, active = self.start(weights, given), {*weights.active()}
        pairs = zip(self.pairwise(weights), self.couplings, strict=True)
        if not (pairwise := [each for each, (_, terms) in pairs if active.intersection(terms)]):
            return start
        return mean_field(clamped(self.evidence.logits(weights), given), pairwise, n_steps, start)

    def sent(self, beliefs: Floats) -> Evidence:
        """Return the evidence at each row if the others held these beliefs, or these labels."""
        messages = list(self.evidence.messages)
        for edges, terms in self.couplings:
            sums = from_others(edges, beliefs)
            for term in terms:
                messages[term] = sums if (fixed := messages[term]) is None else sums + fixed
        return self.evidence._replace(messages=messages)
