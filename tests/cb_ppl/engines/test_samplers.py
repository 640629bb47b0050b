"""NUTS, `Predictive`, masks, plates, mixtures and `scan`, with each distribution."""

import numpy as np
import pytest
from scipy import special, stats

from .programs import FEW, OFFSETS, assert_close, differences, log_likelihood, tiled

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit", "ignore:.*trace to be incorrect")


def start_of(b, case):
    """Another place than the one that is checked, so that a trace cannot keep it."""
    return {"p": b.array(case.parameters[1])}


def observing(b, case, count):
    def model(x=None):
        p = b.ppl.sample("p", b.stock.Normal(0.0, 1.0))
        with b.ppl.plate("values", count, dim=-1):
            return b.ppl.sample("x", case.make(b, p + tiled(b, OFFSETS, count)), obs=x)

    return model


@pytest.mark.parametrize(
    ("backend", "size", "jit"),
    [
        *(("pyro", size, jit) for size in ("few", "many") for jit in (False, True)),
        ("numpyro", "few", False),
        ("numpyro", "many", True),
    ],
    indirect=["backend"],
)
def test_nuts_with_it_as_the_likelihood(b32, case, size, jit):
    count, at = FEW if size == "few" else case.many, {"p": b32.rounded(case.parameters[2])}
    data = (tiled(b32, case.values, count),)
    energy = b32.potential(observing(b32, case, count), data, start_of(b32, case), jit)

    def exact(p):
        return -stats.norm.logpdf(p) / count - log_likelihood(case, p, case.values)

    value, gradient = energy(at)
    assert_close(value / count, exact(**at))
    assert_close(gradient["p"] / count, differences(exact, at)["p"])


@pytest.mark.parametrize(
    ("backend", "jit"), [("pyro", False), ("pyro", True), ("numpyro", True)], indirect=["backend"]
)
def test_nuts_with_it_as_a_latent(b32, case, jit):
    b, points = b32, case.measure.points
    discrete = points.dtype.kind == "i"

    def model():
        p = b.ppl.sample("p", b.stock.Normal(0.0, 1.0))
        x = b.ppl.sample("x", case.make(b, p), infer={"enumerate": "parallel"} if discrete else {})
        b.ppl.factor("reward", 0.5 * (x[..., 0] if points.ndim > 1 else x))

    if case.has_masses:
        with pytest.raises(ValueError, match="mass"):
            b.potential(model, (), start_of(b, case), jit)
        return
    support = case.make(b, b.array(case.parameters[2])).support

    def exact(p, x=None):
        if discrete:
            return -stats.norm.logpdf(p) - special.logsumexp(case.exact(p, points) + points / 2)
        value, log_jacobian = constrained(x, support, points)
        return (
            -stats.norm.logpdf(p)
            - case.exact(p, value[None]).item()
            - value.flat[0] / 2
            - log_jacobian
        )

    at = {"p": b.rounded(case.parameters[2])}
    at |= {} if discrete else {"x": np.array([0.5, -1.0]) if points.ndim > 1 else 0.5}
    value, gradient = b.potential(model, (), start_of(b, case), jit)(at)
    assert_close(value, exact(**at))
    for name, slope in differences(exact, at).items():
        assert_close(gradient[name], slope)


def constrained(free, support, points):
    """The frameworks' maps from the real line, and the logarithm of their Jacobian."""
    if points.ndim > 1:  # a stick is broken twice
        first, second = special.expit(free - np.log([2, 1]))
        x = np.array([first, (1 - first) * second, (1 - first) * (1 - second)])
        return x, np.log(x).sum()
    if not hasattr(support, "lower_bound"):
        return np.asarray(free), 0
    low, high, share = points[0], points[-1], special.expit(free)
    return np.asarray(low + (high - low) * share), np.log((high - low) * share * (1 - share))


@pytest.mark.parametrize(
    ("backend", "parallel"),
    [("pyro", False), ("pyro", True), ("numpyro", True)],
    indirect=["backend"],
)
def test_predictive_draws_follow_the_density(b32, case, parallel):
    ps, (points, weights) = np.array(case.parameters[1:]), case.measure

    def model():
        p = b32.ppl.sample("p", b32.stock.Uniform(float(ps.min()), float(ps.max())))
        with b32.ppl.plate("values", 3000, dim=-1):
            b32.ppl.sample("x", case.make(b32, p))

    draws = b32.predictive(model, {"p": b32.array(ps)}, parallel)["x"]
    first = points.reshape(len(points), -1)[:, 0]
    cuts = np.convolve(np.unique(first), [0.5, 0.5], "valid")
    for p, x in zip(ps, b32.numpy(draws).reshape(2, 3000, -1)[..., 0], strict=True):
        cdf = (first <= cuts[:, None]) @ (weights * np.exp(case.exact(p, points)))
        distance = np.abs((x <= cuts[:, None]).mean(axis=1) - cdf).max()
        assert stats.kstwo(3000).sf(distance) > 1e-4


def test_masks_and_nested_plates(b32, case):
    """The distribution has one number as its parameter, so that the plates expand it."""
    b, kept = b32, np.array([[1, 0, 1, 1], [0, 0, 1, 0]])
    x = b.array([case.values] * 2)

    def model(p):
        with b.ppl.plate("rows", 2, dim=-2), b.ppl.plate("columns", FEW, dim=-1):
            b.ppl.sample("own", case.make(b, p).mask(b.array(kept) > 0), obs=x)
            with b.handlers.mask(mask=b.array(kept) == 0), b.handlers.scale(scale=3.0):
                b.ppl.sample("outer", case.make(b, p), obs=x)
        b.ppl.sample("event", case.make(b, p).expand((2, FEW)).to_event(2), obs=x)

    def exact(p):
        return ((kept + 3 * (1 - kept) + 1) * case.exact(p, case.values)).mean()

    at = {"p": case.parameters[2]}
    value, slope = b.value_and_grad(lambda p: b.log_joint(model, p) / kept.size, at["p"])
    assert_close([value, slope], [exact(**at), differences(exact, at)["p"]])


def test_scan_and_vmap(case):
    pytest.importorskip("numpyro")
    from numpyro.contrib.control_flow import scan

    from ...backends import NumPyro

    with NumPyro("float32", "cpu") as b:
        x, offsets = b.array(case.values), b.array(OFFSETS)

        def step(p, given):
            b.ppl.sample("x", case.make(b, p + given[0]), obs=given[1])
            return p, None

        def scanned(p):
            return b.log_joint(lambda: scan(step, p, (offsets, x))) / FEW

        def mapped(p):
            distributions = b.jax.vmap(lambda offset: case.make(b, p + offset))(offsets)
            return b.jax.vmap(lambda d, value: d.log_prob(value))(distributions, x).mean()

        def exact(p):
            return log_likelihood(case, p, case.values)

        at = {"p": case.parameters[2]}
        for f in (scanned, mapped):
            assert_close(b.value_and_grad(f, at["p"]), [exact(**at), differences(exact, at)["p"]])
