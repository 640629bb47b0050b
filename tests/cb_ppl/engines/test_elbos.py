"""Each ELBO's value and gradient, with each distribution as likelihood, latent and guide."""

import math

import numpy as np
import pytest

from cb_ppl._extras import installed

from ...backends import BACKENDS
from .programs import FEW, Guided, Switched, assert_close, differences

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect"),
    pytest.mark.filterwarnings("ignore:TraceEnum_ELBO found no sample sites"),
]

# Whether each has a score term, for draws with no derivative.
ELBOS = {
    ("pyro", "Trace_ELBO"): True,
    ("pyro", "TraceGraph_ELBO"): True,
    ("pyro", "TraceEnum_ELBO"): True,
    ("pyro", "JitTrace_ELBO"): True,
    ("pyro", "TraceMeanField_ELBO"): False,
    ("pyro", "RenyiELBO"): False,
    ("numpyro", "Trace_ELBO"): False,
    ("numpyro", "TraceGraph_ELBO"): True,
    ("numpyro", "TraceEnum_ELBO"): True,
    ("numpyro", "TraceMeanField_ELBO"): False,
    ("numpyro", "RenyiELBO"): False,
}
DRAWS = 5000
# In JAX few values take no path of their own, and each size would be compiled anew.
SIZES = {"pyro": ["few", "many"], "numpyro": ["many"]}


@pytest.fixture(params=[(*elbo, size) for elbo in ELBOS for size in SIZES[elbo[0]]], ids="-".join)
def elbo(request):
    """A harness in float32, the ELBO's name, whether it has a score term, and the size."""
    backend, name, size = request.param
    if not installed(backend):
        pytest.skip(f"the {backend} extra is not installed")
    with BACKENDS[backend]("float32", "cpu") as harness:
        yield harness, name, ELBOS[backend, name], size


@pytest.mark.parametrize("role", ["likelihood", "latent"])
def test_in_the_model(elbo, case, role):
    b, name, scores, size = elbo
    setting = Switched(case, role, FEW if size == "few" else case.many, coin=scores)
    enumerated = name == "TraceEnum_ELBO"
    program = setting.program(b, enumerated)
    estimate = b.elbo(name, program)
    chances = [0, 1] if enumerated else setting.chances(setting.params.get("q"))
    value, gradient = 0, dict.fromkeys(setting.params, 0)
    for side in np.flatnonzero(chances):
        found, slopes = estimate(program.data[0], b.array([side]))
        weight = chances[side] / setting.count
        value += weight * found
        gradient = {key: gradient[key] + weight * slopes[key] for key in gradient}
    assert_close(value, setting.exact(**setting.params))
    for key, exact in differences(setting.exact, setting.params).items():
        assert_close(gradient[key], exact)


def test_in_the_guide(elbo, case):
    b, name, scores, size = elbo
    count = 200 if size == "few" else case.many
    setting = Guided(case, count, particles=2 if name == "RenyiELBO" else 1)
    has_rsample = case.make(b, b.array(case.parameters)).has_rsample
    if not scores and not has_rsample:
        with pytest.raises((ValueError, NotImplementedError), match=r"Graph_ELBO|reparameterized"):
            b.elbo(name, setting.program(b))()
        return

    value_sd, gradient_sd = setting.spreads(name == "TraceEnum_ELBO" and not has_rsample)
    exact = differences(setting.exact, setting.params)
    # So many draws that the error allowed is under a third of the gradient, and the check can fail.
    draws = max(DRAWS, (3 * 4.5 * gradient_sd["a"] / exact["a"]) ** 2)
    assert draws < 4 * DRAWS
    estimate = b.elbo(name, setting.program(b, shared=size == "few"))
    calls = math.ceil(draws / count)
    values, gradients = zip(*(estimate() for _ in range(calls)), strict=True)
    errors = 4.5 / (calls * count) ** 0.5
    assert abs(np.mean(values) / count - setting.exact(**setting.params)) < errors * value_sd
    for key in exact:
        found = np.mean([gradient[key] for gradient in gradients]) / count
        assert abs(found - exact[key]) < errors * gradient_sd[key], key
