"""How often the 5% tests reject terms of no effect, in simulated beta regressions of 200 rows."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from tqdm import trange

from cb_models.regression import regress

FITS, ROWS, SITES = 400, 200, 20
BETA = {"family": "beta", "zeros": "~ idle", "method": "laplace", "priors": "flat"}


def simulate(seed: int) -> pd.DataFrame:
    """Only `x` and the sites move the response."""
    rng = np.random.default_rng(seed)
    x, idle = rng.normal(size=(2, ROWS))
    soil, site = rng.choice(["clay", "loam", "sand"], ROWS), np.arange(ROWS) % SITES
    mean = expit(0.5 * x - 0.5 + rng.normal(0, 0.5, SITES)[site])
    y = rng.beta(12 * mean, 12 * (1 - mean)) * (rng.random(ROWS) > 0.2)
    return pd.DataFrame({"y": y, "x": x, "idle": idle, "soil": soil, "site": site})


def p_values(seed: int, **options: str) -> pd.Series:
    fit = partial(regress, data=simulate(seed), chains=1, draws=40, progress=False, **options)
    larger = fit("y ~ x + soil * idle + (1 | site)")
    nested = larger.test_against(fit("y ~ x + idle + (1 | site)"))
    return pd.Series({**larger.tests()["p"].drop("x"), "soil, against a smaller fit": nested["p"]})


def rejection_rates(fits: int = FITS, **options: str) -> pd.Series:
    with warnings.catch_warnings(action="ignore"):  # of a variance near 0, now and then
        return (pd.DataFrame(p_values(seed, **options) for seed in trange(fits)) < 0.05).mean()


if __name__ == "__main__":
    print("The default:", rejection_rates().to_string(), sep="\n")
    print("The beta:", rejection_rates(**BETA).to_string(), sep="\n")
