"""Names and strings mean only themselves, and terms keep the names that saved fits hold."""

import ast
import json
import keyword
import random
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest

from cb_models.regression.formula.parser import parse_formula
from cb_models.regression.specification import Specification

from . import formulas

NAMES = [
    *("a b", " a", "it's", 'say "x"', "class", "lambda", "True", "None", "np", "C", "I", "Q", "gp"),
    *("Intercept", "_column0_", "_quoted0_0_", "Δt", "é", "पानी", "x²", "1", "0", "2x", ".", "a.b"),
    *("a:b", "a|b", "~", "a+b", "(", "}", "x^2", "a\\", "a,k=1", "%in%", "np.log", "#", "a\nb"),
]
STRINGS = [
    *("`", "a`b`c", "'", '"', "'\"", "\\", "~", "|", ")", "(", "+", "^2", "_column0_", "{name}"),
    *("__other__", "_quoted0_0_", "é", "a\nb", "' + np.savetxt('marker', []) + '", "]:["),
]
ROWS = 12


def awkward_case(rng):
    """A formula, its table, and its named columns, worked out without any parser."""
    first, second, factor, group = rng.sample(NAMES, 4)
    levels = sorted(rng.sample(STRINGS, 3))
    u, v = np.random.default_rng(rng.randrange(99)).uniform(1, 2, (2, ROWS))
    labels, level = np.array(levels * 4), rng.choice(levels)
    table = pd.DataFrame({"y": 0.5, first: u, second: v, factor: labels, group: [0, 1] * 6})

    def inside(name):
        return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"

    def bare(name):
        return "`Intercept`" if name == "Intercept" else name

    a, b, f = map(inside, (first, second, factor))
    dummies = {one: labels == one for one in levels[1:]}
    main = rng.choice(
        [
            (f"`{first}`", {bare(first): u}),
            (f"log( `{first}` )", {f"log({a})": np.log(u)}),
            (f"{{`{first}`-`{second}`^2}}", {f"{a} - {b} ^ 2": u - v**2}),
            (f"Q({first!r})", {f"Q({first!r})": u}),
            (f"I(`{factor}`=={level!r})", {f"I({f} == {level!r})": labels == level}),
        ]
    )
    other = rng.choice(
        [
            (f"`{factor}`", {f"{bare(factor)}[T.{k}]": x for k, x in dummies.items()}),
            (f"C(`{factor}`)", {f"C({f})[T.{k}]": x for k, x in dummies.items()}),
            (f"`{second}`:`{first}`", {f"{bare(second)}:{bare(first)}": u * v}),
        ]
    )
    formula = f"y ~ {main[0]} + offset(`{second}`) + {other[0]} + (0 + `{first}` | `{group}`)"
    return formula, table, {"Intercept": np.ones(ROWS), **main[1], **other[1]}, u, v


@pytest.mark.parametrize("count", [50, pytest.param(400, marks=pytest.mark.slow)])
def test_awkward_names_and_strings(count):
    rng = random.Random(count)
    for _ in range(count):
        formula, table, expected, u, v = awkward_case(rng)
        built = Specification(formula, allow_collinear=True, keep_aliases=True).build(
            table, trusted=False
        )
        assert built.model.terms[0].encoding.names == list(expected), formula
        for x, offset, (slopes, codes) in (built.designs.mean, built.model.designs(table).mean):
            np.testing.assert_allclose(x.T, np.array([*expected.values()]), err_msg=formula)
            np.testing.assert_array_equal([*offset.T, *slopes.T, codes], [v, u, [0, 1] * 6])


def test_code_is_spelt_as_python_prints_it():
    rng = random.Random(0)
    for _ in range(300):
        code = formulas.sensible(rng, rng.choice(["amount", "test", "basis"])).replace("`a b`", "a")
        code = f"I({code.replace('`', '')})"
        (node,) = parse_formula(f"y ~ {code}").predictor.children
        if "^" not in code:  # Python would bind a power's ^ more loosely
            assert node.text == ast.unparse(ast.parse(code))


@pytest.mark.parametrize(
    "code",
    [
        "(x - 5) ^ 2",
        "(x ^ 2) / (z ^ 2)",
        "x ^ (1 / 2)",
        "-x ^ -1",
        "(2 * x ^ 2).abs()",
        "x ^ 2 + 1",
    ],
)
def test_a_caret_keeps_its_brackets(code):
    (node,) = parse_formula(f"y ~ I({code.replace(' ', '')})").predictor.children
    assert node.text == f"I({code})"


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("bs(df=4, x)", "bs(x, df=4)"),
        ("gp(k=5, x, z)", "gp(x, z, k=5)"),
        ("poly(degree=2, scale(center=False, x))", "poly(scale(x, center=False), degree=2)"),
        ("I(x + (z*x**-x^2))", "I(x + z * x ** (-x ^ 2))"),
    ],
)
def test_a_term_has_the_name_under_which_it_was_stored(written, name):
    (node,) = parse_formula(f"y ~ {written}").predictor.children
    assert node.text == name


@pytest.mark.parametrize("code", ["I(x[k=1])", "I([k=1])", "{x=1}", "I(x:=1)", "I(x.y=1)"])
def test_only_a_call_has_keywords(code):
    with pytest.raises(ValueError, match="cannot be read"):
        parse_formula(f"y ~ {code}")


@pytest.mark.filterwarnings("error")
def test_an_unknown_escape_gives_no_warning():
    (node,) = parse_formula(r"y ~ I(g == '\d')").predictor.children
    assert node.arguments[0].operands[1].value == r"\d"


def test_interactions_are_coded_as_formulaic_codes_them():
    rng, table = random.Random(0), formulas.table(40)
    variables = ["g", "h", "C(n, Sum)", "x", "bs(z, df=2, degree=1, include_intercept=True)"]
    for _ in range(25):
        terms = [":".join(rng.sample(variables, rng.randint(1, 3))) for _ in range(3)]
        side = " + ".join([rng.choice("01"), *terms])
        expected = formulaic.model_matrix(side, table)
        built = Specification(f"y ~ {side}", allow_collinear=True, keep_aliases=True).build(table)
        assert built.model.terms[0].encoding.names == list(expected.columns), side
        np.testing.assert_allclose(built.designs.mean[0], expected.to_numpy(float), err_msg=side)


RELEASED = json.loads(Path(__file__).with_name("released_formulas.json").read_text())


@pytest.mark.parametrize("formula", RELEASED)
def test_terms_are_those_of_format_1(formula):
    """The file has each column of the matrix as its sum with the weights 1, 2, 3 and so on."""
    table, expected = formulas.table(), RELEASED[formula]
    built = Specification(formula, "cb", allow_collinear=True, keep_aliases=True).build(table)
    assert built.model.terms[0].encoding.names == list(expected["terms"])
    assert [site.name for site in built.model.sites] == expected["sites"]
    sums = np.arange(1, len(table) + 1) @ built.designs.mean[0]
    np.testing.assert_allclose(sums, list(expected["terms"].values()), 1e-10)
