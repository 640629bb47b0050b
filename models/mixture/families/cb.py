"""Continuous Bernoulli components, and the Bernoulli objective that the paper compares."""

from typing import Any

import numpy as np
from scipy.special import logit

from cb_ppl import core
from cb_ppl.core.arrays import Array
from cb_ppl.core.logits import softplus
from cb_ppl.core.quantiles import draw

from .base import Family, Parameters, Statistics


def column_means(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    means = np.divide(values, cells, out=np.full_like(values, 0.5), where=cells > 0)
    return means.clip(0, 1)  # a ratio of sums can round past 1


class CB(Family):
    log_partition, inverse_mean = staticmethod(core.log_partition), staticmethod(core.inverse_mean)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        return [parameters["logits"]], -self.log_partition(parameters["logits"])

    def maximise(self, statistics: Statistics, summary: Any, max_logit: float) -> Parameters:
        """The objective is concave in each logit, so the capped optimum is the clipped one."""
        means = column_means(statistics.features[:, 0], statistics.cells)
        return {"logits": self.inverse_mean(means).clip(-max_logit, max_logit)}

    def draw(self, parameters: Parameters, labels: np.ndarray, rng: Any) -> np.ndarray:
        logits = parameters["logits"][labels]
        return draw(logits, rng.random(logits.shape))

    def component(self, laws: Any, parameters: Parameters) -> Any:
        return laws.ContinuousBernoulli(logits=parameters["logits"])


class Bernoulli(CB):
    log_partition: Any = staticmethod(softplus)
    inverse_mean: Any = staticmethod(logit)
