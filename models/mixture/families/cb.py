"""Continuous Bernoulli components, and the Bernoulli objective that the paper compares."""

from typing import Any

import numpy as np
from scipy.special import logit

from cb_ppl import core
from cb_ppl.core import cb
from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.numerics import softplus

from ..survey import Survey
from .base import Family, Parameters, Statistics, Total, fill_missing


def column_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Divide sums by counts. A column with no value gets 1/2."""
    means = np.divide(values, cells, out=np.full_like(values, 0.5), where=cells > 0)
    return means.clip(0, 1)  # a ratio of sums can round past 1


class CB(Family):
    """EM adds the share `smoothing` of all rows to each component, at the columns' means."""

    inverse_mean = staticmethod(core.inverse_mean)

    def __init__(self, smoothing: float = 0.0) -> None:
        self.smoothing = smoothing

    def law(self, parameters: Parameters) -> UnitDistribution:
        return cb.CB(parameters["logits"])

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """The log density is a line, whose slope is the logit."""
        logits = parameters["logits"]
        at_zero = cb.CB(logits).log_prob(namespace(logits).zeros_like(logits))
        return [logits], at_zero

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> Total:
        """Return each column's sum and number of values, if smoothing needs them."""
        if not self.smoothing:
            return 0.0
        x, present = fill_missing(x)
        return weights @ (present * x), weights @ present

    def maximise(self, statistics: Statistics, summary: Total, survey: Survey) -> Parameters:
        """The objective is concave in each logit, so the capped optimum is the clipped one."""
        values, cells = statistics.features[:, 0], statistics.cells
        if imagined := self.smoothing * survey.rows:
            values, cells = values + imagined * column_means(*summary), cells + imagined
        logits = self.inverse_mean(column_means(values, cells))
        return {"logits": logits.clip(-survey.max_logit, survey.max_logit)}

    def extra_objective(self, parameters: Parameters, summary: Total, survey: Survey) -> float:
        """Return the log likelihood of the imagined values."""
        if not self.smoothing:
            return 0.0
        log_probs = self.law(parameters).log_prob(column_means(*summary))
        return self.smoothing * survey.rows * float(log_probs.sum())

    def distances(self, one: Parameters, other: Parameters) -> np.ndarray:
        """Take squared Hellinger distances, which tell means apart at any scale."""
        first, second = one["logits"][:, None], other["logits"]
        logits = np.array(np.broadcast_arrays(first, second, (first + second) / 2))
        at_first, at_second, between = cb.CB(logits).log_prob(0.5)
        return -np.expm1((at_first + at_second) / 2 - between)

    def information(self, parameters: Parameters) -> Parameters:
        return {"logits": cb.CB(parameters["logits"]).variance}


class Bernoulli(CB):
    """The paper's comparison. It lacks the CB's normaliser, so its λ is the mean."""

    inverse_mean: Any = staticmethod(logit)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        return [parameters["logits"]], -softplus(parameters["logits"])
