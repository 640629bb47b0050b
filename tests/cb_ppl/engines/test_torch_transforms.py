"""Autocast, `torch.func`, `torch.compile`, `torch.export` and traces, with each distribution."""

import numpy as np
import pytest

from ...cases import CASES, along
from .programs import FEW, OFFSETS, assert_close, differences, tiled

torch = pytest.importorskip("torch")


class Scorer(torch.nn.Module):
    def __init__(self, log_prob):
        super().__init__()
        self.log_prob = log_prob

    def forward(self, p, x):
        return self.log_prob(p, x)


def with_slopes(scorer, p, x):
    p = p.clone().requires_grad_()
    value = scorer(p, x)
    return value.detach(), torch.autograd.grad(value.sum(), p)[0]


def others(p, x):
    """Inputs to trace at: other numbers, and where sizes are kept open, another size."""
    return p.flip(0).repeat_interleave(2, 0)[:6] - 0.01, x.flip(0).repeat_interleave(2, 0)[:6]


def autocast(scorer, p, x):
    with torch.autocast("cpu", torch.bfloat16):
        return with_slopes(scorer, p, x)


def mapped_gradient(scorer, p, x):
    return torch.func.vmap(torch.func.grad_and_value(scorer))(p, x)[::-1]


def forward_mode(scorer, p, x):
    return torch.func.jvp(lambda p: scorer(p, x), (p,), (torch.ones_like(p),))


def compiled(scorer, p, x):
    torch.compiler.reset()
    return with_slopes(torch.compile(scorer, fullgraph=True, backend="aot_eager"), p, x)


def exported(scorer, p, x):
    batch = {0: torch.export.Dim("batch")}
    program = torch.export.export(scorer, others(p, x), dynamic_shapes=(batch, batch))
    return with_slopes(program.module(), p, x)


def traced(scorer, p, x):
    return with_slopes(torch.jit.trace(scorer, (p.flip(0), x.flip(0)), check_trace=False), p, x)


QUICK_TO_MAKE = [autocast, mapped_gradient, forward_mode, traced]
CELLS = [(transform, size) for transform in QUICK_TO_MAKE for size in ("few", "many")]
CELLS += [(compiled, "many"), (exported, "many")]


def check(b, case, transform, log_prob, count):
    ps, values = b.rounded(case.parameters[2] + OFFSETS), np.array(case.values, float)

    def exact(p):
        return np.array([case.exact(*one).item() for one in zip(p, values[:, None], strict=True)])

    # torch's own checks read values, which no transform allows.
    torch.distributions.Distribution.set_default_validate_args(transform is autocast)
    value, slopes = transform(Scorer(log_prob), tiled(b, ps, count), tiled(b, values, count))
    assert_close(b.numpy(value), np.resize(exact(ps), count))
    exact_slopes = differences(lambda p: exact(p).sum(), {"p": ps})["p"]
    assert_close(b.numpy(slopes), np.resize(exact_slopes, count))


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect")
@pytest.mark.parametrize(("transform", "size"), CELLS)
def test_the_density(pyro32, case, transform, size):
    def log_prob(p, x):
        return case.make(pyro32, p).log_prob(x)

    check(pyro32, case, transform, log_prob, FEW if size == "few" else case.many)


@pytest.mark.parametrize("transform", [autocast, mapped_gradient, forward_mode, compiled, exported])
@pytest.mark.parametrize("name", ["ContinuousBernoulli", "binned CB", "categorical"])
def test_the_losses(pyro32, name, transform):
    from cb_ppl.torch import cb_loss_with_logits, cc_loss_with_logits

    def log_prob(p, x):
        if name == "categorical":
            return -cc_loss_with_logits(along(p, [0, 0, 0], [1, 0, -0.5]), x, "none", dim=-1)
        if name == "binned CB":
            return -cb_loss_with_logits(p, x / 16, reduction="none", levels=17)
        return -cb_loss_with_logits(p, x, reduction="none")

    check(pyro32, CASES[name], transform, log_prob, FEW)


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect")
@pytest.mark.parametrize("transform", [*QUICK_TO_MAKE, compiled, exported])
def test_a_started_head(pyro32, transform):
    """The whole module, with its start, its learned cells and its checks of shapes."""
    from cb_ppl.torch import Head

    head, case = (
        Head("logistic", levels=9, cells="learned", ends=True, dim=-1),
        CASES["logistic head"],
    )
    head.requires_grad_(False)  # a trace takes parameters only from the module that is traced
    head.start = torch.tensor([0.4, -2, -1, -2])

    def log_prob(p, x):
        return head(along(p, [0, 0, 0, 0], [0.1, 0.1, 0.5, 0])).log_prob(x[..., None])[..., 0]

    check(pyro32, case, transform, log_prob, FEW)
