"""What `CBMixture` finds with no options, and the beta with masses at 0 and 1."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp, softmax
from sklearn.metrics import adjusted_rand_score

from benchmarks.calibration import clusters
from benchmarks.calibration.data import NOISES
from cb_models import DataWarning
from cb_models.mixture import CBMixture
from cb_ppl import core

from ...support import FIXTURES, shared

default = partial(CBMixture, n_init=2, random_state=0, progress=False)
LABELS = np.repeat([0, 1], [180, 120])


def narrow(zeros=0.0):
    """Five columns with means of 0.3 or 0.5 and an sd of 0.05, and this proportion of zeros."""
    rng = np.random.default_rng(0)
    x = rng.normal(np.array([0.3, 0.5])[LABELS, None], 0.05, (300, 5))
    return np.where(rng.random(x.shape) < zeros, 0, x)


def overlapping(seed=0):
    rng = np.random.default_rng(seed)
    logits = np.array([[-3.0, -2, 1], [1, 2, -2]])[(rng.random(400) >= 0.65).astype(int)]
    return core.icdf(logits, rng.random(logits.shape))


def with_ends():
    x = narrow(zeros=0.05)
    x[180::4, 1] = 1
    x[::17, 2] = np.nan
    return x


def best_count(x):
    return 1 + np.argmin([default(count).fit(x).bic(x) for count in (1, 2, 3)])


@pytest.mark.filterwarnings("error::cb_models.FitWarning")
@pytest.mark.parametrize(("zeros", "chosen"), [(0, "beta"), (0.01, "beta-inflated")])
def test_narrow_clusters_are_found(zeros, chosen):
    x = narrow(zeros)
    fit = default(2).fit(x)
    assert (fit.likelihood, fit.likelihood_) == ("auto", chosen)
    np.testing.assert_array_equal(fit.predict(x), LABELS)
    assert best_count(x) == 2


def test_one_u_shaped_cluster_is_one_component():
    assert best_count(np.random.default_rng(0).beta(0.3, 0.5, (300, 5))) == 1


@pytest.mark.parametrize("seed", range(3))
def test_cb_data_gets_the_cb(seed):
    x = overlapping(seed)
    fit = default(2).fit(x)
    assert fit.likelihood_ == "cb"
    np.testing.assert_array_equal(fit.logits_, default(2, likelihood="cb").fit(x).logits_)
    x[::10, 0] = 0
    assert default(2).fit(x).likelihood_ == "cb-inflated"


def test_binary_data_gets_masses_at_its_proportions():
    x = (narrow() > 0.4).astype(float)
    fit = default(2).fit(x)
    assert fit.likelihood_ == "cb-inflated"
    np.testing.assert_allclose(fit.means_, pd.DataFrame(x).groupby(LABELS).mean(), atol=0.01)


def test_olive_oils_fall_into_their_areas():
    olive = pd.read_csv(shared("data/proportions/olive.csv"))
    acids = olive.select_dtypes("number")
    assert best_count(acids) == 3
    fit = default(9).fit(acids)
    assert fit.likelihood_ == "beta-inflated"
    assert adjusted_rand_score(olive.area, fit.predict(acids)) > 0.55  # the CB has 0.38


@pytest.mark.parametrize("likelihood", ["auto", "cb"])
@pytest.mark.parametrize("mirrored", [False, True])
def test_tiny_means_are_not_capped(likelihood, mirrored):
    x = np.random.default_rng(0).exponential(np.array([2e-5, 5e-4])[LABELS, None], (300, 5))
    means = default(2, likelihood=likelihood).fit(1 - x if mirrored else x).means_
    expected = pd.DataFrame(x).groupby(LABELS).mean()
    np.testing.assert_allclose(1 - means if mirrored else means, expected, rtol=0.02)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize(
    "noise",
    [
        name if name in ("skewed", "rounded") else pytest.param(name, marks=pytest.mark.slow)
        for name in NOISES
    ],
)
def test_the_default_is_near_the_best_family(noise):
    scores = clusters.by_family(*clusters.simulate(noise, seed=0), seed=0, starts=2)
    del scores["chosen"]
    assert scores["default"] > max(scores.values()) - 0.05


@pytest.mark.parametrize("ties", ["rounded", "imputed"])
def test_ties_make_no_components(ties):
    x = np.random.default_rng(0).beta(6, 10, (300, 3))
    if ties == "rounded":
        x = x.round(1)
    else:
        x[:30, 0] = x[30:, 0].mean()
    assert best_count(x) == 1


@pytest.mark.parametrize("value", [0, 1e-7, 0.3, 1])
def test_a_constant_column_changes_nothing(value):
    for x, family in ((narrow(), "beta"), (overlapping(), "cb")):
        wider = np.column_stack([x, np.full(len(x), value)])
        plain, fit = default(2).fit(x), default(2).fit(wider)
        assert fit.likelihood_ == family + ("-inflated" if value in (0, 1) else "")
        assert fit.n_parameters_ == plain.n_parameters_
        np.testing.assert_allclose(fit.predict_proba(wider), plain.predict_proba(x), atol=0.03)
        np.testing.assert_allclose(fit.means_[:, -1], value, rtol=1e-3, atol=1e-9)


@pytest.mark.parametrize("zeros", [0, 0.01])
def test_an_end_that_only_new_rows_have_is_scored_and_told(zeros):
    x = narrow(zeros)
    x[:, 0] = narrow()[:, 0]
    fit, new, moved = default(2).fit(x), x[:2].copy(), x[:2].copy()
    new[:, 0] = 0, 1
    moved[:, 0] = x[:, 0].min() / 2, (1 + x[:, 0].max()) / 2
    with pytest.warns(DataWarning, match="no such exact 0s or 1s in the columns '0'"):
        np.testing.assert_allclose(fit.score_samples(new), fit.score_samples(moved))


@pytest.mark.filterwarnings("ignore::cb_models.DataWarning")
def test_an_end_in_a_column_that_had_no_value_is_scored():
    x = narrow()
    x[:, 0] = np.nan
    fit = default(2).fit(x)
    x[:, 0] = 0
    np.testing.assert_array_equal(fit.predict(x), LABELS)
    assert np.isfinite(fit.score(x))


def test_a_warm_start_keeps_its_family_and_gains_masses():
    fit = default(2, warm_start=True).fit(narrow())
    assert fit.fit(narrow(0.05)).likelihood_ == "beta-inflated"
    np.testing.assert_allclose(fit.means_, default(2).fit(narrow(0.05)).means_, atol=1e-4)
    assert fit.fit(narrow()).likelihood_ == "beta-inflated"


def by_scipy(x, stored):
    """The log density of each row under a stored beta mixture with masses."""
    names = "logits", "log_precisions", "zero_logits", "one_logits"
    logits, log_precisions, zero, one = (np.array(stored[name]) for name in names)
    zero, one, inside = softmax([zero, one, 0 * one], axis=0)
    a, b = np.exp(log_precisions) * expit([logits, -logits])
    x = x[:, None]
    cells = np.select([x == 0, x == 1], [zero, one], inside * stats.beta.pdf(x, a, b))
    return logsumexp(np.nansum(np.log(cells), axis=-1), b=stored["weights"], axis=1)


def test_an_inflated_beta_is_scipys_fit_inside_and_the_proportions_at_the_ends():
    x = with_ends()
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


def test_the_choice_is_saved(tmp_path):
    x, path = with_ends(), tmp_path / "mixture.json"
    fit = default(2).fit(x)
    fit.save(path)
    loaded = CBMixture.load(path)
    assert (loaded.likelihood, loaded.likelihood_) == ("auto", "beta-inflated")
    assert loaded.bic(x) == fit.bic(x)
    with pytest.warns(DataWarning, match="no such exact"):
        assert loaded.score(np.ones((1, 5))) == fit.score(np.ones((1, 5)))


def test_a_mixture_of_format_4_still_opens():
    path, x = FIXTURES / "mixture_v4.json", with_ends()
    exact = by_scipy(x, json.loads(path.read_text()))
    mixture = CBMixture.load(path)
    np.testing.assert_allclose(mixture.score_samples(x), exact, atol=1e-9)
    # A weight; and in both components five betas, five masses at 0 and one at 1.
    assert mixture.bic(x) == pytest.approx(33 * np.log(300) - 2 * exact.sum())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_svi_is_as_unsure_as_nuts_where_components_overlap():
    pytest.importorskip("numpyro")
    x = overlapping(2)
    fits = (default(2, method, "numpyro").fit(x) for method in ("svi", "nuts"))
    by_svi, by_nuts = (fit.idata_.posterior.std(("chain", "draw")) for fit in fits)
    assert by_nuts["weights"][0] > 0.07  # known assignments would leave 0.024
    for name in ("weights", "logits", "means"):
        np.testing.assert_allclose(by_svi[name], by_nuts[name], rtol=0.3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize(("method", "backend"), [("svi", "pyro"), ("nuts", "numpyro")])
def test_the_posterior_takes_ends_gaps_and_constant_columns(method, backend):
    pytest.importorskip(backend)
    x = np.column_stack([with_ends()[:, :3], np.zeros(300), np.full(300, 0.3)])
    fit = default(2, method, backend, chains=1, warmup=100, draws=100, steps=300).fit(x)
    known = pd.DataFrame(x).groupby(LABELS)
    np.testing.assert_allclose(fit.means_[:, 3:], [[0, 0.3]] * 2, atol=1e-9)
    assert (np.abs(fit.means_ - known.mean()) < known.sem()).to_numpy()[:, :3].all()
    sds = fit.idata_.posterior["means"].std(("chain", "draw"))
    # Column 1 has a mass at 1 that one component never shows, and a standard error omits.
    np.testing.assert_allclose(sds[:, [0, 2]], known.sem()[[0, 2]], rtol=0.35)


def test_the_guide_starts_at_the_posterior_of_known_assignments():
    """Its loss is then minus the log evidence, here by the Dirichlet's formula and quadrature."""
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.mixture.pyro import Mixture

    sizes = np.array([100, 60, 40])
    labels = np.repeat(range(3), sizes)
    logits = 30.0 * np.array([[-1, -1], [1, -1], [1, 1]])[labels]
    x = core.icdf(logits, np.random.default_rng(0).random(logits.shape))
    grid = np.linspace(-70, 70, 1401)
    prior = np.log(expit(grid) * expit(-grid)) / 100 - betaln(0.01, 0.01) + np.log(0.1)
    evidence = gammaln(1 + sizes).sum() - gammaln(203) + gammaln(3)
    for label in range(3):
        cells = core.log_prob(grid, x[labels == label, :, None])
        evidence += logsumexp(cells.sum(axis=0) + prior, axis=-1).sum()

    start = core.inverse_mean(pd.DataFrame(x).groupby(labels).mean().to_numpy())
    pair = Mixture(sizes / 200, start)
    elbo = pyro.infer.Trace_ELBO(500, max_plate_nesting=1, vectorize_particles=True)
    pyro.set_rng_seed(0)
    with pyro.get_param_store().scope():
        loss = elbo.loss(pair.model, pair.guide, torch.tensor(x))
    assert -loss == pytest.approx(evidence, abs=0.2)


def test_weights_that_add_up_to_one_change_no_choice():
    x = np.random.default_rng(0).random((120, 2))
    plain, weighted = (
        CBMixture(2, n_init=2, random_state=0).fit(x, sample_weight=weights)
        for weights in (None, np.full(120, 1 / 120))
    )
    assert (weighted.likelihood_, weighted.n_parameters_) == (plain.likelihood_, 5)
