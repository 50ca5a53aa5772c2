"""What the field itself says of a prediction's error, as evidence for the calibration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats

# Labels that weigh less than this together are as good as none.
_LEAST_MASS = 0.1


class Spread(NamedTuple):
    level: Floats
    variance: Floats
    # The variance that a row has without the other rows of its call.
    alone: Floats
    # The share of its edges that end at labels.
    support: Floats
    # The log of the number of labels near it, as a mean over the kernels.
    density: Floats
    # For each kernel, the sum of its edges to labels: (kernels, rows).
    degrees: Floats

    @classmethod
    def of(cls, nodes: Nodes, request: Request, posterior: Posterior | None = None) -> "Spread":
        """With the rows' `posterior`, count each as a measurement that informs the others.

        Without it, count the labels alone: a fitted model's prediction at one more place tells
        nothing new.
        """
        alone = posterior
        if alone is None or request.linked:
            # Without links among the rows the variances are exact, whatever the tolerance.
            unlinked = replace(request, linked=False, marginal_tol=1.0, n_draws=0)
            alone = infer(nodes, unlinked, Runner())
        masses, degrees = np.zeros((2, len(nodes.rows.links), len(nodes)))
        for place, link in enumerate(nodes.rows.links):
            if link.to_labels is not None:
                masses[place], degrees[place] = np.maximum(link.to_labels[:2], 0)
        density = np.log(masses + _LEAST_MASS).sum(axis=0) / max(len(masses), 1)
        field = posterior or alone
        return cls(field.mean, field.marginal, alone.marginal, field.support, density, degrees)
