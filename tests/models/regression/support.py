"""The tables, quick fits and readers of results that several of the regression's tests share."""

import json
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cb_models.regression import Regression, regress

from ...support import FIXTURES, shared

SIMULATED = json.loads((FIXTURES / "r" / "results.json").read_text())["cases"]
GASOLINE = "yield ~ C(batch, contr.treatment(base=10)) + temp"
laplace = partial(regress, method="laplace", progress=False, chains=1)


class Case(NamedTuple):
    r: dict
    data: pd.DataFrame
    fit: Regression


def maximum(formula, data, **options):
    options = {"family": "beta", "priors": "flat", "chains": 1, "draws": 200, **options}
    return regress(formula, data, method="laplace", progress=False, **options)


@cache
def case_of(name):
    if name in SIMULATED:
        r = SIMULATED[name]
        data = pd.read_csv(FIXTURES / "r" / f"{r['data']}.csv")
    else:
        r = json.loads(shared("reference/after_the_fit.json").read_text())[name]
        data = pd.read_csv(shared(f"data/proportions/{r['data']}.csv"))
        data = data.query(r["rows"]) if r["rows"] else data
    return Case(r, data, maximum(r["formula"], data, draws=1000, **r["options"]))


def estimates_of(fit):
    return {name: np.array(pair[0]) for name, pair in fit._facts["estimates"].items()}


def errors_of(fit):
    return {name: np.array(pair[1]) for name, pair in fit._facts["estimates"].items()}


def fitted_at_estimates(fit, groups=True):
    sample = {name: value[None] for name, value in estimates_of(fit).items()}
    if "real_order" in sample:
        sample["order"] = sample["real_order"].round()
    if not groups:
        sample |= {name: 0 * x for name, x in sample.items() if name.startswith("group_effects")}
    model = fit._built.model
    return model.distribution.mean(model.predictors_of(sample, fit._built.designs))[0]


def draws_of(fit):
    variables = fit._draws.posterior.data_vars
    return {name: x.values.reshape(-1, *x.shape[2:]) for name, x in variables.items()}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def generate(seed=0, rows=144):
    """Sites differ in their intercepts and slopes. `ends` is `y` with some 0s and 1s."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    site, block = np.arange(rows) % 12, rng.integers(8, size=rows)
    soil = rng.choice(["clay", "loam", "sand"], rows)
    of_site = rng.normal(0, 0.6, 12)[site] + rng.normal(0, 0.4, 12)[site] * x
    predictor = 0.5 * x + 0.4 * (soil == "sand") + of_site + rng.normal(0, 0.4, 8)[block]
    y = rng.beta(25 * expit(predictor), 25 * expit(-predictor)).clip(1e-4, 1 - 1e-4)
    u = rng.random(rows)
    ends = np.select([u < expit(-2.5 - predictor), u > expit(2.5 - predictor)], [0, 1], y)
    # The weights depend on x, so that weighted and unweighted centres differ.
    w = rng.integers(0, 2, rows) + 2 * (x > 0)
    columns = {"x": x, "z": z, "site": site, "block": block, "soil": soil}
    return pd.DataFrame({**columns, "y": y, "ends": ends, "w": w})


def censored(rng, rows=300):
    """About 40% of exact 1s, by the ordered model with a slope of 0.8."""
    x, u = rng.normal(size=rows), rng.random(rows)
    predictor = 0.5 + 0.8 * x
    y = rng.beta(12 * expit(predictor), 12 * expit(-predictor)).clip(1e-9, 1 - 1e-9)
    y = np.select([u < expit(-3 - predictor), u > expit(1 - predictor)], [0, 1], y)
    return pd.DataFrame({"x": x, "y": y})


def respond(predictor, precision=60, seed=0):
    mean = expit(np.asarray(predictor))
    return np.random.default_rng(seed).beta(precision * mean, precision * (1 - mean))


def coefficients(fit):
    """Columns of shape (draws, 1), by name."""
    draws = fit.idata.posterior["coefficients"][0].to_pandas()
    return {name: column.to_numpy()[:, None] for name, column in draws.items()}


def fitted(formula, data, **options):
    return laplace(formula, data, "beta", draws=100, **options)
