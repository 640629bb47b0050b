"""The C-Beta for parameters that NumPy can read: nothing is compiled, and memory stays flat."""

import numpy as np

from . import cbeta, cbeta_quantiles
from .arrays import Array, like, to_numpy
from .cbeta import Density, Table
from .density import log_normalizing_constant
from .logits import softplus

_BLOCK = 256
"""So many laws are tabulated at once, which bounds the memory of the intermediate arrays."""


def _tabulate(parameters: np.ndarray) -> Table:
    with np.errstate(all="ignore"):
        alpha, beta, nu = parameters
        return cbeta.tabulate(alpha, beta, nu, plain=True)


def tabulate(*parameters: Array) -> Table:
    """Do `cbeta.tabulate` in NumPy, and give the table in the parameters' own library."""
    example = parameters[0]
    flat = np.reshape(list(map(to_numpy, parameters)), (3, -1))
    laws = flat.shape[1]
    fields: list[np.ndarray] = []
    for start in range(0, max(laws, 1), _BLOCK):  # an empty batch needs the fields' shapes too
        density, *rest = _tabulate(flat[:, start : start + _BLOCK])
        block = [*density, *rest]
        if not fields:
            fields = [np.empty((laws, *x.shape[1:]), x.dtype) for x in block]
        for field, values in zip(fields, block, strict=True):
            field[start : start + _BLOCK] = values
    for place, field in enumerate(fields):  # each is freed once its library has a copy
        fields[place] = like(field.reshape((*example.shape, *field.shape[1:])), example)
    count = len(Density._fields)
    return Table(Density(*fields[:count]), *fields[count:])


def _statistics(logits: np.ndarray) -> np.ndarray:
    """Stack what α, β and ν multiply in the log density."""
    return np.array([-softplus(-logits), -softplus(logits), log_normalizing_constant(logits)])


def quantile_and_slopes(parameters: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the logit's quantile, and along a first axis its derivatives in α, β and ν.

    Each is −(∂F/∂θ)/p, where ∂F/∂θ integrates the centred statistic over the nearer tail.
    """
    table = _tabulate(parameters)
    logits = cbeta_quantiles.icdf(table, u)
    side = np.where(u > 0.5, -1.0, 1.0)[..., None]  # mirrors the upper tail into a lower one
    # This index puts the axes that u has beyond the batch's after the axis of the statistics.
    extra = (slice(None), *[None] * (u.ndim + 1 - parameters.ndim))
    nodes, weights = cbeta.rule(u)
    statistics = _statistics(table.nodes)
    centre = table.expect(statistics)[..., None]
    centred = (table.weights * (statistics - centre)).reshape(3, *table.starts.shape, len(nodes))

    # The tail is the panels that the quantile has passed, and a part of the one that it lies in.
    outer, inner = np.sort([side * table.starts, side * table.ends], axis=0)
    point = side * logits[..., None]
    passed = inner <= point
    within = (outer <= point) & (point < inner)
    width = np.sum(within * (point - outer), axis=-1, keepdims=True)
    last = side * (point - width * nodes)
    masses = width * weights * np.exp(table.density.over_nodes().log_prob(last))
    tail = np.sum(passed * centred.sum(axis=-1)[extra], axis=-1)
    tail += np.sum(masses * (_statistics(last) - centre[extra]), axis=-1)
    return logits, -side[..., 0] * tail / np.exp(table.density.log_prob(logits))
