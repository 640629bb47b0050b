"""Each family's density and draws in NumPy, for the rows of many posterior draws at once."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from cb_ppl import core
from cb_ppl.core import cobin
from cb_ppl.core.quantiles import draw

from . import links

FAMILIES = ("micobin", "cobin", "cb", "beta")
Sample = dict[str, np.ndarray]


def draw_orders(log_probs: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` orders for each row of unnormalised log probabilities."""
    cumulative = np.exp(log_probs - log_probs.max(axis=-1, keepdims=True)).cumsum(axis=-1)
    return 1 + np.array([row[:-1].searchsorted(row[-1] * rng.random(count)) for row in cumulative])


@dataclass(frozen=True)
class Response:
    """`predictor` has shape (draws, rows), and `sample` holds the draws' dispersion."""

    family: str
    link: str
    max_order: int

    def _beta(self, predictor: np.ndarray, sample: Sample) -> list[np.ndarray]:
        precision = sample["precision"][:, None]
        return [precision * links.mean(self.link, side) for side in (predictor, -predictor)]

    def log_prob(self, predictor: np.ndarray, sample: Sample, y: np.ndarray) -> np.ndarray:
        if self.family == "beta":
            return np.asarray(stats.beta.logpdf(y, *self._beta(predictor, sample)))
        logits = links.logits(self.link, predictor)
        if self.family == "micobin":
            dispersion, series = (
                sample["dispersion"][:, None],
                cobin.micobin_series(y, self.max_order),
            )
            return cobin.micobin_log_prob(logits, dispersion, y, series)
        if self.family == "cb":
            return core.log_prob(logits, y)
        order = sample["order"]
        base = cobin.log_base_table(y, self.max_order)[:, order - 1].T
        return base + order[:, None] * core.log_prob(logits, y)

    def draw(self, predictor: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
        if self.family == "beta":
            return np.asarray(rng.beta(*self._beta(predictor, sample)))
        order = sample["order"][:, None] if self.family == "cobin" else np.ones(1, int)
        if self.family == "micobin":
            log_probs = cobin.order_log_probs(sample["dispersion"], self.max_order)
            order = draw_orders(log_probs, predictor.shape[1], rng)
        logits = links.logits(self.link, predictor)
        return cobin.mean_of_draws(order, logits, lambda eta: draw(eta, rng.random(eta.shape)))

    def draw_alike(self, predictor: np.ndarray, sample: Sample, seed: int) -> np.ndarray:
        """As `draw`, but every row gets the same random numbers, so none depends on the others."""
        rng = np.random.default_rng(seed)
        if self.family == "beta":
            rows = zip(*(shapes.T for shapes in self._beta(predictor, sample)), strict=True)
            return np.transpose([np.random.default_rng(seed).beta(*shapes) for shapes in rows])
        order = sample["order"] if self.family == "cobin" else np.ones(len(predictor), int)
        if self.family == "micobin":
            order = draw_orders(cobin.order_log_probs(sample["dispersion"], self.max_order), 1, rng)
        logits, total = links.logits(self.link, predictor), np.zeros_like(predictor)
        for drawn in range(order.max()):
            active = order.ravel() > drawn
            total[active] += draw(logits[active], rng.random((active.sum(), 1)))
        return total / order.reshape(-1, 1)
