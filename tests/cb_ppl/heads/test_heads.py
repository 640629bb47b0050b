"""Heads, against distributions that are written from their definitions with SciPy and mpmath."""

import itertools
import pickle
import warnings

import mpmath
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

from cb_ppl.core.base import Bin
from cb_ppl.core.cb import CB
from cb_ppl.core.logistic import Logistic
from cb_ppl.core.wrappers import Binned

from ...cases import cb, cobin

SIZES = {"cb": 1, "cobin": 2, "beta": 2, "logistic": 2}
WIDTHS = np.array([0.1, 0.4, 0.2, 0.3])
RNG = np.random.default_rng(0)
PIXELS = (255 * RNG.beta([[[0.3]], [[2]], [[5]]], 2, (40, 3, 4, 5))).round() / 255


class Exact:
    """One value's distribution, as masses at some points and a density between them."""

    def __init__(self, output, family, components=1, levels=None, cells="equal", ends=False):
        count = components * SIZES[family]
        self.family, self.levels = family, levels
        self.own = output[:count].reshape(-1, components).T
        self.weights = (
            special.softmax(output[count : count + components]) if components > 1 else [1]
        )
        self.zero, self.inside, self.one = (
            special.softmax([output[-2], 0, output[-1]]) if ends else (0, 1, 0)
        )
        widths = WIDTHS + 4e-7 if cells == "learned" else np.ones(levels or 1)
        self.edges = np.cumsum([0, *widths]) / widths.sum()

    def logistic(self, loc, log_scale):
        if not self.levels:
            return stats.logistic(loc, np.exp(log_scale))
        top = self.levels - 1  # level k lies in the middle of the k-th of equal bins
        return stats.logistic(
            (top * loc + 0.5) / self.levels, top * np.exp(log_scale) / self.levels
        )

    def part(self, own, x):
        if self.family == "cb":
            return cb(2 * np.sinh(own[0]), x)
        if self.family == "cobin":
            return cobin(500 ** special.expit(own[1]), 2 * np.sinh(own[0]), np.asarray(x))
        return (stats.beta(*np.exp(own)) if self.family == "beta" else self.logistic(*own)).pdf(x)

    def density(self, x):
        parts = zip(self.weights, self.own, strict=True)
        return self.inside * sum(weight * self.part(own, x) for weight, own in parts)

    def integral(self, f, low=0.0, high=1.0):
        knots = np.unique([low, high, *(np.arange(61) / 60).clip(low, high)])
        pieces = (
            integrate.fixed_quad(lambda x: f(x) * self.density(x), *piece, n=30)[0]
            for piece in itertools.pairwise(knots)
        )
        return sum(pieces)

    def masses(self):
        """The points that may have one, and their masses."""
        zero, one = self.zero, self.one
        for weight, own in zip(self.weights, self.own, strict=True):
            if self.family == "logistic":
                zero += self.inside * weight * self.logistic(*own).cdf(0)
                one += self.inside * weight * self.logistic(*own).sf(1)
        if not self.levels:
            return np.array([0.0, 1.0]), np.array([zero, one])
        cells = np.array([self.integral(np.ones_like, *e) for e in itertools.pairwise(self.edges)])
        cells[[0, -1]] += zero, one
        return np.linspace(0, 1, self.levels), cells

    def scores(self):
        points, masses = self.masses()
        inner = np.array([] if self.levels else [0.07, 0.5, 0.83])
        x, values = np.r_[points, inner], np.r_[masses, self.density(inner)]
        return x[values > 0], np.log(values[values > 0])

    def expect(self, f):
        points, masses = self.masses()
        return masses @ f(points) + (0 if self.levels else self.integral(f))


def every_head():
    kinds = [{}, {"levels": 4}, {"levels": 4, "cells": "learned"}]
    for family, components, kind, ends in itertools.product(SIZES, (1, 2), kinds, (False, True)):
        options = {"family": family, "components": components, "ends": ends, **kind}
        is_quick = (components, ends, len(kind)) in ((1, False, 0), (2, True, 2))
        name = "-".join(map(str, options.values()))
        yield pytest.param(options, id=name, marks=[] if is_quick else [pytest.mark.slow])


def output_for(options):
    """Smooth distributions, with cobin's order below 6, where the reference's knots are known."""
    second = {"cb": [], "cobin": [-1.0, -1.6], "beta": [1.3, 1.6], "logistic": [-1.5, -2.5]}
    first = [1.1, 1.4] if options["family"] == "beta" else [0.8, -0.1]
    count = options["components"]
    weights = [0.3, -0.4] if count > 1 else []
    ends = [-1.0, -2.0] if options["ends"] else []
    return np.array([*first[:count], *second[options["family"]][:count], *weights, *ends])


def placed(b, head):
    return head.to(b.device) if hasattr(b, "torch") else head


def head_with_widths(b, options):
    head = b.ours.Head(**options, name=None)
    if head.widths is not None:
        widths = b.array(np.log(WIDTHS) / 10)
        head.widths = b.torch.nn.Parameter(widths) if hasattr(b, "torch") else widths
    return placed(b, head)


def check_against_the_definition(b, options):
    head, output = head_with_widths(b, options), output_for(options)
    exact, d = Exact(output, **options), head(b.array(output[None]))
    x, scores = exact.scores()
    tolerance = 1e-7 if b.double else 1e-5
    assert head.outputs == len(output)
    np.testing.assert_allclose(b.numpy(d.log_prob(b.array(x))), [scores], tolerance, tolerance)
    mean = exact.expect(lambda x: x)
    variance = exact.expect(lambda x: (x - mean) ** 2)
    np.testing.assert_allclose(b.numpy(d.mean), [[mean]], tolerance)
    np.testing.assert_allclose(b.numpy(d.variance), [[variance]], tolerance)

    slopes = b.grad(lambda o: head(o).log_prob(b.array(x)))(b.array(output[None]))
    step = 1e-5 * np.linspace(1, 2, len(output))
    rise = Exact(output + step, **options).scores()[1] - Exact(output - step, **options).scores()[1]
    assert b.numpy(slopes)[0] @ step / 1e-5 == pytest.approx(rise.sum() / 2e-5, 1e-4, 1e-4)

    draws = b.numpy(b.sample(d, 4000))
    assert draws.shape == (4000, 1, 1)
    assert abs(draws.mean() - mean) < 4 * (variance / 4000) ** 0.5
    assert draws.var() == pytest.approx(variance, rel=0.1)
    for point, mass in zip(*exact.masses(), strict=True):
        assert abs(np.mean(draws == b.dtype.type(point)) - mass) <= 4 * (mass / 4000) ** 0.5


@pytest.mark.parametrize("backend", ["pyro"], indirect=True)
@pytest.mark.parametrize("options", list(every_head()))
def test_every_combination_is_its_definition(b, options):
    check_against_the_definition(b, options)


@pytest.mark.parametrize("backend", ["numpyro"], indirect=True)
@pytest.mark.parametrize("b", ["float32"], indirect=True)
@pytest.mark.parametrize(
    "options",
    [
        *(
            pytest.param({"family": family, "components": 2, **kind}, marks=pytest.mark.slow)
            for family in SIZES
            for kind in ({"ends": False}, {"ends": True, "levels": 4, "cells": "learned"})
        ),
    ],
    ids=str,
)
def test_so_are_those_of_jax(b, options):
    check_against_the_definition(b, options)


@pytest.mark.parametrize(
    ("loc", "scale"),
    [(0.3, 1e-4), (0.3, 0.05), (0.999, 0.01), (-0.5, 0.02), (1.2, 0.05), (0.4, 140), (-30, 3)],
)
def test_the_logistic_keeps_its_digits_in_float32(loc, scale):
    d = Logistic(*np.float32([[loc], [scale]]))
    with mpmath.workdps(120):
        loc, scale = (mpmath.mpf(float(x[0])) for x in d.parameters)

        def above(x):
            return 1 / (1 + mpmath.exp((x - loc) / scale))

        def antiderivative(x):  # of 2x·P(X > x)
            odds = mpmath.exp((loc - x) / scale)
            return 2 * scale * (scale * mpmath.polylog(2, -odds).real - x * mpmath.log1p(odds))

        mean = scale * (mpmath.log(1 - above(1)) - mpmath.log(1 - above(0)))
        mean = mean if loc / scale < 100 else loc
        variance = antiderivative(1) - antiderivative(0) - mean**2
        cell = mpmath.log(above(0.75) - above(0.75 + 2**-12))
    assert d.mean == pytest.approx(float(mean), rel=1e-5, abs=0)
    assert d.variance == pytest.approx(float(variance), rel=1e-5, abs=0)
    assert d.log_bin(Bin.of_index(np.float32(3072), 4096)) == pytest.approx(float(cell), 1e-5)


@pytest.mark.parametrize("output", [[11.0, 11.5], [1.0, 11.5], [-1.0, 9.0]])
def test_a_tight_beta_keeps_its_digits(b, output):
    output = b.rounded([output])
    exact = stats.beta(*np.exp(output[0]))
    x = b.rounded(exact.ppf([0.01, 0.5, 0.9]))
    found = b.ours.Head("beta")(b.array(output)).log_prob(b.array(x))
    np.testing.assert_allclose(b.numpy(found), [exact.logpdf(x)], atol=2e-4)


@pytest.mark.parametrize("moment", ["mean", "variance"])
def test_the_moments_of_many_values_are_those_of_few(moment):
    """Many float32 CBs are interpolated, and others are summed a block of bins at a time."""
    edges = np.cumsum(np.r_[0, RNG.random(40)]).astype(np.float32)
    edges, logits = edges / edges[-1], np.sinh(np.linspace(-7, 7, 5000, dtype=np.float32))
    cdf = stats.truncexpon(abs(logits.astype(float)), scale=1 / abs(logits.astype(float))).sf
    falling, rising = (
        -np.diff(cdf(edges[:, None]), axis=0),
        np.diff(cdf(1 - edges[:, None]), axis=0),
    )
    probs, index = np.where(logits < 0, falling, rising), np.arange(40)[:, None]
    mean = (probs * index).sum(axis=0)
    exact = mean if moment == "mean" else (probs * (index - mean) ** 2).sum(axis=0)
    for dtype in (np.float32, float):
        d = Binned(CB(logits.astype(dtype)), 40, edges.astype(dtype))
        np.testing.assert_allclose(getattr(d, moment), exact, rtol=2e-5, atol=1e-9)


@pytest.mark.parametrize("dim", [1, 2, -1])
def test_the_outputs_vary_slowest_along_any_axis(b64, dim):
    b, x = b64, np.moveaxis(PIXELS[:2, :, None], 1, dim)  # volumes
    loc, log_scale = RNG.random(x.shape), RNG.normal(-2, 0.3, x.shape)
    d = b.ours.Head("logistic", levels=256, dim=dim)(b.array(np.concatenate([loc, log_scale], dim)))
    exact = stats.logistic(loc, np.exp(log_scale))
    high, low = np.where(x < 1, exact.cdf(x + 1 / 510), 1), exact.cdf(x - 1 / 510) * (x > 0)
    np.testing.assert_allclose(b.numpy(d.log_prob(b.array(x))), np.log(high - low), 1e-9)


@pytest.mark.parametrize("backend", ["pyro"], indirect=True)
@pytest.mark.parametrize("options", list(every_head()))
def test_an_output_of_zero_suits_the_data_at_any_size(b64, options):
    """It has each channel's mean, and beats the flat distribution."""
    x = np.random.default_rng(0).beta([[4.0], [9.0]], [[9.0], [3.0]], (200, 2, 3))
    if "levels" in options:
        x, options = (16 * x).round() / 16, options | {"levels": 17}
    if options["ends"]:
        x[:40] = 0
    head = placed(b64, b64.ours.Head(**options, name=None)).start_from(x)
    d = head(b64.array(np.zeros((1, 2 * head.outputs, 1))))
    np.testing.assert_allclose(b64.numpy(d.mean).ravel(), x.mean(axis=(0, 2)), atol=0.06)
    flat = -np.log(options.get("levels", 1)) - 0.5 * options["ends"] * ("levels" not in options)
    assert d.log_prob(b64.array(x)).mean() > flat


@pytest.mark.parametrize("family", SIZES)
def test_a_mixture_starts_near_the_entropy_of_ink_on_black_or_white(family):
    Head = pytest.importorskip("cb_ppl.torch").Head
    x = np.r_[np.zeros(80), np.arange(1, 21) / 20][:, None]
    entropy = stats.entropy([80, *[1] * 20])
    for data in (x, 1 - x) if family == "cb" else (x,):
        head = Head(family, components=3, levels=21).start_from(data)
        assert -head(0 * head.start[None]).log_prob(data).mean() < entropy + 0.3


@pytest.mark.parametrize(
    ("values", "count", "expected"),
    [
        ([0, 0, 0.5, 0.25, 0.75, 0.25, 0.5], 14, ("cb", 3, 5, "equal", False)),
        ([1, 1 / 255], 100_000, ("cb", 3, 256, "learned", False)),
        ([0, 1], 100_000, ("cb", 3, 2, "equal", False)),
        ([0, 0.1, 0.2, 0.3], 100_000, ("logistic", 2, 11, "learned", False)),
        ([0, 0.1, 0.2, 0.3], 99_996, ("logistic", 1, 11, "equal", False)),
        ([0.1234, 0.5, np.nan], 120_000, ("logistic", 1, None, "equal", False)),
        ([1e-8, 3e-8], 10, ("beta", 1, None, "equal", False)),
        ([0, 0.00123], 10, ("beta", 1, None, "equal", True)),
        ([0, 0.1234], 100_000, ("logistic", 2, None, "equal", True)),
    ],
)
def test_the_rule_of_for_data(b64, values, count, expected):
    head = b64.ours.Head.for_data(np.resize(np.float32(values), (count, 1)))
    names = "'{}', components={}, levels={}, cells='{}', ends={}"
    assert names.format(*expected) in repr(head)
    assert head.start.shape == (head.outputs,)


def test_the_rounding_of_a_narrow_type_is_not_taken_for_levels():
    torch, ours = pytest.importorskip("torch"), pytest.importorskip("cb_ppl.torch")
    assert "levels=None" in repr(ours.Head.for_data(torch.rand(300, 2).bfloat16()))
    assert "levels=256" in repr(ours.Head.for_data(torch.tensor(PIXELS).half()))


def test_bins_that_pyros_store_already_has_are_not_used_silently():
    torch, ours = pytest.importorskip("torch"), pytest.importorskip("cb_ppl.pyro")
    first, second = (ours.Head(levels=3, cells="learned") for _ in range(2))
    with warnings.catch_warnings(action="error"):
        first(torch.zeros(1, 1)), first(torch.zeros(1, 1))
    with pytest.warns(UserWarning, match="clear_param_store"):
        second(torch.zeros(1, 1))


@pytest.mark.slow_to_compile
def test_missing_values_are_left_out_of_starts_scores_and_gradients(b):
    x = np.moveaxis(PIXELS, 1, -1).reshape(-1, 3)
    gappy = np.r_[x, np.full((2, 3), np.nan)]
    head, whole = (b.ours.Head("logistic", levels=256).start_from(data) for data in (gappy, x))
    np.testing.assert_array_equal(b.numpy(head.start), b.numpy(whole.start))
    head = placed(b, head)
    data, present = b.array(gappy[-3:]), b.array(gappy[-3:]) >= 0
    output = b.array(np.zeros((3, 6)))
    for score in (
        lambda o: head(o).log_prob(data, mask=present),
        lambda o: head(o).mask(present).expand((1, 3, 3)).to_event(1).log_prob(data),
    ):
        assert b.numpy(score(output)).sum() == pytest.approx(
            b.numpy(head(output[:1]).log_prob(data[:1])).sum()
        )
        assert (b.numpy(b.grad(score)(output)) != 0).all(axis=1).tolist() == [True, False, False]
        assert np.isfinite(b.numpy(b.grad(score)(output))).all()


@pytest.mark.parametrize(
    ("options", "shape", "x", "remedy"),
    [
        ({"family": "beta"}, (2, 5), [[0.5]], r"head.outputs × channels"),
        ({"dim": 3}, (2, 5), [[0.5]], "no axis dim=3"),
        ({"dim": 1}, (2, 3, 4), np.zeros((2, 4, 3)), "channels on the same axis"),
        ({"dim": 1}, (2, 1, 4), np.zeros((2, 4)), r"lacks the axis.*reshape\(2, 1, 4\)"),
        ({"dim": 1}, (2, 1, 3, 3), np.zeros((2, 3, 3, 1)), "lacks the axis"),
        ({"dim": -1}, (2, 3, 3, 1), np.zeros((2, 1, 3, 3)), "lacks the axis"),
        ({}, (2, 1), np.zeros(2), "lacks the axis"),
        ({"levels": 256}, (1, 1), [[0.5]], "levels=None.*found 0.5"),
        ({"levels": 256}, (1, 1), [[200]], "by 255.*found 200"),
        ({}, (1, 1), [[np.nan]], "mask=present"),
        ({"family": "beta"}, (1, 2), [[0.0]], "ends=True.*found 0"),
        ({"family": "cobin", "components": 2}, (1, 6), [[1.0]], "ends=True.*found 1"),
    ],
)
def test_what_cannot_be_scored_is_refused_with_the_remedy(b64, options, shape, x, remedy):
    with pytest.raises(ValueError, match=remedy):
        b64.ours.Head(**options)(b64.array(np.zeros(shape))).log_prob(b64.array(x))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda Head: Head("gaussian"), "cb, cobin, beta, logistic"),
        (lambda Head: Head(components=0), "components"),
        (lambda Head: Head(levels=1), "levels"),
        (lambda Head: Head(levels=25.5), "levels"),
        (lambda Head: Head(cells="learned"), "need levels"),
        (lambda Head: Head(ends="both"), "True or False"),
        (lambda Head: Head("beta").start_from([[0.0], [0.5]]), "ends=True"),
        (lambda Head: Head().start_from([0.1, 0.5]), r"x\[:, None\]"),
        (lambda Head: Head.for_data(np.full((2, 2), np.nan)), "all of it is NaN"),
        (lambda Head: Head.for_data(np.full((2, 2), 200, np.uint8)), "by 255"),
        (lambda Head: Head.for_data(PIXELS, levels=17), "k/16"),
    ],
)
def test_bad_options_and_data_are_named(b64, make, message):
    with pytest.raises(ValueError, match=message):
        make(b64.ours.Head)


@pytest.mark.slow_to_compile
def test_a_beta_of_tiny_shapes_draws_both_boundaries(b):
    d = b.ours.Head("beta", levels=2)(b.array([[-11.0, -11.0 + np.log(3)]]))
    assert b.numpy(b.sample(d, 4000)).mean() == pytest.approx(0.25, abs=0.03)


def test_masked_arrays_and_data_frames(b64):
    table = pd.DataFrame({"a": [0.0, 0.1234, 0.3], "b": [0.5, 0.0, 0.7]})
    head = placed(b64, b64.ours.Head.for_data(np.ma.masked_equal(table.to_numpy(), 0)))
    assert "ends=False" in repr(head)
    d = head(b64.array(np.zeros((3, 4))))
    expected = d.log_prob(b64.array(table), mask=b64.array(table) > 0)
    np.testing.assert_array_equal(*map(b64.numpy, (d.log_prob(table, table > 0), expected)))


def test_a_started_head_knows_its_channels(b64):
    head = b64.ours.Head("beta", levels=256, dim=1).start_from(PIXELS)
    with pytest.raises(ValueError, match="6 numbers along dim=1, which is 2 for each of the 3"):
        head(b64.array(np.zeros((1, 4, 4, 6))))


def test_under_a_transform_what_cannot_be_scored_is_nan(b64):
    for options, x in [({"levels": 3}, [0.5, 0.4, 1.5]), ({"family": "beta"}, [0.5, 0.0, 1.0])]:
        head = b64.ours.Head(**options)
        d = head(b64.array(np.zeros((1, head.outputs))))
        scores = b64.numpy(b64.vmap(d.log_prob)(b64.array(x)))
        assert np.isnan(scores).ravel().tolist() == [False, True, True]


@pytest.mark.parametrize("family", SIZES)
@pytest.mark.slow_to_compile
def test_an_output_that_has_diverged_gives_nan(b64, family):
    head = b64.ours.Head(family)
    on_levels = b64.ours.Head(family, levels=3)(b64.array(np.full((1, head.outputs), np.nan)))
    assert np.isnan(b64.numpy(b64.sample(on_levels, 2))).all()
    assert np.isnan(b64.numpy(head(b64.array(np.full((1, head.outputs), np.nan))).log_prob(0.5)))


@pytest.mark.slow
def test_svi_learns_each_heads_own_bins(b64):
    """Flat CBs make the bins' widths the levels' probabilities."""
    b, shares = b64, {"first": [0.6, 0.1, 0.3], "second": [0.2, 0.2, 0.6]}
    heads = {name: b.ours.Head(levels=3, cells="learned", name=name) for name in shares}
    data = {
        k: b.array(np.repeat([0, 0.5, 1], np.multiply(10, v).astype(int)))
        for k, v in shares.items()
    }

    def model():
        for name, head in heads.items():
            d = head(b.array(np.zeros((10, 1)))).to_event(2)
            b.ppl.sample(name, d, obs=data[name][:, None])

    infer = b.ppl.infer
    if hasattr(b, "torch"):
        svi = infer.SVI(model, lambda: None, b.ppl.optim.Adam({"lr": 0.01}), infer.Trace_ELBO())
        for _ in range(150):
            svi.step()
        learned = {name: head.widths for name, head in heads.items()}
    else:
        svi = infer.SVI(model, lambda: None, b.ppl.optim.Adam(0.01), infer.Trace_ELBO())
        params = svi.run(b.jax.random.key(0), 150, progress_bar=False).params
        learned = {name: params[f"{name}.widths"] for name in heads}
    for name, widths in learned.items():
        np.testing.assert_allclose(special.softmax(10 * b.numpy(widths)), shares[name], atol=0.01)


def test_a_fresh_torch_head_loads_a_started_one():
    torch = pytest.importorskip("torch")
    from cb_ppl.torch import Head

    def make():
        head = Head("logistic", levels=256, cells="learned")
        return torch.nn.Sequential(torch.nn.Conv2d(3, 3 * head.outputs, 1), head)

    started, fresh, x = make(), make(), torch.tensor(PIXELS, dtype=torch.float32)
    assert started[1].start_from(x) is started[1]
    torch.nn.init.normal_(started[1].widths, std=0.05)
    fresh.load_state_dict(started.state_dict())
    for other in (fresh, pickle.loads(pickle.dumps(started))):
        assert torch.equal(other(x).log_prob(x), started(x).log_prob(x))
    assert fresh.double()(x.double()).mean.dtype == torch.float64
    assert fresh.bfloat16()(x.bfloat16()).sample().dtype == torch.float32


@pytest.mark.slow
def test_a_jax_head_is_a_pytree_that_optax_trains():
    jax, optax = pytest.importorskip("jax"), pytest.importorskip("optax")
    from cb_ppl.jax import Head

    x, fresh = np.repeat([0, 0.5, 1], [6, 1, 3])[:, None], Head(levels=3, cells="learned")
    head, adam = fresh.start_from(x), optax.adam(0.01)
    assert fresh.start.shape == ()

    @jax.jit
    def step(head, state):
        gradient = jax.grad(lambda head: -head(np.zeros((1, 1))).log_prob(x).mean())(head)
        change, state = adam.update(gradient, state)
        return optax.apply_updates(head, change), state

    state = adam.init(head)
    for _ in range(150):
        head, state = step(head, state)
    d = jax.jit(lambda head: head(np.zeros((1, 1))))(pickle.loads(pickle.dumps(head)))
    np.testing.assert_allclose(np.exp(d.log_prob(np.arange(3) / 2)), [[0.6, 0.1, 0.3]], atol=0.01)
    assert d.sample(jax.random.key(0), (7,)).shape == (7, 1, 1)
