"""The joint densities of release 0.1, and the same density in both back ends for every part."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_models.inference import trees
from cb_models.regression.likelihood import Likelihood
from cb_models.regression.model import Problem
from cb_models.regression.specification import Specification

from ...support import FIXTURES, joint_densities

FROZEN = json.loads((FIXTURES / "regression_densities.json").read_text())
LOG_PRIORS = {
    "Normal": stats.norm.logpdf,
    "HalfNormal": lambda x, scale: stats.halfnorm.logpdf(x, 0, scale),
    "HalfStudentT": lambda x, scale: stats.t.logpdf(x, 3, 0, scale) + np.log(2),
    "LogNormal": lambda x, loc, scale: stats.lognorm.logpdf(x, scale, 0, np.exp(loc)),
    "Beta": stats.beta.logpdf,
}


def problem_of(data, formula, **options):
    built = Specification(formula, max_order=30, **options).build(data)
    likelihood = Likelihood.of(built.model.distribution, built.response)
    return Problem.for_sampling(built.model, built.designs, likelihood)


def densities(problem, at):
    def bind(module, engine):
        return partial(module.model, trees.convert(problem, engine.array))

    return joint_densities("cb_models.regression", bind, at)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(c, marks=[pytest.mark.slow] * bool(i % 5))
        for i, c in enumerate(FROZEN["cases"])
    ],
    ids=lambda case: f"{case['family']}-{case['link']}-{case['group']}",
)
def test_the_released_joint_density_stands(case):
    options = {name: case[name] for name in ("family", "link", "group", "priors")}
    problem = problem_of(FROZEN["data"], "y ~ x", **options)
    shapes = {site.name: site.shape for site in problem.model.sampled_sites}
    at = {name: np.reshape(case["at"][name], shape) for name, shape in shapes.items()}
    expected = case["log_density"]
    for site in problem.model.sampled_sites:
        if site.kind == "HalfStudentT":  # it was a half-normal, 2.5 times as narrow
            x, (scale,) = at[site.name], site.prior
            expected += LOG_PRIORS[site.kind](x, scale) - LOG_PRIORS["HalfNormal"](x, scale / 2.5)
    np.testing.assert_allclose(densities(problem, at), expected, rtol=1e-10)
    reported = problem.model.terms[0].report(at)["coefficients"]
    np.testing.assert_allclose(reported, case["coefficients"], rtol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["micobin", "cobin", "cb", "beta"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (1 + x | site) + offset(x / 500)", {"ends": "ordered", "weights": "x"}),
        ("y ~ gp(x, k=8) + (x || site)", {"ends": "inflated", "resolution": 0.01}),
    ],
)
def test_every_part_has_one_density_in_all_three_libraries(family, formula, options):
    data = pd.DataFrame(FROZEN["data"])
    data.loc[[0, 7], "y"] = 0, 1
    problem, rng = problem_of(data, formula, family=family, **options), np.random.default_rng(0)
    sites = problem.model.sampled_sites
    at = {site.name: site.value(site.start + rng.normal(0, 0.3, site.shape)) for site in sites}
    prior = sum(LOG_PRIORS[site.kind](at[site.name], *site.prior).sum() for site in sites)
    np.testing.assert_allclose(densities(problem, at), prior + problem.log_likelihood(at), 1e-9)
