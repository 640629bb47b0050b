"""Beta mixtures, against SciPy's density and fit."""

import json
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import digamma, expit, logit, logsumexp, polygamma

from cb_models import DataWarning, FitWarning
from cb_models.cli import main
from cb_models.mixture import CBMixture, em
from cb_models.mixture.families import FAMILIES
from cb_models.mixture.posterior import relabel

from ...support import FIXTURES, joint_densities

quiet = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
beta_mixture = partial(CBMixture, likelihood="beta", n_init=1, random_state=0)
WEIGHTS = np.array([0.6, 0.4])
MEANS = np.array([[0.2, 1e-4, 0.5, 0.9], [0.7, 3e-4, 0.5, 0.4]])
PRECISIONS = np.array([[30, 1e4, 0.8, 50], [20, 1e4, 40, 1e4]])
TRUTH = {"logits": logit(MEANS), "log_precisions": np.log(PRECISIONS)}


def simulate(rows=400, gaps=0.05):
    rng = np.random.default_rng(0)
    labels = (np.arange(rows) >= WEIGHTS[0] * rows).astype(int)
    x = rng.beta((MEANS * PRECISIONS)[labels], ((1 - MEANS) * PRECISIONS)[labels])
    return np.where(rng.random(x.shape) < gaps, np.nan, x)


def shapes(logits, log_precisions):
    return np.exp(log_precisions) * expit(logits), np.exp(log_precisions) * expit(-logits)


def by_scipy(x, weights, parameters):
    cells = stats.beta.logpdf(x[:, None], *shapes(**parameters))
    return logsumexp(np.nansum(cells, axis=-1), b=weights, axis=1)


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
    x = simulate(3000)
    with warnings.catch_warnings(action="error"):
        fit = beta_mixture(2, tol=1e-10).fit(x)
    weights, parameters = fit._state()
    np.testing.assert_allclose(weights, WEIGHTS, atol=0.002)
    np.testing.assert_allclose(fit.means_, MEANS, rtol=0.06)
    np.testing.assert_allclose(np.exp(fit.log_precisions_), PRECISIONS, rtol=0.15)
    exact = by_scipy(x, weights, parameters)
    np.testing.assert_allclose(fit.score_samples(x), exact, atol=1e-9)
    assert fit.bic(x) == pytest.approx(17 * np.log(3000) - 2 * exact.sum())

    rows, labels = fit.sample(2000)
    drawn = stats.beta.cdf(rows, *(shape[labels] for shape in shapes(**parameters)))
    assert stats.kstest(drawn.ravel(), "uniform").pvalue > 0.01


@quiet
@pytest.mark.parametrize("max_logit", [1000.0, 1.0])
def test_the_objective_never_falls(max_logit):
    """With so few rows for each component, the imagined values matter."""
    x = np.random.default_rng(0).beta(0.7, 3, (12, 2))
    fit = beta_mixture(5, max_logit=max_logit, tol=-np.inf, max_iter=25).fit(x)
    assert np.diff(fit.objectives_).min() > -1e-10


def test_the_objective_counts_the_imagined_values():
    x = simulate(60, gaps=0)
    fit = beta_mixture(2, tol=1e-12).fit(x)
    cells = stats.beta.logpdf(x[:, None], *shapes(fit.logits_, fit.log_precisions_))
    imagined = 1e-4 * cells.mean(axis=0).sum()
    assert fit.objectives_[-1] == pytest.approx(fit.score(x) + imagined / 60, abs=1e-9)


def test_ends_are_refused_by_name():
    table = pd.DataFrame({"a": [0.2, 0.4, 0.5], "b": [0.3, 0.1, 0.6]})
    for end in (0.0, 1.0):
        with pytest.raises(ValueError, match=r"'b' hold exact 0s or 1s.*beta-inflated"):
            beta_mixture().fit(table.assign(b=[0.3, end, 0.6]))
    with pytest.raises(ValueError, match="'b' hold exact 0s or 1s"):
        beta_mixture().fit(table).predict(table.assign(b=0.0))
    with pytest.warns(DataWarning, match="'a' have no value"):
        assert beta_mixture().fit(table.assign(a=np.nan)).means_[0, 0] == pytest.approx(0.5)


def test_a_component_on_one_level_is_half_a_step_wide():
    x = simulate(100, gaps=0)
    x[:, 0] = x[:, 0].round(1).clip(0.1, 0.9)
    x[60:, 0] = 0.5
    fit = beta_mixture(2).fit(x)
    sds = stats.beta.std(*shapes(fit.logits_, fit.log_precisions_))
    assert sds[1, 0] == pytest.approx(0.05)


def test_a_precision_at_its_limit_is_told():
    x = np.random.default_rng(0).beta(50, 5e13, (100, 1))
    with pytest.warns(FitWarning, match=r"limit of 1e\+10 in the columns '0'"):
        assert np.exp(beta_mixture().fit(x).log_precisions_.item()) == pytest.approx(1e10)


def test_draws_of_small_shapes_can_be_scored():
    fit = beta_mixture().fit([[1e-200], [1 - 1e-15], [1e-100]])
    assert np.isfinite(fit.score(fit.sample(500)[0]))


@quiet
def test_weights_are_counts_or_shares_and_a_warm_start_goes_on():
    x = simulate(100)
    counts = np.random.default_rng(0).integers(4, size=100)
    few_steps = partial(beta_mixture, 2, warm_start=True, max_iter=3, tol=-np.inf)
    weighted = few_steps().fit(x).fit(x, sample_weight=counts)
    repeated = few_steps().fit(x).fit(x.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.log_precisions_, repeated.log_precisions_, atol=1e-8)
    at_once = few_steps(max_iter=6).fit(x).log_precisions_
    np.testing.assert_allclose(few_steps().fit(x).fit(x).log_precisions_, at_once, atol=1e-8)
    shares = few_steps(max_iter=6).fit(x, sample_weight=np.full(100, 0.01))
    np.testing.assert_allclose(shares.log_precisions_, at_once, atol=1e-8)


def test_float32_files_and_dask_give_the_fit_in_float64(tmp_path, monkeypatch):
    monkeypatch.setattr(em, "_SINGLE_FROM", 1)
    x = simulate(200).astype(np.float32).clip(max=1 - 1e-7)
    expected = beta_mixture(2).fit(x.astype(float))
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    for source in (mapped, pytest.importorskip("dask.array").from_array(x, (70, 3))):
        fit = beta_mixture(2).fit(source)
        np.testing.assert_allclose(fit.log_precisions_, expected.log_precisions_, atol=1e-8)
        assert fit.score(source) == pytest.approx(expected.score(x), abs=1e-9)


def test_stored_precisions_are_checked(tmp_path):
    x, path = simulate(), tmp_path / "mixture.json"
    fit = beta_mixture(2).fit(x)
    fit.save(path)
    stored = json.loads(path.read_text())
    assert CBMixture.load(path).bic(x) == fit.bic(x)
    path.write_text(json.dumps(stored | {"log_precisions": [1.0, 2.0, 3.0, 4.0]}))
    with pytest.raises(ValueError, match=r"damaged.*log_precisions must have the shape"):
        CBMixture.load(path)


def test_a_mixture_of_format_3_still_opens():
    stored, x = json.loads((FIXTURES / "mixture_v3.json").read_text()), simulate()
    exact = by_scipy(x, stored["weights"], {name: np.array(stored[name]) for name in TRUTH})
    mixture = CBMixture.load(FIXTURES / "mixture_v3.json")
    np.testing.assert_allclose(mixture.score_samples(x), exact, atol=1e-9)


def test_the_command_chooses_the_components(tmp_path):
    pd.DataFrame(simulate(gaps=0)).add_prefix("c").to_csv(tmp_path / "in.csv", index=False)
    options = ["--likelihood=beta", "--components=1-3", "--n-init=1", f"--out={tmp_path / 'out'}"]
    assert main(["mixture", str(tmp_path / "in.csv"), *options]) == 0
    mixture = CBMixture.load(tmp_path / "out" / "mixture.json")
    np.testing.assert_allclose(mixture.means_, MEANS, rtol=0.15)


def test_components_that_differ_only_in_precision_keep_their_labels():
    reference = {"logits": np.array([[-0.01], [0.01]]), "log_precisions": np.array([[0.0], [5.0]])}
    draw = {"weights": [0.4, 0.6], "logits": [[-0.01], [0.01]], "log_precisions": [[5.1], [0.1]]}
    values = {name: np.array([[value]]) for name, value in draw.items()}
    relabel(values, FAMILIES["beta"], reference)
    assert values["weights"].tolist() == [[[0.6, 0.4]]]


def test_the_scales_are_near_fishers_information():
    a, b = shapes(**TRUTH)
    bend_a, bend_b = polygamma(1, a), polygamma(1, b)
    found = FAMILIES["beta"].information(TRUTH)
    np.testing.assert_allclose(found["logits"], (bend_a + bend_b) * (a * b / (a + b)) ** 2, 0.05)
    exact = a**2 * bend_a + b**2 * bend_b - (a + b) ** 2 * polygamma(1, a + b)
    np.testing.assert_allclose(found["log_precisions"], exact, rtol=0.1)


@pytest.mark.slow
def test_both_back_ends_have_scipys_joint_density():
    x = simulate(30)

    def bind(module, engine):
        pair = module.Mixture(WEIGHTS, prior=(2.0, 3.0, 0.0), likelihood="beta", **TRUTH)
        return partial(pair.model, engine.array(x))

    of_logits = stats.beta.logpdf(MEANS, 2, 3) + np.log(MEANS * (1 - MEANS))
    of_precisions = stats.norm.logpdf(TRUTH["log_precisions"], 3, 3)
    exact = by_scipy(x, WEIGHTS, TRUTH).sum() + (of_logits + of_precisions).sum()
    found = joint_densities("cb_models.mixture", bind, {"weights": WEIGHTS, **TRUTH})
    np.testing.assert_allclose(found, exact, rtol=1e-10)


def test_enumeration_gives_the_summed_loss():
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.mixture.pyro import Mixture

    pair, x = Mixture(WEIGHTS, likelihood="beta", **TRUTH), torch.tensor(simulate(30))
    pyro.set_rng_seed(0)
    summed = pyro.infer.Trace_ELBO().loss(pair.model, pair.guide, x)
    pyro.set_rng_seed(0)
    elbo = pyro.infer.TraceEnum_ELBO(max_plate_nesting=1)
    assert elbo.loss(pair.enumerated_model, pair.guide, x) == pytest.approx(summed, rel=1e-10)


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_the_posterior_covers_the_truth(sampler, method):
    x = simulate(300)
    effort = {"chains": 1, "warmup": 100, "draws": 150, "steps": 400, "batch_size": 150}
    fit = beta_mixture(2, method, sampler, **effort).fit(x)
    posterior = fit.idata_.posterior
    for name, truth in TRUTH.items():
        sd = posterior[name].std(("chain", "draw")).values
        assert (np.abs(getattr(fit, f"{name}_") - truth) < 4 * sd).all()
        assert (sd < 0.25).all()
    draw = posterior.isel(chain=0, draw=3)
    exact = by_scipy(x, draw["weights"].values, {name: draw[name].values for name in TRUTH})
    np.testing.assert_allclose(fit.idata_.log_likelihood["x"][0, 3], exact, atol=1e-9)
