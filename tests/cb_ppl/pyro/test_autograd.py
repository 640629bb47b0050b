"""No derivative is silently wrong, by whatever route torch takes it."""

import pytest
import torch
from torch.autograd import forward_ad
from torch.func import grad, hessian, jacfwd, jacrev, vmap
from torch.testing import assert_close

from cb_ppl import core
from cb_ppl.pyro import CBeta, ContinuousBernoulli, ContinuousBinomial, LogitCBeta, ZeroOneInflated

LOGITS = torch.tensor([-500, -2.0, -1e-3, 0, 0.1, 3, 90])
X = torch.linspace(0, 1, 7)
SLOPE, CURVATURE = (X - core.mean(LOGITS.double())).float(), -core.variance(LOGITS)


def log_prob(logits, x=X):
    return ContinuousBernoulli(logits=logits, validate_args=False).log_prob(x).sum()


def test_the_tuned_path_is_taken_and_matches_the_plain_one_densely():
    logits = torch.cat([torch.linspace(-3, 3, 600_001), torch.logspace(-30, 30, 1001)])
    logits.requires_grad_()
    for x in (0.0, 0.3, 1.0):
        value = ContinuousBernoulli(logits=logits).log_prob(torch.tensor(x))
        assert "_Elementwise" in value.grad_fn.name()
        plain = core.log_prob(logits.double(), torch.tensor(x).double())
        assert_close(value, plain.float(), rtol=1e-5, atol=1e-5)
        slopes = [torch.autograd.grad(v.sum(), logits)[0] for v in (value, plain)]
        scale = torch.maximum((x - (logits > 0).float()).abs(), core.mean(-logits.abs()))
        assert ((slopes[0] - slopes[1]).abs() <= 1e-5 * scale).all()


@pytest.mark.parametrize("outer", [jacfwd, jacrev])
@pytest.mark.parametrize("inner", [jacfwd, jacrev])
def test_second_derivatives_by_every_pair_of_modes(outer, inner):
    assert_close(outer(inner(log_prob))(LOGITS), CURVATURE.diag())


def test_func_transforms():
    assert_close(vmap(grad(log_prob))(LOGITS, X), SLOPE)
    assert_close(hessian(log_prob)(LOGITS), CURVATURE.diag())
    assert_close(vmap(lambda eta: ContinuousBernoulli(logits=eta).mean)(LOGITS), core.mean(LOGITS))


@pytest.mark.parametrize("vectorize", [False, True])
def test_double_backward_with_the_mixed_term(vectorize):
    blocks = torch.autograd.functional.hessian(log_prob, (LOGITS, X), vectorize=vectorize)
    assert_close(blocks[0][0], CURVATURE.diag())
    assert_close(blocks[0][1], torch.eye(7))
    assert_close(blocks[1][0], torch.eye(7))


def test_forward_mode():
    with forward_ad.dual_level():
        value = log_prob(forward_ad.make_dual(LOGITS, torch.ones(7)))
        assert_close(forward_ad.unpack_dual(value).tangent, SLOPE.sum())


def test_broadcasting_and_a_retained_graph():
    logits, x = LOGITS[:, None].clone().requires_grad_(), X.clone().requires_grad_()
    value = log_prob(logits, x)
    for _ in range(2):
        for_logits, for_x = torch.autograd.grad(value, (logits, x), retain_graph=True)
        assert_close(for_logits[:, 0], X.sum() - 7 * core.mean(LOGITS))
        assert_close(for_x, LOGITS.sum().expand(7))


@pytest.mark.slow
def test_compiles_as_one_graph():
    def loss(logits):
        d = ContinuousBernoulli(logits=logits)
        return d.log_prob(X).sum() + 0 * d.rsample().sum()

    logits = LOGITS.clone().requires_grad_()
    value = torch.compile(loss, fullgraph=True, backend="aot_eager")(logits)
    assert_close(value, log_prob(LOGITS))
    assert_close(torch.autograd.grad(value, logits)[0], SLOPE)


@pytest.mark.parametrize("half", [torch.bfloat16, torch.float16])
def test_half_precision_computes_in_float32(half):
    with torch.autocast("cpu", dtype=half):
        value = ContinuousBernoulli(logits=torch.tensor(-10.0, dtype=half)).log_prob(X[0].to(half))
        mean = LogitCBeta(*torch.tensor([197, 5, 200], dtype=half)).mean
    assert_close(value, torch.tensor(2.3026305))
    assert_close(mean, torch.tensor(40.2))


def test_cbeta_quantiles_have_second_derivatives():
    parameters = torch.tensor([3.0, 2, 4], dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradgradcheck(lambda p: LogitCBeta(*p).icdf([0.1, 0.9]), parameters)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("order", [300, torch.tensor(300.0)], ids=["int", "tensor"])
def test_a_high_order_under_transforms(order):
    def at_half(logits):
        return ContinuousBinomial(order, logits=logits).log_prob(0.5)

    logits = torch.tensor(0.1)
    values = torch.func.grad_and_value(at_half)(logits)[1], torch.jit.trace(at_half, logits)(logits)
    assert_close(values, (torch.tensor(3.0499),) * 2, atol=1e-3, rtol=0)


@pytest.mark.parametrize("make", [lambda p: CBeta(p, 3.0, 1.0), ContinuousBernoulli])
def test_a_distribution_follows_a_parameter_that_moves(make):
    parameter, x = torch.nn.Parameter(torch.tensor(0.2)), X[1:-1]
    d = make(parameter)
    d.log_prob(x).sum().backward()
    with torch.no_grad():
        parameter.fill_(0.9)
    assert_close(d.log_prob(x), make(torch.tensor(0.9)).log_prob(x))
    d.log_prob(x).sum().backward()


def test_constants_follow_the_data_to_its_device():
    prior, x = LogitCBeta(1.0, 1.0, 0.0, validate_args=False), torch.empty(5, device="meta")
    for result in (prior.posterior(x).mean, prior.log_marginal(x), prior.log_prob(x)):
        assert result.is_meta


def test_expand_resolves_minus_one_and_refuses_a_misfit():
    d = ContinuousBinomial(torch.tensor([1, 2, 3]), logits=0.0)
    assert d.expand((2, -1)).sample().shape == (2, 3)
    with pytest.raises(RuntimeError, match="must match"):
        d.expand((4,))


@pytest.mark.parametrize("name", ["ContinuousBernoulli", "ContinuousBinomial", "LogitCBeta"])
def test_a_use_in_inference_mode_leaves_later_gradients_right(name):
    from cb_ppl import pyro as ours

    def gradient(first_mode):
        p, x = torch.tensor(0.3, requires_grad=True), torch.tensor(0.8)
        arguments = {"ContinuousBernoulli": [p], "ContinuousBinomial": [3, p]}.get(name, [p, 1, 2])
        distribution = getattr(ours, name)(*arguments)
        with first_mode():
            distribution.log_prob(x)
        return torch.autograd.grad(distribution.log_prob(x), p)[0]

    assert gradient(torch.inference_mode) == gradient(torch.enable_grad) != 0


def test_a_batched_prior_takes_more_values_than_one_block():
    prior = LogitCBeta(torch.tensor([1.0, 2, 3]).double(), 1.0, 3.0)
    logits = torch.randn(70_000, 3).double()
    assert_close(prior.log_prob(logits)[:5], prior.log_prob(logits[:5]))


def test_a_subclass_may_take_other_arguments():
    class Mostly(ZeroOneInflated):
        def __init__(self, *arguments):
            super().__init__(*arguments)

    assert repr(Mostly(ContinuousBernoulli(logits=0.0), 3.0)).endswith("3.0, one_logits: None)")
