"""The posterior of groups that share a prior, in NumPy.

Every C-Beta here is worth `count` values of mean `mean`: (α, β, ν) = count · (mean, 1 − mean, 1).
Its density is a CB's likelihood to the power `count`, which is log-concave in the logit. That
allows a normaliser and a sampler that take a hundredth of the time of the general ones.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import stats
from scipy.interpolate import RectBivariateSpline
from scipy.special import rel_entr

from cb_ppl import core
from cb_ppl.core import cbeta
from cb_ppl.core.numerics import logit, sigmoid

from ..inference.arviz import Sample
from ..support.messages import progress_bar
from . import exact, grid
from .dispersion import Summary, check_spread, draw_for_groups, harmonic_mean
from .exact import Request
from .summarised import STRENGTH

_LOG_COUNTS = np.linspace(-12, 12, 49)
_LOG_ODDS = np.linspace(-10, 10, 81)
"""Beyond these counts and these odds of the mean, `_correction` changes by under 1e-4."""
_REFUTING = 3.0
"""For any distribution, a sample mean this many nats from the truth has a chance below 5%."""
_REACH = 10
"""The grid of the population's log odds reaches this far beyond the groups'."""


class Weighted(NamedTuple):
    """The data of `collapsed_model`."""

    means: np.ndarray
    counts: np.ndarray
    """How many values of the typical dispersion each group is worth."""
    dispersion: float


def continuity_corrected(
    x: np.ndarray, codes: np.ndarray, groups: Summary, dispersion: float
) -> np.ndarray:
    """Move one value of each group that is all 0, or all 1, halfway to the mean of all values.

    This is a continuity correction: such a group's likelihood has no bound, and would undo all
    pooling. One that is worth a single CB value or less can do no harm, and stays.
    """
    at_boundary = ((groups.means == 0) | (groups.means == 1)) & (groups.counts > dispersion)
    _, firsts = np.unique(codes, return_index=True)
    moved = x.copy()
    moved[firsts[at_boundary]] = (groups.means[at_boundary] + x.mean()) / 2
    return moved


def weigh(
    x: np.ndarray, codes: np.ndarray, request: Request, count: int
) -> tuple[Weighted, np.ndarray]:
    """Return the groups' weighted means, and `count` draws of their dispersions."""
    size = codes.max() + 1
    groups = Summary.of(x, codes, size)
    if request.dispersion is None:
        check_spread(np.atleast_1d(groups.has_spread.any()), None, " within any group")
    typical = request.dispersion or np.average(
        groups.dispersions[groups.has_spread], weights=groups.counts[groups.has_spread] - 1
    )
    groups = Summary.of(continuity_corrected(x, codes, groups, typical), codes, size)
    if fixed := request.dispersion:
        return Weighted(groups.means, 1.0 * groups.counts, fixed), np.full((count, size), fixed)

    def weighted(dispersions: np.ndarray) -> Weighted:
        return Weighted(groups.means, groups.counts * typical / harmonic_mean(dispersions), typical)

    dispersions = draw_for_groups(groups, request.rng, count)
    first = weighted(dispersions)
    pooled, _ = _given(draw_shared(first, request, grid.ROUGH_DRAWS), first, first.counts / typical)
    pooled = pooled.mean(axis=0)
    # Among many groups that agree, even the evidence of 0s and 1s would be overruled.
    is_refuted = groups.counts * _bernoulli_kl(groups.means, pooled) > _REFUTING
    most = _max_dispersion(groups.means, pooled)
    dispersions = np.minimum(dispersions, np.where(is_refuted, np.minimum(most, typical), most))
    return weighted(dispersions), dispersions


def _bernoulli_kl(means: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the KL between Bernoulli distributions."""
    return rel_entr(means, others) + rel_entr(1 - means, 1 - others)


def _max_dispersion(means: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Return the dispersion at which the evidence against a pooled mean equals a Bernoulli's.

    No data in [0, 1] gives less evidence (Hoeffding, 1963). A group that is nearly all 0 has a vast
    dispersion at its own mean, and without this bound would be shrunk to any other.
    """
    is_near = np.abs(logit(means) - logit(pooled)) < 0.01  # there the ratio is that of variances
    logits = core.inverse_mean(pooled)
    at_boundary = (means == 0) | (means == 1)
    means = np.where(is_near | at_boundary, pooled / 2, means)
    far = core.kl_divergence(core.inverse_mean(means), logits) / _bernoulli_kl(means, pooled)
    near = pooled * (1 - pooled) / core.variance(logits)
    return np.select([at_boundary, is_near], [np.inf, near], far)


def _log_width(mode: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Apply Laplace's approximation, with a factor that keeps its error bounded at small counts."""
    return np.log(2 * np.pi * (1 + count) / (count**2 * core.variance(mode))) / 2


@cache
def _correction() -> RectBivariateSpline:
    """Interpolate the error of that approximation."""
    count, mean = np.exp(_LOG_COUNTS)[:, None], sigmoid(_LOG_ODDS)
    table = exact.tabulate(count * mean, count * (1 - mean), count)
    error = -table.density.log_height - _log_width(core.inverse_mean(mean), count)
    return RectBivariateSpline(_LOG_COUNTS, _LOG_ODDS, error)


def log_height(mean: np.ndarray, mode: np.ndarray, count: np.ndarray) -> np.ndarray:
    """Return the C-Beta's log density at its mode. Beyond its grid, the spline keeps its edge."""
    return -_log_width(mode, count) - _correction().ev(np.log(count), logit(mean))


def _divergence(
    mean: np.ndarray, logits: np.ndarray, other_mean: np.ndarray, other_logits: np.ndarray
) -> np.ndarray:
    """Return the KL between CBs to three digits, which is far quicker than the exact one."""
    near = (other_mean - mean) * (other_logits - logits) / 2
    far = core.log_prob(logits, mean) - core.log_prob(other_logits, mean)
    return np.where(near < 1e-8, near, far)  # there the difference would lose its digits


def draw_logits(mean: np.ndarray, count: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw from each C-Beta by rejection, under a flat top with a tangent on either side."""
    if (is_high := mean > 0.5).any():  # floats are too coarse near 1
        return np.where(is_high, -1, 1) * draw_logits(np.minimum(mean, 1 - mean), count, rng)
    mode = core.inverse_mean(mean)
    reach = np.sqrt((1 + count) / core.variance(mode)) / count

    def fall(logits: np.ndarray) -> np.ndarray:
        return count * _divergence(mean, mode, core.mean(logits), logits)

    edges = np.stack([mode - reach, mode + reach])
    scales = 1 / (count * (core.mean(edges) - mean))  # signed: each tail's length, outwards
    corners = edges - scales * fall(edges)  # where the tangents meet the top
    left, top, right = -scales[0], corners[1] - corners[0], scales[1]
    place = rng.random(mean.shape) * (left + top + right) - left
    is_left, is_on_top = place < 0, (place >= 0) & (place <= top)
    depth = np.where(is_on_top, 0, rng.exponential(size=mean.shape))
    in_tail = np.where(is_left, corners[0] - left * depth, corners[1] + right * depth)
    logits = np.where(is_on_top, corners[0] + place, in_tail)
    if (again := fall(logits) - depth > rng.exponential(size=mean.shape)).any():
        logits[again] = draw_logits(mean[again], count[again], rng)
    return logits


def _updated(
    population: np.ndarray, prior_count: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the count of each group's posterior, along a new last axis."""
    total = prior_count[..., None] + counts
    return ((prior_count * population)[..., None] + counts * means) / total, total


def _given(shared: Sample, groups: Weighted, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    population = core.mean(shared["population_logits"])
    return _updated(population, shared["strength"] / groups.dispersion, groups.means, counts)


def draw_groups(
    shared: Sample, groups: Weighted, counts: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw the logits of groups that are worth `counts` CB values, for each shared draw."""
    return draw_logits(*_given(shared, groups, counts), rng)


def draw_shared(groups: Weighted, request: Request, count: int) -> Sample:
    """Draw the population's logit and the strength, with the groups' logits integrated out."""
    prior_table = exact.tabulate(*request.prior)
    weights = groups.counts / groups.dispersion

    def log_density(log_strength: np.ndarray, log_odds: np.ndarray) -> np.ndarray:
        """Apply Bayes' rule at each group's mode, where no terms as large as the counts cancel."""
        bar.update()
        mean, prior_count = sigmoid(log_odds), np.exp(log_strength) / groups.dispersion
        logits = core.inverse_mean(mean)
        means, counts = _updated(mean, prior_count, groups.means, weights)
        modes = core.inverse_mean(means)
        fit = core.log_prob(modes, groups.means)
        apart = _divergence(mean[..., None], logits[..., None], means, modes)
        of_prior = log_height(mean, logits, prior_count)[..., None] - prior_count[..., None] * apart
        evidence = (weights * fit + of_prior - log_height(means, modes, counts)).sum(axis=-1)
        log_jacobian = np.log(mean * (1 - mean) / core.variance(logits))
        of_population = cbeta.log_prob(prior_table, logits) + log_jacobian
        return evidence + of_population + stats.norm.logpdf(log_strength, *STRENGTH)

    means = np.append(groups.means, groups.means.mean())
    odds = logit(means[(means > 0) & (means < 1)])
    if not odds.size:
        raise ValueError(f"Every value is {means[0]:g}, so no groups can differ. Leave them out.")
    odds_range = odds.min() - _REACH, odds.max() + _REACH
    with progress_bar((), "pooling", request.fitting.progress) as bar:
        log_strength, log_odds = grid.draw_pairs(
            log_density, STRENGTH.log_range, odds_range, request.rng, count
        )
    return {
        "population_logits": core.inverse_mean(sigmoid(log_odds)),
        "strength": np.exp(log_strength),
    }


def draw_population_mean(means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the population's mean: the groups' average, with a Student error on the logit scale.

    The C-Beta's own mean would depend on its shape: one outlying group would move it.
    """
    count, average = means.shape[-1], means.mean(axis=-1)
    if count == 1:
        return average
    error = means.std(axis=-1, ddof=1) / count**0.5 / (average * (1 - average))
    return sigmoid(logit(average) + error * rng.standard_t(count - 1, average.shape))
