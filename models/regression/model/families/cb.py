"""The continuous Bernoulli, whose mean fixes its spread."""

from cb_ppl.core import cb
from cb_ppl.core.arrays import Array
from cb_ppl.core.base import UnitDistribution
from cb_ppl.core.cobin import MAX_ORDER

from ....support.messages import warn_of_fit
from .. import links
from .base import Family

REACH = 11
"""Cells' nodes run to e^−11 from each end, which serves means down to 0.0003."""


PRESSING = 0.05
"""A fit presses against the largest order if more than this probability lies near or beyond it."""


class CB(Family):
    name = "cb"
    scores_ends = True

    def logits(self, predictor: Array) -> Array:
        """Turn the predictor into the CB's logit η."""
        return links.logits(self.link, predictor)

    def law(self, predictor: Array, spread: Array) -> UnitDistribution:
        return cb.CB(self.logits(predictor))

    def warn_of_largest_order(self) -> None:
        warn_of_fit(
            f"The fit presses against the largest order, {self.max_order}: the data may be less "
            f"spread than this allows. Raise max_order (up to {MAX_ORDER}), or try the beta family."
        )
