"""Whatever a kernel is given, the outcome is that of the plain operations."""

import re
from functools import partial

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from cb_ppl import heads
from cb_ppl.heads import Design
from cb_ppl.torch import Binned, ContinuousBernoulli, Head, cb_loss_with_logits, cc_loss_with_logits
from cb_ppl.torch.head import Decoded

SHAPE = 6, 18, 12, 13
"""More numbers than a kernel needs, in no whole number of blocks, tiles or groups."""
LEARNED = Head(components=3, levels=5, cells="learned")
LEARNED.widths.data = torch.tensor([0.1, -0.1, 0, 0.2, -0.2])

LOG_PROBS = {
    "mean": cb_loss_with_logits,
    "sum of levels": partial(cb_loss_with_logits, reduction="sum", levels=5),
    "each level": partial(cb_loss_with_logits, reduction="none", levels=5),
    "masked": lambda eta, x: cb_loss_with_logits(eta, x, torch.arange(13.0), mask=x != 0.5),
    "distribution": lambda eta, x: ContinuousBernoulli(logits=eta).log_prob(x),
    "binned": lambda eta, x: Binned(ContinuousBernoulli(logits=eta), 5).log_prob(4 * x),
    "learned": lambda output, x: LEARNED(output).log_prob(x[:, :3]),
    "logistic": lambda output, x: Head("logistic")(output).log_prob(x[:, :9]),
    "masked head": lambda output, x: Head()(output).log_prob(x, mask=x != 0.5),
    "categorical": lambda eta, x: cc_loss_with_logits(eta, x / x.sum(1, keepdim=True), "none"),
}
each_log_prob = pytest.mark.parametrize("log_prob", LOG_PROBS.values(), ids=LOG_PROBS)
close = partial(assert_close, rtol=3e-5, atol=3e-5, equal_nan=True)


@pytest.fixture
def data():
    generator = torch.Generator().manual_seed(0)
    parameters = torch.randn(SHAPE, generator=generator)
    return parameters, torch.randint(5, SHAPE, generator=generator) / 4


def outcome(log_prob, parameters, x):
    """The value and the gradients of an uneven sum, or the error."""
    parameters = parameters.detach().requires_grad_()
    try:
        value = log_prob(parameters, x)
    except ValueError as error:
        return str(error)
    weights = torch.linspace(0.5, 2, value.numel()).reshape(value.shape)
    leaves = parameters, LEARNED.widths
    gradients = torch.autograd.grad(value, leaves, weights, materialize_grads=True)
    return value.detach(), gradients[0], gradients[1] / len(x.flatten())


def assert_same(found, expected):
    if isinstance(expected, str):
        assert found == expected
    else:
        close(found, expected)


LAYOUTS = {
    "contiguous": lambda p, x: (p, x),
    "channels last": lambda p, x: (p.contiguous(memory_format=torch.channels_last), x),
    "reversed": lambda p, x: [
        one.permute(3, 2, 1, 0).contiguous().permute(3, 2, 1, 0) for one in (p, x)
    ],
    "every other": lambda p, x: [one.repeat_interleave(2, -1)[..., ::2] for one in (p, x)],
    "expanded": lambda p, x: (p[:1].expand(SHAPE), x[..., :1].expand(SHAPE)),
}


@each_log_prob
@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout(log_prob, layout, data, served, without_numba):
    found = outcome(log_prob, *layout(*data))
    assert served == [True]
    close(found, without_numba(outcome, log_prob, *layout(*data)))
    with torch.inference_mode():
        assert torch.equal(log_prob(*layout(*data)), found[0])


@each_log_prob
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf, 1e30, -1e9, 0.0, 1e-42])
def test_any_parameter(log_prob, value, data, without_numba):
    data[0][-1, ::4, -1, -1] = value
    assert_same(outcome(log_prob, *data), without_numba(outcome, log_prob, *data))


@pytest.mark.parametrize("name", list(LOG_PROBS)[:-1])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -0.25, 1.25, 1 + 2**-23, -1e-8, 0.3, 0.26])
def test_any_target(name, value, data, without_numba):
    data[1][-1, 0, -1, -1] = value
    assert_same(outcome(LOG_PROBS[name], *data), without_numba(outcome, LOG_PROBS[name], *data))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [(torch.nan, 0, "[0, 1]"), (-0.5, 1.5, "[0, 1]"), (0.5, 0.499, "add up to 1")],
)
def test_bad_proportions(first, second, message):
    x = torch.eye(200)
    x[0, :2] = torch.tensor([first, second])
    with pytest.raises(ValueError, match=re.escape(message)):
        cc_loss_with_logits(torch.zeros(200, 200), x)


@each_log_prob
def test_no_rows(log_prob, data, without_numba):
    empty = [one[:0] for one in data]
    close(outcome(log_prob, *empty)[:2], without_numba(outcome, log_prob, *empty)[:2])


def test_data_that_several_draws_share(data, served, without_numba):
    def log_prob(output, x):
        return Head(components=3, dim=2)(output.reshape(2, 3, 18, -1)).log_prob(
            x[:3, :3].flatten(2)
        )

    close(outcome(log_prob, *data), without_numba(outcome, log_prob, *data))
    assert served == [True]


def test_pyros_categorical(data, served, without_numba):
    pytest.importorskip("pyro")
    from cb_ppl.pyro import ContinuousCategorical

    def log_prob(logits, x):
        distribution = ContinuousCategorical(logits=logits.reshape(-1, 26)).expand([2, 648])
        return distribution.log_prob(x.flatten()[:26].softmax(0))

    close(outcome(log_prob, *data), without_numba(outcome, log_prob, *data))
    assert served == [True]


def test_a_family_that_reads_its_outputs_otherwise_keeps_its_own_distribution(data):
    class Halved(heads.CB):
        def logits(self, output, cb_type):
            return output / 2

    output, x = data
    found = Decoded(Design(Halved()), output[..., None], None, -1).log_prob(x)
    close(found, ContinuousBernoulli(logits=output / 2).log_prob(x))


def retained(log_prob, p, x):
    total = 3 * log_prob(p, x).sum()
    first = torch.autograd.grad(total, p, retain_graph=True)[0].clone()
    return first, torch.autograd.grad(total, p)[0]


def accumulated(log_prob, p, x):
    total = log_prob(p, x).sum()
    for _ in range(3):
        total.backward(retain_graph=True, inputs=[p])
    return p.grad


def second_derivative(log_prob, p, x):
    (gradients,) = torch.autograd.grad(log_prob(p, x).sum(), p, create_graph=True)
    return torch.autograd.grad(gradients.sum(), p)[0].asinh()


def batched(log_prob, p, x):
    return torch.autograd.grad(
        log_prob(p, x).sum(), p, torch.tensor([1.0, -2]), is_grads_batched=True
    )


def checkpointed(log_prob, p, x):
    return torch.autograd.grad(checkpoint(log_prob, p, x, use_reentrant=False).sum(), p)


def changed_in_place(log_prob, p, x):
    return torch.autograd.grad(log_prob(p, x).mul_(2).sum(), p)


@pytest.mark.parametrize("name", ["mean", "each level", "learned", "categorical"])
@pytest.mark.parametrize(
    "use", [retained, accumulated, second_derivative, batched, checkpointed, changed_in_place]
)
def test_autograd(use, name, data, served, without_numba):
    def run():
        return use(LOG_PROBS[name], data[0].clone().requires_grad_(), data[1])

    close(run(), without_numba(run))
    assert served and all(served)


def test_a_gradient_in_the_data(data):
    logits, x = data[0], data[1].requires_grad_()
    close(torch.autograd.grad(cb_loss_with_logits(logits, x, reduction="sum"), x)[0], -logits)


def test_a_recorded_graph_holds_no_result(data):
    def log_prob(logits, x):
        return ContinuousBernoulli(logits=logits, validate_args=False).log_prob(x)

    logits, x = data
    close(make_fx(log_prob)(-logits, x)(logits, x), log_prob(logits, x))


@pytest.mark.parametrize("family", ["cb", "logistic"])
def test_bins_that_have_diverged_give_nan(family):
    head = Head(family, levels=256, cells="learned")
    head.widths.data[3] = torch.nan
    distribution = head(torch.zeros(2**14, head.outputs))
    assert distribution.log_prob(torch.full((2**14, 1), 100 / 255)).isnan().all()


def test_no_kernel_reads_past_too_few_bins(served):
    head = Head("logistic", levels=256, cells="learned")
    head.widths = torch.nn.Parameter(torch.zeros(16))
    head(torch.zeros(2**14, 2)).log_prob(torch.zeros(2**14, 1))
    assert not served
