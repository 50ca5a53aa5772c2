"""What the field itself says of a prediction's error, as evidence for the calibration."""

from dataclasses import replace
from typing import NamedTuple

from ffccrf._gaussian.nodes import Nodes
from ffccrf._gaussian.posterior import Posterior, Request, infer
from ffccrf._support.parallel import Runner
from ffccrf._support.types import Floats


class Spread(NamedTuple):
    level: Floats
    variance: Floats
    # The variance that a row has without the other rows of its call.
    alone: Floats
    # The share of its edges that end at labels.
    support: Floats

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
        field = posterior or alone
        return cls(field.mean, field.marginal, alone.marginal, field.support)
