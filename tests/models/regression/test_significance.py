"""Wald and likelihood-ratio tests, and R²."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cb_models.regression import load_regression

from .support import draws_of, estimates_of, generate, maximum, slow

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
DATA = generate()


@cache
def fit_of(formula, **options):
    return maximum(formula, DATA, **{"draws": 100} | options)


def wald(hypothesis, estimates, covariance):
    value = hypothesis @ estimates
    return value @ np.linalg.solve(hypothesis @ covariance @ hypothesis.T, value)


def test_type_two_tests_are_fox_and_weisbergs():
    """A term's hypothesis is the part of its own that is uncorrelated with its interactions'."""
    fit = fit_of("y ~ soil * x + z")
    estimates, covariance = (
        estimates_of(fit)["coefficients"],
        np.cov(draws_of(fit)["coefficients"].T),
    )
    rows, tests = np.eye(7), fit.tests()
    soil, x, z, both = rows[1:3], rows[3:4], rows[4:5], rows[5:]
    adjustment = covariance @ both.T @ np.linalg.solve(both @ covariance @ both.T, both)
    hypotheses = soil - soil @ adjustment, x - x @ adjustment, z, both
    assert list(tests.index) == ["soil", "x", "z", "soil:x"] and list(tests.df) == [2, 1, 1, 2]
    expected = [wald(one, estimates, covariance) for one in hypotheses]
    np.testing.assert_allclose(tests.statistic, expected, rtol=1e-5)
    np.testing.assert_allclose(tests.p, stats.chi2.sf(expected, tests.df), rtol=1e-3)


def test_no_coding_origin_or_number_of_draws_changes_a_test():
    other = fit_of("y ~ C(soil, Sum) * I(x + 2000) + z", draws=4).tests()
    np.testing.assert_allclose(other, fit_of("y ~ soil * x + z").tests(), rtol=2e-3)


def test_the_other_formulas_are_tested_too_and_after_loading(tmp_path):
    fit = fit_of("ends ~ bs(x, df=3) + (1 | site)", dispersion="~ soil", zeros="~ x", ones="~ z")
    tests = fit.tests()
    assert tests.df.to_dict() == {
        "bs(x, df=3)": 3,
        "dispersion: soil": 2,
        "zeros: x": 1,
        "ones: z": 1,
    }
    estimate, error = fit.summary().loc["zeros_coefficients[x]", ["mean", "sd"]]
    assert tests.statistic["zeros: x"] == pytest.approx((estimate / error) ** 2)
    fit.save(tmp_path, pointwise=False)
    loaded = load_regression(tmp_path)
    pd.testing.assert_frame_equal(loaded.tests(), tests)
    assert str(loaded) == str(fit)
    assert loaded.test_against(fit_of("ends ~ x", ends="inflated")).df == 7


def test_an_older_fit_has_its_covariance_in_its_draws():
    fit = maximum("y ~ soil + (1 | site)", DATA, draws=100)
    expected = fit.tests()
    del fit._facts["covariances"]
    np.testing.assert_allclose(fit.tests(), expected, rtol=1e-4)


def test_a_model_with_no_term_has_no_test():
    assert fit_of("y ~ 1").tests().shape == (0, 3)


@pytest.mark.parametrize(
    ("larger", "smaller", "df"),
    [
        ("y ~ soil * x + z", "y ~ 1", 6),
        ("y ~ soil * x + z", "y ~ I(soil == 'sand') + I(x + z + 1e6)", 4),
        ("y ~ soil * x + z", "y ~ offset(x / 2)", 6),
        ("y ~ x + (1 + x | site)", "y ~ x", 3),
        ("y ~ x + (1 + x | site)", "y ~ x + (1 | site) + (0 + x | site)", 1),
        slow("y ~ x + (x || site)", "y ~ (1 | site)", 2),
        slow("y ~ x + gp(z, k=6)", "y ~ gp(z, k=6)", 1),
    ],
)
def test_a_likelihood_ratio(larger, smaller, df):
    larger, smaller = fit_of(larger), fit_of(smaller)
    statistic = 2 * (larger.log_likelihood - smaller.log_likelihood)
    expected = {"statistic": statistic, "df": df, "p": stats.chi2.sf(statistic, df)}
    assert larger.test_against(smaller).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("larger", "smaller", "options", "message"),
    [
        ("y ~ 1", "y ~ x", {}, r"larger.test_against\(smaller\)"),
        ("y ~ soil * x + z", "y ~ I(x**2)", {}, r"the term 'I\(x \*\* 2\)'"),
        ("y ~ soil * x + z", "y ~ offset(x**2)", {}, "another offset"),
        ("y ~ soil * x + z", "y ~ x", {"dispersion": "~ z"}, "the term 'z'"),
        ("y ~ soil * x + z", "y ~ x", {"link": "cobit"}, "another family or link"),
        ("y ~ soil * x + z", "y ~ x", {"weights": "w"}, "same response, weights"),
        ("y ~ soil * x + z", "y ~ x", {"resolution": 0.01}, "rounding"),
        ("y ~ soil * x + z", "y ~ x", {"priors": None}, "maximum likelihood"),
        ("y ~ soil * x + z", "y ~ gp(x, k=6)", {}, "another gp term"),
        ("y ~ x + (1 + x | site)", "y ~ x + (1 | block)", {}, "random effects of 'block'"),
        ("y ~ x + (1 | site) + (0 + x | site)", "y ~ (1 + x | site)", {}, "effects of 'site'"),
        ("y ~ x", "y ~ I(2 * x)", {}, "same model"),
    ],
)
def test_fits_that_are_not_nested_are_refused(larger, smaller, options, message):
    with pytest.raises(ValueError, match=message):
        fit_of(larger).test_against(fit_of(smaller, **options))


def test_other_rows_and_other_masses_are_refused():
    with pytest.raises(ValueError, match="144 and 143 rows"):
        fit_of("y ~ x").test_against(maximum("y ~ 1", DATA[1:]))
    with pytest.raises(ValueError, match="other masses"):
        fit_of("ends ~ x", zeros="~ x").test_against(fit_of("ends ~ x", ends="ordered"))
    with pytest.raises(ValueError, match='priors="flat"'):
        fit_of("y ~ x", priors=None).tests()


def test_r2_is_the_proportion_of_variance_in_data_drawn_from_the_fit():
    fit = fit_of("ends ~ x + (1 + x | site)", zeros="~ z", dispersion="~ z", weights="w")
    found, rng, size = estimates_of(fit), np.random.default_rng(0), 8000
    x, z = (DATA[name].repeat(DATA.w).to_numpy()[:, None] for name in "xz")

    def line(name, covariate):
        return found[name][0] + found[name][1] * covariate

    sds = np.array([found["group_sd"], found["group_sd_x"]])
    correlations = [[1, found["group_correlation"]], [found["group_correlation"], 1]]
    effects = rng.multivariate_normal([0, 0], np.outer(sds, sds) * correlations, (len(x), size))
    inside = expit(line("coefficients", x) + effects[..., 0] + effects[..., 1] * x)
    precision = np.exp(line("dispersion_coefficients", z))
    zero, one = np.exp(line("zeros_coefficients", z)), np.exp(found["ones_coefficients"][0])
    means = (inside + one) / (1 + zero + one)
    u = rng.random(means.shape) * (1 + zero + one)
    y = np.select(
        [u < zero, u < zero + one], [0, 1], rng.beta(precision * inside, precision * (1 - inside))
    )
    expected = np.array([means.mean(axis=1).var(), means.var()]) / y.var()
    np.testing.assert_allclose(fit.r2(), expected, rtol=0.01)


@pytest.mark.parametrize("family", ["beta", "cb", "cobin", slow("micobin")])
def test_r2_without_groups_is_near_the_squared_correlation(family):
    fit = fit_of("y ~ x + C(site)", family=family)
    marginal, conditional = fit.r2()
    assert marginal == conditional
    drawn = fit.idata.posterior_predictive["y"].values[0]
    means = fit.predict()["mean"]
    assert marginal == pytest.approx(means.var(ddof=0) / drawn.var(), abs=0.05)


def test_r2_with_priors_is_the_same_at_any_origin():
    near, far = (
        maximum("y ~ x + (1 + x | site)", DATA.assign(x=DATA.x + shift), priors=None).r2()
        for shift in (0, 2000)
    )
    np.testing.assert_allclose(near, far, atol=0.005)


@pytest.mark.parametrize("formula", ["C(soil) + x + soil:x", "soil + x + C(SOIL, contr.sum):x"])
def test_a_column_is_one_variable_however_it_is_spelt(formula):
    expected = fit_of("y ~ soil * x").tests()
    np.testing.assert_allclose(fit_of(f"y ~ {formula}").tests(), expected, rtol=1e-3, atol=1e-9)
