import json
import tracemalloc
import warnings
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils.validation import check_is_fitted

from cb_models import FitWarning
from cb_models.inference import arviz
from cb_models.mixture import CBMixture, plot_components
from cb_models.mixture.families import FAMILIES
from cb_models.mixture.posterior import relabel
from cb_ppl import core

from ... import oracle
from ...support import FIXTURES, joint_densities

WEIGHTS = np.array([0.55, 0.3, 0.15])
quiet = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def simulate(seed, rows=500, with_labels=False):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 5, (3, 10))
    labels = rng.choice(3, rows, p=WEIGHTS)
    return core.icdf(logits[labels], rng.random((rows, 10))), labels if with_labels else logits


def recovery_errors(mixture, logits):
    """The largest error of any mean and of any weight, once components are matched."""
    errors = cdist(core.mean(logits), mixture.means_, "chebyshev")
    order = linear_sum_assignment(errors)[1]
    return errors[range(3), order].max(), abs(mixture.weights_[order] - WEIGHTS).max()


def recovered(mixture, seed, x=None):
    """Whether the fit is within two standard errors of the one that knows the assignments."""
    whole, labels = simulate(seed, 500 if x is None else len(x), with_labels=True)
    known = pd.DataFrame(whole if x is None else x).groupby(labels)
    order = linear_sum_assignment(cdist(known.mean(), mixture.means_))[1]
    shares = known.size() / len(labels)
    near = abs(mixture.weights_[order] - shares) < 2 * np.sqrt(shares * (1 - shares) / len(labels))
    return near.all() and (abs(mixture.means_[order] - known.mean()) < 2 * known.sem()).all(
        axis=None
    )


@pytest.mark.parametrize("seed", range(10))
def test_em_recovers_the_components_and_never_falls(seed):
    x, _ = simulate(seed)
    mixture = CBMixture(3, likelihood="cb", random_state=seed, tol=1e-10).fit(x)
    assert mixture.converged_
    assert recovered(mixture, seed)
    assert np.diff(mixture.objectives_).min() > -1e-12


@quiet
@pytest.mark.parametrize("method", [pytest.param("svi", marks=pytest.mark.slow), "nuts"])
def test_the_posterior_recovers_the_components(sampler, method):
    x, _ = simulate(0)
    effort = {"chains": 2, "warmup": 100, "draws": 100, "steps": 400, "batch_size": 200}
    mixture = CBMixture(3, method, sampler, random_state=0, **effort).fit(
        pd.DataFrame(x).add_prefix("c")
    )
    idata = mixture.idata_
    assert recovered(mixture, 0)
    assert idata.posterior["logits"].dims == ("chain", "draw", "component", "column")
    assert idata.posterior["column"][0] == "c0"
    assert idata.posterior_predictive["x"].shape == (2, 100, 500, 10)
    draw = idata.posterior.isel(chain=1, draw=3)
    exact = by_definition(x, draw["weights"].values, draw["logits"].values)
    np.testing.assert_allclose(idata.log_likelihood["x"][1, 3], exact)
    assert arviz.loo(idata)[0].sum() == pytest.approx(exact.sum(), abs=40)
    errors = (500 * mixture.weights_[:, None] * core.variance(mixture.logits_)) ** -0.5
    assert 0.8 < np.median(idata.posterior["logits"].std(("chain", "draw")) / errors) < 1.25


def by_definition(x, weights, logits):
    return logsumexp(
        np.nansum(core.log_prob(logits, x[:, None]), axis=-1) + np.log(weights), axis=1
    )


def test_relabelling_undoes_switches():
    _, logits = simulate(0)
    orders = np.array([[[0, 1, 2], [2, 0, 1]], [[1, 0, 2], [2, 1, 0]]])
    values = {"weights": WEIGHTS[orders], "logits": logits[orders] + 0.1}
    relabel(values, FAMILIES["cb"], {"logits": logits})
    assert (values["weights"] == WEIGHTS).all()


def test_missing_cells_are_summed_out():
    x, _ = simulate(1, 2000)
    x[np.random.default_rng(0).random(x.shape) < 0.2] = np.nan
    x[0] = np.nan
    mixture = CBMixture(3, random_state=0).fit(x)
    assert recovered(mixture, 1, x)
    np.testing.assert_allclose(
        mixture.score_samples(x), by_definition(x, mixture.weights_, mixture.logits_), atol=1e-12
    )
    np.testing.assert_allclose(mixture.predict_proba(x)[0], mixture.weights_)


def test_summed_and_enumerated_models_give_the_same_loss():
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.mixture.pyro import Mixture

    x, logits = simulate(0, 50)
    x[3, 4] = np.nan
    pair, losses = Mixture(WEIGHTS, logits, batch_size=20), []
    for elbo, model in (
        (pyro.infer.Trace_ELBO, pair.model),
        (pyro.infer.TraceEnum_ELBO, pair.enumerated_model),
    ):
        pyro.set_rng_seed(0)
        losses.append(elbo(max_plate_nesting=1).loss(model, pair.guide, torch.tensor(x)))
    assert losses[0] == pytest.approx(losses[1], rel=1e-10)


def test_constant_columns_sit_at_the_cap():
    x = np.column_stack([simulate(0)[0], np.zeros(500), np.ones(500)]).astype(np.float32)
    with pytest.warns(FitWarning, match="6 of 36 logits sit at the cap of 1000"):
        mixture = CBMixture(3, likelihood="cb", random_state=0, tol=1e-9).fit(x)
    np.testing.assert_array_equal(mixture.logits_[:, -2:], [[-1000, 1000]] * 3)
    assert np.isfinite(mixture.score(x))
    assert np.diff(mixture.objectives_).min() > -1e-11


def test_empty_components_are_reported():
    with pytest.warns(FitWarning, match="are empty"):
        CBMixture(3, random_state=0).fit(np.repeat([[0.01] * 30, [0.99] * 30], 100, axis=0))


def test_bernoulli_variants_with_one_component():
    x, _ = simulate(0)
    cb, plain, corrected = (
        CBMixture(likelihood=name).fit(x) for name in ("cb", "bernoulli", "bernoulli-corrected")
    )
    np.testing.assert_allclose(cb.means_[0], x.mean(axis=0))
    np.testing.assert_allclose(1 / (1 + np.exp(-plain.logits_[0])), x.mean(axis=0))
    np.testing.assert_allclose(corrected.logits_, cb.logits_)


def test_it_works_in_scikit_learn():
    x, _ = simulate(0)
    pipeline = make_pipeline(MinMaxScaler(clip=True), CBMixture(n_init=2, random_state=0))
    search = GridSearchCV(pipeline, {"cbmixture__n_components": [1, 2, 3]}, cv=2).fit(100 * x)
    assert search.best_params_ == {"cbmixture__n_components": 3}


def test_criteria_and_samples():
    x, _ = simulate(0)
    mixture = CBMixture(3, random_state=0).fit(x)
    assert mixture.aic(x) == pytest.approx(2 * 32 - 1000 * mixture.score(x))
    assert mixture.bic(x) == pytest.approx(np.log(500) * 32 - 1000 * mixture.score(x))
    rows, labels = mixture.sample(20_000)
    np.testing.assert_allclose(rows[labels == 2].mean(axis=0), mixture.means_[2], atol=0.02)


def test_memory_stays_under_the_size_of_the_data():
    x = np.random.default_rng(0).random((100_000, 50), dtype=np.float32)
    tracemalloc.start()
    CBMixture(10, n_init=1, tol=1, random_state=0).fit(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[0.1, 1.2]], {}, "Column 1, row 0: 1.2 lies outside"),
        ([[0.1], [0.2]], {"n_components": 3}, r"more components \(3\) than rows \(2\)"),
        ([0.1, 0.2], {}, "rows, columns"),
        ([[0.1]], {"max_logit": np.inf}, "max_logit"),
        ([[0.1]], {"method": "svi", "likelihood": "bernoulli"}, "likelihood"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        CBMixture(**options).fit(x)


def test_saving_and_loading(tmp_path):
    x, path = pd.DataFrame(simulate(0)[0]).add_prefix("c"), tmp_path / "mixture.json"
    mixture = CBMixture(np.int64(3), random_state=0).fit(x)
    mixture.save(path)
    loaded = CBMixture.load(path)
    assert loaded.get_params() == mixture.get_params()
    np.testing.assert_array_equal(loaded.predict_proba(x), mixture.predict_proba(x))
    with pytest.raises(ValueError, match="feature names"):
        loaded.predict(x.iloc[:, ::-1])
    text = path.read_text()
    for damaged, message in (
        (text[:200], "truncated"),
        (json.dumps(json.loads(text) | {"version": 99}), "newer"),
        (text.replace('"cb"', '"gamma"'), "likelihood must be one of"),
    ):
        path.write_text(damaged)
        with pytest.raises(ValueError, match=message):
            CBMixture.load(path)


def test_a_mixture_of_format_1_still_opens():
    mixture = CBMixture.load(FIXTURES / "mixture_v1.json")
    stored, x = json.loads((FIXTURES / "mixture_v1.json").read_text()), simulate(0)[0]
    exact = by_definition(x, stored["weights"], np.array(stored["logits"]))
    np.testing.assert_allclose(mixture.score_samples(x), exact)
    assert recovered(mixture, 0)


def test_the_back_ends_have_the_same_joint_density():
    x, logits = simulate(0, 50)
    x[3, 4] = np.nan
    at = {"weights": WEIGHTS, "logits": logits}
    one, other = joint_densities(
        "cb_models.mixture", lambda m, e: partial(m.Mixture(WEIGHTS, logits).model, e.array(x)), at
    )
    assert one == pytest.approx(other, rel=1e-10)


def test_scaled_and_masked_tables_are_taken():
    rng = np.random.default_rng(0)
    scaled = [MinMaxScaler().fit_transform(rng.normal(size=(30, 8))) for _ in range(5)]
    assert max(map(np.max, scaled)) > 1
    assert all(np.isfinite(CBMixture().fit(x).score(x)) for x in scaled)
    masked = np.ma.masked_greater([[0.1], [0.3], [9]], 1)
    assert CBMixture(likelihood="cb").fit(masked).means_.item() == pytest.approx(0.2)


def test_a_failed_fit_is_no_fit():
    mixture = CBMixture(2).fit([[0.1], [0.9]])
    with pytest.raises(ValueError, match="more components"):
        mixture.fit([[0.1]])
    with pytest.raises(NotFittedError):
        check_is_fitted(mixture)


def tight(seed=0, rows=300):
    """Two clusters at 0.3 and 0.7, with an sd of 0.03."""
    means = np.where(np.arange(rows)[:, None] < 0.6 * rows, [0.3, 0.7, 0.3], [0.7, 0.3, 0.7])
    return np.random.default_rng(seed).normal(means, 0.03)


def piled(seed=0, rows=400):
    """Two clusters that differ only in which end their values pile at."""
    rng, ends = np.random.default_rng(seed), (np.arange(rows) >= 0.6 * rows)[:, None]
    return np.where(rng.random((rows, 6)) < 0.6, ends, core.icdf(2.0, rng.random((rows, 6))))


OTHERS = {"cobin": tight, "cb-inflated": piled}


def with_gaps(x):
    return np.where(np.random.default_rng(1).random(x.shape) < 0.1, np.nan, x)


def test_cobin_finds_two_tight_clusters():
    x = tight()
    fits = [CBMixture(k, likelihood="cobin", n_init=2, random_state=0).fit(x) for k in (1, 2, 3, 4)]
    assert np.argmin([fit.bic(x) for fit in fits]) == 1
    np.testing.assert_allclose(fits[1].means_, [x[:180].mean(0), x[180:].mean(0)], atol=1e-9)
    np.testing.assert_allclose(core.variance(fits[1].logits_) / fits[1].orders_, 0.03**2, rtol=0.25)


@pytest.mark.parametrize("likelihood", OTHERS)
def test_other_likelihoods_score_draw_and_save(tmp_path, likelihood):
    x = with_gaps(OTHERS[likelihood]())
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


@quiet
@pytest.mark.parametrize("likelihood", OTHERS)
@pytest.mark.parametrize("method", [pytest.param("svi", marks=pytest.mark.slow), "nuts"])
@pytest.mark.slow
def test_other_likelihoods_have_a_posterior(sampler, method, likelihood):
    x = with_gaps(OTHERS[likelihood](rows=200))
    options = {"likelihood": likelihood, "n_init": 1, "random_state": 0}
    by_em = CBMixture(2, **options).fit(x)
    fit = CBMixture(2, method, sampler, chains=1, warmup=100, draws=100, steps=300, **options).fit(
        x
    )
    means = fit.idata_.posterior["means"]
    assert (abs(means.mean(("chain", "draw")) - by_em.means_) < means.std(("chain", "draw"))).all()
    assert fit.idata_.log_likelihood["x"].mean().item() == pytest.approx(by_em.score(x), abs=0.2)


@pytest.mark.parametrize("likelihood", OTHERS)
@pytest.mark.slow
def test_other_likelihoods_agree_between_back_ends_and_with_enumeration(likelihood):
    x = with_gaps(OTHERS[likelihood](rows=30))
    fit = CBMixture(2, likelihood=likelihood, n_init=1, random_state=0).fit(x)
    weights, start = fit._state()

    def pair(module):
        return module.Mixture(weights, likelihood=likelihood, **start)

    at = {"weights": weights, **start}
    one, other = joint_densities(
        "cb_models.mixture", lambda m, e: partial(pair(m).model, e.array(x)), at
    )
    assert one == pytest.approx(other, rel=1e-10)
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    both, losses = pair(import_module("cb_models.mixture.pyro")), []
    for model in (both.model, both.enumerated_model):
        pyro.set_rng_seed(0)
        with warnings.catch_warnings(action="ignore"):
            losses.append(
                pyro.infer.TraceEnum_ELBO(max_plate_nesting=1).loss(
                    model, both.guide, torch.tensor(x)
                )
            )
    assert losses[0] == pytest.approx(losses[1], rel=1e-10)


def test_cobin_refuses_exact_ends():
    with pytest.raises(ValueError, match=r"'1' hold exact 0s or 1s.*beta-inflated"):
        CBMixture(likelihood="cobin").fit([[0.2, 0.0], [0.4, 0.5]])


@quiet
@pytest.mark.parametrize("likelihood", ["cb", *OTHERS])
def test_a_weight_is_a_count_and_a_warm_start_goes_on(likelihood):
    x = OTHERS.get(likelihood, lambda: simulate(0)[0])()
    counts = np.random.default_rng(0).integers(4, size=len(x))
    options = {"likelihood": likelihood, "n_init": 1, "tol": -np.inf, "random_state": 0}
    weighted, repeated = (
        CBMixture(2, warm_start=True, max_iter=3, **options).fit(x) for _ in range(2)
    )
    weighted.fit(x, sample_weight=counts)
    repeated.fit(x.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.logits_, repeated.logits_, rtol=1e-9)
    assert weighted.bic(x, counts) == pytest.approx(repeated.bic(x.repeat(counts, axis=0)))
    twice = CBMixture(2, warm_start=True, max_iter=3, **options).fit(x).fit(x)
    np.testing.assert_allclose(twice.logits_, CBMixture(2, max_iter=6, **options).fit(x).logits_)
    with pytest.raises(ValueError, match="warm_start needs"):
        twice.set_params(n_components=3).fit(x)


def test_a_mixture_of_format_2_still_opens():
    mixture, x = CBMixture.load(FIXTURES / "mixture_v2.json"), tight()
    np.testing.assert_allclose(mixture.means_, [x[:180].mean(0), x[180:].mean(0)])
    assert mixture.score(x) == pytest.approx(mixture.objectives_[-1])


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize("last", [0.004, 0.9])
def test_small_proportions_get_colours_of_their_own(last):
    means = np.array([0.001, 0.002, 0.004, last])
    image = plot_components(CBMixture(1).fit(np.outer([0.95, 1.05], means))).axes[0].images[0]
    assert np.diff(image.norm(means[:3])).min() > 0.1
