"""The C-Beta law of the logit, tabulated by Gauss–Legendre quadrature.

The nodes are constants and the weights carry the parameters, so automatic differentiation of any
sum over them gives the derivative of the integral, to any order.
"""

from typing import NamedTuple

from .arrays import Array, clamp, frozen, is_double, like, namespace, stop_gradient
from .cbeta_kernel import PlainSide, Side
from .density import mean_distance
from .logits import logit, reflect, sigmoid
from .quadrature import unit_rule

_NODES, _WEIGHTS = unit_rule(16)
"""The rule on each panel. docs/cbeta.md describes the panels."""


_CLIFF_WIDTH = 3
"""Within about this distance of the cliff the panels are even, and beyond it they widen."""


def rule(x: Array) -> tuple[Array, Array]:
    """Give the nodes and weights of one panel on [0, 1], as arrays like x."""
    return like(_NODES, x), like(_WEIGHTS, x)


class Density(NamedTuple):
    """The log density, measured from its highest mode so that large counts do not cancel."""

    concentration1: Array
    concentration0: Array
    nu: Array
    mode: Array
    """|η| at the highest mode."""
    log_height: Array
    """The log density there."""

    def kind(self) -> type[Side]:
        """Give the class that evaluates one side of the density."""
        return Side

    def main_side(self) -> Side:
        """Give the side that has the highest mode, which is the one with the smaller rate."""
        xp = namespace(self.nu)
        rightwards = self.concentration1 > self.concentration0
        rate = xp.where(rightwards, self.concentration0, self.concentration1)
        other = xp.where(rightwards, self.concentration1, self.concentration0)
        return self.kind()(rate, (self.nu - other) - rate, self.nu)

    def on_side(self, rate: Array, a: Array) -> Array:
        """Give the log density at |η| = a on the side with this rate.

        The sides differ only in that.
        """
        main = self.main_side()
        return self.log_height + main.rise(a, self.mode) - (rate - main.rate) * a

    def log_prob(self, logits: Array) -> Array:
        positive, a = reflect(logits)
        rate = namespace(a).where(positive, self.concentration0, self.concentration1)
        return self.on_side(rate, a)

    def slope(self, logits: Array) -> Array:
        """Differentiate the log density in the logit."""
        xp = namespace(logits)
        positive, a = reflect(logits)
        rate = xp.where(positive, self.concentration0, self.concentration1)
        outwards = self.nu * mean_distance(a) - self.main_side().excess * sigmoid(-a) - rate
        return xp.where(positive, outwards, -outwards)

    def over_nodes(self) -> "Density":
        """Add a last axis to each field, so that the density can be evaluated at rows of nodes."""
        return type(self)(*(field[..., None] for field in self))


class PlainDensity(Density):
    """The same density by the closed forms, where `PlainSide.serves`."""

    def kind(self) -> type[Side]:
        return PlainSide


class Table(NamedTuple):
    """A density with the quadrature that stands for it.

    Panels and nodes run along the last axis.
    """

    density: Density
    starts: Array
    """The logits at which the panels start, in ascending order."""
    ends: Array
    nodes: Array
    """The logits of all panels' nodes, in ascending order."""
    weights: Array
    """The probability that each node stands for."""
    log_normalizer: Array

    def expect(self, values: Array) -> Array:
        """Average values that are given at the nodes."""
        return namespace(values).sum(self.weights * values, axis=-1)

    def mode_sign(self) -> Array:
        """Give 1 where the highest mode is at a positive logit, and else −1."""
        rightwards = self.density.concentration1 > self.density.concentration0
        return 2 * namespace(self.nodes).astype(rightwards, self.nodes.dtype) - 1


def _edges(low: Array, high: Array, excess: Array) -> Array:
    """Place panel edges that are close where excess·e^−a turns into a cliff, and widen as sinh."""
    xp = namespace(low)
    cliff = xp.log1p(xp.abs(excess))
    first = xp.asinh((low - cliff) / _CLIFF_WIDTH)
    last = xp.asinh((high - cliff) / _CLIFF_WIDTH)
    panels = 8 if is_double(low) else 4
    fractions = like([i / panels for i in range(panels + 1)], low)
    # The floor keeps the last line from 0/0. So short a piece of sinh is straight anyway.
    half = clamp(last - first, low=1e-3)[..., None] * fractions / 2
    # sinh(first + 2·half) − sinh(first) as a product, which keeps a narrow span's digits.
    offsets = xp.cosh(first[..., None] + half) * xp.sinh(half)
    return low[..., None] + (high - low)[..., None] * (offsets / offsets[..., -1:])


def _layout(rates: Array, excess: Array, nu: Array) -> Array:
    """Give for each side its mode, and then the edges of its panels."""
    kind = PlainSide if PlainSide.serves(rates, nu) else Side
    sides = kind(rates, excess, nu)
    modes = sides.mode()
    edges = _edges(*sides.span(modes), excess)
    return namespace(nu).concat([modes[..., None], edges], axis=-1)


def tabulate(
    concentration1: Array, concentration0: Array, nu: Array, *, plain: bool = False
) -> Table:
    """Make the table for parameters of one shape and type.

    `plain` allows `PlainSide` where it serves.
    """
    xp = namespace(nu)
    zero = xp.zeros_like(nu)
    plain = plain and PlainSide.serves(concentration1, concentration0, nu)
    kind = PlainDensity if plain else Density
    density = kind(concentration1, concentration0, nu, mode=zero, log_height=zero)

    # The first axis holds the left side and the right one, each measured outwards from 0.
    rates = xp.stack([concentration1, concentration0])
    layout = frozen(_layout, rates, density.main_side().excess, nu)
    modes, edges = layout[..., 0], layout[..., 1:]
    inner, outer = edges[..., :-1], edges[..., 1:]
    unit_nodes, unit_weights = rule(nu)
    widths = (outer - inner)[..., None]
    flat = (2, *nu.shape, inner.shape[-1] * len(unit_nodes))

    def along_line(left: Array, right: Array) -> Array:
        return xp.concat([xp.flip(left, axis=-1), right], axis=-1)

    distances = xp.reshape(inner[..., None] + widths * unit_nodes, flat)
    lengths = xp.reshape(widths * unit_weights, flat)
    nodes = along_line(-distances[0], distances[1])
    starts = along_line(-outer[0], inner[1])
    ends = along_line(-inner[0], outer[1])

    # While its height is still 0, the density gives the rise from its highest mode.
    density = density._replace(mode=xp.where(rates[0] > rates[1], modes[1], modes[0]))
    rise = density.over_nodes().on_side(rates[..., None], distances)
    top = stop_gradient(xp.max(rise, axis=(0, -1)))
    masses = lengths * xp.exp(rise - top[..., None])
    masses = along_line(masses[0], masses[1])
    total = xp.sum(masses, axis=-1)
    log_height = -top - xp.log(total)
    log_normalizer = density.main_side().at(density.mode) - log_height
    density = density._replace(log_height=log_height)
    return Table(density, starts, ends, nodes, masses / total[..., None], log_normalizer)


def log_prob(table: Table, logits: Array) -> Array:
    return table.density.log_prob(logits)


def _variance(table: Table, values: Array, mean: Array) -> Array:
    return table.expect((values - mean[..., None]) ** 2)


def logit_moments(table: Table) -> tuple[Array, Array]:
    """Give the mean and the variance of η."""
    xp = namespace(table.nodes)
    # Mirrored terms are added first, so that the mean of a symmetric law is exactly 0.
    terms = table.weights * table.nodes
    mean = xp.sum(terms + xp.flip(terms, axis=-1), axis=-1) / 2
    return mean, _variance(table, table.nodes, mean)


def probs_moments(table: Table) -> tuple[Array, Array]:
    """Give the mean and the variance of λ, from its distance to the nearer end."""
    sign = table.mode_sign()
    distances = sigmoid(-sign[..., None] * table.nodes)
    mean = table.expect(distances)
    return namespace(sign).where(sign > 0, 1 - mean, mean), _variance(table, distances, mean)


def log_jacobian(logits: Array) -> Array:
    """Give log dλ/dη."""
    xp = namespace(logits)
    _, a = reflect(logits)
    return -a - 2 * xp.log1p(xp.exp(-a))


def probs_log_prob(table: Table, probs: Array) -> Array:
    """Give the log density of λ. At an end it is the limit, where C(λ) grows as |log λ|."""
    xp = namespace(probs)
    density = table.density
    logits = logit(probs)
    inside = density.log_prob(logits) - log_jacobian(logits)
    shape = xp.where(probs > 0.5, density.concentration0, density.concentration1)
    flat = xp.where(density.nu > 0, xp.inf, -table.log_normalizer)
    limit = xp.where(shape > 1, -xp.inf, xp.where(shape < 1, xp.inf, flat))
    return xp.where((probs == 0) | (probs == 1), limit, inside)


def logit_entropy(table: Table) -> Array:
    return -table.expect(table.density.over_nodes().log_prob(table.nodes))


def kl_divergence(p: Table, q: Table) -> Array:
    log_p, log_q = (table.density.over_nodes().log_prob(p.nodes) for table in (p, q))
    return clamp(p.expect(log_p - log_q), low=0.0)
