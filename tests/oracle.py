"""The definitions, in mpmath and in exact fractions. Nothing here is shared with the library."""

import itertools
import math
from fractions import Fraction
from functools import cache

import mpmath as mp

mp.mp.dps = 80


def partition(eta):
    return mp.log(mp.expm1(eta) / eta) if eta else mp.mpf(0)


def mean(eta):
    return -1 / mp.expm1(-eta) - 1 / eta if eta else mp.mpf(0.5)


def variance(eta):
    return 1 / eta**2 - 1 / (2 * mp.sinh(eta / 2)) ** 2 if eta else mp.mpf(1) / 12


def cdf(eta, x):
    return mp.expm1(eta * x) / mp.expm1(eta) if eta else x


def icdf(eta, u):
    return mp.log1p(u * mp.expm1(eta)) / eta if eta else u


def d_icdf(eta, u):
    if not eta:
        return u * (1 - u) / 2
    return (u * mp.exp(eta) / (1 + u * mp.expm1(eta)) - icdf(eta, u)) / eta


def log_cdf(eta, x):
    above = cdf(-eta, 1 - x)
    return mp.log1p(-above) if above < 0.5 else mp.log(cdf(eta, x))


def quantity(name, eta, x):
    """A value, and the scale on which its error is measured."""
    eta, x = mp.mpf(eta), mp.mpf(x)
    end = int(eta > 0)
    value = {
        "log_prob": lambda: eta * x - partition(eta),
        "d_log_prob": lambda: x - mean(eta),
        "d2_log_prob": lambda: -variance(eta),
        "mean": lambda: mean(eta),
        "d_mean": lambda: variance(eta),
        "variance": lambda: variance(eta),
        "entropy": lambda: partition(eta) - eta * mean(eta),
        "cdf": lambda: cdf(eta, x),
        "log_cdf": lambda: log_cdf(eta, x),
        "log_survival": lambda: log_cdf(-eta, 1 - x),
        "icdf": lambda: icdf(eta, x),
        "d_icdf": lambda: d_icdf(eta, x),
        "kl": lambda: (eta - x) * mean(eta) - partition(eta) + partition(x),
        "mgf": lambda: mp.exp(partition(eta + x) - partition(eta)),
    }[name]()
    # An exponential's relative error is the absolute error of its exponent.
    scale = {
        "log_prob": lambda: max(1, abs(value), abs(eta * (x - end))),
        "d_log_prob": lambda: max(abs(x - end), mean(-abs(eta))),
        "cdf": lambda: value * (1 + end * eta * (1 - x)),
        "log_cdf": lambda: -value * (1 - (1 - end) * eta * x),
        "log_survival": lambda: -value * (1 + end * eta * (1 - x)),
        "d_icdf": lambda: max(value, variance(eta)),
    }.get(name, lambda: abs(value))()
    return float(value), float(scale)


@cache
def cbeta(alpha, beta, nu):
    """log Z, the mean and sd of η, the mean of λ, and P(λ < 1/2)."""

    def log_kernel(eta):
        log_c = mp.log(eta / mp.tanh(eta / 2)) if eta else mp.log(2)
        return -alpha * mp.log1p(mp.exp(-eta)) - beta * mp.log1p(mp.exp(eta)) + nu * log_c

    with mp.workdps(20):
        ladder = [mp.mpf(1.1) ** k for k in range(-70, 220)]
        grid = [-x for x in ladder[::-1]] + [mp.mpf(0)] + ladder
        heights = [log_kernel(eta) for eta in grid]
        top = max(heights)
        nodes = mp.calculus.quadrature.GaussLegendre(mp.mp).calc_nodes(4, 70)
        terms = []
        for i in range(len(grid) - 1):
            if max(heights[i : i + 2]) > top - 60:
                middle, half = (grid[i + 1] + grid[i]) / 2, (grid[i + 1] - grid[i]) / 2
                points = [(middle + half * x, half * w) for x, w in nodes]
                terms += [(eta, w * mp.exp(log_kernel(eta) - top)) for eta, w in points]
        total = sum(w for _, w in terms)

        def expect(f):
            return sum(f(eta) * w for eta, w in terms) / total

        centre = expect(lambda eta: eta)
        values = (
            top + mp.log(total),
            centre,
            mp.sqrt(expect(lambda eta: (eta - centre) ** 2)),
            expect(lambda eta: 1 / (1 + mp.exp(-eta))),
            expect(lambda eta: eta < 0),
        )
        return [float(value) for value in values]


def log_mean_of_uniforms(order, y):
    """By the alternating sum, which is exact in fractions."""
    x = order * Fraction(y)
    terms = ((-1) ** j * math.comb(order, j) * (x - j) ** (order - 1) for j in range(int(x) + 1))
    density = order * sum(terms) / math.factorial(order - 1)
    return mp.log(density.numerator) - mp.log(density.denominator)


def cobin(order, eta, y):
    return log_mean_of_uniforms(order, y) + order * (mp.mpf(eta) * y - partition(mp.mpf(eta)))


def cell(eta, low, high):
    """log P(low ≤ X ≤ high), its scale, its derivative in η, and that one's scale."""
    eta, low, high = map(mp.mpf, (eta, low, high))
    if eta > 0:
        value, scale, slope, slope_scale = cell(-eta, 1 - high, 1 - low)
        return value, scale, -slope, slope_scale
    width, outside = high - low, cdf(eta, low) + cdf(-eta, 1 - high)
    direct = eta * low + partition(eta * width) + mp.log(width) - partition(eta)
    value = mp.log1p(-outside) if outside < 0.5 else direct
    within = low + width * mean(eta * width)
    # Near 1 the value is a tail's probability, whose error is that of its exponent.
    scale = -value * (1 - eta * high if outside < 0.5 else 1)
    return tuple(map(float, (value, scale, within - mean(eta), max(within, mean(eta)))))


@cache
def cobin_cell(order, eta, low, high):
    """By inclusion and exclusion over the draws that an exponential would put past 1."""
    at_far_end = high < 1e-6 if eta > 0 else low > 1 - 1e-6  # where the terms cancel most
    with mp.workdps(60 + order * (14 if at_far_end else 3)):
        a, low, high = -mp.mpf(eta), mp.mpf(low), mp.mpf(high)
        if a < 0:
            a, low, high = -a, 1 - high, 1 - low

        def survival(x):
            """Of a sum of exponentials; with no tilt, minus the cdf of a sum of half-lines."""
            if not a:
                return -(max(x, 0) ** order) / mp.factorial(order)
            term = total = mp.mpf(1)
            for i in range(1, order if x > 0 else 0):
                term *= a * x / i
                total += term
            return mp.exp(-a * max(x, 0)) * total

        def between(x, y):
            """Of a narrow bin near 0, the difference of the cdfs has the digits."""
            if a and 0 < a * y < order / 2:
                return mp.gammainc(order, 0, a * y, True) - mp.gammainc(
                    order, 0, a * max(x, 0), True
                )
            return survival(x) - survival(y)

        terms = (
            (-1) ** j
            * math.comb(order, j)
            * mp.exp(-a * j)
            * between(order * low - j, order * high - j)
            for j in range(min(order, int(order * high)) + 1)
        )
        return +mp.log(sum(terms) / (-mp.expm1(-a) if a else 1) ** order)


def _log_divided_difference(points):
    """Of exp, by residues, with ties parted by 1e-30 and digits enough for what that cancels."""
    points = sorted(points)
    ties = max(points.count(point) for point in set(points))
    close = sum(b - a < 1 for a, b in itertools.pairwise(points))
    with mp.workdps(60 + 32 * ties + 10 * close + 3 * len(points)):
        parted = [mp.mpf(x) - points[-1] + i * mp.mpf(10) ** -30 for i, x in enumerate(points)]
        terms = (mp.exp(a) / mp.fprod(a - b for b in parted if b != a) for a in parted)
        return mp.log(mp.fsum(terms)) + points[-1]


def _log_series(points):
    """The same, as a power series of positive terms. Its length grows with the spread."""
    least, count = min(points), len(points)
    with mp.workdps(40):
        sums = [mp.mpf(1)] * count  # complete symmetric polynomials of the first k points
        total = scale = 1 / mp.factorial(count - 1)
        for order in itertools.count(1):
            sums = list(
                itertools.accumulate(
                    s * (mp.mpf(x) - least) for s, x in zip(sums, points, strict=True)
                )
            )
            scale /= count - 1 + order
            total += (term := scale * sums[-1])
            if term <= total * 1e-30:
                return mp.log(total) + least


def _log_two_levels(low, lows, high, highs):
    """The same, for two values with their counts, by Kummer's function."""
    with mp.workdps(40):
        count = lows + highs
        kummer = mp.hyp1f1(lows, count, mp.mpf(low) - high, maxterms=10**6, maxprec=10**5)
        return high + mp.log(kummer) - mp.loggamma(count)


def simplex_log_normalizer(points):
    levels = sorted(set(points))
    if len(levels) == 2:
        return _log_two_levels(*(y for x in levels for y in (x, points.count(x))))
    return (_log_series if levels[-1] - levels[0] < 100 else _log_divided_difference)(points)


@cache
def simplex(*logits):
    """log Z, two means, a variance and a covariance. A repeated logit gives a derivative."""
    first, last = logits[0], logits[-1]
    with mp.workdps(40):
        log_z = simplex_log_normalizer([*logits])
        a, b, aa, ab = (
            mp.exp(simplex_log_normalizer([*logits, *more]) - log_z)
            for more in ([first], [last], [first, first], [first, last])
        )
        return [float(x) for x in (log_z, a, b, 2 * aa - a * a, ab - a * b)]
