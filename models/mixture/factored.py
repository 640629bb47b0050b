"""The pair that `CBMixture` gives SVI and NUTS, for both back ends.

Its model has the joint density of `Mixture.model`, but as a factor of matrix products, which needs
no array of rows × components × columns. Its guide has correlations.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.numerics import clamp, logsumexp

from .families import FAMILIES
from .families.base import Family, Parameters

_WEAK = 0.01
"""The default prior's α and β. It costs α·|logit| nats, so a far logit gets less."""
_MOST_RANK = 10
"""The guide's correlations run along so many directions, at a cost linear in the columns."""


def default_prior(logits: Array) -> tuple[Array, Array, Array]:
    """Return α, β and ν for each logit, such that the prior weighs as one row at the most."""
    strength = 1 / clamp(abs(logits), 1 / _WEAK, math.inf)
    return strength, strength, 0 * strength


def _idle(z: Array) -> Array:
    """Return what a coordinate that moves nothing adds to the guide, to aim it at Normal(0, 1)."""
    return (z**2 + math.log(2 * math.pi)) / 2


class Pair(NamedTuple):
    """All but the data. The engines take plain functions, and trace the arrays in here."""

    ppl: ModuleType
    """`pyro` or `numpyro`."""
    weights: Array
    start: Parameters
    prior: Any
    likelihood: str
    held: Parameters
    """Masks, by a parameter's name, of the entries that the guide keeps at the start."""
    batch_size: int | None = None
    max_logit: float | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.likelihood]


def model(x: Array, sample_weight: Array, pair: Pair) -> None:
    """Score x with the assignments summed out. NaN is missing."""
    ppl, logits = pair.ppl, pair.start["logits"]
    flat = ppl.distributions.Dirichlet(namespace(logits).ones_like(pair.weights))
    weights = ppl.sample("weights", flat)
    parameters = dict(pair.start)
    for name in pair.family.latent:
        prior = pair.family.prior(name, pair.prior, ppl.distributions, logits)
        parameters[name] = ppl.sample(name, prior.expand(logits.shape).to_event(2))
    with ppl.plate("rows", len(x), subsample_size=pair.batch_size, dim=-1) as batch:
        log_probs = pair.family.log_prob(x[batch], weights, capped(parameters, pair.max_logit))
        ppl.factor("x", log_probs * sample_weight[batch])


def guide(x: Array, sample_weight: Array, pair: Pair) -> None:
    """Draw all sites from one low-rank normal, in units of the start's standard errors."""
    ppl, dist, xp = pair.ppl, pair.ppl.distributions, namespace(x)
    positive = dist.constraints.positive
    rows = sample_weight.sum()
    counts = ppl.param("counts", 1 + rows * pair.weights, constraint=positive)
    size = len(counts) + len(pair.family.latent) * math.prod(pair.start["logits"].shape)
    shift = ppl.param("shift", xp.zeros(size - len(counts), dtype=x.dtype))
    factor = ppl.param("factor", xp.zeros((size, min(size, _MOST_RANK)), dtype=x.dtype))
    spread = ppl.param("spread", xp.ones(size, dtype=x.dtype), constraint=positive)
    # The weights come first. They have no shift, since `counts` places them.
    mean = xp.concat([xp.zeros_like(pair.weights), shift])
    normal = dist.LowRankMultivariateNormal(mean, factor, spread**2)
    z = ppl.sample("z", normal, infer={"is_auxiliary": True})
    for name, (value, log_density) in _guide_sites(pair, z, counts, rows).items():
        ppl.sample(name, dist.Delta(value, log_density, value.ndim - log_density.ndim))


def _guide_weights(pair: Pair, z: Array, counts: Array, rows: Array) -> tuple[Array, Array]:
    """Move each log count by its standard error, which for a standard z is near a Dirichlet."""
    xp = namespace(z)
    precisions = 1 + rows * pair.weights
    logs = xp.log(counts) + z * precisions**-0.5
    logs = logs - logsumexp(logs)[..., None]
    proportions = precisions / xp.sum(precisions)
    common = xp.sum(z * proportions**0.5, axis=-1)  # a move of all counts alike changes nothing
    log_scale = (xp.sum(xp.log(precisions)) - xp.log(xp.sum(precisions))) / 2
    return xp.exp(logs), _idle(common) + log_scale - xp.sum(logs, axis=-1)


def _guide_sites(
    pair: Pair, z: Array, counts: Array, rows: Array
) -> dict[str, tuple[Array, Array]]:
    """Map the guide's normal to each site's value, with the log density that the map adds."""
    xp = namespace(z)
    used = len(pair.weights)
    weights, log_density = _guide_weights(pair, z[..., :used], counts, rows)
    sites = {"weights": (weights, log_density)}
    # A component is less sure in the draws that give it less weight.
    widening = ((1 + rows * pair.weights) / (1 + rows * weights))[..., None] ** 0.5
    for name, error in pair.family.standard_errors(pair.weights, pair.start, rows).items():
        size = math.prod(error.shape)
        part = xp.reshape(z[..., used : used + size], (*z.shape[:-1], *error.shape))
        used += size
        unit = widening * error
        value, log_density = pair.start[name] + unit * part, -xp.log(unit)
        if name in pair.held:
            value = xp.where(pair.held[name], pair.start[name], value)
            log_density = xp.where(pair.held[name], _idle(part), log_density)
        sites[name] = value, xp.sum(log_density, axis=(-2, -1))
    return sites


def capped(parameters: Parameters, max_logit: float | None) -> Parameters:
    if max_logit is None:
        return parameters
    return parameters | {"logits": clamp(parameters["logits"], -max_logit, max_logit)}
