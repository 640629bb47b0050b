"""From the trials' results to estimates, claims and the sections of the report."""

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .trials import MEASURES, Preset, Trial

NAMES = {
    "cb": "CB",
    "bernoulli": "Bernoulli",
    "bernoulli-corrected": "Bernoulli with μ⁻¹",
    "gaussian": "Gaussian",
    "gaussian-unnormalised": "Gaussian, no constant",
    "beta": "Beta",
    "beta-unnormalised": "Beta, no constant",
    "torch-cb": "torch's CB",
}
_SYMBOLS = {"warp": "γ", "beta": "β"}
_FORMATS = {1e7: ".3g", 20: ".1f", 1: ".2f", 0: ".3f"}
"""The format for numbers of at least each magnitude."""
_DEFAULTS = {axis.name: axis.default for axis in fields(Trial) if axis.default is not MISSING}


class Estimate(NamedTuple):
    """A mean over seeds, with its standard error."""

    mean: float
    error: float
    diverged: int = 0

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        """Average over seeds. A diverged trial has no value."""
        values = values.astype(float)
        error = values.std() / max(values.count(), 1) ** 0.5
        return cls(values.mean(), error, diverged=int(values.isna().sum()))

    def __str__(self) -> str:
        if np.isnan(self.mean):
            return "diverged" if self.diverged else "not run"
        form = next(form for least, form in _FORMATS.items() if abs(self.mean) >= least)
        text = f"{self.mean:{form}}"
        if np.isfinite(self.error):
            text += f" ± {self.error:{form}}"
        if self.diverged:
            text += f" ({self.diverged} diverged)"
        return text

    @property
    def margin(self) -> str:
        return str(self) if np.isnan(self.mean) else f"by {self}"

    def above(self, level: float = 0.0) -> str:
        """Return the verdict, which needs two standard errors either way."""
        if self.mean - 2 * self.error > level:
            return "yes"
        return "no" if self.mean + 2 * self.error <= level else "unclear"

    def near(self, level: float, proportion: float) -> str:
        """Return the verdict on whether the mean is within a proportion of a level."""
        return (
            "unclear" if np.isnan(self.mean) else verdict(abs(self.mean / level - 1) < proportion)
        )


class Claim(NamedTuple):
    """A row of the report's table of claims."""

    text: str
    published: str
    ours: str
    holds: str


def paired(first: pd.Series, second: pd.Series) -> pd.Series:
    """Return the differences for the seeds that both have."""
    return (first - second)[first.index.intersection(second.index)]


def verdict(holds: bool | np.bool_) -> str:
    return "yes" if holds else "no"


@dataclass
class Section:
    title: str
    text: str
    figure: Figure | None = None
    table: pd.DataFrame | None = None
    claims: list[Claim] = field(default_factory=list)


@dataclass(frozen=True)
class Findings:
    """The results of all trials that have finished, and the questions that sections ask of them."""

    preset: Preset
    out: Path
    data_dir: Path | None
    results: pd.DataFrame
    unfinished: int

    def by_seed(self, measure: str, likelihood: str, **where: Any) -> pd.Series:
        """Return a measure for each seed. Options not in `where` have a trial's defaults."""
        rows = self.results
        for name, value in (_DEFAULTS | where | {"likelihood": likelihood}).items():
            rows = rows[rows[name] == value]
        return rows.set_index("seed")[measure].astype(float)

    def estimate(self, measure: str, likelihood: str, **where: Any) -> Estimate:
        return Estimate.of(self.by_seed(measure, likelihood, **where))

    def gap(self, measure: str, first: str, second: str, **where: Any) -> pd.Series:
        return paired(self.by_seed(measure, first, **where), self.by_seed(measure, second, **where))

    def beats(
        self, measure: str, first: str, second: str, published: str = "yes", **where: Any
    ) -> Claim:
        """Test that the first scores above the second, at each value of a tuple in `where`."""
        text = f"{MEASURES[measure]}: {NAMES[first]} above {NAMES[second]}"
        swept = next((name for name, value in where.items() if isinstance(value, tuple)), None)
        if swept is None:
            gap = Estimate.of(self.gap(measure, first, second, **where))
            return Claim(text, published, gap.margin, gap.above())
        symbol = _SYMBOLS[swept]
        gaps = {
            value: Estimate.of(self.gap(measure, first, second, **{swept: value}))
            for value in where[swept]
        }
        verdicts = [gap.above() for gap in gaps.values()]
        least = min(gaps, key=lambda value: np.nan_to_num(gaps[value].mean, nan=np.inf))
        ours = f"at {verdicts.count('yes')} of {len(gaps)}; "
        ours += f"smallest gap {gaps[least]} at {symbol} = {least:g}"
        overall = next(word for word in ("no", "unclear", "yes") if word in verdicts)
        return Claim(f"{text} at every {symbol}", published, ours, overall)

    def curve(
        self, panel: Axes, measure: str, likelihood: str, swept: str, values: Sequence[float]
    ) -> None:
        """Plot a measure with its errors, along the values of one of a trial's options."""
        estimates = [self.estimate(measure, likelihood, **{swept: value}) for value in values]
        means = [estimate.mean for estimate in estimates]
        errors = np.nan_to_num([estimate.error for estimate in estimates])
        panel.errorbar(values, means, errors, label=NAMES[likelihood], marker=".", capsize=2)
        panel.set(xlabel=_SYMBOLS[swept], title=MEASURES[measure])
