"""Whether the 90% intervals of `fit_lambda` cover the mean, and a new value.

python -m benchmarks.calibration.means [--repeats N] [--tables DIR]

Widths are multiples of a t interval's. With groups, the error is a multiple of the raw means'.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

from cb_models.bayes import fit_lambda
from cb_ppl import core

from .data import NOISES, RESPONSES, TABLES, Generator, table

EFFORT = {"chains": 1, "draws": 600, "progress": False}
NEW_VALUES = 500
Source = Callable[[int, Generator], np.ndarray]


def generator(name: str) -> Generator:
    """Each row of results has its own random numbers, so that their errors are independent."""
    return np.random.default_rng(list(name.encode()))


def covers(draws: np.ndarray, truth: np.ndarray | float) -> float:
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    return float(np.mean((low <= truth) & (truth <= high)))


def covers_new(predicted: np.ndarray, new: np.ndarray, rng: Generator) -> float:
    """A value that ties with a mass takes a random place within it, as in a randomised PIT."""
    ordered = np.sort(predicted, axis=None)
    below, through = (np.searchsorted(ordered, new, side) for side in ("left", "right"))
    return float(np.mean(np.abs(rng.uniform(below, through) / len(ordered) - 0.5) <= 0.45))


def one_mean(source: Source, truth: float, rows: int, repeats: int, name: str) -> pd.Series:
    rng = generator(name)
    found = []
    for repeat in range(repeats):
        x = source(rows, rng)
        idata = fit_lambda(x, seed=repeat, **EFFORT)
        draws = idata.posterior["mean"].values[0]
        half = stats.t.ppf(0.95, rows - 1) * stats.sem(x)
        predicted = idata.posterior_predictive["x"].values
        found.append(
            {
                "mean": covers(draws, truth),
                "t interval": abs(x.mean() - truth) <= half,
                "width": np.ptp(np.quantile(draws, [0.05, 0.95])) / (2 * half),
                "new value": covers_new(predicted, source(NEW_VALUES, rng), rng),
            }
        )
    return pd.DataFrame(found).mean()


def of_noise(name: str, rows: int, repeats: int) -> pd.Series:
    mean, draw = NOISES[name]
    return one_mean(lambda count, rng: draw(np.full(count, mean), rng), mean, rows, repeats, name)


def of_table(name: str, rows: int, repeats: int, folder: Path = TABLES) -> pd.Series:
    column = table(name, folder)[RESPONSES[name]].to_numpy()
    return one_mean(
        lambda count, rng: rng.choice(column, count), column.mean(), rows, repeats, name
    )


def of_groups(name: str, spread: float, repeats: int, size: int = 12, rows: int = 10) -> pd.Series:
    """Fit `size` groups of `rows` rows, whose means' log odds are normal with the sd `spread`."""
    noise, rng = NOISES[name], generator(name)
    centre = special.logit(noise.typical_mean)
    normal = stats.norm.ppf((np.arange(10_000) + 0.5) / 10_000)
    population = special.expit(centre + spread * normal).mean()
    found = []
    for repeat in range(repeats):
        means = special.expit(centre + spread * rng.normal(size=size).clip(-3.5, 3.5))
        x = noise.draw(means.repeat(rows), rng).clip(max=1)
        idata = fit_lambda(x, groups=np.arange(size).repeat(rows), seed=repeat, **EFFORT)
        draws = idata.posterior["mean"].values[0]
        predicted = idata.posterior_predictive["x"].values[0].reshape(-1, size, rows)
        new = noise.draw(np.tile(means, (NEW_VALUES // 10, 1)), rng)
        found.append(
            {
                "groups": covers(draws, means),
                "population": covers(idata.posterior["population_mean"].values[0], population),
                "new value": np.mean(
                    [covers_new(predicted[:, g], new[:, g], rng) for g in range(size)]
                ),
                "error": np.mean((draws.mean(axis=0) - means) ** 2),
                "raw": np.mean((x.reshape(size, rows).mean(axis=1) - means) ** 2),
            }
        )
    result = pd.DataFrame(found).mean()
    result["error"] = (result["error"] / result.pop("raw")) ** 0.5
    return result


def against_the_plain_cb(logit: float, rows: int, repeats: int) -> pd.Series:
    """Divide the mean's sd by that of the exact posterior, on data that is a CB's."""
    rng = np.random.default_rng(0)
    ratios = []
    for repeat in range(repeats):
        x = core.icdf(logit, rng.random(rows))
        draws = fit_lambda(x, seed=repeat, chains=2, progress=False).posterior["mean"]
        plain = fit_lambda(x, seed=repeat, chains=2, progress=False, dispersion=1).posterior["mean"]
        ratios.append(float(draws.std() / plain.std()))
    within = np.mean(np.abs(np.subtract(ratios, 1)) < 0.15)
    return pd.Series({"sd ratio": np.mean(ratios), "within 15%": within})


def show(title: str, results: dict[str, pd.Series]) -> None:
    print(title, pd.DataFrame(results).T.round(3).to_string(), sep="\n", end="\n\n", flush=True)


def main(repeats: int, tables: Path) -> None:
    rng = np.random.default_rng(0)
    x = NOISES["rounded"].draw(rng.uniform(0.1, 0.9, 50).repeat(12), rng)
    start = time.process_time()
    fit_lambda(x, groups=np.arange(50).repeat(12))
    print(f"50 groups of 12 take {time.process_time() - start:.1f} CPU seconds\n")

    results = {f"{logit}": against_the_plain_cb(logit, 200, repeats // 4) for logit in (0, -5, -50)}
    show("200 rows of a CB, by its logit", results)
    show("100 rows", {name: of_noise(name, 100, repeats) for name in NOISES})
    if tables.is_dir():
        results = {name: of_table(name, 100, repeats, tables) for name in RESPONSES}
        show("Resamples of 100 rows", results)
    for spread in (0.0, 0.5):
        results = {name: of_groups(name, spread, repeats // 2) for name in NOISES}
        show(f"12 groups of 10, whose log odds have the sd {spread}", results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--tables", type=Path, default=TABLES)
    main(**vars(parser.parse_args()))
