"""`cdf` and `icdf` of each distribution, and what a class says of a method that it lacks."""

import numpy as np
import pytest
from scipy import integrate

from ...cases import CASES

PROBABILITIES = np.array([0.001, 0.05, 0.31, 0.52, 0.77, 0.95, 0.999])


@pytest.fixture(params=[name for name in CASES if name != "categorical"])
def case(request):
    return CASES[request.param]


def is_discrete(case):
    return case.on_levels or case.measure.points.dtype.kind == "i"


def exact_cdf(case, p, x):
    """Add up the table's density, which shares nothing with the library."""
    points = case.measure.points

    def density(value):
        return np.exp(case.exact(p, [value])).item()

    if is_discrete(case):
        return np.exp(case.exact(p, points))[points <= x + 1e-6].sum()
    if case.has_masses and x == 1:
        return 1.0
    knots = [knot for knot in np.arange(1, 12) / 12 if points[0] < knot < x]
    inside = integrate.quad(density, points[0], x, points=knots or None, epsabs=1e-11)[0]
    return inside + (density(0.0) if case.has_masses else 0.0)


def tolerance(b):
    return 2e-7 if b.double else 2e-5


def test_the_cdf_adds_up_the_density(b, case):
    ps, values = b.rounded(case.parameters), b.rounded(case.values)
    found = case.make(b, b.array(ps)).cdf(b.array(values[:, None]))
    exact = [[exact_cdf(case, p, x) for p in ps] for x in values]
    np.testing.assert_allclose(b.numpy(found), exact, rtol=0, atol=tolerance(b))


def test_the_quantile_is_the_least_value_that_reaches_its_probability(b, case):
    ps, points = b.rounded(case.parameters), case.measure.points
    found = b.numpy(case.make(b, b.array(ps)).icdf(b.array(PROBABILITIES[:, None])))
    assert (found.shape, found.dtype) == ((len(PROBABILITIES), len(ps)), b.dtype)
    for (row, column), x in np.ndenumerate(found.astype(float)):
        u, p = PROBABILITIES[row], ps[column]
        reached = before = exact_cdf(case, p, x)
        if is_discrete(case):
            assert np.isclose(points, x, rtol=0, atol=1e-7).any()
        if is_discrete(case) or (case.has_masses and x in (0, 1)):
            before = reached - np.exp(case.exact(p, [x])).item()
        assert before - tolerance(b) <= u <= reached + tolerance(b)


def test_the_quantiles_of_0_and_1_bound_the_support(b32, case):
    points = case.measure.points
    bounds = [-np.inf, np.inf] if case is CASES["LogitCBeta"] else points[[0, -1]]
    found = case.make(b32, b32.array(case.parameters[2])).icdf(b32.array([0, 1]))
    np.testing.assert_array_equal(b32.numpy(found), bounds)


def test_a_discrete_quantile_inverts_the_cdf_exactly(b32, case):
    if not is_discrete(case):
        pytest.skip("it is continuous")
    d, values = case.make(b32, b32.array(case.parameters[2])), b32.array(case.measure.points)
    np.testing.assert_array_equal(b32.numpy(d.icdf(d.cdf(values))), b32.numpy(values))
    assert d.cdf(-1.0) == 0


def test_the_gradients_of_the_cdf_and_of_the_quantile(b64, case):
    b, p, x, step = b64, case.parameters[2], case.values[1], 1e-3

    def in_parameter(x):
        return (exact_cdf(case, p + step, x) - exact_cdf(case, p - step, x)) / (2 * step)

    _, found = b.value_and_grad(lambda p: case.make(b, p).cdf(x), p)
    assert found == pytest.approx(in_parameter(x), rel=1e-4, abs=1e-7)
    if is_discrete(case):
        return
    u, density = exact_cdf(case, p, x), np.exp(case.exact(p, [x])).item()
    _, found = b.value_and_grad(lambda p: case.make(b, p).icdf(u), p)
    assert found == pytest.approx(-in_parameter(x) / density, rel=1e-4, abs=1e-7)
    _, found = b.value_and_grad(lambda u: case.make(b, b.array(p)).icdf(u), u)
    assert found == pytest.approx(1 / density, rel=1e-4)


@pytest.mark.parametrize("name", CASES)
def test_a_missing_method_is_refused_by_name(b32, backend, name):
    case = CASES[name]
    d, x = case.make(b32, b32.array(case.parameters[2])), b32.array(case.values[1])
    key = [b32.jax.random.key(0)] if backend == "numpyro" else []
    uses = {}
    if not is_discrete(case) or case.on_levels:
        uses["enumerate_support"] = d.enumerate_support
    if name not in ("ContinuousBernoulli", "probs", "rescaled"):
        uses["mode"] = lambda: d.mode
    if not d.has_rsample:
        uses["rsample"] = lambda: d.rsample(*key)
    if case.has_masses or is_discrete(case) or name in ("micobin", "dispersion"):
        uses["entropy"] = d.entropy
    if name == "categorical":
        uses |= {"cdf": lambda: d.cdf(x), "icdf": lambda: d.icdf(x)}
    for method, use in uses.items():
        with pytest.raises(NotImplementedError, match=f"{type(d).__name__}.* {method}"):
            use()
