"""`gp(x)` and `gp(east, north)`: a Matérn process, at a cost that is linear in the rows.

On a box around the data the process is a sum of sines, whose independent weights have the kernel's
spectral density as their variance (Solin and Särkkä, 2020). The `k` lowest frequencies are kept.
"""

import ast
import itertools
import math
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from cb_ppl.core.arrays import Array

from ...formula.encoding import split_outside_brackets
from ..sites import Site, Values
from .base import Context, RandomTerm, Term, times

MAX_SINES, MAX_NUMBERS = 2000, 2**27
_DEFAULT_SINES = {1: 50, 2: 400}
_MARGIN = {1: 0.5, 2: 0.12}
"""Between the data and the box, as a share of the data's longest side. The process is 0 there."""


def _options(text: str) -> tuple[list[str], dict[str, Any]]:
    arguments = [argument.strip() for argument in split_outside_brackets(text, ",")]
    named = [re.fullmatch(r"(k|nu)\s*=\s*([\d.]+)", argument) for argument in arguments]
    options = {match[1]: ast.literal_eval(match[2]) for match in named if match}
    coordinates = [argument for argument, match in zip(arguments, named, strict=True) if not match]
    options = {"k": _DEFAULT_SINES.get(len(coordinates)), "nu": 1.5} | options
    if len(coordinates) > 2 or options["k"] not in range(1, MAX_SINES + 1) or not options["nu"]:
        raise ValueError(f"gp takes one or two columns, k from 1 to {MAX_SINES} and nu above 0.")
    return coordinates, options


@dataclass(frozen=True)
class GaussianProcess(RandomTerm):
    """Sites: the sd in the predictor's unit, the range as a share of the data's extent, weights."""

    suffix: str
    smoothness: str
    """Matérn's ν, as text: it is part of the model's form, not of its numbers."""
    frequencies: np.ndarray
    """Of shape (sines, coordinates), in radians over the data's extent."""
    unit: float
    extent: float
    box: np.ndarray = field(compare=False)

    pattern = r"gp\s*\((.*)\)"

    @classmethod
    def parse(cls, match: re.Match, context: Context) -> list[Term]:
        coordinates, options = _options(match[1])
        encoding, x = context.encode(" + ".join(["0", *(f"I({one})" for one in coordinates)]))
        extent = float(np.ptp(x, axis=0).max())
        if encoding.levels or x.shape[1] != len(coordinates) or not extent:
            raise ValueError(f"{match[0]} needs columns of numbers that vary.")
        if len(x) * options["k"] > MAX_NUMBERS:
            raise ValueError(f"In {match[0]}, rows × k is over {MAX_NUMBERS:,}. Give a smaller k.")
        box = (
            np.array([x.min(axis=0), x.max(axis=0)])
            + np.array([[-1], [1]]) * _MARGIN[x.shape[1]] * extent
        )
        most = options["k"] if x.shape[1] == 1 else min(options["k"], 4 * math.isqrt(options["k"]))
        waves = np.array(list(itertools.product(range(1, most + 1), repeat=x.shape[1])))
        frequencies = np.pi * waves * extent / np.ptp(box, axis=0)
        lowest_first = np.argsort((frequencies**2).sum(axis=1), kind="stable")
        frequencies = frequencies[lowest_first[: options["k"]]]

        suffix, priors = context.suffix("gp", " ".join(coordinates)), context.priors
        scale = priors.scale(f"gp_sd{suffix}", context.unit) / context.unit
        loc, spread = priors.pair(f"gp_range{suffix}", (math.log(extent / 5), 1))
        sites = (
            Site.of(f"gp_sd{suffix}", "HalfNormal", [scale], math.log(0.4 * scale)),
            Site.of(
                f"gp_range{suffix}",
                "LogNormal",
                (loc - math.log(extent), spread),
                loc - math.log(extent),
            ),
            Site.of(f"gp_weights{suffix}", "Normal", (np.zeros((len(frequencies), 1)), 1)),
        )
        return [
            cls(sites, encoding, suffix, str(options["nu"]), frequencies, context.unit, extent, box)
        ]

    def design(self, table: pd.DataFrame) -> np.ndarray:
        x = super().design(table)
        if (outside := ((x < self.box[0]) | (x > self.box[1])).any(axis=1)).any():
            raise ValueError(
                f"Row {table.index[outside.argmax()]} lies too far from the fit's data for its gp "
                f"term, which reaches from {self.box[0].round(6)} to {self.box[1].round(6)}."
            )
        return self.sines(x)

    def sines(self, x: np.ndarray) -> np.ndarray:
        angles = (x - self.box[0])[:, None, :] / self.extent * self.frequencies
        return (np.sin(angles) * np.sqrt(2 * self.extent / np.ptp(self.box, axis=0))).prod(axis=-1)

    def factor(self, values: Values) -> Array:
        """The root of Matérn's spectral density, for the kernel of √(2ν)·distance / range."""
        sd, length = (values[site.name][..., None] for site in self.sites[:2])
        nu, half = float(self.smoothness), self.frequencies.shape[1] / 2
        constant = (2 * math.pi / nu) ** half * math.gamma(nu + half) / math.gamma(nu)
        falling = (1 + length**2 * (self.frequencies**2).sum(-1) / (2 * nu)) ** (-(nu + half) / 2)
        return (self.unit * sd * constant**0.5 * length**half * falling)[..., None, None]

    def report(self, values: Values) -> Values:
        sd, length, weights = (site.name for site in self.sites)
        return {
            sd: self.unit * values[sd],
            length: self.extent * values[length],
            weights: self.effects(values)[..., 0],
        }

    def value(self, reported: Values, design: Any) -> Array:
        return times(reported[self.sites[-1].name], design)

    def basis(self, design: Any) -> np.ndarray:
        return design

    def axes(self) -> dict[str, dict[str, Any]]:
        return {self.sites[-1].name: {f"gp_sine{self.suffix}": np.arange(len(self.frequencies))}}
