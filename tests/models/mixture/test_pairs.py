"""The mixture's pair, used from a copy of its file."""

import math
from functools import partial
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import betaln, expit, gammaln, logsumexp

from cb_models.inference.engines import load
from cb_models.mixture import CBMixture, posterior
from cb_ppl import core

from ...support import joint_densities
from ..pairs import cb_draws, cb_log_prob, cb_mean, copied, private_imports, user  # noqa: F401
from .samples import (
    BETA_TRUTH,
    BETA_WEIGHTS,
    MEANS,
    NEAR_HALF,
    beta_log_density,
    beta_rows,
    exact_log_density,
)

# ruff: noqa: F811
WEIGHTS = np.array([0.7, 0.3])
LOGITS = np.array([[-8.0, 5, -3], [6, -7, 9]])
TRUTH = {"weights": WEIGHTS, "logits": LOGITS}
INFLATION = {"zero_logits": -1 + LOGITS / 9, "one_logits": -2 + 0 * LOGITS}
PRECISIONS = {"log_precisions": 2 + LOGITS / 9}
STARTS = {
    "cb": {"logits": LOGITS},
    "cb-inflated": {"logits": LOGITS, **INFLATION},
    "beta": {"logits": LOGITS / 5, **PRECISIONS},
    "beta-inflated": {"logits": LOGITS / 5, **PRECISIONS, **INFLATION},
    "cobin": {"logits": LOGITS, "orders": np.array([1.0, 3, 8])},
}
RNG = np.random.default_rng(0)
X = cb_draws(LOGITS[RNG.choice(2, 300, p=WEIGHTS)], RNG)


@pytest.fixture
def mine(backend, tmp_path):
    return copied(f"cb_models.mixture.{backend}", tmp_path)


def by_definition(x, weights, logits):
    columns = np.nansum(cb_log_prob(logits[..., None, :, :], x[:, None]), axis=-1)
    return logsumexp(columns + np.log(weights)[..., None, :], axis=-1)


def test_only_public_names_are_imported(backend):
    assert private_imports(f"cb_models.mixture.{backend}") == []


def test_each_row_is_a_mixture_with_its_weight(user, mine):
    x, weights = X[:6].copy(), np.array([1, 0, 2, 0.5, 1, 1])
    x[3, 1] = np.nan
    pair = mine.Mixture(WEIGHTS, LOGITS)
    site, log_probs = user.site(pair.model, TRUTH, user.array(x), user.array(weights))
    while hasattr(site, "base_dist"):
        site = site.base_dist
    assert isinstance(site, user.dist.MixtureSameFamily)
    np.testing.assert_allclose(log_probs, weights * by_definition(x, **TRUTH), atol=1e-5)


@pytest.mark.parametrize("likelihood", STARTS)
def test_generated_rows_follow_the_parameters(user, mine, likelihood):
    start = STARTS[likelihood]
    pair = mine.Mixture(WEIGHTS, likelihood=likelihood, batch_size=10, **start)
    at = {"weights": WEIGHTS} | {name: start[name] for name in start if name != "orders"}
    samples = {name: user.array(value[None]) for name, value in at.items()}
    x = user.predictive(pair.model, None, posterior_samples=samples)(None, size=4000)["x"].squeeze()
    assert x.shape == (4000, 3)
    means = 1 / (1 + np.exp(-start["logits"])) if "beta" in likelihood else cb_mean(LOGITS)
    if "inflated" in likelihood:
        zero, one = map(np.exp, INFLATION.values())
        means = (means + one) / (1 + zero + one)
    np.testing.assert_allclose(x.mean(axis=0), WEIGHTS @ means, atol=0.025)


def test_the_prior_generates(user, mine):
    pair = mine.Mixture(WEIGHTS, LOGITS, prior=user.dist.Normal(-5.0, 0.01))
    x = user.predictive(pair.model, 20)(None, size=100)["x"]
    assert x.shape == (20, 100, 3)
    assert x.mean() == pytest.approx(cb_mean(-5.0), abs=0.01)


def test_the_graph_is_that_of_the_model(user, mine):
    """`render_model` draws these relations."""
    relations = import_module(f"{user.backend}.infer.inspect").get_model_relations
    found = relations(mine.Mixture(WEIGHTS, LOGITS).model, (user.array(X),))
    assert set(found["sample_sample"]["x"]) == {"weights", "logits"}
    assert found["plate_sample"] == {"rows": ["x"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"likelihood": "normal"}, "one of cb, cb-inflated"),
        ({"likelihood": "beta"}, "starts from 'logits', 'log_precisions'"),
        ({"orders": [1, 2, 3]}, "starts from 'logits'"),
        ({"likelihood": "beta", "log_precisions": [1.0]}, r"the shape \(2, 3\)"),
        ({"likelihood": "beta", "log_precisions": np.inf * LOGITS}, "must be finite"),
    ],
)
def test_a_bad_start_is_refused(mine, options, message):
    with pytest.raises(ValueError, match=message):
        mine.Mixture(WEIGHTS, LOGITS, **options)


def covers_the_truth(drawn):
    for name, truth in TRUTH.items():
        mean, sd = drawn[name].mean(axis=0), drawn[name].std(axis=0)
        assert (abs(mean - truth) < 4 * sd).all(), name
        assert (sd < 0.15 * abs(truth)).all(), name


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["normal", "bounded", "joint", "automatic"])
def test_svi_finds_the_truth_under_any_prior(user, mine, kind):
    prior = {
        "bounded": user.dist.Uniform(-20.0, 20.0),
        "joint": user.dist.MultivariateNormal(user.array([0.0] * 3), user.array(100 * np.eye(3))),
    }.get(kind, user.dist.Normal(0.0, 10.0))
    start = user.array(LOGITS / 2)
    pair = mine.Mixture(user.array([0.5, 0.5]), start, prior, batch_size=150)
    guide = pair.guide
    if kind == "automatic":
        pair.batch_size = None
        where = user.autoguide if user.backend == "pyro" else user.infer
        at_start = where.init_to_value(values={"logits": start})
        guide = user.autoguide.AutoNormal(pair.model, init_loc_fn=at_start)
    drawn = user.svi(pair.model, guide, user.array(X), steps=800)(None, size=9)
    covers_the_truth(drawn)
    assert drawn["x"].shape == (500, 9, 3)


@pytest.mark.slow
@pytest.mark.parametrize("likelihood", ["beta-inflated", "cobin"])
def test_svi_agrees_with_em_on_other_likelihoods(user, mine, likelihood):
    start = STARTS[likelihood]
    at = {"weights": WEIGHTS} | {name: start[name] for name in start if name != "orders"}
    samples = {name: user.array(value[None]) for name, value in at.items()}
    halved = start | {"logits": start["logits"] / 2}
    pair = mine.Mixture([0.5, 0.5], likelihood=likelihood, **halved)
    x = user.predictive(pair.model, None, posterior_samples=samples)(None, size=300)["x"].squeeze()
    drawn = user.svi(pair.model, pair.guide, user.array(x))(None)
    by_em = CBMixture(2, likelihood=likelihood, n_init=2, random_state=0).fit(x)
    for name in at:
        error = drawn[name].mean(axis=0) - getattr(by_em, f"{name}_")
        assert (abs(error) < drawn[name].std(axis=0)).all(), name
    assert (drawn["logits"].std(axis=0) < abs(start["logits"]) / 4).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_nuts_gives_arviz_a_likelihood_for_each_row(user, tmp_path):
    change = "ones_like(self.weights))", "ones_like(self.weights) * 2)"
    mine = copied(f"cb_models.mixture.{user.backend}", tmp_path, change)
    pair = mine.Mixture(user.array(WEIGHTS), user.array(LOGITS), user.dist.Normal(0.0, 10.0))
    idata = user.nuts(pair.model, user.array(X), start={"logits": LOGITS / 2})
    drawn = {name: idata.posterior[name].values[0] for name in TRUTH}
    covers_the_truth(drawn)
    np.testing.assert_allclose(idata.log_likelihood["x"][0], by_definition(X, **drawn), atol=1e-4)


@pytest.mark.parametrize("likelihood", STARTS)
def test_the_fast_model_has_the_pairs_joint_density(likelihood):
    start, x, weights = STARTS[likelihood], X[:12].copy(), np.arange(12.0)
    x[3, 1] = np.nan
    if "inflated" in likelihood:
        x[4] = 0, 1, 0
    at = {"weights": WEIGHTS, **start}

    def public(module, engine):
        pair = module.Mixture(WEIGHTS, likelihood=likelihood, max_logit=8.5, **start)
        return partial(pair.model, engine.array(x), engine.array(weights))

    def private(module, engine):
        ppl = import_module(module.__name__.rpartition(".")[2])
        prior = engine.logit_prior(np.array(posterior.default_prior(start["logits"])))
        arrays = {name: engine.array(value) for name, value in start.items()}
        pair = posterior.Setup(ppl, engine.array(WEIGHTS), arrays, prior, likelihood, {}, None, 8.5)
        return partial(posterior.model, engine.array(x), engine.array(weights), pair)

    found = [joint_densities("cb_models.mixture", bind, at) for bind in (public, private)]
    np.testing.assert_allclose(found, found[0][0], rtol=1e-10)


@pytest.mark.parametrize("likelihood", STARTS)
def test_enumeration_gives_the_loss_of_the_summed_model(likelihood):
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.mixture.pyro import Mixture

    x = X[:30].copy()
    x[3, 1] = np.nan
    if "inflated" in likelihood:
        x[::2] = 0, 1, 0.5
    pair = Mixture(WEIGHTS, likelihood=likelihood, batch_size=20, **STARTS[likelihood])

    def loss(elbo, model):
        pyro.set_rng_seed(0)
        return elbo(max_plate_nesting=1).loss(model, pair.guide, torch.tensor(x))

    enumerated = loss(pyro.infer.TraceEnum_ELBO, pair.enumerated_model)
    assert enumerated == pytest.approx(loss(pyro.infer.Trace_ELBO, pair.model), rel=1e-10)


@pytest.mark.parametrize("name", ["Normal", "Uniform", "MultivariateNormal"])
def test_a_prior_of_torchs_own_acts_as_pyros(name):
    pyro, torch = pytest.importorskip("pyro"), pytest.importorskip("torch")
    from cb_models.mixture.pyro import Mixture

    joint = torch.zeros(3), 50 * torch.eye(3)
    arguments = joint if name == "MultivariateNormal" else (-10.0, 10.0)

    def loss(library):
        pair = Mixture(WEIGHTS.tolist(), LOGITS.tolist(), getattr(library, name)(*arguments))
        pyro.set_rng_seed(0)
        return pyro.infer.Trace_ELBO().loss(pair.model, pair.guide, torch.tensor(X))

    assert loss(torch.distributions) == loss(pyro.distributions)


@pytest.mark.parametrize("prior", [stats.norm(), (1.0, 1.0)], ids=["SciPy's", "two numbers"])
def test_any_other_prior_is_refused(mine, prior):
    with pytest.raises(TypeError, match=r"prior must be a \w*Pyro distribution or \(α, β, ν\)"):
        mine.Mixture(WEIGHTS, LOGITS, prior)


@pytest.mark.slow
def test_both_back_ends_have_scipys_joint_density():
    x = beta_rows(30)

    def bind(module, engine):
        pair = module.Mixture(BETA_WEIGHTS, prior=(2.0, 3.0, 0.0), likelihood="beta", **BETA_TRUTH)
        return partial(pair.model, engine.array(x))

    of_logits = stats.beta.logpdf(MEANS, 2, 3) + np.log(MEANS * (1 - MEANS))
    of_precisions = stats.norm.logpdf(BETA_TRUTH["log_precisions"], 3, 3)
    exact = beta_log_density(x, BETA_WEIGHTS, BETA_TRUTH).sum() + (of_logits + of_precisions).sum()
    found = joint_densities("cb_models.mixture", bind, {"weights": BETA_WEIGHTS, **BETA_TRUTH})
    np.testing.assert_allclose(found, exact, rtol=1e-10)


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
        log_probs = core.log_prob(grid, x[labels == label, :, None])
        evidence += logsumexp(log_probs.sum(axis=0) + prior, axis=-1).sum()

    start = core.inverse_mean(pd.DataFrame(x).groupby(labels).mean().to_numpy())
    pair = Mixture(sizes / 200, start)
    elbo = pyro.infer.Trace_ELBO(500, max_plate_nesting=1, vectorize_particles=True)
    pyro.set_rng_seed(0)
    with pyro.get_param_store().scope():
        loss = elbo.loss(pair.model, pair.guide, torch.tensor(x))
    assert -loss == pytest.approx(evidence, abs=0.2)


def pair_log_likelihood(backend, x, orders, traced=False):
    """What a pair with one flat cobin component gives the rows, in float32."""
    _, module = load(backend, "cb_models.mixture")
    start = {"weights": np.float32([1]), "logits": np.float32([[0]])}
    if backend == "pyro":
        import pyro
        import torch

        start = {name: torch.tensor(value) for name, value in start.items()}
        pair = module.Mixture(**start, likelihood="cobin", orders=orders)
        trace = pyro.poutine.trace(pyro.condition(pair.model, start)).get_trace(torch.tensor(x))
        return trace.nodes["x"]["fn"].log_prob(trace.nodes["x"]["value"]).sum().item()
    import jax
    from numpyro import handlers

    def total(orders):
        pair = module.Mixture(**start, likelihood="cobin", orders=orders)
        trace = handlers.trace(handlers.condition(pair.model, start)).get_trace(x)
        return trace["x"]["fn"].log_prob(trace["x"]["value"]).sum()

    return float((jax.jit(total) if traced else total)(np.array(orders)))


@pytest.mark.parametrize(
    ("order", "traced"), [(100, False), pytest.param(499, True, marks=pytest.mark.slow)]
)
def test_a_pair_takes_any_whole_order(backend, order, traced):
    expected = sum(exact_log_density(x, order) for x in NEAR_HALF.ravel())
    found = pair_log_likelihood(backend, NEAR_HALF, [float(order)], traced)
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("order", [0.0, 2.5, 501.0, math.nan])
def test_a_pair_refuses_other_orders(backend, order):
    with pytest.raises(ValueError, match=f"whole numbers from 1 to 500, not '{order}'"):
        pair_log_likelihood(backend, NEAR_HALF, [order])


def test_a_value_next_to_a_boundary_keeps_its_density_in_float32(backend):
    found = pair_log_likelihood(backend, np.array([[1 - 1e-9]]), [2.0])
    assert found == pytest.approx(exact_log_density(1 - 2**-24, 2), rel=1e-5)
