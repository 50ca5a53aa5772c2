"""Reaching below the regressor, for the tests of single stages."""

import numpy as np

from ffccrf._gaussian.field import Field, Graph
from ffccrf._table.table import Table


def nodes_of(model, X, y=None):
    return model._predictor().read(Table(X), y).nodes


def weights_of(model):
    return np.append(model.alpha_, model.beta_) * model._fitted.label_scale.scale**2


def field_of(model, X):
    return Field(Graph.build(nodes_of(model, X)), weights_of(model))
