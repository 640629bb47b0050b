import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import digamma, logsumexp, polygamma, softmax

from cb_models import DataWarning, FitWarning
from cb_models.cli import main
from cb_models.mixture import CBMixture
from cb_models.mixture.families import FAMILIES
from cb_ppl import core

from ... import oracle
from .samples import (
    BETA_TRUTH,
    BETA_WEIGHTS,
    LABELS,
    MEANS,
    OTHERS,
    PRECISIONS,
    beta_log_density,
    beta_mixture,
    beta_rows,
    cb_mixture,
    default,
    quiet,
    shapes,
    tight,
    with_boundaries,
    with_missing,
)


@pytest.mark.parametrize(
    ("mean", "precision"), [(0.5, 0.5), (0.1, 0.5), (0.3, 8), (0.9, 1e4), (1e-4, 300), (1e-4, 1e4)]
)
def test_one_component_is_scipys_fit(mean, precision):
    x = np.random.default_rng(0).beta(mean * precision, (1 - mean) * precision, (500, 1))
    fit = beta_mixture().fit(x)
    found = np.ravel(shapes(fit.logits_, fit.log_precisions_))
    np.testing.assert_allclose(found, stats.beta.fit(x, floc=0, fscale=1)[:2], rtol=1e-6)
    scores = digamma(found) - digamma(found.sum())
    np.testing.assert_allclose(scores, [np.log(x).mean(), np.log1p(-x).mean()], atol=1e-12)


@quiet
@pytest.mark.parametrize(("a", "b"), [(0.05, 3), (2, 40), (900, 10)])
def test_a_capped_logit_has_its_best_precision(a, b):
    x = np.random.default_rng(0).beta(a, b, (300, 1))
    fit, cap = beta_mixture(max_logit=1.5).fit(x), np.sign(a - b) * 1.5

    def loss(log_precision):
        return -stats.beta.logpdf(x, *shapes(cap, log_precision)).sum()

    assert fit.logits_.item() == cap
    best = optimize.minimize_scalar(loss, (-1, 1), tol=1e-12).x
    assert fit.log_precisions_.item() == pytest.approx(best, abs=1e-6)


def test_em_recovers_the_components_and_scores_as_scipy_does():
    x = beta_rows(3000)
    with warnings.catch_warnings(action="error"):
        fit = beta_mixture(2, tol=1e-10).fit(x)
    weights, parameters = fit._state()
    np.testing.assert_allclose(weights, BETA_WEIGHTS, atol=0.002)
    np.testing.assert_allclose(fit.means_, MEANS, rtol=0.06)
    np.testing.assert_allclose(np.exp(fit.log_precisions_), PRECISIONS, rtol=0.15)
    exact = beta_log_density(x, weights, parameters)
    np.testing.assert_allclose(fit.score_samples(x), exact, atol=1e-9)
    assert fit.bic(x) == pytest.approx(17 * np.log(3000) - 2 * exact.sum())

    rows, labels = fit.sample(2000)
    drawn = stats.beta.cdf(rows, *(shape[labels] for shape in shapes(**parameters)))
    assert stats.kstest(drawn.ravel(), "uniform").pvalue > 0.01


@quiet
@pytest.mark.parametrize("max_logit", [1000.0, 1.0])
def test_the_objective_never_falls(max_logit):
    """With so few rows for each component, the pseudo-observations matter."""
    x = np.random.default_rng(0).beta(0.7, 3, (12, 2))
    fit = beta_mixture(5, max_logit=max_logit, tol=-np.inf, max_iter=25).fit(x)
    assert np.diff(fit.objectives_).min() > -1e-10


def test_the_objective_counts_the_pseudo_observations():
    x = beta_rows(60, missing=0)
    fit = beta_mixture(2, tol=1e-12).fit(x)
    log_probs = stats.beta.logpdf(x[:, None], *shapes(fit.logits_, fit.log_precisions_))
    pseudo = 1e-4 * log_probs.mean(axis=0).sum()
    assert fit.objectives_[-1] == pytest.approx(fit.score(x) + pseudo / 60, abs=1e-9)


def test_boundaries_are_refused_by_name():
    table = pd.DataFrame({"a": [0.2, 0.4, 0.5], "b": [0.3, 0.1, 0.6]})
    for boundary in (0.0, 1.0):
        with pytest.raises(ValueError, match=r"'b' hold exact 0s or 1s.*beta-inflated"):
            beta_mixture().fit(table.assign(b=[0.3, boundary, 0.6]))
    with pytest.raises(ValueError, match="'b' hold exact 0s or 1s"):
        beta_mixture().fit(table).predict(table.assign(b=0.0))
    with pytest.warns(DataWarning, match="'a' have no value"):
        assert beta_mixture().fit(table.assign(a=np.nan)).means_[0, 0] == pytest.approx(0.5)


def test_a_component_on_one_level_is_half_a_step_wide():
    x = beta_rows(100, missing=0)
    x[:, 0] = x[:, 0].round(1).clip(0.1, 0.9)
    x[60:, 0] = 0.5
    fit = beta_mixture(2).fit(x)
    sds = stats.beta.std(*shapes(fit.logits_, fit.log_precisions_))
    assert sds[1, 0] == pytest.approx(0.05)


def test_a_precision_at_its_limit_warns():
    x = np.random.default_rng(0).beta(50, 5e13, (100, 1))
    with pytest.warns(FitWarning, match=r"limit of 1e\+10 in the columns '0'"):
        assert np.exp(beta_mixture().fit(x).log_precisions_.item()) == pytest.approx(1e10)


def test_draws_of_small_shapes_can_be_scored():
    fit = beta_mixture().fit([[1e-200], [1 - 1e-15], [1e-100]])
    assert np.isfinite(fit.score(fit.sample(500)[0]))


@quiet
def test_weights_are_counts_or_proportions_and_a_warm_start_goes_on():
    x = beta_rows(100)
    counts = np.random.default_rng(0).integers(4, size=100)
    few_steps = partial(beta_mixture, 2, warm_start=True, max_iter=3, tol=-np.inf)
    weighted = few_steps().fit(x).fit(x, sample_weight=counts)
    repeated = few_steps().fit(x).fit(x.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.log_precisions_, repeated.log_precisions_, atol=1e-8)
    at_once = few_steps(max_iter=6).fit(x).log_precisions_
    np.testing.assert_allclose(few_steps().fit(x).fit(x).log_precisions_, at_once, atol=1e-8)
    proportions = few_steps(max_iter=6).fit(x, sample_weight=np.full(100, 0.01))
    np.testing.assert_allclose(proportions.log_precisions_, at_once, atol=1e-8)


def test_the_command_chooses_the_components(tmp_path):
    pd.DataFrame(beta_rows(missing=0)).add_prefix("c").to_csv(tmp_path / "in.csv", index=False)
    options = ["--likelihood=beta", "--components=1-3", "--n-init=1", f"--out={tmp_path / 'out'}"]
    assert main(["mixture", str(tmp_path / "in.csv"), *options]) == 0
    mixture = CBMixture.load(tmp_path / "out" / "mixture.json")
    np.testing.assert_allclose(mixture.means_, MEANS, rtol=0.15)


def test_the_scales_are_near_fishers_information():
    a, b = shapes(**BETA_TRUTH)
    trigamma_a, trigamma_b = polygamma(1, a), polygamma(1, b)
    found = FAMILIES["beta"].information(BETA_TRUTH)
    np.testing.assert_allclose(
        found["logits"], (trigamma_a + trigamma_b) * (a * b / (a + b)) ** 2, 0.05
    )
    exact = a**2 * trigamma_a + b**2 * trigamma_b - (a + b) ** 2 * polygamma(1, a + b)
    np.testing.assert_allclose(found["log_precisions"], exact, rtol=0.1)


def test_bernoulli_variants_with_one_component():
    x, _ = cb_mixture(0)
    cb, plain, corrected = (
        CBMixture(likelihood=name).fit(x) for name in ("cb", "bernoulli", "bernoulli-corrected")
    )
    np.testing.assert_allclose(cb.means_[0], x.mean(axis=0))
    np.testing.assert_allclose(1 / (1 + np.exp(-plain.logits_[0])), x.mean(axis=0))
    np.testing.assert_allclose(corrected.logits_, cb.logits_)


def test_cobin_finds_two_tight_clusters():
    x = tight()
    fits = [CBMixture(k, likelihood="cobin", n_init=2, random_state=0).fit(x) for k in (1, 2, 3, 4)]
    assert np.argmin([fit.bic(x) for fit in fits]) == 1
    np.testing.assert_allclose(fits[1].means_, [x[:180].mean(0), x[180:].mean(0)], atol=1e-9)
    np.testing.assert_allclose(core.variance(fits[1].logits_) / fits[1].orders_, 0.03**2, rtol=0.25)


def test_cobin_refuses_boundaries():
    with pytest.raises(ValueError, match=r"'1' hold exact 0s or 1s.*beta-inflated"):
        CBMixture(likelihood="cobin").fit([[0.2, 0.0], [0.4, 0.5]])


@pytest.mark.parametrize("likelihood", OTHERS)
def test_other_likelihoods_score_draw_and_save(tmp_path, likelihood):
    x = with_missing(OTHERS[likelihood]())
    with warnings.catch_warnings(action="error"):
        fit = CBMixture(2, likelihood=likelihood, n_init=2, tol=1e-10, random_state=0).fit(x)
    assert np.diff(fit.objectives_).min() > -1e-12
    np.testing.assert_allclose(fit.weights_, [0.6, 0.4], atol=0.02)

    def one(k, column, value):
        logit = fit.logits_[k, column]
        if likelihood == "cobin":
            return float(oracle.cobin(int(fit.orders_[column]), logit, value))
        odds = np.array([fit.zero_logits_[k, column], fit.one_logits_[k, column], 0])
        density = [0, 0, core.log_prob(logit, value)]
        return (odds - logsumexp(odds) + density)[{0: 0, 1: 1}.get(value, 2)]

    for row in x[::50]:
        each = [sum(one(k, c, v) for c, v in enumerate(row) if v == v) for k in (0, 1)]
        assert fit.score_samples([row]).item() == pytest.approx(logsumexp(each, b=fit.weights_))
    rows, labels = fit.sample(4000)
    np.testing.assert_allclose(rows[labels == 0].mean(axis=0), fit.means_[0], atol=0.03)
    assert stats.ks_2samp(rows[:, 0], x[:, 0], nan_policy="omit").pvalue > 0.01
    fit.save(tmp_path / "mixture.json")
    assert CBMixture.load(tmp_path / "mixture.json").bic(x) == fit.bic(x)


def test_an_inflated_beta_is_scipys_fit_inside_and_the_proportions_at_the_boundaries():
    x = with_boundaries()
    fit = default(2, likelihood="beta-inflated").fit(x)
    column = x[180:, 1]
    a, b, _, _ = stats.beta.fit(column[(column > 0) & (column < 1)], floc=0, fscale=1)
    assert fit.logits_[1, 1] == pytest.approx(np.log(a / b), abs=1e-3)
    assert fit.log_precisions_[1, 1] == pytest.approx(np.log(a + b), abs=1e-3)
    masses = softmax([fit.zero_logits_[1, 1], fit.one_logits_[1, 1], 0])[:2]
    np.testing.assert_allclose(masses, [(column == 0).mean(), (column == 1).mean()], atol=1e-3)
    np.testing.assert_allclose(fit.means_, pd.DataFrame(x).groupby(LABELS).mean(), atol=1e-3)
    rows, labels = fit.sample(4000)
    assert stats.ks_2samp(rows[labels == 1, 1], column).pvalue > 0.01
