"""The continuous Bernoulli's digits: 1e-5 in float32 and 1e-12 in float64."""

from functools import cache

import mpmath as mp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cb_ppl import core

from ... import oracle
from ...support import shared

pytestmark = pytest.mark.accuracy
SWITCHES = [0.1, 0.107, 0.6, 1, 2, 3, 6, 17, 50, 85, 87, 88.7, 104, 700, 709.8, 745]
_MAGNITUDES = [np.geomspace(1e-12, 1e6, 150), np.linspace(0.01, 2.5, 150)]
_MAGNITUDES += [switch * (1 + np.array([-1e-2, -1e-7, 0, 1e-7, 1e-2])) for switch in SWITCHES]
LOGITS = np.float32(np.r_[0, np.concatenate(_MAGNITUDES), -np.concatenate(_MAGNITUDES)])
POINTS = np.float32([1e-12, 1e-6, 1 / 255, 0.3, 0.5, 0.7, 0.999, 1 - 2**-24])


@cache
def sweep(name):
    arguments = [0.25 + 0 * LOGITS]
    if name.endswith(("cdf", "survival")):
        arguments = [point + 0 * LOGITS for point in POINTS]
    elif name in ("log_prob", "d_log_prob"):
        arguments = [point + 0 * LOGITS for point in (0, *POINTS, 1)]
    elif name == "kl":
        arguments = [LOGITS * ratio for ratio in (-1, 0, 0.49, 0.51, 1.001, 1.49, 1.51, 30)]
        arguments += [LOGITS + gap for gap in (-3.01, -2.99, 1e-3, 2.99, 3.01)]
    elif name == "mgf":
        arguments = [t + 0 * LOGITS for t in (-7, 1e-3, 3)]
    logits = np.tile(LOGITS, len(arguments)).astype(float)
    arguments = np.concatenate(arguments, dtype=np.float32).astype(float)
    pairs = [oracle.quantity(name, *point) for point in zip(logits, arguments, strict=True)]
    return logits, arguments, *np.transpose(pairs)


def compute(b, name, logits, arguments):
    CB, x = b.ours.ContinuousBernoulli, b.array(arguments)
    order, _, method = name.partition("_") if name.startswith("d") else ("", "", name)

    def f(eta):
        d = CB(logits=eta)
        if method == "kl":
            return b.kl(d, CB(logits=x))
        if method in ("mean", "variance"):
            return getattr(d, method)
        return d.entropy() if method == "entropy" else getattr(d, method)(x)

    for _ in range({"": 0, "d": 1, "d2": 2}[order]):
        f = b.grad(f)
    return b.numpy(f(b.array(logits)))


def worst(b, name, logits, arguments, values, scales):
    """The largest error as a share of the tolerance, and where it is."""
    result = compute(b, name, logits, arguments)
    assert result.dtype == b.dtype
    tolerance = (1e-12 if b.double else 1e-5) * scales + np.finfo(b.dtype).smallest_normal
    shares = np.abs(result - values) / tolerance
    return shares.max(), (logits[shares.argmax()], arguments[shares.argmax()])


NAMES = ["log_prob", "d_log_prob", "d2_log_prob", "mean", "d_mean", "variance", "entropy"]
NAMES += ["cdf", "icdf", "d_icdf", "kl", "log_cdf", "log_survival", "mgf"]


@pytest.mark.parametrize("name", NAMES)
def test_sweep_against_mpmath(b, name):
    share, where = worst(b, name, *sweep(name))
    assert share <= 1, where


@pytest.mark.slow_to_compile
def test_reference_table(b):
    table = pd.read_csv(shared("reference/continuous_bernoulli.csv"), dtype=str)
    table = table.astype(dict.fromkeys(table.columns.drop("quantity"), float))  # to the last bit
    for name, rows in table.groupby("quantity"):
        share, where = worst(b, name, *rows[["logits", "argument", "value", "scale"]].to_numpy().T)
        assert share <= 1, (name, where)


@pytest.mark.slow_to_compile
def test_characteristic_function(b):
    logits, t = np.meshgrid([-500, -3, -1, 0, 1e-4, 1.5, 40], [-20, -1e-3, 0, 1, 1.9, 2.1])
    d = b.ours.ContinuousBernoulli(logits=b.array(logits))
    exact = [
        complex(mp.exp(oracle.partition(mp.mpc(eta, s)) - oracle.partition(mp.mpf(eta))))
        for eta, s in zip(b.rounded(logits).flat, b.rounded(t).flat, strict=True)
    ]
    result = b.numpy(d.characteristic_function(b.array(t))).ravel()
    np.testing.assert_allclose(result, exact, rtol=1e-12 if b.double else 1e-5)


@pytest.mark.slow_to_compile
def test_inverse_mean_and_its_derivatives(b):
    means = b.rounded(
        [1e-12, 1e-4, 0.0199, 0.0201, 0.1, 0.3, 0.343, 0.4999, 0.5, 0.6, 0.98, 1 - 1e-6]
    )
    exact = [
        mp.findroot(lambda eta, m=m: oracle.mean(eta) - m, 1 / (1 - m) - 1 / m + 1e-9)
        if m != 0.5
        else mp.mpf(0)
        for m in map(mp.mpf, means)
    ]
    rtol = 1e-12 if b.double else 1e-5
    logits = b.ours.ContinuousBernoulli.from_mean(b.array(means)).logits
    np.testing.assert_allclose(b.numpy(logits), np.array(exact, float), rtol=rtol)
    slopes = b.numpy(b.grad(core.inverse_mean)(b.array(means)))
    np.testing.assert_allclose(slopes, [float(1 / oracle.variance(e)) for e in exact], rtol=rtol)
    curvature = b.numpy(b.grad(b.grad(core.inverse_mean))(b.array(means[2:6])))
    bends = [float(-mp.diff(oracle.variance, e) / oracle.variance(e) ** 3) for e in exact[2:6]]
    np.testing.assert_allclose(curvature, bends, rtol=10 * rtol)


@pytest.mark.slow_to_compile
def test_quantiles_reach_both_boundaries_with_finite_gradients(b):
    logits = b.array([-1e6, -200, -3, 0, 0.5, 3, 84, 200, 1e6])
    for end in (0, 1):
        u = b.array(np.full(9, end))
        np.testing.assert_allclose(b.numpy(core.icdf(logits, u)), end, atol=2e-7)
        np.testing.assert_allclose(b.numpy(core.cdf(logits, u)), end, atol=2e-7)
        slope = b.grad(lambda eta, u=u: core.icdf(eta, u))(logits)
        np.testing.assert_allclose(b.numpy(slope), 0, atol=1e-6)


logits = st.floats(-1e6, 1e6)


@given(logits, st.floats(1e-9, 1 - 1e-9))
def test_cdf_inverts_icdf(eta, u):
    assert core.cdf(eta, core.icdf(eta, u)) == pytest.approx(u, abs=1e-9)


@given(logits, logits)
def test_kl_is_never_negative(p, q):
    assert core.kl_divergence(p, q) >= 0
    assert core.kl_divergence(p, p) == 0


@given(logits, st.floats(0, 1))
def test_reflection(eta, x):
    assert core.log_prob(eta, x) == pytest.approx(core.log_prob(-eta, 1 - x), abs=1e-9)
    assert core.mean(eta) + core.mean(-eta) == pytest.approx(1)
