"""Ten kinds of noise around a known mean, and real columns to resample."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from cb_ppl import core

Generator = np.random.Generator


class Noise(NamedTuple):
    typical_mean: float
    draw: Callable[[np.ndarray, Generator], np.ndarray]
    """It returns one value for each mean, whose expectation is exactly that mean."""


def beta(precision: float) -> Callable[[np.ndarray, Generator], np.ndarray]:
    return lambda mean, rng: rng.beta(precision * mean, precision * (1 - mean))


def cb(mean: np.ndarray, rng: Generator) -> np.ndarray:
    return core.icdf(core.inverse_mean(mean), rng.random(mean.shape))


def log_normal(mean: np.ndarray, rng: Generator) -> np.ndarray:
    return mean * rng.lognormal(-(0.7**2) / 2, 0.7, mean.shape)


def rounded(mean: np.ndarray, rng: Generator) -> np.ndarray:
    """Round to tenths, up or down at random, so that the mean stays."""
    return np.floor(10 * beta(8)(mean, rng) + rng.random(mean.shape)) / 10


def with_zeros(mean: np.ndarray, rng: Generator) -> np.ndarray:
    inside = 1 - 0.4 * (1 - mean)
    return (rng.random(mean.shape) < inside) * beta(10)(mean / inside, rng)


NOISES = {
    "CB": Noise(0.2, cb),
    "narrow": Noise(0.6, beta(5000)),
    "U-shaped": Noise(0.375, beta(0.8)),
    "skewed": Noise(0.1, beta(3)),
    "tiny": Noise(1e-5, log_normal),
    "uniform": Noise(0.15, lambda mean, rng: rng.uniform(0, 2 * mean)),
    "rounded": Noise(0.3, rounded),
    "counts of 20": Noise(0.25, lambda mean, rng: rng.binomial(20, mean) / 20),
    "with zeros": Noise(0.2, with_zeros),
    "with ones": Noise(0.85, lambda mean, rng: 1 - with_zeros(1 - mean, rng)),
}

TABLES = Path(__file__).parents[3] / "shared" / "data" / "proportions"
"""Public tables of proportions, which are not distributed with the project."""

RESPONSES = {
    "fusarium": "y",
    "germination": "y",
    "leafspot": "y",
    "lodging": "y",
    "LossAversion": "invest",
    "mmi_lakecat": "MMI_BENT",
    "MockJurors": "confidence",
    "olive": "arachidic",
    "votes": "y",
}


def table(name: str, folder: Path = TABLES) -> pd.DataFrame:
    return pd.read_csv(folder / f"{name}.csv")
