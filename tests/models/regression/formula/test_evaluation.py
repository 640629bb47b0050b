"""An untrusted formula reaches only known functions, and ends soon in a model or a ValueError."""

import random
import tracemalloc

import numpy as np
import pytest

from cb_models.regression.formula import functions
from cb_models.regression.specification import Specification

from . import formulas
from .fuzzing import NAMES, build_untrusted, documented

TABLE = formulas.table()
x, z, g, t = TABLE.x, TABLE.z, TABLE.g, TABLE.t


def column(term, trusted):
    return Specification(f"y ~ {term}").build(TABLE, trusted=trusted).designs.mean[0][:, 1]


KNOWN = {
    "I(x / 10**3)": x / 1000,
    "g.isin(['a', 'c'])": g != "b",
    "I(x - x.quantile(.5))": x - x.median(),
    "I(x > np.percentile(x, 50))": x > x.median(),
    "x.between(2, 5)": (x >= 2) & (x <= 5),
    "x.astype(int)": np.floor(x),
    "I((x > 5).astype('float64'))": x > 5,
    "I(t.dt.day)": [one.day for one in t],
    "I(t.dt.day_of_week >= 5)": [one.weekday() > 4 for one in t],
    "I((t - np.datetime64('2024-01-01')) / np.timedelta64(1, 'D'))": (t - t.min()).dt.days
    + (t.min().day_of_year - 1),
    "g.str.startswith('a')": g == "a",
    "g.map({'a': 1, 'b': 0, 'c': 0})": g == "a",
    "np.mean([x, z], axis=0)": (x + z) / 2,
    "np.where(x > 5, 'up', 'down')": x > 5,
    "C(n, levels=range(1, 4))": TABLE.n == 2,
}


@pytest.mark.parametrize("term", KNOWN)
def test_common_transforms_need_no_trust(term):
    np.testing.assert_allclose(column(term, trusted=False), np.array(KNOWN[term], float))


UNKNOWN = {
    "x.pow(2)": x**2,
    "np.interp(x, [0, 10], [0, 1])": x / 10,
    "x.apply(np.log)": np.log(x),
    "np.log(x, out=x * 0)": np.log(x),
    "np.log(x, x * 0)": np.log(x),
    "np.add.accumulate(x)": x.cumsum(),
    "g.str.contains('a')": g == "a",
    "I(x.values)": x,
    "poly(x, 2, raw=True)[:, 1]": x**2,
    "x.astype('float16')": x.astype("float16"),
    "C(n, levels=sorted([3, 1, 2]))": TABLE.n == 2,
    "I(g == 'a' * 1)": g == "a",
}


@pytest.mark.parametrize("term", UNKNOWN)
def test_anything_else_needs_trust(term):
    with pytest.raises(ValueError, match="trust=True"):
        column(term, trusted=False)
    np.testing.assert_allclose(column(term, trusted=True), np.array(UNKNOWN[term], float))


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "I(y.pow(2)) ~ x"},
        {"formula": "y ~ (x.pow(2) | g)"},
        {"formula": "y ~ gp(x.pow(2))"},
        {"formula": "y ~ offset(x.pow(2))"},
        {"formula": "y ~ x", "family": "beta", "dispersion": "~ x.pow(2)"},
    ],
    ids=str,
)
def test_every_part_of_a_formula_is_checked(options):
    with pytest.raises(ValueError, match="trust=True"):
        Specification(**options).build(TABLE, trusted=False)


TOO_LARGE = {
    "bs(x, df=100000000)": "df must be",
    "cr(x, 100000000)": "df must be",
    "bs(x, degree=3000)": "degree must be",
    "poly(x, 10**6, raw=True)": "degree must be",
    "hashed(g, levels=10**9)": "levels must be",
    "bs(bs(x, df=9), df=900)": "x must be one column",
    "C(n, levels=range(10**9))": "must be a number of at most",
    "(x+z+w)**100": "whole number from 1 to 20",
    "I(x + int(9)**int(9)**int(9))": "too large",
    "I(x + (1 << 10**12))": "too large",
    "np.round(x, 10**9)": "decimals must be",
    "x.round(-10**9)": "decimals must be",
    "np.add(poly(x, 1), x)": "pair each row",
    "I(x.quantile([0, 0, 1]) + x.quantile([0, 0]))": "repeated labels",
    "I(g == 'a' * 10**10)": "trust=True|too long",
    "C(n, levels=[1] * 10**10)": "trust=True|too long",
    "I(" * 40 + "x" + ")" * 40: "nested over 30",
    "I(" + "-" * 5000 + "x)": "over 200 operations",
    "I(" + "-" * 9000 + "x)": "over 200 operations",
    "I(" + "x+" * 5000 + "x)": "over 200 operations",
    "x:" * 5000 + "z": "over 200 operations",
    "x + " * 30_000 + "z": "over 100,000 characters",
}


@pytest.mark.parametrize("trusted", [False, True])
@pytest.mark.parametrize("term", TOO_LARGE, ids=lambda term: term[:30])
def test_limits_hold_with_trust_too(term, trusted):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=TOO_LARGE[term]):
            column(term, trusted)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "term",
    [
        "I((g + g) * 10**9)",
        "I(g == '%999999999d' % 1)",
        "I(n.astype('object') ** 10**9)",
        "x.astype('U999999999')",
        "g.cumsum()",
        "np.sum(g)",
        "g.str.repeat(10**9)",
        "I(g" + f" + '{'a' * 600}'" * 3 + ")",
    ],
    ids=lambda term: term[:30],
)
def test_text_and_objects_do_not_grow_without_trust(term):
    with pytest.raises(ValueError, match="trust=True"):
        column(term, trusted=False)


def _each(form, count, between=" + "):
    return between.join(form.format(i) for i in range(count))


LABORIOUS = {
    "products": _each(f"({_each('x{}', 14)})**20", 100),
    "factors": _each("C(x > {})", 40, ":"),
    "codings": _each("C(x > {})", 13, ":"),
    "calls": _each("I(" + "x+" * 50 + "{})", 800),
    "splines": _each("bs(x + {}, df=1000, degree=20)", 500),
    "cubics": _each("cr(x + {}, df=1000)", 500),
    "empty terms": _each("(bs(x + {}, df=990, degree=20):C(b, [[], []]) | g)", 500),
    "contrasts": _each("(C(n, Poly, levels=range(990)):C(b, [[], []]) | g)", 500),
    "ranges": _each("x.isin(range(-9999, 9999 - {}))", 1000),
    "groups": _each("(1 | g/h/n/b/t/x/z/w)", 1000),
    "maps": _each("gp(x, z, k=2000)", 1000),
    "letters": f"I({'é' * 50_000})",
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", LABORIOUS)
def test_many_small_steps_end_soon(kind):
    seconds, is_built, _ = build_untrusted(f"y ~ {LABORIOUS[kind]}")
    assert not is_built
    assert seconds < 4


@pytest.mark.slow
def test_the_most_terms_need_no_trust():
    data = {f"x{i}": np.arange(1.0, 4) for i in range(999)} | {"y": [0.2, 0.5, 0.6]}
    specification = Specification(f"y ~ {_each('log(x{})', 999)}", allow_collinear=True)
    assert specification.build(data, trusted=False).designs.mean[0].shape == (3, 1000)


def test_the_manual_lists_what_is_known():
    known = [
        name for name, one in functions.FUNCTIONS.items() if type(one.function) is not np.ufunc
    ]
    known += [*functions.NUMBERS, *functions.METHODS, *functions.TEXT_METHODS]
    known += [*functions.DATE_METHODS, *functions.DATE_PARTS]
    assert {name.rpartition(".")[2] for name in known} - documented() == set()


@pytest.mark.parametrize("count", [80, pytest.param(1000, marks=pytest.mark.slow)])
def test_hostile_formulas(count, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng, built = random.Random(count), 0
    for _ in range(count):
        formula = formulas.hostile(rng, NAMES)
        seconds, is_built, unknown = build_untrusted(formula)
        assert (unknown, seconds < 2) == ([], True), formula
        built += is_built
    assert built > count / 10
    assert list(tmp_path.iterdir()) == []
