import numpy as np
import pandas as pd
import pytest

from cb_models.inference import arviz
from cb_models.mixture import CBMixture
from cb_models.mixture.families import FAMILIES
from cb_models.mixture.posterior import relabel
from cb_ppl import core

from .samples import (
    BETA_TRUTH,
    CB_WEIGHTS,
    LABELS,
    OTHERS,
    beta_log_density,
    beta_mixture,
    beta_rows,
    cb_log_density,
    cb_mixture,
    default,
    overlapping,
    quiet,
    recovered,
    with_boundaries,
    with_missing,
)


@quiet
@pytest.mark.parametrize("method", [pytest.param("svi", marks=pytest.mark.slow), "nuts"])
def test_the_posterior_recovers_the_components(sampler, method):
    x, _ = cb_mixture(0)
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
    exact = cb_log_density(x, draw["weights"].values, draw["logits"].values)
    np.testing.assert_allclose(idata.log_likelihood["x"][1, 3], exact)
    assert arviz.loo(idata)[0].sum() == pytest.approx(exact.sum(), abs=40)
    errors = (500 * mixture.weights_[:, None] * core.variance(mixture.logits_)) ** -0.5
    assert 0.8 < np.median(idata.posterior["logits"].std(("chain", "draw")) / errors) < 1.25


def test_relabelling_undoes_switches():
    _, logits = cb_mixture(0)
    orders = np.array([[[0, 1, 2], [2, 0, 1]], [[1, 0, 2], [2, 1, 0]]])
    values = {"weights": CB_WEIGHTS[orders], "logits": logits[orders] + 0.1}
    relabel(values, FAMILIES["cb"], {"logits": logits})
    assert (values["weights"] == CB_WEIGHTS).all()


@quiet
@pytest.mark.parametrize("likelihood", OTHERS)
@pytest.mark.parametrize("method", [pytest.param("svi", marks=pytest.mark.slow), "nuts"])
@pytest.mark.slow
def test_other_likelihoods_have_a_posterior(sampler, method, likelihood):
    x = with_missing(OTHERS[likelihood](rows=200))
    options = {"likelihood": likelihood, "n_init": 1, "random_state": 0}
    by_em = CBMixture(2, **options).fit(x)
    fit = CBMixture(2, method, sampler, chains=1, warmup=100, draws=100, steps=300, **options).fit(
        x
    )
    means = fit.idata_.posterior["means"]
    assert (abs(means.mean(("chain", "draw")) - by_em.means_) < means.std(("chain", "draw"))).all()
    assert fit.idata_.log_likelihood["x"].mean().item() == pytest.approx(by_em.score(x), abs=0.2)


def test_components_that_differ_only_in_precision_keep_their_labels():
    reference = {"logits": np.array([[-0.01], [0.01]]), "log_precisions": np.array([[0.0], [5.0]])}
    draw = {"weights": [0.4, 0.6], "logits": [[-0.01], [0.01]], "log_precisions": [[5.1], [0.1]]}
    values = {name: np.array([[value]]) for name, value in draw.items()}
    relabel(values, FAMILIES["beta"], reference)
    assert values["weights"].tolist() == [[[0.6, 0.4]]]


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_the_posterior_covers_the_truth(sampler, method):
    x = beta_rows(300)
    effort = {"chains": 1, "warmup": 100, "draws": 150, "steps": 400, "batch_size": 150}
    fit = beta_mixture(2, method, sampler, **effort).fit(x)
    posterior = fit.idata_.posterior
    for name, truth in BETA_TRUTH.items():
        sd = posterior[name].std(("chain", "draw")).values
        assert (np.abs(getattr(fit, f"{name}_") - truth) < 4 * sd).all()
        assert (sd < 0.25).all()
    draw = posterior.isel(chain=0, draw=3)
    exact = beta_log_density(
        x, draw["weights"].values, {name: draw[name].values for name in BETA_TRUTH}
    )
    np.testing.assert_allclose(fit.idata_.log_likelihood["x"][0, 3], exact, atol=1e-9)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_svi_is_as_uncertain_as_nuts_where_components_overlap():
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
def test_the_posterior_takes_boundaries_nan_and_constant_columns(method, backend):
    pytest.importorskip(backend)
    x = np.column_stack([with_boundaries()[:, :3], np.zeros(300), np.full(300, 0.3)])
    fit = default(2, method, backend, chains=1, warmup=100, draws=100, steps=300).fit(x)
    known = pd.DataFrame(x).groupby(LABELS)
    np.testing.assert_allclose(fit.means_[:, 3:], [[0, 0.3]] * 2, atol=1e-9)
    assert (np.abs(fit.means_ - known.mean()) < known.sem()).to_numpy()[:, :3].all()
    sds = fit.idata_.posterior["means"].std(("chain", "draw"))
    # Column 1 has a mass at 1 that one component never shows, and a standard error omits.
    np.testing.assert_allclose(sds[:, [0, 2]], known.sem()[[0, 2]], rtol=0.35)
