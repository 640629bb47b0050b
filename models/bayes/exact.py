"""The conjugate posterior in NumPy, which needs no back end."""

from dataclasses import dataclass

import numpy as np

from cb_ppl import core
from cb_ppl.core import cbeta
from cb_ppl.core.arrays import Array

from ..inference.engines import FitOptions
from . import dispersion, grid
from .summarised import Prior, quasi_log_likelihood

_MIN_UNIFORM = 2**-53
"""The quantile of 0 is −∞. This is as far from 0 as the largest uniform number is from 1."""
_QUANTILES_AT_ONCE = 2048
"""Each quantile takes a row of quadrature nodes, so this bounds the memory."""


@dataclass(frozen=True)
class Request:
    """The validated arguments of `fit_lambda`."""

    prior: Prior
    dispersion: float | None
    method: str
    backend: str
    fitting: FitOptions
    rng: np.random.Generator

    @property
    def shape(self) -> tuple[int, int]:
        return self.fitting.chains, self.fitting.draws


def tabulate(*parameters: Array) -> cbeta.Table:
    """Integrate the C-Betas of these α, β and ν, in float64."""
    alpha, beta, nu = np.broadcast_arrays(*(np.asarray(one, float) for one in parameters))
    with np.errstate(over="ignore"):
        return cbeta.tabulate(alpha, beta, nu, closed=True)


def posterior(prior: Prior, means: Array, counts: Array) -> cbeta.Table:
    """Update the prior on `counts` CB values with these means."""
    alpha, beta, nu = prior
    return tabulate(alpha + counts * means, beta + counts * (1 - means), nu + counts)


def draw(table: cbeta.Table, rng: np.random.Generator, count: int) -> tuple[Array, Array]:
    """Draw `count` logits from one C-Beta, and return them with their log densities."""
    u = rng.uniform(_MIN_UNIFORM, 1, count)
    parts = np.array_split(u, count // _QUANTILES_AT_ONCE + 1)
    logits = np.concatenate([cbeta.icdf(table, part) for part in parts])
    return logits, cbeta.log_prob(table, logits)


def draw_dispersed(
    prior: Prior, rows: int, mean: float, observed: float, rng: np.random.Generator, count: int
) -> tuple[Array, Array, Array]:
    """Draw from `dispersed_model`'s posterior for one column, given its `observed` dispersion.

    Returns:
        The logits, the dispersions, and the log density of the logit and the dispersion's log.
    """
    prior_table = tabulate(*prior)

    def log_evidence(log_dispersion: np.ndarray) -> np.ndarray:
        """Integrate the logit out by Bayes' rule at its mode, where no large terms cancel."""
        table = posterior(prior, mean, rows / np.exp(log_dispersion))
        mode = table.mode_sign() * table.density.mode
        fit = quasi_log_likelihood(mode, log_dispersion, core.inverse_mean(mean), observed, rows)
        priors = cbeta.log_prob(prior_table, mode) + dispersion.log_prior(log_dispersion)
        return fit + priors - table.density.log_height

    # A prior that is at odds with narrow data takes the dispersion up to a CB's, or beyond.
    low, high = np.log(observed) - dispersion.REACH, np.log(max(observed, 1)) + dispersion.REACH
    marginal = grid.zoom(log_evidence, low, high)
    bins, log_dispersions = marginal.draw(rng, count)
    logits, lp = np.empty((2, count))
    tables = posterior(prior, mean, rows / np.exp(marginal.points))
    for place in np.unique(bins):
        density = type(tables.density)(*(field[place] for field in tables.density))
        table = cbeta.Table(density, *(field[place] for field in tables[1:]))
        logits[bins == place], lp[bins == place] = draw(table, rng, np.sum(bins == place))
    return logits, np.exp(log_dispersions), lp + marginal.log_density[bins] - marginal.log_total
