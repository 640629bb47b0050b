"""Cobin components, for clusters with a peak inside (0, 1). Each column has an order of its own."""

import numpy as np

from cb_ppl.core import cobin
from cb_ppl.core.arrays import Array
from cb_ppl.core.cobin import MAX_ORDER, Orders

from ...support.messages import in_columns, listing, warn_of_fit
from ..survey import Survey
from .base import Parameters, Statistics, Total
from .cb import CB

ORDERS = np.unique(np.geomspace(1, MAX_ORDER, 130).round())
"""The orders that EM tries: each one up to 20, and then steps of 5%, which no data tells apart."""
_EVERY_ORDER = np.arange(1, MAX_ORDER + 1)


class Cobin(CB):
    names = ("logits", "orders")

    def law(self, parameters: Parameters) -> cobin.Cobin:
        # `check_parameters` has seen that the orders are whole, which a trace would hide.
        known = Orders(Orders.of(parameters["orders"]).tabulated, are_integers=True)
        return cobin.Cobin(parameters["logits"], parameters["orders"], known)

    def coefficients(self, parameters: Parameters) -> tuple[list[Array], Array]:
        (slope,), constant = super().coefficients(parameters)
        return [parameters["orders"] * slope], parameters["orders"] * constant

    def log_base(self, x: Array, parameters: Parameters) -> Array:
        return self.law(parameters).log_base(x)

    def summarise(self, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Compute Σ log hₖ(y) for each column and order."""
        sums = np.zeros((x.shape[1], len(ORDERS)))
        flat = self.law({"logits": np.zeros(()), "orders": ORDERS})
        for total, column in zip(sums, x.T, strict=True):
            counted = ~np.isnan(column) & (weights > 0)
            values, places = np.unique(column[counted].astype(float), return_inverse=True)
            counts = np.bincount(places, weights[counted], len(values))
            total += (counts[:, None] * flat.log_base(values[:, None])).sum(axis=0)
        return sums

    def check(self, summary: np.ndarray, columns: np.ndarray) -> None:
        if (at_ends := np.isinf(summary[:, -1])).any():
            raise ValueError(
                f"The columns {listing(columns[at_ends], 5)} hold exact 0s or 1s, where cobin has "
                'no density. Use likelihood="beta-inflated".'
            )

    def check_parameters(self, parameters: Parameters) -> None:
        orders = parameters["orders"]
        wrong = orders[~np.isin(orders, _EVERY_ORDER)]
        if len(wrong):
            raise ValueError(
                f"The orders must be whole numbers from 1 to {MAX_ORDER}, not {listing(wrong, 5)}."
            )

    def start_near(self, parameters: Parameters) -> Parameters:
        """EM knows its objective only at the orders that it tries."""
        distances = np.abs(parameters["orders"][..., None] - ORDERS)
        return parameters | {"orders": ORDERS[distances.argmin(axis=-1)]}

    def maximise(self, statistics: Statistics, summary: Total, survey: Survey) -> Parameters:
        """The best logits are the CB's, whatever the order is."""
        parameters = super().maximise(statistics, summary, survey)
        (slope,), constant = super().coefficients(parameters)
        tilts = (slope * statistics.features[:, 0] + constant * statistics.cells).sum(axis=0)
        by_order = summary + np.outer(tilts, ORDERS)
        return parameters | {"orders": ORDERS[by_order.argmax(axis=1)]}

    def extra_objective(self, parameters: Parameters, summary: Total, survey: Survey) -> float:
        places = ORDERS.searchsorted(parameters["orders"])
        return float(summary[np.arange(len(summary)), places].sum())

    def criticise(self, parameters: Parameters, columns: np.ndarray) -> None:
        if (pressed := parameters["orders"] == MAX_ORDER).any():
            warn_of_fit(
                f"The order is at its limit of {MAX_ORDER}"
                f"{in_columns(pressed, columns)}: the clusters are tighter than cobin can be, so "
                "BIC may choose too few or too many."
            )

    def information(self, parameters: Parameters) -> Parameters:
        return {"logits": parameters["orders"] * super().information(parameters)["logits"]}
