"""Predictions: each row's mean with its interval, and the interval of a new value."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from cb_ppl.core.base import Noise
from cb_ppl.core.cobin import mean_of_draws

from ..support.choices import UNSEEN_LEVELS
from ..support.messages import one_of, progress_bar
from .groups import UNSEEN, Group
from .likelihood import Predictors
from .model import Designs, Model
from .posterior import Posterior, Stream, interval_quantiles, population_mean, variance_of_rows
from .terms import Design, GroupDesign, Term

_COLUMNS = ["mean", "mean_lower", "mean_upper", "lower", "upper"]
_ROWS_ENCODED_AT_ONCE = 2**13
"""Making a design has a fixed cost of milliseconds, and takes 8 kB a row at the most terms."""

_SQUEEZE = 0.0331
"""Marsaglia and Tsang (2000) accept u < 1 − 0.0331·z⁴ at any shape, which is 92% of proposals."""


class Groups(Enum):
    """Which random effects a new row gets."""

    KNOWN = auto()
    """Those of its levels, all of which the fit has seen."""
    KNOWN_OR_DRAWN = auto()
    DRAWN = auto()
    ZERO = auto()


def choose_groups(groups: bool, new_groups: bool, unseen: str) -> Groups:
    """Turn the three keywords of `Regression.predict` into one choice."""
    one_of("unseen", unseen, UNSEEN_LEVELS)
    if groups not in (True, False):
        raise ValueError(f"groups must be True or False, not {groups!r}.")
    if new_groups and not groups:
        raise ValueError(
            "new_groups=True (--new-groups) draws the groups' effects, and groups=False "
            "(--no-groups) sets them to 0. Choose one."
        )
    if not groups:
        return Groups.ZERO
    if new_groups:
        return Groups.DRAWN
    return Groups.KNOWN_OR_DRAWN if unseen == "draw" else Groups.KNOWN


def new_designs(model: Model, table: pd.DataFrame, groups: Groups) -> Iterator[Designs]:
    """Yield the designs of a table's rows, a part at a time."""
    for first in range(0, len(table), _ROWS_ENCODED_AT_ONCE):
        part = table.iloc[first : first + _ROWS_ENCODED_AT_ONCE]
        yield model.designs(part, partial(_design, groups=groups))


def _design(term: Term, table: pd.DataFrame, groups: Groups) -> Design:
    """Make a term's design for new rows, whose levels count as `groups` says."""
    if groups is Groups.KNOWN or not isinstance(term, Group):
        return term.design(table)
    unseen = np.full(len(table), UNSEEN)
    if groups is Groups.ZERO:  # then not even a slope's covariate is needed
        return GroupDesign(np.zeros((len(table), len(term.effect_names))), unseen)
    codes = unseen if groups is Groups.DRAWN else term.grouping.codes(table, allow_unseen=True)
    return GroupDesign(term.encoding.matrix(table), codes)


def own_designs(designs: Designs, groups: Groups) -> Designs:
    """Adapt the designs of the fit's rows, which also serve terms such as x.rank()."""
    if groups in (Groups.KNOWN, Groups.KNOWN_OR_DRAWN):
        return designs

    def adapted(design: Design) -> Design:
        if not isinstance(design, GroupDesign):
            return design
        x = 0 * design.x if groups is Groups.ZERO else design.x
        return GroupDesign(x, np.full_like(design.codes, UNSEEN))

    return designs.with_mean(tuple(map(adapted, designs.mean)))


def _with_unseen_level(posterior: Posterior, seed: int | None) -> Posterior:
    """Append to each group a level that `UNSEEN` indexes. Its effects are 0 without a seed.

    All unseen levels share it, so that no row's prediction depends on the other rows.
    """
    sample = dict(posterior.sample)
    for index, term in enumerate(posterior.model.predictors.mean):
        if not isinstance(term, Group):
            continue
        if seed is None:
            effects = np.zeros((len(posterior), len(term.effect_names)))
        else:
            rng = np.random.default_rng([seed, Stream.UNSEEN_EFFECTS, index])
            effects = term.covariance.draw(sample, rng)
        for name, effect in zip(term.effect_names, effects.T, strict=True):
            sample[name] = np.column_stack([sample[name], effect])
    return replace(posterior, sample=sample)


def _rows(model: Model, designs: Designs) -> np.ndarray:
    return np.arange(len(model.fixed_matrices(designs)[""]))


def _at_estimates(posterior: Posterior, designs: Designs) -> np.ndarray:
    """Compute each row's mean at the estimates, with unseen levels' effects integrated out."""
    variance: np.ndarray | float = 0.0
    for term, design in posterior.model.group_designs(designs):
        x = design.x * (design.codes == UNSEEN)[:, None]
        variance = variance + variance_of_rows(x, posterior.best_covariance(term))
    predictors = _with_unseen_level(posterior.best(), seed=None).predictors(designs)
    return population_mean(posterior.model.distribution, predictors, variance)[0]


def predict_means(posterior: Posterior, parts: Iterable[Designs]) -> np.ndarray:
    """Return each row's predicted mean, without intervals."""
    if posterior.has_estimates:
        return np.concatenate([_at_estimates(posterior, designs) for designs in parts])
    drawn = _with_unseen_level(posterior, seed=0)
    return np.concatenate([drawn.fitted(part, _rows(drawn.model, part)) for part in parts])


def predict_with_intervals(
    posterior: Posterior, parts: Iterable[Designs], index: pd.Index, prob: float, seed: int
) -> pd.DataFrame:
    """Compute the `_COLUMNS` for the rows of all parts, whose labels are the `index`."""
    probs = np.array(interval_quantiles(prob))
    noise = SharedNoise(seed)
    distribution = posterior.model.distribution
    drawn = _with_unseen_level(posterior, seed)
    widened = drawn.widened(seed)

    def summarised(_: np.ndarray, predictors: Predictors) -> np.ndarray:
        # With each row's draws side by side in memory, loops are long and selecting is quick.
        predictors = predictors.map(np.asfortranarray)
        mean, value = distribution.mean(predictors), distribution.draw(predictors, noise)
        return np.array([mean.mean(axis=0), *_quantiles(mean, probs), *_quantiles(value, probs)])

    found = []
    with progress_bar((), "predicting", posterior.progress, total=len(index)) as bar:
        for designs in parts:
            rows = _rows(drawn.model, designs)
            columns = np.hstack(list(widened.blocks(designs, rows, summarised, bar)))
            if posterior.has_estimates:
                columns[0] = _at_estimates(posterior, designs)
            elif any(term.reaches_beyond(x) for term, x in drawn.model.paired(designs).mean):
                columns[0] = drawn.fitted(designs, rows)
            found.append(columns.T)
    return pd.DataFrame(np.vstack(found), index, _COLUMNS)


def _quantiles(draws: np.ndarray, probs: np.ndarray) -> list[np.ndarray]:
    """Return `np.quantile` along the first axis. One partition at a time is faster."""
    found = []
    draws = draws.copy(order="F")
    for position in probs * (len(draws) - 1):
        above = max(math.ceil(position), 1)
        draws.partition(above, axis=0)
        gap = draws[above] - draws[:above].max(axis=0)
        found.append(draws[above] - (above - position) * gap)
    return found


class _Proposals(NamedTuple):
    """The numbers of one proposal for each draw, as columns."""

    normal: np.ndarray
    log_uniform: np.ndarray
    doubtful: np.ndarray
    """The draws at which the shape decides whether the proposal is accepted."""


class SharedNoise(Noise):
    """Every row gets the same random numbers, so no row's prediction depends on the others.

    NumPy's samplers cannot share their numbers, and SciPy's inverse cdfs take over 50 times as long
    as the gamma sampler here.
    """

    def __init__(self, seed: int) -> None:
        self.seed = seed
        # A prediction asks for the same numbers again with every few rows.
        self._uniforms = lru_cache(None)(self._draw_uniforms)
        self._proposals = lru_cache(None)(self._draw_proposals)

    def _draw_uniforms(self, draws: int, *key: int) -> np.ndarray:
        return np.random.default_rng([self.seed, *key]).random(draws)

    def _draw_proposals(self, draws: int, side: int, attempt: int) -> _Proposals:
        rng = np.random.default_rng([self.seed, Stream.PROPOSALS, side, attempt])
        normal = rng.standard_normal((draws, 1))
        uniform = 1 - rng.random((draws, 1))  # never 0, so it has a logarithm
        doubtful = np.flatnonzero(uniform >= 1 - _SQUEEZE * normal**4)
        return _Proposals(normal, np.log(uniform), doubtful)

    def uniform(
        self, purpose: int, like: np.ndarray, places: np.ndarray | None = None
    ) -> np.ndarray:
        draws, rows = like.shape
        for_each_draw = self._uniforms(draws, Stream.UNIFORMS, purpose)
        if places is None:
            return np.broadcast_to(for_each_draw[:, None], like.shape)
        return for_each_draw[places // rows]

    def beta(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Draw exactly, as Gₐ/(Gₐ + G_b) of two gammas. Shared numbers make them cheap."""
        first, first_log_power = self._gamma(a, side=0)
        second, second_log_power = self._gamma(b, side=1)
        # Either power may underflow, so only their ratio is formed.
        with np.errstate(over="ignore"):
            return first / (first + second * np.exp(second_log_power - first_log_power))

    def cobin(self, order: np.ndarray, logits: np.ndarray, max_order: int) -> np.ndarray:
        return mean_of_draws(self, order, logits)

    def _gamma(self, shape: np.ndarray, side: int) -> tuple[np.ndarray, np.ndarray | float]:
        """Draw gammas, as a factor and a power's logarithm: below 1, Gₐ is Gₐ₊₁·u^(1/a)."""
        is_small = shape < 1
        if not is_small.any():
            return self._gamma_from_1(shape, side), 0.0
        log_uniform = np.log1p(-self._uniforms(len(shape), Stream.SMALL_SHAPES, side))[:, None]
        return self._gamma_from_1(shape + is_small, side), is_small * (log_uniform / shape)

    def _gamma_from_1(self, shape: np.ndarray, side: int) -> np.ndarray:
        """Draw gammas of shapes from 1, by Marsaglia and Tsang's rejection of a cubed normal."""
        scale = shape - 1 / 3
        first = self._proposals(len(shape), side, 0)
        cubes = _cubes(scale, first.normal)
        doubtful = first.doubtful
        rejected = _is_rejected(
            scale[doubtful], cubes[doubtful], first.normal[doubtful], first.log_uniform[doubtful]
        )
        draws, rows = np.nonzero(rejected)
        draws = doubtful[draws]
        attempt = 0
        while len(draws):
            attempt += 1
            again = self._proposals(len(shape), side, attempt)
            normal, log_uniform = again.normal[draws, 0], again.log_uniform[draws, 0]
            proposed = _cubes(scale[draws, rows], normal)
            cubes[draws, rows] = proposed
            rejected = _is_rejected(scale[draws, rows], proposed, normal, log_uniform)
            draws, rows = draws[rejected], rows[rejected]
        return scale * cubes


def _cubes(scale: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Compute (1 + normal / (3·√scale))³. The proposal is the scale times that."""
    root = np.sqrt(scale)
    np.divide(normal / 3, root, out=root)  # in place, since this is the hottest loop
    root += 1
    root *= np.square(root)
    return root


def _is_rejected(
    scale: np.ndarray, cubes: np.ndarray, normal: np.ndarray, log_uniform: np.ndarray
) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ratio = normal**2 / 2 + scale * (1 - cubes + np.log(cubes))
    return (cubes <= 0) | (log_uniform > log_ratio)
