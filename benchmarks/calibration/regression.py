"""How often the default regression's 90% intervals cover the truth, beside statsmodels' sandwich.

python -m benchmarks.calibration.regression [RUNS [rows | tables | groups]]
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import expit, logit, ndtri

from cb_models.regression import Regression, regress

from .data import NOISES, TABLES, Generator, Noise, table

ROWS = 100
GROUPS, ROWS_IN_GROUP = 12, 10
EFFECT, SLOPE, GROUP_SD, EFFECT_SD = 0.3, 0.4, 0.6, 0.3
"""These are on the logit scale."""
SPLITS = {
    "fusarium": ("y", "year > 1986"),
    "germination": ("y", "nacl > 1"),
    "leafspot": ("y", "rep == 'R2'"),
    "lodging": ("y", "env > 'E3'"),
    "LossAversion": ("invest", "male == 'yes'"),
    "midwest": ("amerindan", "inmetro == 1"),
    "mmi_lakecat": ("MMI_BENT", "bfi > 50"),
    "MockJurors": ("confidence", "conflict == 'yes'"),
    "olive": ("arachidic", "region == 'Northern Italy'"),
    "votes": ("y", "year > 2004"),
}
"""For each table, the response, and the rows that count as treated."""

Run = dict[str, float]


def cover_of_new_values(fit: Regression, new: pd.DataFrame, **options: bool) -> float:
    """Where an interval starts within a mass at 0 or 1, the 5% of it that lie outside miss."""
    found = fit.predict(new, **options)
    inside = new.y.between(found.lower, found.upper)
    return (inside - 0.05 * (found.lower == 0) - 0.05 * (found.upper == 1)).mean()


def our_intervals(fit: Regression) -> dict[str, pd.Series]:
    return {"mean": fit.means("t").loc[1], "effect": fit.effects().loc["t"]}


def sandwich_intervals(formula: str, data: pd.DataFrame) -> dict[str, tuple[float, float]]:
    """Return the estimate and the half width of each, by the delta method."""
    fit = sm.GLM.from_formula(formula, data, family=sm.families.Binomial()).fit(cov_type="HC3")
    means, gradients = [], []
    for t in (0, 1):
        x = np.where(np.array(fit.model.exog_names) == "t", t, fit.model.exog)
        mean = expit(x @ fit.params.to_numpy())
        means.append(mean.mean())
        gradients.append(mean * (1 - mean) @ x / len(x))
    pairs = {
        "mean": (means[1], gradients[1]),
        "effect": (means[1] - means[0], gradients[1] - gradients[0]),
    }
    covariance = fit.cov_params().to_numpy()
    return {name: (x, ndtri(0.95) * (g @ covariance @ g) ** 0.5) for name, (x, g) in pairs.items()}


def _truths(untreated: float, treated: float) -> dict[str, float]:
    return {"mean": treated, "effect": treated - untreated}


def _beside_the_sandwich(
    formula: str, data: pd.DataFrame, new: pd.DataFrame, truths: dict[str, float], seed: int
) -> Run:
    fit = regress(formula, data, seed=seed, progress=False)
    theirs = sandwich_intervals(formula, data)
    run = {}
    for name, ours in our_intervals(fit).items():
        estimate, half_width = theirs[name]
        run[name] = ours.lower <= truths[name] <= ours.upper
        run[f"{name}, peer"] = abs(estimate - truths[name]) <= half_width
        run[f"{name}, width"] = (ours.upper - ours.lower) / (2 * half_width)
    return run | {"new value": cover_of_new_values(fit, new)}


def with_noise(noise: Noise, rng: Generator, seed: int) -> Run:
    data = pd.DataFrame({"x": rng.uniform(-1, 1, ROWS), "t": np.arange(ROWS) % 2})
    untreated = logit(noise.typical_mean) + SLOPE * data.x.to_numpy()
    means = expit(untreated + EFFECT * data.t.to_numpy())
    data, new = (data.assign(y=noise.draw(means, rng)) for _ in range(2))
    truths = _truths(expit(untreated).mean(), expit(untreated + EFFECT).mean())
    return _beside_the_sandwich("y ~ x + t", data, new[:30], truths, seed)


def resampled(name: str, rng: Generator, seed: int) -> Run:
    whole = table(name)
    response, treated = SPLITS[name]
    whole = pd.DataFrame({"y": whole[response], "t": 1 * whole.eval(treated)})
    data, new = (whole.sample(rows, replace=True, random_state=rng) for rows in (ROWS, 30))
    return _beside_the_sandwich("y ~ t", data, new, _truths(*whole.groupby("t").y.mean()), seed)


def with_groups(noise: Noise, rng: Generator, seed: int, **options: str) -> Run:
    """The sites differ in their level and in their effect, and the truth is the population's."""
    base = logit(noise.typical_mean) - 0.5  # so that no mean leaves the noise's range

    def sites(count: int, rows: int) -> pd.DataFrame:
        site, t = np.repeat(np.arange(count), rows), np.arange(count * rows) % 2
        levels, effects = rng.normal([[base], [EFFECT]], [[GROUP_SD], [EFFECT_SD]], (2, count))
        y = noise.draw(expit(levels[site] + effects[site] * t), rng)
        return pd.DataFrame({"site": site, "t": t, "y": y.clip(max=1)})

    data = sites(GROUPS, ROWS_IN_GROUP)
    fit = regress("y ~ t + (1 + t | site)", data, seed=seed, progress=False, **options)
    normal = ndtri((np.arange(10_000) + 0.5) / 10_000)
    treated = expit(base + EFFECT + np.hypot(GROUP_SD, EFFECT_SD) * normal).mean()
    truths = _truths(expit(base + GROUP_SD * normal).mean(), treated)
    run = {name: x.lower <= truths[name] <= x.upper for name, x in our_intervals(fit).items()}
    return run | {"new value": cover_of_new_values(fit, sites(30, 1), new_groups=True)}


def repeat(run: Callable[[Generator, int], Run], runs: int) -> pd.Series:
    """Average the runs. A ratio of widths has its median, since the peer's width may be 0."""
    with warnings.catch_warnings(action="ignore"):
        found = pd.DataFrame([run(np.random.default_rng(seed), seed) for seed in range(runs)])
    return found.agg({name: "median" if "width" in name else "mean" for name in found})


def main(runs: str = "400", *parts: str) -> None:
    cases = {
        "rows": {name: partial(with_noise, noise) for name, noise in NOISES.items()},
        "tables": {name: partial(resampled, name) for name in SPLITS if TABLES.exists()},
        "groups": {name: partial(with_groups, noise) for name, noise in NOISES.items()},
    }
    for part in parts or cases:
        for name, run in cases[part].items():
            found = repeat(run, int(runs))
            print(f"{part}, {name}:", *(f"{k} {x:.3f};" for k, x in found.items()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
