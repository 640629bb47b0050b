"""A row's mean with its interval, and the interval of a new value."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import Enum, auto
from functools import partial

import numpy as np
import pandas as pd

from ...support.choices import UNSEEN_LEVELS
from ...support.messages import one_of, progress_bar
from ..formula.grouping import UNSEEN
from ..model.model import Designs, Model
from ..model.predictors import Predictors
from ..model.terms.base import Design, GroupDesign, Term
from ..model.terms.group import Group
from . import population
from .intervals import interval_ends
from .noise import SharedNoise, Stream
from .posterior import Posterior

COLUMNS = ["mean", "mean_lower", "mean_upper", "lower", "upper"]
_ROWS_ENCODED_AT_ONCE = 2**13
"""Making a design has a fixed cost of milliseconds, and takes 8 kB a row at the most terms."""


class Groups(Enum):
    """Which random effects a new row gets."""

    KNOWN = auto()
    """Those of its levels, all of which the fit has seen."""
    KNOWN_OR_DRAWN = auto()
    DRAWN = auto()
    ZERO = auto()


def choose_groups(groups: bool, new_groups: bool, unseen: str) -> Groups:
    """Check the arguments of `Regression.predict`, and tell which effects they ask for."""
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
    """Give each group a last level, which `UNSEEN` picks. Its effects are 0 without a seed.

    All unseen levels share it, so that no row's prediction depends on the other rows.
    """
    sample = dict(posterior.sample)
    for place, term in enumerate(posterior.model.predictors.mean):
        if not isinstance(term, Group):
            continue
        if seed is None:
            effects = np.zeros((len(posterior), len(term.effect_names)))
        else:
            rng = np.random.default_rng([seed, Stream.UNSEEN_EFFECTS, place])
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
        variance = variance + population.variance_of_rows(x, posterior.best_covariance(term))
    predictors = _with_unseen_level(posterior.best(), seed=None).predictors(designs)
    return population.mean(posterior.model.law, predictors, variance)[0]


def means(posterior: Posterior, parts: Iterable[Designs]) -> np.ndarray:
    """Compute the first of the `COLUMNS` alone."""
    if posterior.has_estimates:
        return np.concatenate([_at_estimates(posterior, designs) for designs in parts])
    drawn = _with_unseen_level(posterior, seed=0)
    return np.concatenate([drawn.fitted(part, _rows(drawn.model, part)) for part in parts])


def with_intervals(
    posterior: Posterior, parts: Iterable[Designs], index: pd.Index, prob: float, seed: int
) -> pd.DataFrame:
    """Compute the `COLUMNS` for the rows of all parts, whose labels are the `index`."""
    ends = np.array(interval_ends(prob))
    noise = SharedNoise(seed)
    drawn = _with_unseen_level(posterior, seed)
    widened = drawn.widened(seed)

    def summarised(_: np.ndarray, predictors: Predictors) -> np.ndarray:
        # With each row's draws side by side in memory, loops are long and selecting is quick.
        predictors = predictors.map(np.asfortranarray)
        mean, value = drawn.model.law.mean_and_draw(predictors, noise)
        return np.array([mean.mean(axis=0), *_quantiles(mean, ends), *_quantiles(value, ends)])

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
    return pd.DataFrame(np.vstack(found), index, COLUMNS)


def _quantiles(draws: np.ndarray, probs: np.ndarray) -> list[np.ndarray]:
    """Give what `np.quantile` does along the first axis, but faster, by one place at a time."""
    found = []
    draws = draws.copy(order="F")
    for place in probs * (len(draws) - 1):
        above = max(math.ceil(place), 1)
        draws.partition(above, axis=0)
        gap = draws[above] - draws[:above].max(axis=0)
        found.append(draws[above] - (above - place) * gap)
    return found
