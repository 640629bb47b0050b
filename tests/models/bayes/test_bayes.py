import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from cb_models import FitWarning
from cb_models.bayes import fit_lambda, plot_lambda
from cb_models.bayes.summarised import FLAT, dispersed_model
from cb_models.inference.arviz import az, write
from cb_ppl import core

from ... import oracle
from ...support import joint_densities

MEANS = np.array([0.005, 0.05, 0.4, 0.5, 0.98, 0.995])
quiet = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def draws(logits, count, seed=0):
    return core.icdf(logits, np.random.default_rng(seed).random((count, *np.shape(logits))))


def assert_matches(logits, mean, sd):
    assert (np.abs(logits.mean(axis=(0, 1)) - mean) < 0.2 * sd).all()
    np.testing.assert_allclose(logits.std(axis=(0, 1)), sd, rtol=0.15)


def exact_moments(means, prior=(1e-20, 1e-20)):
    return np.transpose(
        [oracle.cbeta(prior[0] + 200 * m, prior[1] + 200 * (1 - m), 200)[1:3] for m in means]
    )


@quiet
@pytest.mark.parametrize("method", [pytest.param("svi", marks=pytest.mark.slow), "nuts"])
def test_each_method_matches_the_exact_posterior_in_float32(sampler, method):
    x = np.tile(np.float32(MEANS), (200, 1))
    effort = {"chains": 1, "warmup": 150, "draws": 600, "steps": 300}
    idata = fit_lambda(x, method=method, backend=sampler, dispersion=1, **effort)
    assert idata.posterior.attrs["backend"] == sampler
    assert_matches(idata.posterior["logits"].values, *exact_moments(MEANS))


@quiet
@pytest.mark.slow
def test_nuts_reaches_the_logit_that_a_prior_on_lambda_hides(sampler):
    x = np.full(200, 0.98, np.float32)
    idata = fit_lambda(x, (1, 1, 0), "nuts", sampler, dispersion=1, chains=1, warmup=200, draws=800)
    assert_matches(idata.posterior["logits"].values, 40.2, 2.84)


@quiet
@pytest.mark.slow
def test_numpyro_stops_at_a_step_inside_a_block(monkeypatch):
    engine = pytest.importorskip("cb_models.inference.numpyro", exc_type=ImportError)
    found = []
    for block in (50, 1):
        monkeypatch.setattr(engine, "_BLOCK", block)
        engine._optimiser.cache_clear()
        idata = fit_lambda(draws(2.0, 40), FLAT, "svi", "numpyro", dispersion=1, steps=7, draws=10)
        found.append(idata.posterior["logits"].values)
    engine._optimiser.cache_clear()
    np.testing.assert_allclose(*found, rtol=1e-9)


def test_exact_results_carry_labels_and_work_in_arviz(tmp_path):
    table = pd.DataFrame(
        draws(np.array([-30.0, 2.0]), 60), [f"r{i}" for i in range(60)], ["a", "b"]
    )
    with warnings.catch_warnings(action="error", category=FitWarning):
        idata = fit_lambda(table, (0.01, 0.01, 0), dispersion=1)
    logits = idata.posterior["logits"]
    exact = [oracle.cbeta(0.01 + total, 60.01 - total, 60)[1:3] for total in table.sum()]
    assert_matches(logits.values, *np.transpose(exact))
    assert {"logits[a]", "probs[b]", "mean[b]"} <= set(az.summary(idata).index)
    assert list(idata.log_likelihood["row"].values) == list(table.index)
    pointwise = core.log_prob(logits.values[2, 7], table.to_numpy()).sum(axis=1)
    np.testing.assert_allclose(idata.log_likelihood["x"][2, 7], pointwise)
    np.testing.assert_allclose(
        idata.posterior_predictive["x"].mean(("chain", "draw", "row")), table.mean(), 0.02
    )
    assert az.loo(idata).se > 0
    assert "lp" in idata.sample_stats
    write(idata, tmp_path / "posterior.nc")
    reopened = az.from_netcdf(str(tmp_path / "posterior.nc"))
    np.testing.assert_array_equal(reopened.posterior["logits"], logits)
    assert len(plot_lambda(reopened).axes) == 3


@quiet
def test_the_picture_names_each_columns_posterior():
    table = pd.DataFrame(draws(np.array([-3.0, 2.0]), 30), columns=["clay", "_sand"])
    legend = plot_lambda(fit_lambda(table, draws=50)).axes[0].get_legend()
    assert [text.get_text().strip() for text in legend.get_texts()] == ["clay", "_sand", "prior"]


@pytest.mark.slow
def test_arviz_plots_take_the_result():
    idata = fit_lambda(draws(-3.0, 30), draws=50)
    az.plot_trace(idata)
    az.plot_forest(idata)
    check = az.plot_ppc if az.__version__.startswith("0.") else az.plot_ppc_dist
    assert check(idata) is not None


def grouped_posterior_means(means, count):
    """By a grid over the two shared parameters, with a trapezoid rule inside."""
    eta = np.linspace(-120, 60, 1441)
    population, log_strength = np.meshgrid(np.linspace(-20, 8, 57), np.linspace(-3, 9, 37))
    strength = np.exp(log_strength)[..., None]
    log_prior = strength * core.log_prob(eta, core.mean(population)[..., None])
    prior = np.exp(log_prior - log_prior.max(axis=-1, keepdims=True))
    likelihood = np.exp(count * core.log_prob(eta[:, None], means))
    evidence = prior @ likelihood / prior.sum(axis=-1, keepdims=True)
    weights = evidence.prod(axis=-1) * stats.norm(0, 3).pdf(log_strength)
    moments = [prior @ (likelihood * eta[:, None] ** k) / (prior @ likelihood) for k in (1, 2)]
    first, second = (np.einsum("ab,abg->g", weights / weights.sum(), m) for m in moments)
    return first, np.sqrt(second - first**2)


@quiet
def test_groups_share_a_prior():
    means = np.array([0.15, 0.25, 0.3, 0.45, 0.35])
    x, groups = np.repeat(means, 12), np.repeat(list("abcde"), 12)
    logits = fit_lambda(x, groups=groups, dispersion=1).posterior["logits"]
    assert list(logits["group"].values) == list("abcde")
    assert_matches(logits.values, *grouped_posterior_means(means, 12))


def elbo(b, backend, x, prior, mean, count, particles):
    pair = import_module(f"cb_models.bayes.{backend}")
    params = {"mean": b.array(mean), "count": b.array(count)}
    if backend == "numpyro":
        from numpyro.infer import Trace_ELBO

        loss = partial(Trace_ELBO(particles).loss, b.jax.random.key(0), params)
        return -float(loss(pair.model, pair.guide, x, prior))
    import pyro

    guide = pyro.poutine.substitute(pair.guide, params)
    objective = pyro.infer.Trace_ELBO(particles, max_plate_nesting=1, vectorize_particles=True)
    return -objective.loss(pair.model, guide, x, prior)


@pytest.mark.slow
def test_the_elbo_in_its_three_forms(b64, backend):
    b, values = b64, np.array([0.1, 0.3, 0.05, 0.35])
    x, prior = b.array(values), b.ours.LogitCBeta(*b.array([2, 1, 1]))
    evidence = oracle.cbeta(2.8, 4.2, 5)[0] - oracle.cbeta(2, 1, 1)[0]
    assert elbo(b, backend, x, prior, 0.2, 4, particles=2) == pytest.approx(evidence, abs=1e-9)

    guide = prior.posterior(b.array([0.5]), b.array([2]))
    gap = b.kl(guide, prior.posterior(x)).item()
    assert gap > 0.3
    assert elbo(b, backend, x, prior, 0.5, 2, 20_000) == pytest.approx(evidence - gap, abs=0.04)
    eta = np.linspace(-40, 40, 4001)
    density = np.exp(b.numpy(guide.log_prob(b.array(eta))))
    reconstruction = integrate.simpson(density * core.log_prob(eta[:, None], values).sum(1), x=eta)
    assert reconstruction - b.kl(guide, prior).item() == pytest.approx(evidence - gap, abs=1e-8)


def test_warnings():
    with pytest.warns(FitWarning, match="prior outweighs"):
        fit_lambda(draws(200.0, 200), prior=(1, 1, 0), draws=10)
    with pytest.warns(FitWarning, match="prior outweighs"):
        idata = fit_lambda(np.zeros(5), (0.01, 0.01, 0), dispersion=1, draws=10)
    assert np.isfinite(idata.posterior["logits"]).all()


@pytest.mark.slow_to_compile
def test_poor_diagnostics_warn(backend):
    with pytest.warns(FitWarning, match="effective sample size"):
        fit_lambda(draws(1.0, 30), method="nuts", backend=backend, chains=2, warmup=10, draws=10)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (
            pd.Series([0.1, np.nan], ["p", "q"], name="share"),
            {},
            "'share', row q: the value is missing",
        ),
        ([0.1, "high"], {}, "Row 1: 'high' is text"),
        ([12.5, 80], {}, "percentages"),
        ([[0.1, 0.2], [0.3, -1]], {}, "Column 1, row 1: -1.0 lies outside"),
        ([], {}, "no observations"),
        ([0.1], {"prior": (0, 1, 0)}, "prior must be"),
        ([0.1], {"method": "map"}, "exact, svi, nuts"),
        ([0.1, 0.2], {"dispersion": 0}, "dispersion must be a number above 0"),
        ([0.1, 0.2], {"dispersion": "cb"}, "dispersion must be a number above 0"),
        ([0.1], {}, "No two values differ, .* dispersion=1"),
        ([0.3, 0.1 + 0.2], {}, "No two values differ"),
        ([[0.1, 0.2], [0.3, 0.2]], {}, "No two values differ in the columns '1'"),
        ([0.1, 0.1, 0.2], {"groups": ["a", "a", "b"]}, "differ within any group"),
        ([0, 0], {}, r"Every value is 0, .* prior=\(0.01"),
        ([[0.1, 1], [0.2, 1]], {"dispersion": 1}, "Every value is 1 in the columns '1'"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        fit_lambda(x, **options)


def test_the_back_ends_have_the_same_dispersed_density():
    at = {"logits": np.array([-4.0, 0, 9]), "log_dispersion": np.array([-2.0, 0, 1])}
    summary = [
        core.inverse_mean(np.array([0.15, 0.25, 0.9])),
        np.array([0.1, 1, 2]),
        np.array(20.0),
    ]

    def bound(module, engine):
        ppl = import_module(module.__name__.rpartition(".")[2])
        prior = engine.logit_prior(np.array([0.5, 2, 1]))
        return partial(dispersed_model, ppl, *map(engine.array, summary), prior)

    one, other = joint_densities("cb_models.bayes", bound, at)
    assert one == pytest.approx(other, rel=1e-9)


@quiet
def test_fits_from_two_threads_equal_fits_in_turn(backend):
    def fit(x):
        effort = {"chains": 1, "warmup": 10, "draws": 10}
        return fit_lambda(x, method="nuts", backend=backend, **effort).posterior["logits"].values

    data = [draws(-3.0, 30), draws(8.0, 30)]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(fit, data))
    np.testing.assert_array_equal(together[1], fit(data[1]))
    assert together[0].mean() < 0 < together[1].mean()
