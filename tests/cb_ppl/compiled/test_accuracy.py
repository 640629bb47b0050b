"""The kernels against mpmath, with the tolerances of the plain operations."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest
import torch

from cb_ppl import heads
from cb_ppl.heads import Design
from cb_ppl.torch import ContinuousBernoulli, cb_loss_with_logits, cc_loss_with_logits
from cb_ppl.torch._numba import elementary
from cb_ppl.torch.head import Decoded

from ... import oracle
from ..core import test_accuracy, test_simplex

pytestmark = pytest.mark.accuracy
TOLERANCE = 1e-5


def at_length(function, parameters, x, *others):
    """The values and all gradients, from enough copies of the rows for a kernel to serve."""
    rows = len(x)
    copies = torch.arange(rows * -(-(2**14) // np.size(parameters))) % rows
    parameters, x = (torch.tensor(np.float32(one))[copies] for one in (parameters, x))
    leaves = [parameters.requires_grad_(), *(one.requires_grad_() for one in others)]
    value = function(parameters, x, *others)[:rows]
    gradients, *more = torch.autograd.grad(value.sum(), leaves)
    return value.detach().numpy(), gradients[:rows].numpy(), *more


def test_exp_and_log_have_all_but_their_last_two_bits():
    def errors(function, exact, points):
        return [abs(function(x) / exact(float(x)) - 1) for x in np.float32(points)]

    sizes = np.geomspace(1e-30, 49.9, 3000)
    found = errors(elementary.exp, np.exp, np.linspace(-20, 20, 3000))
    found += errors(elementary.decay, lambda a: np.exp(-a), sizes)
    found += errors(lambda a: elementary.decay_and_rise(a)[1], lambda a: -np.expm1(-a), sizes)
    found += errors(
        elementary.log, np.log, np.r_[np.geomspace(1e-30, 1e30, 3000), 1 + sizes + 1e-6]
    )
    assert max(found) <= 2 * 2.0**-23


def test_the_density(served):
    logits, x, value, value_scale = test_accuracy.sweep("log_prob")
    _, _, gradient, gradient_scale = test_accuracy.sweep("d_log_prob")
    found = at_length(lambda eta, x: ContinuousBernoulli(logits=eta).log_prob(x), logits, x)
    assert served == [True]
    assert (abs(found[0] - value) <= TOLERANCE * value_scale).all()
    assert (abs(found[1] - gradient) <= TOLERANCE * gradient_scale).all()


@pytest.mark.parametrize("levels", [2, 100, 256, 2**16])
def test_a_level(served, levels):
    grids = np.meshgrid(test_accuracy.LOGITS[::5].astype(float), [0, 1, levels // 3, levels - 1])
    logits, index = (grid.ravel() for grid in grids)
    bins = [(mp.mpf(int(k)) / levels, mp.mpf(int(k) + 1) / levels) for k in index]
    exact = [oracle.cell(eta, *edges) for eta, edges in zip(logits, bins, strict=True)]
    value, _, gradient, gradient_scale = np.transpose(exact)
    loss = partial(cb_loss_with_logits, reduction="none", levels=levels)
    found = at_length(loss, logits, index / (levels - 1))
    assert served == [True]
    assert (abs(found[0] + value) <= TOLERANCE * np.maximum(1, -value)).all()
    assert (abs(found[1] + gradient) <= TOLERANCE * gradient_scale).all()


def test_a_long_sum_keeps_its_digits(served):
    logits, x = torch.full([3_000_000], -3.0), torch.full([3_000_000], 0.25)
    exact = -oracle.quantity("log_prob", -3.0, 0.25)[0]
    assert cb_loss_with_logits(logits, x).item() == pytest.approx(exact, rel=2e-6)
    assert served == [True]


def cb_part(family, outputs, levels, x, low, high):
    (logit,) = outputs
    if family.link == "sinh":
        curved = max(-8, min(8, logit))
        logit = 2 * mp.sinh(curved) + 2 * mp.cosh(8) * (logit - curved)
    if family.max_logit:
        logit = max(-family.max_logit, min(family.max_logit, logit))
    if not levels:
        return logit * mp.exp(logit * x) / mp.expm1(logit)
    return mp.exp(logit * low) * mp.expm1(logit * (high - low)) / mp.expm1(logit)


def logistic_part(family, outputs, levels, x, low, high):
    loc, scale = outputs[0], mp.exp(max(-9, min(5, outputs[1])))
    if levels:  # the outputs are in the data's units, where the levels lie from 0 to 1
        low, high = ((edge * levels - 0.5) / (levels - 1) for edge in (low, high))
    a, b = (low - loc) / scale, (high - loc) / scale
    if x in (0, 1):
        return mp.sigmoid(b) if x == 0 else mp.sigmoid(-a)
    return mp.sigmoid(b) * mp.sigmoid(-a) * (-mp.expm1(a - b) if levels else 1 / scale)


def head_log_prob(design, outputs, widths, x):
    count, size, levels = design.components, design.family.size, design.levels
    low = high = x
    if levels:
        sizes = [mp.exp(10 * width) for width in widths] or [1] * levels
        sizes = [one + mp.mpf("4e-7") * mp.fsum(sizes) for one in sizes]
        level = round(x * (levels - 1))
        low, high = (mp.fsum(sizes[:k]) / mp.fsum(sizes) for k in (level, level + 1))
    part = logistic_part if design.family.name == "logistic" else cb_part
    own = [outputs[k : size * count : count] for k in range(count)]
    parts = [part(design.family, one, levels, x, low, high) for one in own]
    weights = [mp.exp(one) for one in outputs[size * count :]] or [1]
    return mp.log(mp.fdot(weights, parts) / mp.fsum(weights))


def held_inside(design, outputs):
    """Move log scales just inside their bounds, past which the gradient is the bound's, faded."""
    count, margin = design.components, mp.mpf("1e-12")
    places = range(count, 2 * count) if design.family.name == "logistic" else ()
    return [
        max(margin - 9, min(5 - margin, one)) if place in places else one
        for place, one in enumerate(outputs)
    ]


def gradients_of(function, point):
    def moved(place, value):
        return function([*point[:place], value, *point[place + 1 :]])

    return [float(mp.diff(partial(moved, k), one, h=1e-15)) for k, one in enumerate(point)]


@pytest.mark.parametrize(
    "design",
    [
        Design(heads.CB(), 1),
        Design(heads.CB(), 3),
        Design(heads.CB(), 3, 16),
        Design(heads.CB(), 2, 5, "learned"),
        Design(heads.CB("identity", 4.0), 1, 16),
        Design(heads.Logistic(), 1),
        Design(heads.Logistic(), 1, 16),
        Design(heads.Logistic(), 2),
        Design(heads.Logistic(), 3, 5, "learned"),
    ],
    ids=lambda design: design.options,
)
def test_a_head(served, design):
    rng, top = np.random.default_rng(0), (design.levels or 17) - 1
    spreads = np.repeat([1e-3, 0.3, 1, 4, 12], 8)[:, None]
    outputs = np.float32(spreads * rng.normal(size=(40, design.outputs)))
    x = np.resize([0, top, 1, top // 2, top - 1], 40) / top
    widths = np.float32(rng.normal(0, 0.1, design.levels if design.cells == "learned" else 0))

    def log_prob(outputs, x, widths=None):
        return Decoded(design, outputs, widths, -1).log_prob(x)

    value, gradients, *for_widths = at_length(
        log_prob, outputs, x, *[torch.tensor(widths)][: len(widths)]
    )
    assert served == [True]
    with mp.workdps(60):
        rows = [list(map(mp.mpf, row)) for row in outputs.tolist()]
        bins, data = list(map(mp.mpf, widths.tolist())), list(map(mp.mpf, x))

        def total(bins):
            return mp.fsum(map(head_log_prob, [design] * 40, rows, [bins] * 40, data))

        for row, point, found, found_gradients in zip(rows, data, value, gradients, strict=True):
            exact = partial(head_log_prob, design, widths=bins, x=point)
            assert found == pytest.approx(float(exact(row)), rel=TOLERANCE, abs=TOLERANCE)
            held = held_inside(design, row)
            pairs = zip(gradients_of(exact, held), held, row, strict=True)
            expected = [
                gradient / float(1 + abs(own - inside)) ** 2 for gradient, inside, own in pairs
            ]
            scale = max(1, *map(abs, expected))
            assert found_gradients == pytest.approx(expected, abs=TOLERANCE * scale)
        if bins:
            expected = gradients_of(total, bins)
            scale = max(map(abs, expected))
            assert for_widths[0].tolist() == pytest.approx(expected, abs=TOLERANCE * scale)


@pytest.mark.parametrize(
    "parts", [17, *(pytest.param(k, marks=pytest.mark.slow) for k in (30, 100, 1000))]
)
def test_the_continuous_categorical(served, parts):
    logits = test_simplex.sweep(parts)
    exact = np.array([oracle.simplex(*row) for row in logits.tolist()])
    x = np.eye(1, parts, 1).repeat(
        len(logits), axis=0
    )  # the first and last gradients are the means
    value, gradients = at_length(partial(cc_loss_with_logits, reduction="none"), logits, x)
    assert served == [True]
    scale = np.max([abs(exact[:, 0]), abs(logits).max(axis=1)], axis=0).clip(1)
    assert (abs(value - (exact[:, 0] - logits[:, 1])) <= TOLERANCE * scale).all()
    np.testing.assert_allclose(gradients[:, [0, -1]], exact[:, 1:3], rtol=TOLERANCE)


def test_very_many_parts_do_not_overflow(served):
    parts = 200_000
    loss = cc_loss_with_logits(torch.zeros(1, parts), torch.full((1, parts), 1 / parts))
    assert loss.item() == pytest.approx(-float(mp.loggamma(parts)), rel=TOLERANCE)
    assert served == [True]
