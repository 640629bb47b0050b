"""`gp(x)` and `gp(east, north)`: a Matérn process, at a cost that is linear in the rows.

On a box around the data the process is a sum of sines, whose independent weights have the kernel's
spectral density as their variance (Solin and Särkkä, 2020). The `k` lowest frequencies are kept.

The sines fade to 0 at the box's edge, but the process does not. So beyond the data, intervals also
get the variance that the sines have lost since the nearest side of the data.
"""

import math
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array

from .formula.encoding import Encoding
from .formula.tree import Call, Constant, Cost
from .priors import Site, Values
from .terms import Axes, Context, RandomTerm, Term, times

_MAX_SINES = 2000
"""Laplace's method factors a dense matrix of this side at every step."""
_MAX_NUMBERS = 2**27
"""The most rows × sines. The design then takes a gigabyte."""
_DEFAULT_SINES = {1: 50, 2: 400}
"""By the number of coordinates. More sines follow finer detail, and take longer."""
_START = 0.4
"""The sd starts at this fraction of its prior's scale."""
_MARGIN = {1: 0.5, 2: 0.12}
"""The gap between the data and the box, as a fraction of the data's longest side."""
_ROUNDING = 1e-6
"""A point beyond the data by less than this fraction of its extent counts as within it."""
_DEFAULT_SMOOTHNESS = 1.5
_SMOOTHNESS = 1e-3, 170
"""Beyond these the gamma function leaves the floats, and the kernel has long stopped changing."""


def _options(call: Call) -> tuple[int, float]:
    """Read the number of sines and the smoothness."""
    if len(call.arguments) not in _DEFAULT_SINES:
        raise ValueError(f"In {call.text}, gp takes one or two columns, and then k= and nu=.")
    dimensions = len(call.arguments)
    options: dict[str, object] = {"k": _DEFAULT_SINES[dimensions], "nu": _DEFAULT_SMOOTHNESS}
    for key, node in call.keywords.items():
        if key not in options:
            advice = " For a curve for each level, write g * bs(x, df=4)." if key == "by" else ""
            raise ValueError(f"In {call.text}, gp has no option {key}, only k and nu.{advice}")
        options[key] = node.value if isinstance(node, Constant) else None
    count, smoothness = options["k"], options["nu"]
    if type(count) is not int or not 1 <= count <= _MAX_SINES:
        raise ValueError(
            f"In {call.text}, k must be a whole number from 1 to {_MAX_SINES}, such as k=100."
        )
    lowest, highest = _SMOOTHNESS
    if not isinstance(smoothness, int | float) or not lowest <= smoothness <= highest:
        raise ValueError(
            f"In {call.text}, nu must be a number from {lowest} to {highest}, such as nu=2.5."
        )
    return count, float(smoothness)


def _frequencies(count: int, box: np.ndarray, extent: float) -> np.ndarray:
    """Find the lowest frequencies whose sines are 0 on all sides of the box."""
    dimensions = box.shape[1]
    # On a square the lowest lie within about √count waves each way. A long box needs more.
    most = count if dimensions == 1 else min(count, 4 * math.isqrt(count))
    waves = 1 + np.indices((most,) * dimensions).reshape(dimensions, -1).T
    frequencies = np.pi * waves * extent / np.ptp(box, axis=0)
    lowest_first = np.argsort((frequencies**2).sum(axis=1), kind="stable")
    return frequencies[lowest_first[:count]]


def _density_constant(smoothness: float, dimensions: int) -> float:
    """Compute Matérn's spectral density at frequency 0, for an sd and a range of 1."""
    half = dimensions / 2
    gammas = math.gamma(smoothness + half) / math.gamma(smoothness)
    return (2 * math.pi / smoothness) ** half * gammas


@dataclass(frozen=True)
class GaussianProcess(RandomTerm[np.ndarray]):
    """Its sites are the sd, the range, and the standardised weights of the sines.

    The sd is in the predictor's unit, and the range is a fraction of the data's extent.
    """

    encoding: Encoding = field(compare=False)
    suffix: str
    smoothness: float
    """Matérn's ν."""
    density_constant: float
    """It is precomputed from ν, because `math.gamma` cannot take a traced value."""
    frequencies: np.ndarray
    """The radians over the data's extent, in the shape (sines, coordinates)."""
    unit: float
    extent: float
    """The longest side of the data."""
    box: np.ndarray = field(compare=False)
    """The lowest and the highest corner, in the shape (2, coordinates)."""

    function = "gp"

    @classmethod
    def parse(cls, node: Call, context: Context) -> list[Term]:
        count, smoothness = _options(node)
        context.budget.spend(Cost.PRODUCT, 2 * count)
        encoding, x = context.encode_numeric(node)
        extent = float(np.ptp(x, axis=0).max())
        margin = _MARGIN[x.shape[1]] * extent
        box = np.array([x.min(axis=0) - margin, x.max(axis=0) + margin])
        if not 0 < np.ptp(box, axis=0).min() < np.inf:
            raise ValueError(f"{node.text} needs columns of numbers that vary.")
        if len(x) * count > _MAX_NUMBERS:
            raise ValueError(
                f"In {node.text}, rows × k is over {_MAX_NUMBERS:,}. Give a smaller k."
            )
        frequencies = _frequencies(count, box, extent)

        suffix = context.suffix("gp", " ".join(one.text for one in node.arguments))
        priors = context.priors
        scale = priors.scale(f"gp_sd{suffix}", context.unit) / context.unit
        log_range, spread = priors.pair(f"gp_range{suffix}", (math.log(extent / 5), 1))
        log_fraction = log_range - math.log(extent)
        sites = (
            Site.of(f"gp_sd{suffix}", "HalfNormal", [scale], math.log(_START * scale)),
            Site.of(f"gp_range{suffix}", "LogNormal", (log_fraction, spread), log_fraction),
            Site.of(f"gp_weights{suffix}", "Normal", (np.zeros((len(frequencies), 1)), 1)),
        )
        constant = _density_constant(smoothness, x.shape[1])
        unit = context.unit
        return [cls(sites, encoding, suffix, smoothness, constant, frequencies, unit, extent, box)]

    @property
    def dimensions(self) -> int:
        return self.frequencies.shape[1]

    def design(self, table: pd.DataFrame) -> np.ndarray:
        """Return the sines. Beyond the data, append their lost squares and each row's side."""
        x = self.encoding.matrix(table)
        low, high = self.box
        outside = ((x < low) | (x > high)).any(axis=1)
        if outside.any():
            raise ValueError(
                f"Row {table.index[outside.argmax()]} lies too far from the fit's data for its gp "
                f"term, which reaches from {low.round(6)} to {high.round(6)}."
            )
        inset = _MARGIN[self.dimensions] * self.extent
        nearest = x.clip(low + inset, high - inset)
        steps = (x - nearest) / self.extent
        sines = self.sines(x)
        if np.abs(steps).max() < _ROUNDING:
            return sines
        # Each side of the data has its own noise, and a corner mixes that of two sides.
        sides = np.hstack([steps, -steps]).clip(min=0)
        sides /= np.linalg.norm(sides, axis=1, keepdims=True).clip(min=_ROUNDING)
        return np.hstack([sines, self.sines(nearest) ** 2 - sines**2, sides])

    def reaches_beyond(self, design: np.ndarray) -> bool:
        return design.shape[1] > len(self.frequencies)

    @property
    def _noise_name(self) -> str:
        return f"gp_beyond{self.suffix}"

    def noise(self, draws: int, rng: np.random.Generator) -> Values:
        """Draw the numbers with which `value` makes up the variance that the sines lack."""
        return {self._noise_name: rng.standard_normal((draws, 2 * self.dimensions))}

    def sines(self, x: np.ndarray) -> np.ndarray:
        """Evaluate the basis at some points, in the shape (points, sines)."""
        corner, _ = self.box
        angles = (x - corner)[:, None, :] / self.extent * self.frequencies
        # On a side of length L, the square of √(2/L)·sin integrates to 1.
        heights = np.sqrt(2 * self.extent / np.ptp(self.box, axis=0))
        return (np.sin(angles) * heights).prod(axis=-1)

    def factor(self, values: Values) -> Array:
        """Compute the root of Matérn's spectral density, for a kernel of √(2ν)·distance / range."""
        sd, length = (values[site.name][..., None] for site in self.scale_sites)
        nu = self.smoothness
        half = self.dimensions / 2
        squares = (self.frequencies**2).sum(-1)
        falling = (1 + length**2 * squares / (2 * nu)) ** (-(nu + half) / 2)
        height = self.unit * sd * self.density_constant**0.5 * length**half
        return (height * falling)[..., None, None]

    def report(self, values: Values) -> Values:
        sd, length, weights = (site.name for site in self.sites)
        return {
            sd: self.unit * values[sd],
            length: self.extent * values[length],
            weights: self.effects(values)[..., 0],
        }

    def value(self, reported: Values, design: np.ndarray) -> Array:
        weights = reported[self.effects_site.name]
        if not self.reaches_beyond(design):
            return times(weights, design)
        count = len(self.frequencies)
        sines, missing, sides = np.split(design, [count, 2 * count], axis=1)
        if self._noise_name not in reported:
            return times(weights, sines)
        sd, length = (site.name for site in self.scale_sites)
        roots = self.factor({sd: reported[sd] / self.unit, length: reported[length] / self.extent})
        variance = times(roots[..., 0, 0] ** 2, missing).clip(min=0)
        return times(weights, sines) + np.sqrt(variance) * times(reported[self._noise_name], sides)

    def basis(self, design: np.ndarray) -> np.ndarray:
        return design

    def axes(self) -> Axes:
        sines = np.arange(len(self.frequencies))
        return {self.effects_site.name: {f"gp_sine{self.suffix}": sines}}
