"""The cdf of a tabulated C-Beta law, and its inverse."""

from .arrays import (
    Array,
    clamp,
    indices,
    is_double,
    namespace,
    repeat,
    smallest_normal,
    stop_gradient,
)
from .cbeta import Density, Table, rule


def _by_panel(table: Table) -> Array:
    """Arrange the nodes' probabilities with a row for each panel."""
    xp = namespace(table.weights)
    return xp.reshape(table.weights, (*table.starts.shape, len(rule(table.weights)[0])))


def _mass_between(density: Density, start: Array, end: Array) -> Array:
    """Integrate the density between two points of one panel.

    The result has the sign of end − start.
    """
    xp = namespace(start)
    nodes, weights = rule(start)
    width = end - start
    log_heights = density.over_nodes().log_prob(start[..., None] + width[..., None] * nodes)
    return width * xp.sum(weights * xp.exp(log_heights), axis=-1)


def cdf(table: Table, logits: Array) -> Array:
    """Add the panels that lie below each logit to the part of the one that it lies in."""
    xp = namespace(logits)
    point = logits[..., None]
    passed = table.ends <= point
    within = (table.starts <= point) & ~passed
    whole = xp.sum(xp.where(passed, xp.sum(_by_panel(table), axis=-1), 0.0), axis=-1)
    start = xp.sum(xp.where(within, table.starts, 0.0), axis=-1)
    end = xp.where(xp.any(within, axis=-1), logits, start)
    total = clamp(whole + _mass_between(table.density, start, end), high=1.0)
    return xp.where(xp.isnan(logits), xp.nan, total)


def _before(masses: Array, upper: Array) -> Array:
    """Sum the mass before each entry of the last axis, from the far end where `upper` holds."""
    xp = namespace(masses)
    forwards, backwards = (
        xp.cumulative_sum(ordered, axis=-1, include_initial=True)[..., :-1]
        for ordered in (masses, xp.flip(masses, axis=-1))
    )
    return xp.where(upper[..., None], xp.flip(backwards, axis=-1), forwards)


def icdf(table: Table, u: Array) -> Array:
    """Find the quantile of η. Its last Newton steps carry the implicit gradient, −(∂F/∂θ) / p."""
    xp = namespace(u)
    u, _ = xp.broadcast_arrays(u, table.log_normalizer)
    # The upper half is counted from the right, where its small masses keep their digits.
    upper = u > 0.5
    direction = 1 - 2 * xp.astype(upper, u.dtype)
    tail = xp.where(upper, 1 - u, u)

    by_panel = _by_panel(table)
    before = _before(xp.sum(by_panel, axis=-1), upper)
    reached = xp.sum(indices(before < tail[..., None], u), axis=-1)
    reached = xp.where(reached > 0, reached, 1)
    panel = xp.where(upper, before.shape[-1] - reached, reached - 1)[..., None]

    def pick(rows: Array) -> Array:
        """Take each quantile's own panel from rows that have one for each panel."""
        rows = rows[(None,) * (panel.ndim + 1 - rows.ndim)]
        return xp.take_along_axis(rows, panel[..., None], axis=-2)[..., 0, :]

    start, end, outside = (pick(x[..., None])[..., 0] for x in (table.starts, table.ends, before))
    edge = xp.where(upper, end, start)
    wanted = tail - outside

    # Begin as if each node's mass were spread evenly over its own cell.
    cells = stop_gradient(pick(by_panel))
    floor = smallest_normal(u)  # keeps a mass that has underflowed from giving 0/0
    filled = (stop_gradient(wanted)[..., None] - _before(cells, upper)) / (cells + floor)
    _, cell_widths = rule(u)
    guess = edge + direction * (end - start) * xp.sum(
        clamp(filled, 0.0, 1.0) * cell_widths, axis=-1
    )

    def newton(logits: Array, density: Density, wanted: Array) -> Array:
        excess = _mass_between(density, edge, logits) - direction * wanted
        step = excess / (xp.exp(density.log_prob(logits)) + floor)
        # The value stays in its panel, even between two modes; the gradient is the step's own.
        free = logits - step
        return clamp(stop_gradient(free), start, end) + (free - stop_gradient(free))

    fixed_density = type(table.density)(*map(stop_gradient, table.density))
    fixed_wanted = stop_gradient(wanted)
    steps = 3 if is_double(u) else 2  # each doubles the digits, and float64 has twice as many
    logits = repeat(steps, lambda x: newton(x, fixed_density, fixed_wanted), guess)
    # Each step doubles the order of the derivatives that are right: two give three orders.
    logits = repeat(2, lambda x: newton(x, table.density, wanted), logits)
    return xp.where(tail == 0, -direction * xp.inf, logits)
