"""Continuous Bernoulli components, and the Bernoulli objective that the paper compares."""

from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import logit

from cb_ppl import core, laws
from cb_ppl.core.arrays import Array, namespace
from cb_ppl.core.logits import softplus

from ...inference import spread
from .base import Family, Parameters, Statistics, Sums, Total


def column_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Divide sums by counts. A column with no value gets 1/2."""
    means = np.divide(values, cells, out=np.full_like(values, 0.5), where=cells > 0)
    return means.clip(0, 1)  # a ratio of sums can round past 1


class CB(Family):
    cap_advice = ' For data with exact 0s or 1s, likelihood="cb-inflated" needs no cap.'
    inverse_mean = staticmethod(core.inverse_mean)

    def law(self, parameters: Parameters) -> laws.Law:
        return laws.CB(parameters["logits"])

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        """The log density is a line, whose slope is the logit."""
        logits = parameters["logits"]
        at_zero = laws.CB(logits).log_prob(namespace(logits).zeros_like(logits))
        return [logits], at_zero

    def maximise(self, statistics: Statistics, summary: Total, max_logit: float) -> Parameters:
        """The objective is concave in each logit, so the capped optimum is the clipped one."""
        means = column_means(statistics.features[:, 0], statistics.cells)
        return {"logits": self.inverse_mean(means).clip(-max_logit, max_logit)}

    def powers(self, x: np.ndarray) -> list[np.ndarray]:
        """Give 1, x and x², for the values that the CB has to explain."""
        return [np.ones_like(x), x, x**2]

    def criticise(
        self, parameters: Parameters, summary: Total, sums: Sums, columns: np.ndarray
    ) -> None:
        cells, values, squares = sums(self.powers)
        logits = parameters["logits"]
        means = laws.CB(logits).mean
        deviations = (squares - 2 * means * values + cells * means**2).clip(min=0)
        advice = (
            "so clusters may be merged or split. For data without exact 0s and 1s, "
            'likelihood="cobin" has a spread of its own'
        )
        spread.warn(logits, cells, deviations, columns, advice)

    def information(self, parameters: Parameters) -> Parameters:
        return {"logits": laws.CB(parameters["logits"]).variance}

    def component(self, parameters: Parameters, ours: ModuleType, theirs: ModuleType) -> Any:
        return ours.ContinuousBernoulli(logits=parameters["logits"])


class Bernoulli(CB):
    """The paper's comparison. It lacks the CB's normaliser, so its λ is the mean."""

    inverse_mean: Any = staticmethod(logit)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        return [parameters["logits"]], -softplus(parameters["logits"])
