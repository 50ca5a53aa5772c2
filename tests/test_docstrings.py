"""The examples in docstrings print what they show."""

import doctest
import importlib
import pkgutil

import matplotlib.pyplot as plt
import pytest

import ffccrf

NAMES = [
    found.name
    for found in pkgutil.walk_packages(ffccrf.__path__, "ffccrf.", onerror=lambda _: None)
    if not found.name.startswith("ffccrf.torch")  # its own tests run those
]


def examples_of(name):
    return [
        test
        for test in doctest.DocTestFinder().find(importlib.import_module(name))
        if test.examples
    ]


@pytest.mark.parametrize(
    "test", [test for name in NAMES for test in examples_of(name)], ids=lambda test: test.name
)
def test_example(test):
    plt.switch_backend("agg")
    results = doctest.DocTestRunner().run(test)
    plt.close("all")
    assert results.attempted
    assert not results.failed
