"""Maximum likelihood against glmmTMB, on simulated tables and on public ones.

`tests/fixtures/r/make.R` made the simulated tables and their results. Every tolerance is absolute,
or relative to R's value.
"""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

from .support import (
    SIMULATED,
    case_of,
    draws_of,
    errors_of,
    estimates_of,
    fitted_at_estimates,
    maximum,
)

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")

PUBLIC = [
    "leafspot_empty_variance",
    "leafspot_means",
    "fusarium_far_origin",
    "germination_small_variance",
    "lodging_crossed",
    "lodging_zeros",
    "jurors_interaction",
]
EVERY_CASE = [*SIMULATED, *(pytest.param(name, marks=pytest.mark.slow) for name in PUBLIC)]
NO_VARIANCE = 1e-4
"""R's search stops short of a boundary. An sd below this is 0."""


def in_our_order(fit, by_name):
    """R writes `soilsand` for our `soil[T.sand]`, and brackets its intercept."""

    def plain(name):
        return re.sub(r"\[T\.|\W", "", name)

    theirs = {plain(name): value for name, value in by_name.items()}
    return [theirs[plain(term)] for term in fit.summary().index[: len(theirs)]]


def in_formula_order(r):
    """R lists a nested grouping, as `plot:site`, before the one that it lies in."""
    right = r["formula"].split("|", 1)[-1]
    return sorted(r["sd"], key=lambda group: right.index(group.split(":")[0]))


@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_likelihood_and_the_coefficients(name):
    r, _, fit = case_of(name)
    assert fit.log_likelihood == pytest.approx(r["loglik"], abs=0.002)
    summary = fit.summary()[: len(r["estimate"])]
    estimates, errors = (np.array(in_our_order(fit, r[part])) for part in ("estimate", "se"))
    np.testing.assert_array_less(np.abs(summary["mean"] - estimates), 0.01 * errors)
    np.testing.assert_allclose(summary.sd, errors, rtol=0.02)


@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_sds_and_correlations(name):
    r, _, fit = case_of(name)
    estimates = estimates_of(fit)
    ours = [value for key, value in estimates.items() if key.startswith("group_sd")]
    theirs = [sd for group in in_formula_order(r) for sd in r["sd"][group].values()]
    np.testing.assert_allclose(ours, theirs, rtol=0.005, atol=NO_VARIANCE)
    for correlation in dict(r["correlation"]).values():
        assert estimates.get("group_correlation", 0) == pytest.approx(correlation, abs=0.002)


@pytest.mark.parametrize("name", EVERY_CASE)
def test_the_fitted_values(name):
    r, data, fit = case_of(name)
    for groups, theirs in (True, r["fitted"]), (False, r["fitted_without_groups"]):
        ours = fitted_at_estimates(fit, groups)[r["positions"]]
        np.testing.assert_allclose(ours, theirs, rtol=0.005)
    assert fitted_at_estimates(fit).mean() == pytest.approx(r["average_fitted"], rel=0.005)
    model, designs = fit._built.model, fit._built.designs
    means = model.distribution.mean(model.predictors_of(draws_of(fit), designs))
    assert means.mean() == pytest.approx(r["average_fitted"], rel=0.15)
    if name in PUBLIC:
        assert fit.predict(data)["mean"].mean() == pytest.approx(r["average_fitted"], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLIC)
def test_the_tests_and_the_marginal_means(name):
    r, data, fit = case_of(name)
    for term, theirs in dict(r["wald"]).items():
        ours = fit.tests().loc[term, ["statistic", "df"]]
        assert list(ours) == pytest.approx([theirs["chi2"], theirs["df"]], rel=0.005)
    if "means" in r:
        theirs = pd.DataFrame(r["means"])
        names = list(theirs.columns.drop("mean"))
        ratios = fit.means(names, over="observed")["mean"] / theirs.set_index(names)["mean"]
        np.testing.assert_allclose(ratios, 1, rtol=0.001)
    if smaller := r.get("without"):
        statistic = fit.test_against(maximum(smaller["formula"], data))["statistic"]
        assert statistic == pytest.approx(2 * (r["loglik"] - smaller["loglik"]), abs=0.005)


@pytest.mark.parametrize("name", SIMULATED)
def test_the_draws_have_the_predictors_standard_errors(name):
    r, _, fit = case_of(name)
    predictors = fit._built.model.predictors_of(draws_of(fit), fit._built.designs)
    drawn = predictors.mean[:, r["positions"]]
    at_mode = fit._posterior.best().predictors(fit._built.designs).mean[0, r["positions"]]
    np.testing.assert_allclose(at_mode, r["predictor"], atol=0.005)
    np.testing.assert_allclose(drawn.std(axis=0), r["predictor_se"], rtol=0.08)


@pytest.mark.parametrize("name", SIMULATED)
def test_the_dispersion_and_the_boundaries(name):
    r, _, fit = case_of(name)
    estimates = estimates_of(fit)
    theirs = list(r["dispersion"].values())
    if "dispersion_se" in r:
        np.testing.assert_allclose(estimates["dispersion_coefficients"], theirs, atol=0.001)
        errors = errors_of(fit)["dispersion_coefficients"]
        np.testing.assert_allclose(errors, list(r["dispersion_se"].values()), rtol=0.001)
    else:
        np.testing.assert_allclose(np.log(estimates["precision"]), theirs, atol=0.001)
    if "cutpoints" in r:
        np.testing.assert_allclose(estimates["cutpoints"], r["cutpoints"], atol=0.001)
    if "zero_logits" in r:
        ours = logit(estimates["end_probabilities"])
        np.testing.assert_allclose(ours, r["zero_logits"], atol=0.001)


def test_new_groups_have_the_covariance_of_r():
    r, _, fit = case_of("correlated")
    sample = {name: np.full(20_000, x) for name, x in estimates_of(fit).items() if not x.shape}
    (term,) = fit._built.model.random_terms
    effects = term.covariance.draw(sample, np.random.default_rng(0))
    np.testing.assert_allclose(effects.std(axis=0), list(r["sd"]["site"].values()), rtol=0.02)
    assert np.corrcoef(effects.T)[0, 1] == pytest.approx(r["correlation"]["site"], abs=0.02)


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("correlated", "y ~ year + (1 + year | site)"),
        pytest.param(
            "fusarium_far_origin", "y ~ year + strain + (1 + year | gen)", marks=pytest.mark.slow
        ),
    ],
)
def test_the_year_itself_is_as_good_as_any_origin(name, formula):
    r, data, _ = case_of(name)
    fit = maximum(formula, data)
    assert fit.log_likelihood == pytest.approx(r["loglik"], abs=0.002)
    np.testing.assert_allclose(fitted_at_estimates(fit)[r["positions"]], r["fitted"], rtol=0.005)
    (sds,) = r["sd"].values()
    assert estimates_of(fit)["group_sd_year"] == pytest.approx([*sds.values()][1], rel=0.005)
