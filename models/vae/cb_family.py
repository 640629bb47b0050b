"""The likelihoods that are built on the continuous Bernoulli, for torch and JAX alike."""

import math

import numpy as np

from cb_ppl import core
from cb_ppl.core.arrays import Array, clamp, indices, like, namespace, stop_gradient
from cb_ppl.core.irwin_hall import MAX_ORDER
from cb_ppl.core.logits import sigmoid
from cb_ppl.core.recipe import inverse_sinh_link

from .likelihood import Distribution, Likelihood, Moments, laws

_PACE = 10.0
"""A likelihood's own weights are stored divided by this, so that Adam moves them that much
faster than the networks' weights, and weight decay hardly holds them back."""
_REACH, _KNOTS = 14.0, 2048


class CB(Likelihood):
    def clipped(self, logits: Array) -> Array:
        cap = self.settings.max_logit
        return logits if cap is None else logits.clip(-cap, cap)

    def logits(self, output: Array) -> Array:
        return self.clipped(
            laws(output).sinh_link(output) if self.settings.link == "sinh" else output
        )

    def inside_cap(self, logits: Array) -> Array:
        """A logit that starts past the cap would never get a gradient."""
        return logits if self.settings.max_logit is None else self.clipped(logits / 0.9) * 0.9

    def output_for(self, logits: Array) -> Array:
        logits = self.inside_cap(logits)
        return inverse_sinh_link(logits) if self.settings.link == "sinh" else logits

    def cb(self, output: Array) -> Distribution:
        return laws(output).ContinuousBernoulli(logits=self.logits(output))

    def distribution(self, output: Array) -> Distribution:
        return self.cb(output)

    def parameter(self, output: Array) -> Array:
        return sigmoid(self.logits(output)) if self.outputs == 1 else self.mean(output)

    def bias(self, moments: Moments) -> Array:
        return self.output_for(core.inverse_mean(moments.mean))


class OnLevels(CB):
    """Scores data with levels by the probability of each level's cell, and other data as it is."""

    @property
    def discrete(self) -> bool:
        return self.levels >= 2

    def fault_in(self, x: Array) -> str | None:
        if not self.discrete:
            return None
        steps = x * (self.levels - 1)
        if not (abs(steps - steps.round()) > 0.05).any():
            return None
        return (
            f"The values do not lie on {self.levels} even levels from 0 to 1. "
            "Give the VAE the data's `levels`, or levels=0 if it has none."
        )

    def initial_weights(self, size: int) -> dict[str, np.ndarray]:
        learned = self.discrete and self.settings.cells == "learned"
        return {"widths": np.zeros(self.levels)} if learned else {}

    def binned(self, law: Distribution, output: Array) -> Distribution:
        if not self.discrete:
            return law
        if not self.weights:
            return laws(output).Binned(law, self.levels)
        xp, log_widths = namespace(output), _PACE * self.weights["widths"]
        widths = xp.exp(log_widths - stop_gradient(xp.max(log_widths)))
        # The floor keeps the edges apart in float32.
        totals = xp.cumulative_sum(widths + 4e-7 * xp.sum(widths), include_initial=True)
        return laws(output).Binned(law, totals / totals[-1])

    def mean_of(self, binned: Distribution, output: Array) -> Array:
        """With learned cells it is a sum over all levels, so it is tabulated along the logit."""
        if not self.weights:
            return self.in_data_units(binned.mean)
        xp, edges = namespace(output), namespace(output).reshape(binned.edges, (-1,))[1:-1]
        grid = like(np.sinh(np.linspace(-_REACH, _REACH, _KNOTS + 1)), output)
        table = xp.mean(core.cdf(-grid[:, None], 1 - edges), axis=-1)
        place = (xp.asinh(binned.base_dist.logits) / _REACH + 1) * _KNOTS / 2
        lower = xp.floor(place).clip(0, _KNOTS - 1)
        below, above = (table[indices(lower, output) + step] for step in (0, 1))
        return below + (place - lower).clip(0, 1) * (above - below)

    def mean(self, output: Array) -> Array:
        return self.mean_of(self.distribution(output), output)

    def bias_inside(self, moments: Moments) -> Array:
        inside = 1 - moments.zeros - moments.ones
        mean = clamp((moments.mean - moments.ones) / inside, 0.01, 0.99)
        return self.output_for(core.inverse_mean(mean))


class BinnedCB(OnLevels):
    needs_levels = True

    def distribution(self, output: Array) -> Distribution:
        return self.binned(self.cb(output), output)

    def bias(self, moments: Moments) -> Array:
        return self.output_for(core.inverse_mean(core.dequantize(moments.mean, self.levels, 0.5)))


class InflatedCB(OnLevels):
    """Outputs: the CB's, and the log odds of 0 and of 1."""

    has_masses = True

    @property
    def outputs(self) -> int:
        return 3

    @property
    def scored_data(self) -> str:
        return "discrete" if self.discrete else "masses at 0 and 1 beside a density"

    def distribution(self, output: Array) -> Distribution:
        inside, zero, one = self.split(output)
        return self.binned(laws(output).ZeroOneInflated(self.cb(inside), zero, one), output)

    def mean(self, output: Array) -> Array:
        inside, zero, one = self.split(output)
        xp = namespace(output)
        odds = xp.stack([0 * inside, zero, one])
        shares = xp.exp(laws(output).log_softmax(odds))
        return shares[0] * self.mean_of(self.binned(self.cb(inside), output), output) + shares[2]

    def bias(self, moments: Moments) -> Array:
        xp, inside = namespace(moments.mean), 1 - moments.zeros - moments.ones
        odds = (xp.log(share / inside) for share in (moments.zeros, moments.ones))
        return xp.concat([self.bias_inside(moments), *odds])


class MixtureCB(OnLevels):
    """Outputs: each component's CB, and then each component's log weight."""

    @property
    def outputs(self) -> int:
        return 2 * self.settings.components

    def _parts(self, output: Array) -> tuple[Array, Distribution]:
        outputs, count = self.split(output), self.settings.components
        components = self.binned(self.cb(outputs[:count]), output)
        return laws(output).log_softmax(outputs[count:]), components

    def distribution(self, output: Array) -> Distribution:
        return laws(output).LeadingMixture(*self._parts(output))

    def mean(self, output: Array) -> Array:
        xp, (log_weights, components) = namespace(output), self._parts(output)
        return xp.sum(xp.exp(log_weights) * self.mean_of(components, output), axis=0)

    def bias(self, moments: Moments) -> Array:
        """One component starts at the lowest level, and the others from flat to steeply rising."""
        xp, count = namespace(moments.mean), self.settings.components
        steepest = 12.0 * (self.levels or 256)
        starts = [-steepest, *(2 * math.sinh(x) for x in np.linspace(0, 4, count - 1))]
        logits = [self.output_for(xp.full_like(moments.mean, start)) for start in starts]
        others = xp.log((1 - moments.zeros) / (count - 1))
        return xp.concat([*logits, xp.log(moments.zeros), *[others] * (count - 1)])


class Cobin(CB):
    """The mean of k CBs, with a real k that is learned for each column."""

    scores_ends = False

    def initial_weights(self, size: int) -> dict[str, np.ndarray]:
        return {"log_order": np.full(size, math.log(4) / _PACE)}

    def weights_for(self, moments: Moments) -> dict[str, Array]:
        return {"log_order": self._log_order_for(moments) / _PACE}

    def _log_order_for(self, moments: Moments) -> Array:
        """As if the latents explained half of each value's variance."""
        order = 2 * core.variance(core.inverse_mean(moments.mean)) / moments.variance
        return namespace(order).log(clamp(order, 2.0, MAX_ORDER / 2))

    def log_order(self, output: Array) -> Array:
        return _PACE * self.weights["log_order"]

    def order(self, output: Array) -> Array:
        log_order = self.log_order(output)
        # Past a bound the gradient still flows, so that an order can come back.
        bounded = log_order.clip(1e-3, math.log(MAX_ORDER) - 1e-3)
        return namespace(log_order).exp(stop_gradient(bounded - log_order) + log_order)

    def distribution(self, output: Array) -> Distribution:
        logits = self.logits(self.split(output)[0])
        return laws(output).ContinuousBinomial(self.order(output), logits=logits)

    def mean(self, output: Array) -> Array:
        return self.cb(self.split(output)[0]).mean


class LocalCobin(Cobin):
    """Cobin whose order the decoder gives for each value of each item, as a second output."""

    @property
    def outputs(self) -> int:
        return 2

    def initial_weights(self, size: int) -> dict[str, np.ndarray]:
        return {}

    def weights_for(self, moments: Moments) -> dict[str, Array]:
        return {}

    def log_order(self, output: Array) -> Array:
        return math.log(MAX_ORDER) * sigmoid(self.split(output)[1])

    def bias(self, moments: Moments) -> Array:
        share = self._log_order_for(moments) / math.log(MAX_ORDER)
        xp = namespace(share)
        return xp.concat([super().bias(moments), xp.log(share / (1 - share))])


CB_FAMILY: dict[str, type[Likelihood]] = {
    "cb": CB,
    "cb-binned": BinnedCB,
    "cb-inflated": InflatedCB,
    "cb-mixture": MixtureCB,
    "cobin": Cobin,
    "cobin-local": LocalCobin,
}
