"""Micobin: cobin with an order drawn for each row, which makes it robust and lets it score ends."""

import numpy as np

from cb_ppl.core import micobin
from cb_ppl.core.arrays import Array
from cb_ppl.core.micobin import Bins, Values
from cb_ppl.core.numerics import sigmoid

from ..sites import Priors, Site
from .cb import CB, PRESSING, REACH


class Micobin(CB):
    name = "micobin"

    def dispersion(self, priors: Priors) -> Site:
        shapes = priors.pair(priors.label("dispersion"), (1, 1), signed=False)
        return Site.of("dispersion", "Beta", shapes, start=-1.4)  # the logit of 0.2

    def law(self, predictor: Array, spread: Array) -> micobin.Micobin:
        return micobin.Micobin(self.logits(predictor), sigmoid(spread), self.max_order)

    def prepare(self, y: np.ndarray) -> Values:
        return micobin.Micobin.prepare(y, self.max_order)

    def prepare_cells(self, low: np.ndarray, high: np.ndarray) -> Bins:
        return micobin.Micobin.prepare_bins(low, high, self.max_order, REACH)

    def criticise(self, spread: np.ndarray) -> None:
        law = self.law(np.zeros(()), spread)  # the orders do not depend on the predictor
        if law.truncated_mass.mean() > PRESSING:
            self.warn_of_largest_order()
