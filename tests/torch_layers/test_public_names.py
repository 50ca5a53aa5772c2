"""The signatures that programs depend on, and the docstrings' examples."""

import doctest
import inspect
from operator import attrgetter

import pytest
from torch_oracle import torch  # noqa: F401

import ffccrf.torch

KERNELS = "spacing=1.0 learn_bandwidths=False color_bandwidth=None backend='lattice'"
# The positional parameters in order, and the keywords, to which more may be added.
SIGNATURES = {
    "gaussian_filter": ("values points", "backend='lattice'"),
    "DenseCRF": (
        "n_classes",
        f"{KERNELS} n_steps=5 smoothness_bandwidth=3.0 smoothness_weight=3.0 ignore_index=-100 "
        "appearance_bandwidth=80.0 appearance_weight=10.0 learn_compatibility=False",
    ),
    "DenseCRF.forward": ("self logits image", ""),
    "DenseCRF.loss": ("self logits image labels", "cross_entropy_weight=1.0"),
    "DenseCRF.refit": ("self batches", "n_epochs=2"),
    "ContinuousCRF": (
        "n_predictions=1",
        f"{KERNELS} prediction_weight=1.0 smoothness_bandwidth=1.0 smoothness_weight=0.1 "
        "appearance_bandwidth=5.0 appearance_weight=1.0 solver_tol=None solver_max_iter=1000",
    ),
    "ContinuousCRF.forward": ("self predictions image", ""),
    "ContinuousCRF.loss": ("self predictions image y", ""),
}


@pytest.mark.parametrize("name", SIGNATURES)
def test_signature(name):
    member = attrgetter(name)(ffccrf.torch)
    positional, keywords = [], set()
    for parameter in inspect.signature(member).parameters.values():
        bare = str(parameter.replace(annotation=parameter.empty))
        keywords.add(bare) if parameter.kind == parameter.KEYWORD_ONLY else positional.append(bare)
        assert parameter.name == "self" or parameter.name in member.__doc__
    assert positional == SIGNATURES[name][0].split()
    assert keywords >= set(SIGNATURES[name][1].split())


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", ffccrf.torch.__all__)
def test_example(name):
    [test] = [t for t in doctest.DocTestFinder().find(getattr(ffccrf.torch, name)) if t.examples]
    assert not doctest.DocTestRunner().run(test).failed
