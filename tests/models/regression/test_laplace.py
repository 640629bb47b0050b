"""Laplace's method: the gradient, the integral, boundaries and the order's prior."""

import json
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

from cb_models import FitWarning
from cb_models.regression.laplace import CholeskyChart, root_of_inverse
from cb_models.regression.likelihood import Likelihood, SharedOrder
from cb_models.regression.marginal import Marginal
from cb_models.regression.specification import Specification
from cb_ppl.core.micobin import Micobin

from .support import (
    case_of,
    draws_of,
    errors_of,
    estimates_of,
    fitted_at_estimates,
    generate,
    maximum,
    slow,
)
from .test_fit import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
ORDERS = np.arange(1, 31)


def marginal_of(formula, data, family="beta", flat=False, **options):
    built = Specification(formula, family, max_order=len(ORDERS), **options).build(data)
    likelihood = Likelihood.of(built.model.distribution, built.response)
    return Marginal(built.model, built.designs, likelihood, flat, built.unit)


def somewhere(marginal):
    """A point away from the mode, where no part of the gradient vanishes."""
    start = marginal.layout.start()
    return start + np.random.default_rng(0).normal(0, 0.3, len(start))


def differences(function, at, step=1e-4):
    steps = step * np.eye(len(at))
    return np.array([function(at + one) - function(at - one) for one in steps]) / (2 * step)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + soil", {"dispersion": "~ z"}),
        ("y ~ x + (1 | site)", {"family": "cb"}),
        ("y ~ x + (1 | site)", {"family": "cobin", "link": "cobit"}),
        ("y ~ x", {"family": "cobin", "priors": {"order": stats.poisson.pmf(ORDERS, 9)}}),
        ("ends ~ x + (1 | site)", {"family": "micobin", "dispersion": "~ z"}),
        ("y ~ x + offset(z) + (1 | site)", {"dispersion": "~ z", "weights": "w"}),
        ("ends ~ x + (1 | site)", {"ends": "ordered"}),
        ("ends ~ x + (1 + x || site)", {"ends": "inflated"}),
        ("y ~ x + (1 + I(x + 5) + z | site)", {}),
        ("y ~ x + (1 | site) + (1 + x | block)", {}),
        ("y ~ gp(x, k=10)", {}),
        slow("y ~ gp(x, z, k=12) + (1 + x | site)", {}),
        slow("ends ~ x + (1 | site)", {"resolution": 0.05, "ends": "ordered"}),
        slow("ends ~ x + (1 | site)", {"resolution": 0.05, "family": "micobin"}),
        slow("ends ~ x + (1 | site)", {"resolution": 0.05, "family": "cobin"}),
    ],
)
def test_the_gradient_is_that_of_the_value(formula, options):
    marginal = marginal_of(formula, generate(rows=60), **options)
    vector = somewhere(marginal)
    point = marginal.at(vector, np.zeros(marginal.effects.size))
    expected = differences(lambda x: marginal.value(x, point.effects), vector, step=1e-3)
    np.testing.assert_allclose(point.gradient, expected, rtol=2e-4, atol=5e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"dispersion": "~ z", "ends": "ordered"},
        {"family": "cobin", "ends": "inflated", "priors": {"order": np.exp(-ORDERS / 2)}},
    ],
)
def test_without_effects_the_information_is_exact(options):
    marginal = marginal_of("ends ~ x", generate(rows=60), **options)
    vector = somewhere(marginal)
    information = marginal.information_given_effects(marginal.without_effects(vector))
    hessian = differences(lambda x: marginal.without_effects(x).gradient, vector)
    np.testing.assert_allclose(information, -hessian, rtol=1e-4, atol=1e-4)


def test_the_integral_over_the_effects_is_close_to_quadrature():
    data = generate(rows=240).query("site < 4")
    fit = maximum("y ~ x + (1 | site)", data)
    estimates = estimates_of(fit)
    effects, spacing = np.linspace(-4, 4, 2001, retstep=True)
    log_prior = stats.norm.logpdf(effects, 0, estimates["group_sd"])
    exact = 0
    for _, rows in data.groupby("site"):
        predictor = np.polyval(estimates["coefficients"][::-1], rows.x) + effects[:, None]
        shapes = estimates["precision"] * expit([predictor, -predictor])
        log_probs = stats.beta.logpdf(rows.y, *shapes).sum(axis=1)
        exact += logsumexp(log_probs + log_prior) + np.log(spacing)
    assert fit.log_likelihood == pytest.approx(exact, abs=0.01)


def test_the_effects_draws_have_the_mean_of_their_skewed_distribution():
    rng, group = np.random.default_rng(0), np.arange(400) // 2
    mean = expit(rng.normal(-2.5, 0.8, 200))[group]
    y = rng.beta(10 * mean, 10 * (1 - mean))
    fit = maximum("y ~ (1 | g)", {"y": y, "g": group}, draws=2000)
    found = estimates_of(fit)

    grid = np.linspace(-4, 4, 801)
    means = expit(found["coefficients"] + grid)
    log_probs = stats.beta.logpdf(y[:, None], *found["precision"] * np.array([means, 1 - means]))
    joint = log_probs.reshape(200, 2, -1).sum(axis=1) + stats.norm.logpdf(
        grid, 0, found["group_sd"]
    )
    exact = np.exp(joint - logsumexp(joint, axis=1, keepdims=True)) @ grid
    assert abs(found["group_effects"].mean() - exact.mean()) > 0.05
    assert draws_of(fit)["group_effects"].mean() == pytest.approx(exact.mean(), abs=0.01)


def test_the_chart_holds_a_cholesky_factor():
    marginal = marginal_of("y ~ x + (1 + x + z | site)", generate(), flat=True)
    (term,), start = marginal.random, marginal.layout.start()
    chart = CholeskyChart.through_zero(marginal, start)
    ((sds, correlations),) = chart.triangles
    shift = np.zeros_like(start)
    shift[sds], shift[correlations] = [-1.5, 0.5, -3], [0.3, -0.7, 1.1]

    def factor(vector):
        return term.covariance.centred_factor(marginal.layout.values(vector))

    expected = factor(start) @ [[-0.5, 0, 0], [0.3, 1.5, 0], [-0.7, 1.1, -2]]
    found = factor(chart.vector(shift))
    np.testing.assert_allclose(found @ found.T, expected @ expected.T, rtol=1e-12)


def test_every_correlation_has_the_marginal_of_the_lkj_prior():
    marginal = marginal_of("y ~ x + (0 + x + z + I(x * z) | site)", generate(), flat=False)
    (term,), rng = marginal.random, np.random.default_rng(0)
    drawn = term.covariance.report({site.name: site.draw_prior(20_000, rng) for site in term.sites})
    variances = [x.var() for name, x in drawn.items() if "correlation" in name]
    # With a shape of 2 and three effects, each is a Beta(2.5, 2.5) on (−1, 1).
    np.testing.assert_allclose(variances, [1 / 6] * 3, rtol=0.03)


def test_the_root_is_steady_where_eigenvectors_are_not():
    twist = 1e-14 * np.array([[0, 1], [1, 0]])
    for information in 4 * np.eye(2) + twist, 4 * np.eye(2) - twist:
        root = root_of_inverse(information, np.arange(2))
        np.testing.assert_allclose(root, np.eye(2) / 2, atol=1e-12)


def test_a_smooth_terms_range_and_sd_are_those_of_its_kernel():
    """Matérn's kernel of order 3/2 is sd²·(1 + r)·exp(−r), with r = √3·distance / range."""
    data = generate().assign(x=np.linspace(0, 100, 144))
    marginal = marginal_of("y ~ gp(x, k=400)", data)
    (term,), values = marginal.random, marginal.layout.values(marginal.layout.start())
    reported = term.report(values | {"gp_weights": np.zeros((400, 1))})
    loadings = marginal.design.loadings([term.factor(values)]).dense
    r = np.sqrt(3) * np.abs(data.x - data.x[72]) / reported["gp_range"]
    kernel = reported["gp_sd"] ** 2 * (1 + r) * np.exp(-r)
    np.testing.assert_allclose(loadings @ loadings[72], kernel, rtol=0.01)


def fit_with_warnings(formula, data, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fit = maximum(formula, data, **options)
    return fit, [str(warning.message) for warning in caught if warning.category is FitWarning]


def assert_sensible(fit, data):
    """Draws agree with the estimates, in known groups and in new ones."""
    json.dumps(fit._facts, allow_nan=False)
    assert np.isfinite(fit.summary().iloc[:, :4]).all(axis=None)
    data = data[::3]
    fitted = fitted_at_estimates(fit)[::3].mean()
    assert fit.predict(data)["mean"].mean() == pytest.approx(fitted, rel=0.04)
    assert fit.predict(data, new_groups=True)["mean"].mean() == pytest.approx(fitted, rel=0.15)


def small_variances(seed, rows=160):
    rng = np.random.default_rng(seed)
    levels = rng.choice([4, 8, 20])
    x, z = rng.normal(size=(2, rows))
    g, h = np.arange(rows) % levels, rng.integers(6, size=rows)
    intercepts, slopes = rng.choice([0, 0.05, 0.15], (2, 1)) * rng.normal(size=(2, levels))
    predictor = -2.5 + 0.3 * x + intercepts[g] + slopes[g] * x
    y = rng.beta(30 * expit(predictor), 30 * expit(-predictor))
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": h, "y": y})


def test_a_variance_of_0_is_held_with_a_warning():
    r, data, _ = case_of("empty_variance")
    fit, (message,) = fit_with_warnings(r["formula"], data)
    assert "variance of 'group_sd_batch' is 0" in message
    assert "Remove the term" in message
    assert fit.summary().loc["group_sd_batch"].iloc[:4].max() < 1e-8
    assert fit.aic == pytest.approx(2 * (4 - r["loglik"]), abs=0.01)
    assert_sensible(fit, data)


def test_a_variance_near_0_has_an_interval_like_the_likelihoods():
    """At the end of a 95% interval, the log likelihood should have fallen by about 2."""
    data = small_variances(15)
    fit, (message,) = fit_with_warnings("y ~ x + (1 | g)", data, draws=2000)
    assert "variance of 'group_sd' may be 0" in message
    assert errors_of(fit)["group_sd"] > estimates_of(fit)["group_sd"]
    marginal = marginal_of("y ~ x + (1 | g)", data, flat=True)
    (term,), estimates = marginal.random, estimates_of(fit)
    fixed = fit._built.model.terms[0]
    coefficients = np.linalg.solve(fixed.matrix, estimates["coefficients"] - fixed.shift)
    upper = np.quantile(draws_of(fit)["group_sd"], 0.975) / term.covariance.units[0]
    vector = np.append(coefficients, np.log([upper, estimates["precision"]]))
    assert 1 < fit.log_likelihood - marginal.value(vector, np.zeros(marginal.effects.size)) < 4


def test_a_correlation_of_1_is_held_with_a_warning():
    data = pd.DataFrame({"g": np.repeat(np.arange(8), 12), "x": np.tile(np.linspace(0, 2, 12), 8)})
    noise = np.tile(np.random.default_rng(0).normal(0, 0.3, 12), 8)  # no level has its own
    data["y"] = expit(noise + np.linspace(-0.5, 0.5, 8)[data.g] * (1 + data.x))
    fit, (message,) = fit_with_warnings("y ~ x + (1 + x | g)", data)
    assert "'group_correlation' is ±1" in message
    np.testing.assert_allclose(draws_of(fit)["group_correlation"], 1, atol=1e-6)
    assert_sensible(fit, data)


def test_the_search_passes_through_a_variance_of_0():
    """Here the best covariance is small and has rank 1, and log sds slide past it towards 0."""
    data = small_variances(17)
    none = maximum("y ~ x", data).log_likelihood
    assert maximum("y ~ x + (1 + x | g)", data).log_likelihood > none + 0.02


@pytest.mark.slow
def test_a_smooth_term_with_nothing_to_find_is_held_with_a_warning():
    data = pd.concat([small_variances(0, rows=20).assign(z=z) for z in range(6)])
    fit, (message,) = fit_with_warnings("y ~ x + gp(z, k=10)", data)
    assert "variance of 'gp_sd' is 0" in message
    assert np.ptp(draws_of(fit)["gp_range"]) == 0
    assert_sensible(fit, data)


@pytest.mark.parametrize(
    ("family", "shape", "message"),
    [
        slow("micobin", 0.5, "'dispersion' is at its largest"),
        ("micobin", 50, "'dispersion' is at its smallest"),
        ("cobin", 0.5, "'order' is at its smallest"),
        slow("cobin", 50, "'order' is at its largest"),
    ],
)
def test_a_dispersion_at_its_limit_is_held_with_a_warning(family, shape, message):
    data = pd.DataFrame({"y": np.random.default_rng(0).beta(shape, shape, 200)})
    fit, messages = fit_with_warnings("y ~ 1", data, family=family, max_order=10)
    assert message in messages[0]
    assert np.ptp(draws_of(fit)["order" if family == "cobin" else "dispersion"]) == 0
    assert_sensible(fit, data)


@pytest.mark.slow
def test_cutpoints_with_nothing_between_them_are_held_with_a_warning():
    data = small_variances(0).eval("y = 1.0 * (x + z > 0)")
    fit, messages = fit_with_warnings("y ~ x", data, ends="ordered")
    assert "does not determine 'precision', 'cutpoint_gap'" in messages[0]
    assert np.diff(draws_of(fit)["cutpoints"]).max() < 1e-6
    assert_sensible(fit, data)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "terms", ["(1 | g)", "(1 | g) + (1 | h)", "(1 + x | g)", "(1 + x + z | g)", "gp(z, k=20)"]
)
def test_small_variances_leave_the_predictions_alone(terms, seed):
    data = small_variances(seed)
    assert_sensible(maximum(f"y ~ x + {terms}", data), data)


class TestThePriorOfTheOrder:
    data = simulate(rows=60).rename(columns={"x": "order"})

    def fit(self, weights):
        options = {"priors": {"(order)": weights}, "max_order": len(ORDERS), "draws": 2000}
        return maximum("y ~ order + site", self.data, family="cobin", **options)

    @pytest.mark.parametrize(
        "weights",
        [stats.poisson.pmf(ORDERS, 3), np.ones(30), np.where(ORDERS == 4, 1, 1e-20)],
        ids=["smooth", "even", "spike"],
    )
    def test_it_gives_the_orders_exact_conditional_distribution(self, weights):
        fit = self.fit(weights)
        built, draws = fit._built, draws_of(fit)
        joint = SharedOrder.of(
            Likelihood.of(built.model.distribution, built.response), np.log(weights)
        )
        log_probs = joint.log_probs(built.model.predictors_of(draws, built.designs))
        probs = np.exp(log_probs - logsumexp(log_probs, axis=1, keepdims=True))
        assert draws["order"].mean() == pytest.approx(probs.mean(axis=0) @ ORDERS, rel=0.08)

    def test_a_weight_of_0_is_refused(self):
        with pytest.raises(ValueError, match=r'weight of 0 to the order 1\..*method="nuts"'):
            self.fit(1.0 * (ORDERS > 3))


def test_the_orders_estimate_is_kept_as_a_real_number():
    fit = maximum("y ~ x + site", simulate(), family="cobin", draws=2000)
    orders = draws_of(fit)["order"]
    assert estimates_of(fit)["real_order"] == pytest.approx(orders.mean(), rel=0.02)
    assert errors_of(fit)["real_order"] == pytest.approx(orders.std(), rel=0.05)


@pytest.mark.slow
def test_many_values_of_micobin_take_little_memory_and_keep_their_digits(monkeypatch):
    rng = np.random.default_rng(0)
    y = rng.choice([0, 1e-9, 1, *rng.random(50)], 40_000)
    logits, dispersion = rng.normal(0, 3, len(y)), rng.random(len(y))
    monkeypatch.setattr("cb_ppl.core.micobin._MAX_DOUBLE_TERMS", 0)
    prepared = Micobin.prepare(y, 200)
    assert prepared.series.terms.nbytes < 900 * len(y)

    tracemalloc.start()
    found = Micobin(logits, dispersion, 200).log_prob(prepared)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 300 * len(y)
    some = slice(None, None, 97)
    exact = Micobin(logits[some], dispersion[some], 200).log_prob(y[some])
    np.testing.assert_allclose(found[some], exact, rtol=0, atol=6e-8)
