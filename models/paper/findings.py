"""From the trials' results to estimates, claims and the sections of the report."""

from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .presets import Preset
from .trials import MEASURES, Trial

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
_DEFAULTS = {axis.name: axis.default for axis in fields(Trial) if axis.default is not MISSING}


class Estimate(NamedTuple):
    mean: float
    error: float
    diverged: int = 0

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        """Over seeds. A diverged trial has no value."""
        values = values.astype(float)
        return cls(
            values.mean(), values.std() / max(values.count(), 1) ** 0.5, int(values.isna().sum())
        )

    def __str__(self) -> str:
        if np.isnan(self.mean):
            return "diverged" if self.diverged else "not run"
        size = abs(self.mean)
        form = ".3g" if size >= 1e7 else ".1f" if size >= 20 else ".2f" if size >= 1 else ".3f"
        error = f" ± {self.error:{form}}" if np.isfinite(self.error) else ""
        return f"{self.mean:{form}}{error}" + (
            f" ({self.diverged} diverged)" if self.diverged else ""
        )

    @property
    def margin(self) -> str:
        return str(self) if np.isnan(self.mean) else f"by {self}"

    def above(self, level: float = 0.0) -> str:
        """The verdict, which needs two standard errors either way."""
        if self.mean - 2 * self.error > level:
            return "yes"
        return "no" if self.mean + 2 * self.error <= level else "unclear"

    def near(self, level: float, share: float) -> str:
        return "unclear" if np.isnan(self.mean) else verdict(abs(self.mean / level - 1) < share)


class Claim(NamedTuple):
    text: str
    published: str
    ours: str
    holds: str


def paired(first: pd.Series, second: pd.Series) -> pd.Series:
    """The difference, for the seeds that both have."""
    return (first - second)[first.index.intersection(second.index)]


def verdict(holds: Any) -> str:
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
    preset: Preset
    out: Path
    data_dir: Path | None
    results: pd.DataFrame
    unfinished: int

    def by_seed(self, measure: str, likelihood: str, **where: Any) -> pd.Series:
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
        """That one likelihood scores above another, at each value of any tuple in `where`."""
        text = f"{MEASURES[measure]}: {NAMES[first]} above {NAMES[second]}"
        swept = next((name for name, value in where.items() if isinstance(value, tuple)), None)
        if swept is None:
            gap = Estimate.of(self.gap(measure, first, second, **where))
            return Claim(text, published, gap.margin, gap.above())
        symbol = {"warp": "γ", "beta": "β"}[swept]
        gaps = {
            v: Estimate.of(self.gap(measure, first, second, **{swept: v})) for v in where[swept]
        }
        verdicts = [gap.above() for gap in gaps.values()]
        least = min(gaps, key=lambda value: np.nan_to_num(gaps[value].mean, nan=np.inf))
        ours = f"at {verdicts.count('yes')} of {len(gaps)}; "
        ours += f"least {gaps[least]} at {symbol} = {least:g}"
        overall = next(word for word in ("no", "unclear", "yes") if word in verdicts)
        return Claim(f"{text} at every {symbol}", published, ours, overall)

    def curve(
        self, panel: Any, measure: str, likelihood: str, swept: str, values: Any, **style: Any
    ) -> None:
        means, errors, _ = zip(
            *(self.estimate(measure, likelihood, **{swept: value}) for value in values), strict=True
        )
        style = {"label": NAMES[likelihood], "marker": ".", "capsize": 2, **style}
        panel.errorbar(values, means, np.nan_to_num(errors), **style)
        panel.set(xlabel={"warp": "γ", "beta": "β"}[swept], title=MEASURES[measure])
