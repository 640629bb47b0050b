"""What a framework must be told, and what it asks that no table shows."""

import numpy as np
import pytest

from cb_ppl.core import memory, micobin

from ...cases import CASES


def inflated(b, p=3.0):
    return b.ours.ZeroOneInflated(b.ours.ContinuousBernoulli(logits=0.0), zero_logits=p)


@pytest.mark.parametrize("guide", ["AutoNormal", "AutoDelta", "AutoMultivariateNormal"])
def test_an_automatic_guide_refuses_a_latent_with_masses(b32, backend, guide):
    def model():
        b32.ppl.sample("x", inflated(b32).expand((2,)).to_event(1))

    made = getattr(pytest.importorskip(f"{backend}.infer.autoguide"), guide)(model)
    with pytest.raises(ValueError, match="mass"):
        b32.handlers.seed(made, rng_seed=0)()


@pytest.mark.slow
def test_a_general_mixture_takes_a_distribution_with_masses_and_is_binned():
    numpyro = pytest.importorskip("numpyro")
    from cb_ppl.numpyro import Binned, ContinuousBernoulli, ZeroOneInflated

    stock = numpyro.distributions
    parts = [ZeroOneInflated(ContinuousBernoulli(logits=0.0), 0.0), stock.Beta(2.0, 2.0)]
    choice = stock.Categorical(np.array([0.5, 0.5]))
    with pytest.raises(ValueError, match="same support"):  # or NUTS would miss the mass
        stock.MixtureGeneral(choice, parts)
    mixed = stock.MixtureGeneral(choice, parts, support=stock.constraints.unit_interval)
    np.testing.assert_allclose(np.exp(mixed.log_prob(np.array([0, 0.5]))), [0.25, 1], 1e-6)
    np.testing.assert_allclose(np.exp(Binned(mixed, 2).log_prob(0)), 0.625, 1e-6)


def test_an_empty_batch_has_an_empty_density(b32, case):
    is_torchs_beta = case is CASES["binned Beta"]  # which cannot be made empty
    d = case.make(b32, b32.array(2.0 if is_torchs_beta else np.zeros(0)))
    x = b32.array(np.array(case.values)[:0])
    assert d.log_prob(x).shape == (0,)


def test_a_deterministic_policy_takes_the_mean(b32):
    d = b32.ours.ContinuousBernoulli(logits=b32.array([0, 50])).rescaled(-1.0, 1.0)
    np.testing.assert_allclose(b32.numpy(d.deterministic_sample), [0, 0.96], atol=1e-6)
    np.testing.assert_allclose(b32.numpy(d.base_dist.deterministic_sample), [0.5, 0.98])


def test_wrappers_show_what_they_hold(pyro32):
    cb = "ContinuousBernoulli(logits: 0.0)"
    assert repr(pyro32.ours.Binned(inflated(pyro32), 4)) == (
        f"Binned(base: ZeroOneInflated(base: {cb}, zero_logits: 3.0, one_logits: None), bins: 4)"
    )
    rescaled = pyro32.ours.ContinuousBernoulli(logits=0.0).rescaled(-1.0, 1.0)
    assert repr(rescaled) == f"Rescaled(base: {cb}, low: -1.0, high: 1.0)"


def test_a_forecast_has_the_distribution_of_its_own_times(pyro32, case):
    from pyro.contrib.forecast import ForecastingModel

    b, (points, weights) = pyro32, case.measure
    width = 3 if points.ndim > 1 else 1
    ps = b.array([case.parameters[1]] * 4 + [case.parameters[2]] * 2000)

    class Model(ForecastingModel):
        def model(self, zero_data, covariates):
            p = covariates[:, 0] if points.ndim > 1 else covariates
            self.predict(case.make(b, p), zero_data)

    data = b.array(case.values).reshape(4, width)
    if case is CASES["binned mixture"]:  # Pyro cannot reshape its own mixture
        with pytest.raises(NotImplementedError, match="MixtureSameFamily"):
            Model()(data, ps[:4, None])
        return
    exact = case.exact(case.parameters[1], case.values).sum()
    assert b.log_joint(Model(), data, ps[:4, None]).item() == pytest.approx(exact, abs=1e-4)

    model = Model()
    with b.ppl.contrib.forecast.util.PrefixConditionMessenger(model._prefix_condition_data):
        future = b.numpy(model(data, ps[:, None]))
    masses = weights * np.exp(case.exact(case.parameters[2], points))
    first = points.reshape(len(points), -1)[:, 0]
    mean = masses @ first
    assert future.shape == (2000, width)
    assert abs(future[:, 0].mean() - mean) < 0.1 * (masses @ (first - mean) ** 2) ** 0.5


def test_the_memory_of_data_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(memory, "_MEMORY", kept := memory.Memory())
    monkeypatch.setattr(memory, "MAX_BYTES", 25_000)
    batches = np.random.default_rng(0).random((5, 100))
    for batch in batches:
        micobin.log_base_table(batch, 10)
    assert kept.nbytes == 0  # nothing came twice
    first = [micobin.log_base_table(batch, 10) for batch in batches for _ in range(2)]
    assert kept.nbytes == 24_000
    assert np.shares_memory(micobin.log_base_table(batches[-1], 10), first[-1])
    for _ in range(2):
        micobin.log_base_table(batches.ravel(), 10)
    assert kept.nbytes == 24_000


def test_the_losses_refuse_a_bad_target_while_a_fit_has_validation_off(pyro32):
    from cb_ppl.torch import cb_loss_with_logits, cc_loss_with_logits

    for loss in (cb_loss_with_logits, cc_loss_with_logits):
        with pyro32.ppl.validation_enabled(False), pytest.raises(ValueError, match="found 255"):
            loss(pyro32.array([0, 0]), pyro32.array([0, 255]))


@pytest.mark.parametrize("backend", ["numpyro"], indirect=True)
def test_numpyros_draws_keep_the_derivative_that_is_right(b32):
    """With a fixed mass of 1/2 at 0, a draw's mean has the slope 1/24 in the base's logit."""
    b, jax, ppl = b32, b32.jax, b32.ppl

    def d(logits, zero=0.0):
        return b.ours.ZeroOneInflated(b.ours.ContinuousBernoulli(logits=logits), zero).expand(
            [9999]
        )

    def slope(model, guide):
        def elbo(p):
            return -ppl.infer.Trace_ELBO().loss(jax.random.key(0), {}, model, guide, p)

        return jax.grad(jax.jit(elbo))(0.0)

    def rewarding(p):
        ppl.factor("reward", ppl.sample("x", d(p).to_event(1)).mean())

    def recording(p):
        ppl.sample("x", d(0.0, p).to_event(1), obs=np.zeros(9999))
        ppl.deterministic("replicate", d(0.0, p).sample(ppl.prng_key()))

    found = slope(rewarding, lambda p: ppl.sample("x", d(p).to_event(1)))
    assert found == pytest.approx(1 / 24, rel=0.05)
    assert slope(recording, lambda p: None) == pytest.approx(9999 / 2)
    with pytest.raises(ValueError, match="Use TraceGraph_ELBO"):
        slope(rewarding, lambda p: ppl.sample("x", d(0.0, p).to_event(1)))


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect")
def test_a_trace_never_keeps_the_table_of_a_learned_distribution(pyro32):
    torch, x = pyro32.torch, pyro32.array([0.5, 3])
    d = pyro32.ours.LogitCBeta(torch.tensor(5.0, requires_grad=True), 5.0, 30.0)
    with torch.no_grad():
        d.log_prob(x)
    with pytest.raises(RuntimeError, match="requires grad as a constant"):
        torch.jit.trace(lambda x: d.log_prob(x), x)


def test_an_engine_that_we_do_not_know_cannot_differentiate_a_jump():
    pytest.importorskip("numpyro")
    import jax
    import numpyro

    from cb_ppl.numpyro import ContinuousBernoulli, ZeroOneInflated

    def draw(zero_logits):
        d = ZeroOneInflated(ContinuousBernoulli(logits=0.0), zero_logits)
        return numpyro.handlers.seed(numpyro.sample, 0)("x", d)

    with pytest.raises(ValueError, match="this engine would give its parameters a wrong gradient"):
        jax.grad(draw)(0.0)


@pytest.mark.slow
def test_numpyro_finds_a_start_for_an_order_whose_prior_reaches_below_one():
    numpyro = pytest.importorskip("numpyro")
    import jax

    from cb_ppl.numpyro import ContinuousBinomial

    def model():
        order = numpyro.sample("order", numpyro.distributions.LogNormal(3, 0.5))
        numpyro.sample("x", ContinuousBinomial(order, logits=0.0), obs=np.array([0.4, 0.55]))

    for seed in range(3):
        start = numpyro.infer.util.initialize_model(jax.random.key(seed), model).param_info
        assert start.z["order"] > 0
