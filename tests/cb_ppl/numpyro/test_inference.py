import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro import infer
from numpyro.contrib.control_flow import scan
from numpyro.distributions.batch_util import vmap_over
from numpyro.infer import autoguide

from cb_ppl import core
from cb_ppl.numpyro import (
    Binned,
    CBeta,
    ContinuousBernoulli,
    ContinuousBinomial,
    LogitCBeta,
    MixedContinuousBinomial,
    ZeroOneInflated,
)

KEY = jax.random.key(0)
X = jnp.array([0.05, 0.1, 0.2, 0.7])
MAKERS = [
    lambda p: ContinuousBernoulli(logits=p),
    lambda p: ContinuousBernoulli(probs=p),
    lambda p: CBeta(p + 1, 2.0, 1.0),
    lambda p: LogitCBeta(p, 2.0, 1.0),
    lambda p: ContinuousBinomial(3, logits=p),
    lambda p: MixedContinuousBinomial(p, logits=1.0, max_order=6),
]


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_by_every_pair_of_modes(outer, inner):
    logits = jnp.array([-500, 0, 1e-3, 3])
    f = outer(inner(lambda eta, x: ContinuousBernoulli(logits=eta).log_prob(x).sum()), (0, 1))
    pure, mixed = jax.jit(f)(logits, X)
    np.testing.assert_allclose(pure, np.diag(-core.variance(logits)), rtol=1e-5)
    np.testing.assert_allclose(mixed, np.eye(4))


@pytest.mark.parametrize("make", MAKERS)
def test_distributions_cross_jit_and_scan_without_leaks(make):
    d = make(0.3)
    with jax.checking_leaks():
        passed = jax.jit(lambda d, x: d.log_prob(x))(jax.jit(make)(0.3), X)
        closed = jax.jit(lambda: d.log_prob(X))()
    np.testing.assert_allclose([passed, closed], [d.log_prob(X)] * 2, rtol=1e-5, atol=1e-5)

    def model():
        scan(lambda _, x: (None, numpyro.sample("x", make(0.3), obs=x)), None, X)

    np.testing.assert_allclose(infer.util.log_density(model, (), {}, {})[0], closed.sum(), 1e-5)


def test_what_is_reparameterised():
    assert [make(0.3).has_rsample for make in MAKERS] == [True] * 6
    assert not any(make(0.3).has_rsample for make, _ in WRAPPERS.values())


def test_values_outside_warn_and_have_no_density():
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert ContinuousBernoulli(0.3, validate_args=True).log_prob(1.2) == -np.inf


def test_constants_are_checked_under_jit():
    with pytest.raises(ValueError, match="probs must lie"):
        jax.jit(lambda: ContinuousBernoulli(1.5, validate_args=True).mean)()
    with pytest.warns(UserWarning, match="LogitCBeta"):
        jax.jit(lambda key: CBeta(200.0, 2.0, 200.0).sample(key))(KEY)


def test_half_precision_computes_in_float32():
    value = ContinuousBernoulli(logits=jnp.bfloat16(-10)).log_prob(jnp.bfloat16(0))
    assert (value.dtype, value) == (jnp.float32, pytest.approx(2.3026305))


def latent(logits):
    def program():
        with numpyro.plate("three", 3):
            numpyro.sample("z", ContinuousBernoulli(logits=logits()))

    return program


def test_the_kl_is_analytic_inside_a_plate():
    loss = infer.TraceMeanField_ELBO().loss(KEY, {}, latent(lambda: 0.0), latent(lambda: -500.0))
    assert loss == pytest.approx(3 * 5.214608, rel=1e-6)


def test_svi_moves_a_guide_from_zero_to_the_prior():
    guide = latent(lambda: numpyro.param("q", 0.0))
    svi = infer.SVI(latent(lambda: -4.0), guide, numpyro.optim.Adam(0.03), infer.Trace_ELBO(100))
    assert svi.run(KEY, 600, progress_bar=False).params["q"] == pytest.approx(-4, abs=0.3)


@pytest.mark.slow
def test_nuts_on_a_latent_value():
    chain = infer.MCMC(
        infer.NUTS(latent(lambda: -20.0)), num_warmup=300, num_samples=2000, progress_bar=False
    )
    chain.run(KEY)
    assert chain.get_samples()["z"].mean() == pytest.approx(0.05, rel=0.1)


@pytest.mark.slow
def test_a_mixture_under_an_autoguide_with_predictive_and_log_likelihood():
    weights = jnp.array([0.75, 0.25])

    def model(x=None):
        logits = numpyro.sample("logits", LogitCBeta(1.0, 1.0, 0.0).expand([2]).to_event(1))
        mixture = dist.MixtureSameFamily(
            dist.Categorical(weights), ContinuousBernoulli(logits=logits)
        )
        with numpyro.plate("rows", 4):
            numpyro.sample("x", mixture, obs=x)

    guide = autoguide.AutoNormal(model)
    svi = infer.SVI(model, guide, numpyro.optim.Adam(0.03), infer.Trace_ELBO())
    draws = guide.sample_posterior(
        KEY, svi.run(KEY, 20, X, progress_bar=False).params, sample_shape=(5,)
    )
    assert infer.Predictive(model, draws)(KEY)["x"].shape == (5, 4)
    exact = jnp.log(jnp.exp(core.log_prob(draws["logits"][:, None], X[:, None])) @ weights)
    np.testing.assert_allclose(infer.log_likelihood(model, draws, X)["x"], exact, atol=1e-5)


@pytest.mark.parametrize("rows", [3, 4])
@pytest.mark.parametrize(
    "make",
    [
        lambda logits: MixedContinuousBinomial(0.3, logits=logits, max_order=6),
        lambda logits: ContinuousBinomial(3, logits=logits),
    ],
)
def test_scan_with_a_scalar_beside_a_vector(make, rows):
    logits, x = jnp.array([-1.0, 0.5, 2]), jnp.linspace(0.1, 0.9, 3 * rows).reshape(rows, 3)

    def model():
        scan(lambda _, row: (None, numpyro.sample("x", make(logits), obs=row)), None, x)

    scanned = infer.util.log_density(model, (), {}, {})[0]
    assert scanned == pytest.approx(float(make(logits).log_prob(x).sum()), rel=1e-5)


def test_vmap_over_a_cbeta():
    alphas = jnp.array([1.0, 2, 5])
    axes = vmap_over(LogitCBeta(1.0, 2.0, 1.0), concentration1=0)
    stacked = jax.vmap(lambda alpha: LogitCBeta(alpha, 2.0, 1.0), out_axes=axes)(alphas)
    mapped = jax.vmap(lambda d: d.log_prob(0.5), in_axes=(axes,))(stacked)
    np.testing.assert_allclose(mapped, LogitCBeta(alphas, 2.0, 1.0).log_prob(0.5), rtol=1e-5)


WRAPPERS = {
    "binned": (lambda p: Binned(ContinuousBernoulli(logits=p), 5), jnp.array([0, 0, 1, 4])),
    "edges": (
        lambda p: Binned(ContinuousBinomial(2, logits=p), [0, 0.1, 1]),
        jnp.array([0, 1, 1, 1]),
    ),
    "inflated": (
        lambda p: ZeroOneInflated(dist.Beta(2.0, 3.0), p, -1.0),
        jnp.array([0, 0, 0.3, 1]),
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize(("make", "x"), WRAPPERS.values(), ids=WRAPPERS)
def test_wrappers_in_scan_mixtures_and_nuts(make, x):
    logits = jnp.array([-2.0, 1])
    each = make(logits).log_prob(x[:, None])

    def scanned():
        scan(lambda _, one: (None, numpyro.sample("x", make(logits), obs=one)), None, x[:, None])

    np.testing.assert_allclose(infer.util.log_density(scanned, (), {}, {})[0], each.sum(), 1e-5)
    mixture = dist.MixtureSameFamily(dist.Categorical(jnp.array([0.25, 0.75])), make(logits))
    np.testing.assert_allclose(
        jnp.exp(mixture.log_prob(x)), jnp.exp(each) @ np.array([0.25, 0.75]), 1e-5
    )
    assert mixture.sample(KEY, (3,)).shape == (3,)

    def model(x=None):
        p = numpyro.sample("p", dist.Normal(0, 3))
        with numpyro.plate("rows", 4):
            numpyro.sample("x", make(p), obs=x)

    chain = infer.MCMC(infer.NUTS(model), num_warmup=200, num_samples=800, progress_bar=False)
    chain.run(KEY, x)
    grid = jnp.linspace(-12, 12, 97)
    weights = jax.nn.softmax(make(grid).log_prob(x[:, None]).sum(0) - grid**2 / 18)
    assert float(chain.get_samples()["p"].mean()) == pytest.approx(float(weights @ grid), abs=0.35)
    assert infer.Predictive(model, chain.get_samples())(KEY)["x"].shape == (800, 4)


def test_a_binned_micobin_takes_traced_values():
    def log_prob(logits, k):
        return Binned(MixedContinuousBinomial(0.3, logits=logits, max_order=6), 4).log_prob(k)

    arguments = jnp.array([-2.0, 3]), jnp.array([3, 1])
    np.testing.assert_allclose(jax.jit(log_prob)(*arguments), log_prob(*arguments), rtol=1e-5)
