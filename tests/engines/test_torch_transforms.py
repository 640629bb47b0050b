"""Autocast, `torch.func`, `torch.compile`, `torch.export` and traces, with each distribution."""

import numpy as np
import pytest

from .programs import FEW, OFFSETS, assert_close, differences, tiled

torch = pytest.importorskip("torch")


class Scorer(torch.nn.Module):
    def __init__(self, make):
        super().__init__()
        self.make = make

    def forward(self, p, x):
        return self.make(p).log_prob(x)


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


TRANSFORMS = [autocast, mapped_gradient, forward_mode, compiled, exported, traced]


@pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect")
@pytest.mark.parametrize("size", ["few", "many"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_the_density_and_its_gradient(pyro32, case, transform, size):
    b, count = pyro32, FEW if size == "few" else case.many
    ps = b.rounded(case.parameters[2] + OFFSETS)
    torch.distributions.Distribution.set_default_validate_args(transform is autocast)

    def exact(p):
        return np.array([case.exact(*one).item() for one in zip(p, values[:, None], strict=True)])

    values = np.array(case.values, float)
    scorer = Scorer(lambda p: case.make(b, p))
    value, slopes = transform(scorer, tiled(b, ps, count), tiled(b, values, count))
    assert_close(b.numpy(value), np.resize(exact(ps), count))
    exact_slopes = differences(lambda p: exact(p).sum(), {"p": ps})["p"]
    assert_close(b.numpy(slopes), np.resize(exact_slopes, count))
