"""The C-Beta for parameters that NumPy can read: nothing is compiled, and memory stays flat."""

import numpy as np

from . import cbeta, cbeta_quantiles
from .arrays import Array, like, to_numpy
from .cbeta import Density, Table
from .density import log_normalizing_constant
from .logits import softplus

_BLOCK = 256


def _tabulate(parameters: np.ndarray) -> Table:
    with np.errstate(all="ignore"):
        alpha, beta, nu = parameters
        return cbeta.tabulate(alpha, beta, nu, plain=True)


def tabulate(*parameters: Array) -> Table:
    """As `cbeta.tabulate`, in the parameters' own library."""
    example, flat = parameters[0], np.reshape(list(map(to_numpy, parameters)), (3, -1))
    fields: list[np.ndarray] = []
    for start in range(0, max(flat.shape[1], 1), _BLOCK):
        density, *rest = _tabulate(flat[:, start : start + _BLOCK])
        block = [*density, *rest]
        fields = fields or [np.empty((flat.shape[1], *x.shape[1:]), x.dtype) for x in block]
        for field, values in zip(fields, block, strict=True):
            field[start : start + _BLOCK] = values
    for place, field in enumerate(fields):  # each is freed once its library has a copy
        fields[place] = like(field.reshape((*example.shape, *field.shape[1:])), example)
    count = len(Density._fields)
    return Table(Density(*fields[:count]), *fields[count:])


def _statistics(logits: np.ndarray) -> np.ndarray:
    """What α, β and ν multiply in the log density."""
    return np.array([-softplus(-logits), -softplus(logits), log_normalizing_constant(logits)])


def quantile_and_slopes(parameters: np.ndarray, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logit's quantile, and along a first axis its derivatives in α, β and ν.

    Each is −(∂F/∂θ)/p, where ∂F/∂θ integrates the centred statistic over the nearer tail.
    """
    table, extra = _tabulate(parameters), (slice(None), *[None] * (u.ndim + 1 - parameters.ndim))
    logits, side = cbeta_quantiles.icdf(table, u), np.where(u > 0.5, -1.0, 1.0)[..., None]
    nodes, weights = cbeta.rule(u)
    statistics = _statistics(table.nodes)
    centre = table.expect(statistics)[..., None]
    centred = (table.weights * (statistics - centre)).reshape(3, *table.starts.shape, len(nodes))

    outer, inner = np.sort([side * table.starts, side * table.ends], axis=0)
    point = side * logits[..., None]
    passed, within = inner <= point, (outer <= point) & (point < inner)
    width = np.sum(within * (point - outer), axis=-1, keepdims=True)
    last = side * (point - width * nodes)
    masses = width * weights * np.exp(table.density.over_nodes().log_prob(last))
    tail = np.sum(passed * centred.sum(axis=-1)[extra], axis=-1)
    tail += np.sum(masses * (_statistics(last) - centre[extra]), axis=-1)
    return logits, -side[..., 0] * tail / np.exp(table.density.log_prob(logits))
