"""The continuous categorical."""

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_ppl import core
from cb_ppl.core import simplex

from ... import oracle
from ...support import shared


def errors(b, logits, exact):
    """The worst of log Z's, the means' and the covariances', on the scales of the manual."""
    d = b.ours.ContinuousCategorical(logits=b.array(logits))
    mean, variance = b.numpy(d.mean), b.numpy(d.variance)
    covariance = b.numpy(d.covariance_matrix)[..., 0, -1]
    found = np.c_[b.numpy(d.log_normalizer), mean[:, 0], mean[:, -1], variance[:, 0], covariance]
    scale = np.abs(exact)
    scale[:, 0] = np.maximum(scale[:, 0], np.abs(np.max(logits, axis=1))).clip(1)
    # Two small parts are independent to hundreds of digits, and no float has that covariance.
    scale[:, 4] = np.maximum(scale[:, 4], 1e-5 * exact[:, 1] * exact[:, 2])
    return (np.abs(found - exact) / scale).max(axis=0)


def sweep(parts):
    """Ties, clusters and spreads, each exact in float32."""
    rng, half = np.random.default_rng(parts), np.arange(parts) < parts // 2
    cases = [np.zeros(parts), *(rng.normal(0, sd, parts) for sd in (1e-4, 1, 5))]
    for gap in (3, 100, 1e4, 1e6):
        cases += [gap * half, -gap * np.eye(1, parts)[0], gap * np.eye(1, parts)[0]]
        if parts <= 30 or (parts <= 100 and gap > 3):
            cases += [gap * rng.random(parts)]
        if parts <= 30:
            cases += [gap * half + rng.normal(0, 0.01, parts)]
    return np.float32(cases).astype(float)


@pytest.mark.accuracy
@pytest.mark.parametrize(
    "parts", [9, *(pytest.param(k, marks=pytest.mark.slow) for k in (2, 3, 30, 100, 1000))]
)
@pytest.mark.slow_to_compile
def test_against_mpmath(b, parts):
    logits = sweep(parts)
    exact = np.array([oracle.simplex(*row) for row in logits.tolist()])
    assert errors(b, logits, exact).max() <= (1e-12 if b.double else 1e-5)


@pytest.mark.slow
@pytest.mark.accuracy
def test_reference_table(b):
    table = pd.read_csv(shared("reference/continuous_categorical.csv"))
    logits = table.pop("logits").str.split()
    for _, rows in logits.groupby(logits.str.len()):
        found = errors(b, np.array(rows.tolist(), float), table.loc[rows.index].to_numpy())
        assert found.max() <= (1e-12 if b.double else 1e-5)


@pytest.mark.slow_to_compile
def test_two_parts_are_the_continuous_bernoulli(b):
    eta, x = b.rounded([-3000, -4, 0, 1e-3, 40]), b.rounded([0, 0.25, 0.5, 1, 1])
    make = b.ours.ContinuousCategorical
    d, other = (make(logits=b.array(np.c_[e, 0 * e])) for e in (eta, eta[::-1] / 2))
    one, two = (b.ours.ContinuousBernoulli(logits=b.array(e)) for e in (eta, eta[::-1] / 2))
    pairs = [
        (d.log_prob(b.array(np.c_[x, 1 - x])), one.log_prob(b.array(x))),
        (d.entropy(), one.entropy()),
        (b.kl(d, other), b.kl(one, two)),
    ]
    tolerance = 1e-11 if b.double else 1e-5
    for ours, theirs in pairs:
        np.testing.assert_allclose(
            b.numpy(ours), b.numpy(theirs), rtol=tolerance, atol=tolerance / 10
        )
    rows, weights = np.array([[0.25, 0.75], [1, 0], [0, 1]]), np.array([2, 0.5, 3])
    fitted = b.numpy(make.fit(b.array(rows), b.array(weights)).logits)
    expected = core.inverse_mean(np.average(rows[:, 0], weights=weights))
    assert fitted[0] - fitted[1] == pytest.approx(expected, rel=tolerance)


@pytest.mark.parametrize("step", [1e-5, 1e-2, 0.3, 5])
def test_the_divergence_keeps_its_digits(b, step):
    rng = np.random.default_rng(0)
    logits = b.rounded(rng.normal(0, 3, 6))
    others = b.rounded(logits + step * rng.normal(size=6))
    with mp.workdps(40):
        log_z, log_other = (oracle.simplex_log_normalizer(x.tolist()) for x in (logits, others))
        means = [
            mp.exp(oracle.simplex_log_normalizer([*logits.tolist(), x]) - log_z)
            for x in logits.tolist()
        ]
        exact = float(mp.fdot(means, (logits - others).tolist()) - log_z + log_other)
    pair = [b.ours.ContinuousCategorical(logits=b.array(x)) for x in (logits, others)]
    assert b.kl(*pair).item() == pytest.approx(exact, rel=1e-11 if b.double else 1e-5, abs=0)


@pytest.mark.slow_to_compile
def test_derivatives_are_the_mean_and_the_covariance(b):
    logits, make = b.array([0, 0, -1000, -3, -1e4]), b.ours.ContinuousCategorical
    d, gradient = make(logits=logits), b.grad(lambda x: make(logits=x).log_normalizer)
    np.testing.assert_allclose(b.numpy(gradient(logits)), b.numpy(d.mean), rtol=1e-5)
    for row in (0, 4):
        found = b.grad(lambda x, row=row: gradient(x)[row])(logits)
        np.testing.assert_allclose(b.numpy(found), b.numpy(d.covariance_matrix[row]), rtol=1e-4)


def test_from_mean_inverts_the_mean_and_its_derivative(b):
    make, mean = b.ours.ContinuousCategorical, np.array([[1e-6, 0.2, 0.8 - 1e-6], [0.3, 0.3, 0.4]])
    found = b.numpy(make.from_mean(b.array(mean)).mean)
    np.testing.assert_allclose(found, mean, rtol=1e-12 if b.double else 1e-5)


@pytest.mark.parametrize(
    "logits", [[0, 0, 0], [5, -40, 4, 0], [0, -1e6, -0.5], [0] * 50 + [-90] * 50]
)
def test_draws_have_the_exact_marginals(b, logits):
    logits = np.array(logits, float) - max(logits)
    draws = b.numpy(b.sample(b.ours.ContinuousCategorical(logits=b.array(logits)), 2000))
    for part in (0, 1, -1):
        y = draws[:, part].astype(float)
        scaled = simplex.kernel((1 - y[:, None]) * logits)[0] - simplex.kernel(logits)[0]
        survival = np.exp(logits[part] * y + (len(logits) - 1) * np.log1p(-y) + scaled)
        assert stats.kstest(survival, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("logits", [[0, 2], [3, -200, 3, 0, -8, 1, 1, 2, -1, 0.5]])
@pytest.mark.slow_to_compile
def test_the_draws_gradients_average_to_the_covariance(b, logits):
    make, each = b.ours.ContinuousCategorical, b.array(np.tile(logits, (3000, 1)))
    slopes = b.numpy(b.grad(lambda x: b.sample(make(logits=x), 1)[0, :, 1])(each)).astype(float)
    exact = simplex.covariance(np.array(logits, float))[1]
    assert (np.abs(slopes.mean(axis=0) - exact) < 4 * stats.sem(slopes)).all()


def test_what_has_no_derivative_raises(b64):
    def draw(x):
        return b64.sample(b64.ours.ContinuousCategorical(logits=x), 1)[0, :1]

    with pytest.raises(NotImplementedError, match="first derivatives only"):
        b64.grad(b64.grad(draw))(b64.array([0, 1, 2]))
    assert not b64.ours.ContinuousCategorical(logits=b64.array(np.zeros(65))).has_rsample


def test_bad_input(b64):
    make, array = b64.ours.ContinuousCategorical, b64.array
    for call, message in [
        (lambda: make(logits=array([1.0])), "at least 2 parts"),
        (lambda: make(logits=array([1.0, np.inf])), "finite"),
        (lambda: make(probs=array([0.5, 0.6])), "add up to 1"),
        (lambda: make(probs=array([0.5, 0.5])).log_prob(array([50, 50])), r"in \[0, 1\]"),
        (lambda: make(probs=array([0.5, 0.5])).log_prob(array([1, 0, 0])), "have 2 parts"),
        (lambda: make.fit(array([[1, 0], [1, 0]])), "empty part"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_loss_is_minus_the_log_density(b64, backend):
    losses = pytest.importorskip({"pyro": "cb_ppl.torch", "numpyro": "cb_ppl.jax"}[backend])
    rng = np.random.default_rng(0)
    logits, x = rng.normal(0, 9, (3000, 50)), rng.dirichlet(np.ones(50), 3000)  # several blocks
    options = {"reduction": "none"} if backend == "pyro" else {}

    def loss(logits):
        return losses.cc_loss_with_logits(logits, b64.array(x), **options)

    exact = [
        float(oracle.simplex_log_normalizer(logits[i].tolist())) - x[i] @ logits[i] for i in (0, -1)
    ]
    np.testing.assert_allclose(b64.numpy(loss(b64.array(logits)))[[0, -1]], exact, rtol=1e-12)
    slopes = b64.numpy(b64.grad(loss)(b64.array(logits)))
    np.testing.assert_allclose(slopes[::100], (simplex.mean(logits[::100]) - x[::100]), atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["svi", "nuts"])
def test_it_is_latent_and_observed_in_a_plate(b64, backend, method):
    """The posterior of x under a likelihood exp(tilt·x) is again a continuous categorical."""
    ppl, make = pytest.importorskip(backend), b64.ours.ContinuousCategorical
    prior, tilt = b64.array([0, 2, -1]), b64.array([[4, 0, 0], [0, -9, 1]])

    def model():
        with ppl.plate("rows", 2):
            x = ppl.sample("x", make(logits=prior))
            ppl.factor("tilt", (x * tilt).sum(-1))
            ppl.sample("y", make(logits=prior), obs=b64.array([[1, 0, 0], [0.2, 0.8, 0]]))

    def guide():
        with ppl.plate("rows", 2):
            ppl.sample("x", make(logits=ppl.param("logits", 0 * tilt)))

    key = [b64.jax.random.key(0)] if backend == "numpyro" else []
    if method == "nuts":
        names = {"numpyro": "num_warmup", "pyro": "warmup_steps"}
        mcmc = ppl.infer.MCMC(ppl.infer.NUTS(model), num_samples=400, **{names[backend]: 100})
        mcmc.run(*key)
        mean = mcmc.get_samples()["x"].mean(0)
    elif backend == "numpyro":
        svi = ppl.infer.SVI(model, guide, ppl.optim.Adam(0.1), ppl.infer.Trace_ELBO(32))
        mean = make(logits=svi.run(*key, 300).params["logits"]).mean
    else:
        elbo = ppl.infer.Trace_ELBO(32, 1, vectorize_particles=True)
        svi = ppl.infer.SVI(model, guide, ppl.optim.Adam({"lr": 0.1}), elbo)
        for _ in range(300):
            svi.step()
        mean = make(logits=ppl.param("logits")).mean
    np.testing.assert_allclose(
        b64.numpy(mean), b64.numpy(make(logits=prior + tilt).mean), atol=0.06
    )


def test_jit_keeps_the_loss_of_many_logits_that_share_their_labels():
    jax, losses = pytest.importorskip("jax"), pytest.importorskip("cb_ppl.jax")
    rng = np.random.default_rng(0)
    logits, labels = rng.normal(size=(2, 48_000)), rng.random(48_000)
    exact = -(logits * labels - np.log(np.expm1(logits) / logits))
    pairs = np.stack([logits, 0 * logits], axis=-1), np.stack([labels, 1 - labels], axis=-1)
    np.testing.assert_allclose(jax.jit(losses.cc_loss_with_logits)(*pairs), exact, atol=1e-5)
