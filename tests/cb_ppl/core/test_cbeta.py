import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from cb_ppl import core
from cb_ppl.core import cbeta

from ... import oracle
from ...support import shared

HARD = [
    (0.01, 0.01, 0),
    (0.01, 0.01, 1),
    (0.01, 1000, 0),
    (0.01, 1000, 0.5),
    (5, 5, 15),
    (5, 5.5, 30),
    (300, 300, 900),
    (100, 1000, 350),
    (197, 5, 200),
    (0.01, 200, 200),
    (0.5, 0.5, 1000),
    (1000, 1000, 0),
]


def summaries(b, parameters):
    logit, probs = (kind(*b.array(parameters).T) for kind in (b.ours.LogitCBeta, b.ours.CBeta))
    values = logit.log_normalizer, logit.mean, logit.variance**0.5, probs.mean, probs.cdf(0.5)
    return np.transpose([b.numpy(value) for value in values])


def assert_close(b, result, exact):
    error = np.abs(result - exact) / np.maximum(1, np.abs(exact))
    assert error.max() <= (1e-8 if b.double else 1e-4)


@pytest.mark.accuracy
@pytest.mark.slow_to_compile
def test_against_mpmath(b):
    parameters = np.float32(HARD).astype(float)
    assert_close(b, summaries(b, parameters), [oracle.cbeta(*p) for p in parameters.tolist()])


@pytest.mark.accuracy
@pytest.mark.slow_to_compile
def test_reference_table(b):
    table = pd.read_csv(shared("reference/cbeta.csv")).to_numpy()
    assert_close(b, summaries(b, table[:, :3]), table[:, 3:])


@pytest.mark.accuracy
@pytest.mark.slow_to_compile
def test_log_density_keeps_its_digits_at_large_counts(b):
    parameters = b.rounded([[500, 500, 1000], [400, 600, 1000], [10, 990, 1000], [900, 950, 0]])
    exact = np.array([oracle.cbeta(*p) for p in parameters.tolist()])
    eta = b.rounded(exact[:, 1] + exact[:, 2] * np.array([[-3], [-1], [0.5], [2]]))
    alpha, beta, nu = parameters.T
    kernel = alpha * special.log_expit(eta) + beta * special.log_expit(-eta)
    kernel += nu * np.log(eta / np.tanh(eta / 2))
    result = b.ours.LogitCBeta(*b.array(parameters).T).log_prob(b.array(eta))
    assert_close(b, b.numpy(result), kernel - exact[:, 0])


def test_float32_follows_float64_on_random_parameters():
    def moments(parameters):
        table = cbeta.tabulate(*parameters)
        mean, variance = cbeta.logit_moments(table)
        return np.array([table.log_normalizer, mean, variance**0.5])

    parameters = np.float32(10 ** np.random.default_rng(0).uniform(-2, 3, (3, 3000)))
    exact = moments(parameters.astype(float))
    assert (np.abs(moments(parameters) - exact) <= 1e-4 * np.maximum(1, np.abs(exact))).all()


concentrations = st.floats(-4, 9).map(lambda power: 10**power)


@given(concentrations, concentrations)
def test_at_nu_zero_it_is_a_beta_also_beyond_the_stated_range(alpha, beta):
    table = cbeta.tabulate(*np.array([alpha, beta, 0]))
    mean, variance = cbeta.logit_moments(table)
    log_beta = oracle.mp.log(oracle.mp.beta(alpha, beta))
    assert table.log_normalizer == pytest.approx(float(log_beta), rel=1e-8, abs=1e-8)
    assert mean == pytest.approx(special.digamma(alpha) - special.digamma(beta), 1e-8, 1e-8)
    assert variance == pytest.approx(special.polygamma(1, [alpha, beta]).sum(), rel=1e-7)


@given(concentrations, concentrations, concentrations, st.floats(1e-6, 1 - 1e-6))
def test_cdf_inverts_icdf(alpha, beta, nu, u):
    table = cbeta.tabulate(*np.array([alpha, beta, nu]))
    back = cbeta.cdf(table, cbeta.icdf(table, np.array(u)))
    assert back == pytest.approx(u, abs=1e-8)


@pytest.mark.slow_to_compile
def test_every_method_matches_the_beta(b):
    alpha, beta, x = np.array([0.75, 2, 300]), np.array([3, 2, 500]), np.array([[0.125], [0.375]])
    d, peer = b.ours.CBeta(b.array(alpha), b.array(beta), 0), stats.beta(alpha, beta)
    other = b.stock.Beta(b.array(2), b.array(3))
    same = b.stock.Beta(b.array(alpha), b.array(beta))
    for ours, theirs in [
        (d.log_prob(b.array(x)), peer.logpdf(x)),
        (d.cdf(b.array(x)), peer.cdf(x)),
        (d.icdf(b.array(x)), peer.ppf(x)),
        (d.variance / b.array(peer.var()), 1),
        (d.entropy(), peer.entropy()),
        (
            b.kl(d, other),
            -peer.entropy()
            - [
                stats.beta(*p).expect(stats.beta(2, 3).logpdf)
                for p in zip(alpha, beta, strict=True)
            ],
        ),
        (b.kl(same, d), 0),
    ]:
        assert_close(b, b.numpy(ours), theirs)


def test_entropy_and_kl_with_two_modes(b):
    p, q = (b.ours.LogitCBeta(*b.array(x)) for x in ([5, 5.5, 30], [1, 2, 3]))
    eta = np.linspace(-40, 40, 4001)
    log_p, log_q = (b.numpy(d.log_prob(b.array(eta))).astype(float) for d in (p, q))
    assert_close(b, p.entropy().item(), -integrate.simpson(np.exp(log_p) * log_p, x=eta))
    exact = integrate.simpson(np.exp(log_p) * (log_p - log_q), x=eta)
    assert_close(b, b.kl(p, q).item(), exact)
    assert_close(b, b.kl(b.ours.CBeta(*b.array([5, 5.5, 30])), q).item(), exact)


@pytest.mark.slow_to_compile
def test_draws_pass_a_kolmogorov_smirnov_test(b):
    parameters = np.array([*HARD, (400001, 600001, 1e6), (1, 60001, 60000)])
    draws = b.numpy(b.sample(b.ours.LogitCBeta(*b.array(parameters).T), 3000)).astype(float)
    uniform = cbeta.cdf(cbeta.tabulate(*parameters.T), draws)
    assert stats.kstest(uniform, "uniform").pvalue.min() > 1e-4


@pytest.mark.slow
def test_gradients_of_draws_match_those_of_the_exact_mean(b):
    parameters = np.transpose([(3, 2, 4), (197, 5, 200)])
    exact = [
        [(oracle.cbeta(*p + h)[1] - oracle.cbeta(*p - h)[1]) / 2e-4 for p in parameters.T]
        for h in 1e-4 * np.eye(3)
    ]
    u = b.array((np.arange(4000)[:, None] + 0.5) / 4000)
    slope = b.grad(lambda p: b.ours.LogitCBeta(*p).icdf(u).mean(0))(b.array(parameters))
    np.testing.assert_allclose(b.numpy(slope), exact, rtol=2e-3, atol=1e-5)
    slope = b.grad(lambda p: b.ours.LogitCBeta(*p).mean)(b.array(parameters))
    np.testing.assert_allclose(b.numpy(slope), exact, rtol=1e-4, atol=1e-5)


def test_value_gradients_hold_at_zero_and_at_the_mode(b):
    d = b.ours.LogitCBeta(*b.array([3, 2, 4]))
    eta = np.array([-30, -2, 0, 1e-3, d._table.density.mode.item(), 2, 500])
    exact = 3 - special.expit(eta) - 4 * core.mean(eta)
    assert_close(b, b.numpy(b.grad(d.log_prob)(b.array(eta))), exact)


def test_posterior_evidence_and_prediction(b):
    prior, x = b.ours.LogitCBeta(*b.array([2, 3, 1])), b.array([0.25, 0.875, 0.5])
    posterior = prior.posterior(x, b.array([2, 1, 0]))
    assert type(posterior) is type(prior)
    assert [posterior.concentration1, posterior.concentration0, posterior.nu] == [3.375, 4.625, 4]
    before = oracle.cbeta(2, 3, 1)[0]
    assert_close(b, prior.log_marginal(x).item(), oracle.cbeta(3.625, 4.375, 4)[0] - before)
    assert_close(b, prior.predictive_log_prob(0.25).item(), oracle.cbeta(2.25, 3.75, 2)[0] - before)
    assert prior.posterior(b.array(np.full((5, 2), 0.5))).batch_shape == (2,)


def test_the_predictive_density_is_normalised_after_much_data(b):
    x = np.linspace(0, 1, 101)
    log_density = b.ours.CBeta(*b.array([3e4, 7e4, 1e5])).predictive_log_prob(b.array(x))
    assert integrate.simpson(np.exp(b.numpy(log_density)), x=x) == pytest.approx(1, abs=1e-4)


def test_mass_beyond_lambda_points_to_the_logit_class(b):
    d = b.ours.CBeta(*b.array([200, 2, 200]))
    with pytest.warns(UserWarning, match="LogitCBeta"):
        assert (b.numpy(b.sample(d, 10)) < 1).all()


@pytest.mark.parametrize("parameters", [(0, 1, 1), (1, np.inf, 1), (1, 1, -1), (1, 1, np.nan)])
def test_invalid_parameters_are_errors(b, parameters):
    with pytest.raises(ValueError, match="must be finite"):
        b.ours.LogitCBeta(*parameters)


def test_the_normaliser_is_computed_once(b64, monkeypatch):
    d = b64.ours.LogitCBeta(*b64.array([2, 3, 1]))
    expanded, mean = d.expand((3,)), d.mean
    monkeypatch.setattr(cbeta, "tabulate", None)
    assert expanded.log_prob(d.icdf(d.cdf(mean))).shape == (3,)


def test_the_density_at_a_boundary_is_its_limit(b64):
    b, ends = b64, b64.array([[0], [1]])
    d = b.ours.CBeta(b.array([1.1, 1, 1]), b.array([1.1, 0.5, 3]), b.array([0, 0, 1]))
    expected = [[-np.inf, np.log(0.5), np.inf], [-np.inf, np.inf, -np.inf]]
    np.testing.assert_allclose(b.numpy(d.log_prob(ends)), expected)


@pytest.mark.parametrize("parameters", [*HARD, (3e7, 1e7, 4e7)])
def test_a_draws_slopes_are_those_of_the_plain_quantile(parameters):
    torch = pytest.importorskip("torch")
    from cb_ppl.torch.cbeta import Quantile

    given, u = torch.tensor(parameters).double(), torch.tensor([1e-6, 0.3, 0.6, 0.999]).double()
    found, exact = (
        torch.autograd.functional.jacobian(function, given)
        for function in (
            lambda p: Quantile.apply(u, *p),
            lambda p: cbeta.icdf(cbeta.tabulate(*p), u),
        )
    )
    torch.testing.assert_close(found, exact, rtol=1e-6, atol=1e-12)
