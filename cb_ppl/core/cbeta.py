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


def rule(x: Array) -> tuple[Array, Array]:
    """The nodes and weights of one panel, on [0, 1]."""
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
        return Side

    def main_side(self) -> Side:
        xp = namespace(self.nu)
        rightwards = self.concentration1 > self.concentration0
        rate = xp.where(rightwards, self.concentration0, self.concentration1)
        other = xp.where(rightwards, self.concentration1, self.concentration0)
        return self.kind()(rate, (self.nu - other) - rate, self.nu)

    def on_side(self, rate: Array, a: Array) -> Array:
        main = self.main_side()
        return self.log_height + main.rise(a, self.mode) - (rate - main.rate) * a

    def log_prob(self, logits: Array) -> Array:
        positive, a = reflect(logits)
        rate = namespace(a).where(positive, self.concentration0, self.concentration1)
        return self.on_side(rate, a)

    def slope(self, logits: Array) -> Array:
        """Of the log density."""
        xp, (positive, a) = namespace(logits), reflect(logits)
        rate = xp.where(positive, self.concentration0, self.concentration1)
        outwards = self.nu * mean_distance(a) - self.main_side().excess * sigmoid(-a) - rate
        return xp.where(positive, outwards, -outwards)

    def over_nodes(self) -> "Density":
        """With an axis more, to be evaluated at rows of nodes."""
        return type(self)(*(field[..., None] for field in self))


class PlainDensity(Density):
    def kind(self) -> type[Side]:
        return PlainSide


class Table(NamedTuple):
    density: Density
    starts: Array
    """Of the panels, ascending, along the last axis."""
    ends: Array
    nodes: Array
    weights: Array
    """The probability that each node stands for."""
    log_normalizer: Array

    def expect(self, values: Array) -> Array:
        return namespace(values).sum(self.weights * values, axis=-1)

    def mode_sign(self) -> Array:
        """1 where the highest mode is at a positive logit, else −1."""
        rightwards = self.density.concentration1 > self.density.concentration0
        return 2 * namespace(self.nodes).astype(rightwards, self.nodes.dtype) - 1


def _edges(low: Array, high: Array, excess: Array) -> Array:
    """Panel edges that are close where excess·e^−a turns into a cliff, and widen as sinh."""
    xp = namespace(low)
    cliff = xp.log1p(xp.abs(excess))
    first, last = xp.asinh((low - cliff) / 3), xp.asinh((high - cliff) / 3)
    panels = 8 if is_double(low) else 4
    fractions = like([i / panels for i in range(panels + 1)], low)
    half = clamp(last - first, low=1e-3)[..., None] * fractions / 2
    # sinh(first + 2·half) − sinh(first) as a product, which keeps a narrow span's digits.
    offsets = xp.cosh(first[..., None] + half) * xp.sinh(half)
    return low[..., None] + (high - low)[..., None] * (offsets / offsets[..., -1:])


def _layout(rates: Array, excess: Array, nu: Array) -> Array:
    """For each side: its mode, then the edges of its panels."""
    sides = (PlainSide if PlainSide.serves(rates, nu) else Side)(rates, excess, nu)
    modes = sides.mode()
    return namespace(nu).concat([modes[..., None], _edges(*sides.span(modes), excess)], axis=-1)


def tabulate(
    concentration1: Array, concentration0: Array, nu: Array, *, plain: bool = False
) -> Table:
    """For parameters of one shape and type. `plain` allows `PlainSide` where it serves."""
    xp = namespace(nu)
    zero = xp.zeros_like(nu)
    plain = plain and PlainSide.serves(concentration1, concentration0, nu)
    density = (PlainDensity if plain else Density)(concentration1, concentration0, nu, zero, zero)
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
    starts, ends = along_line(-outer[0], inner[1]), along_line(-inner[0], outer[1])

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
    """The mean and the variance of η."""
    xp = namespace(table.nodes)
    # Mirrored terms are added first, so that the mean of a symmetric law is exactly 0.
    terms = table.weights * table.nodes
    mean = xp.sum(terms + xp.flip(terms, axis=-1), axis=-1) / 2
    return mean, _variance(table, table.nodes, mean)


def probs_moments(table: Table) -> tuple[Array, Array]:
    """The mean and the variance of λ, from its distance to the nearer end."""
    sign = table.mode_sign()
    distances = sigmoid(-sign[..., None] * table.nodes)
    mean = table.expect(distances)
    return namespace(sign).where(sign > 0, 1 - mean, mean), _variance(table, distances, mean)


def log_jacobian(logits: Array) -> Array:
    """log dλ/dη."""
    xp = namespace(logits)
    _, a = reflect(logits)
    return -a - 2 * xp.log1p(xp.exp(-a))


def probs_log_prob(table: Table, probs: Array) -> Array:
    """The log density of λ. At an end it is the limit, where C(λ) grows as |log λ|."""
    xp, density, logits = namespace(probs), table.density, logit(probs)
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
