"""A formula means what it says, or is refused with how to write it."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from cb_models import DataWarning
from cb_models.regression.specification import Specification

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": RNG.uniform(0.1, 0.9, 24), "x": RNG.permutation(24) * 5 + 1, "g": list("abc") * 8}
)
X = DATA.x.to_numpy(float)
FORMS = ["{}", "scale({})", "poly({}, 2)", "bs({}, df=4)", "I({}**3)", "np.log({})", "sqrt({})"]
FORMS += ["I({0} - {0}.mean())", "{}:C(g)", "cr({}, df=3) - 1", "I({0} / np.max({0}))"]


def encoded(formula, data=DATA):
    """The terms' names, their matrix, and the function that makes it for new rows."""
    built = Specification(formula, "cb").build(data)
    encoding = built.model.terms[0].encoding
    return encoding.names, built.designs.mean[0], encoding.matrix


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("scale(x)", (X - X.mean()) / X.std(ddof=1)),
        ("I(x^2)", X**2),
        ("I(x^2 + 1)", X**2 + 1),
        ("I((x - 5)^2)", (X - 5) ** 2),
        ("I((-x)^2)", X**2),
        ("I(x^(1/2))", X**0.5),
        ("I(x * 10**30)", X * 1e30),
        ("sqrt(x)", X**0.5),
        ("exp10(x / 100)", 10 ** (X / 100)),
        ("I(x - x.mean())", X - X.mean()),
        ("I((x > 20) + (x > 60))", 1.0 * (X > 20) + (X > 60)),
        ("I((x > 20) ^ (x > 60))", (X > 20) & (X <= 60)),
        ("Q('x')", X),
    ],
)
def test_a_term_has_its_value(term, expected):
    np.testing.assert_allclose(encoded(f"y ~ {term}")[1][:, 1], expected)


def test_splines_and_polynomials_span_what_they_should():
    knots = np.r_[[X.min()] * 4, np.median(X), [X.max()] * 4]
    basis = BSpline.design_matrix(X, knots, 3).toarray()
    np.testing.assert_allclose(encoded("y ~ bs(x, df=4)")[1][:, 1:], basis[:, 1:], atol=1e-12)
    assert np.linalg.matrix_rank(np.c_[encoded("y ~ poly(x, 2)")[1], X, X**2]) == 3


@pytest.mark.parametrize("name", ["Treatment", "Sum", "C", "scale", "a b"])
@pytest.mark.parametrize("form", ["C(`{}`)", "`{}`", "factor(`{}`)", "C(`{}`, Treatment('a'))"])
def test_a_factor_may_have_any_name(name, form):
    _, x, _ = encoded(f"y ~ x + {form.format(name)}", DATA.rename(columns={"g": name}))
    np.testing.assert_array_equal(x[:, 2:], pd.get_dummies(DATA.g).iloc[:, 1:])


NAMES = ["scale", "lag", "C", "exp", "np", "I", "poly", "soil.depth", "Intercept", "Δ", "a-b c"]
TYPES = ["int8", "uint8", "int32", "float16", "float32", "Int64", "Float64"]


@settings(max_examples=60)
@given(st.sampled_from(FORMS), st.sampled_from(NAMES), st.sampled_from(TYPES), st.booleans())
def test_neither_a_columns_name_nor_its_type_matters(form, name, dtype, quote):
    assume(name != "np" or ".mean" not in form)  # np.mean is NumPy's
    written = f"`{name}`" if quote or " " in name else name
    data = DATA.astype({"x": dtype}).rename(columns={"x": name})
    expected = encoded("y ~ " + form.format("x"))[1]
    np.testing.assert_allclose(encoded("y ~ " + form.format(written), data)[1], expected)


@settings(max_examples=30)
@given(st.sampled_from(FORMS), st.lists(st.integers(0, 23), min_size=1, max_size=6))
def test_a_row_does_not_depend_on_the_others(form, rows):
    _, x, matrix = encoded("y ~ " + form.format("x"))
    np.testing.assert_allclose(matrix(DATA.iloc[rows]), x[rows], atol=1e-12)


def test_large_integers_do_not_wrap():
    _, x, _ = encoded("y ~ I(x**3)", DATA.assign(x=DATA.x + 4_000_000))
    np.testing.assert_allclose(x[:, 1], (X + 4e6) ** 3)


def test_terms_keep_their_written_names():
    data = DATA.assign(n=[1, 2] * 12, **{"soil depth": X**2})
    terms, _, _ = encoded("y ~ np.log(`soil depth`) + C(n) * X + g", data)
    assert terms == [
        "Intercept",
        "np.log(`soil depth`)",
        "C(n)[T.2]",
        "X",
        "g[T.b]",
        "g[T.c]",
        "C(n)[T.2]:X",
    ]
    assert encoded("Y ~ .")[0] == ["Intercept", "x", "g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("term", ["x.rank()", "x.cumsum()", "I(x.shift(1).fillna(0))"])
def test_a_term_across_rows_fits_but_does_not_predict(term):
    with pytest.raises(ValueError, match="depends on the other rows"):
        encoded(f"y ~ {term}")[2](DATA)


def test_a_categorical_keeps_its_order_and_loses_unused_levels():
    data = DATA.assign(g=pd.Categorical(DATA.g, list("cdab"), ordered=True))
    terms, x, matrix = encoded("y ~ g", data)
    assert terms == ["Intercept", "g[T.a]", "g[T.b]"]
    np.testing.assert_array_equal(matrix(DATA[:2]), x[:2])


def test_days_since_the_start_count_from_the_fits_start():
    data = DATA.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(DATA.x, "D"))
    _, x, matrix = encoded("y ~ I((day - day.min()).dt.days)", data)
    np.testing.assert_array_equal([x[3:5, 1], matrix(data[3:5])[:, 1]], [X[3:5] - 1] * 2)


@pytest.mark.parametrize(
    ("formula", "column", "message"),
    [
        ("y ~ x + x^2", None, r"write I\(x\*\*2\)"),
        ("y ~ x*x", None, r"write I\(x\*\*2\)"),
        ("y ~ I(x^x)", None, r"For a power, write \*\*"),
        ("y ~ ns(x, 3)", None, r"Write cr\("),
        ("y ~ tanh(x)", None, r"np\.tanh"),
        ("cbind(x, 200 - x) ~ g", None, r"I\(k / n\) ~"),
        ("1 - y ~ x", None, r"write I\(1 - y\)"),
        ("y ~ x.apply(lambda v: v + 1)", None, "lambda is not supported.*Write arithmetic"),
        ("y ~ I(*x)", None, r"'\*x' is not supported"),
        ("y ~ bs(x, df=4, df=5)", None, "given twice"),
        ("y ~ I(x +)", None, "not valid Python"),
        ("y ~ x | g", None, r"stray \|.*\(1 \| site\)"),
        ("y ~ I(1 < x < 5)", None, r"Write \(a < x\) & "),
        ("y ~ I(x > 1 and x < 5)", None, "write &"),
        ("y ~ gp(x):log(x)", None, r"gp\(x\) must stand alone"),
        ("y ~ offset(x):log(x)", None, r"offset\(x\) must stand alone"),
        ("y ~ I(2 * gp(x))", None, r"gp\(x\) must stand alone"),
        ("y ~ x * (1 | g)", None, r"\(1 \| g\) must stand alone"),
        ("y ~ (gp(x) | g)", None, r"gp\(x\) must stand alone"),
        ("y ~ gp(x, by=g)", None, "no option by.*bs"),
        ("y ~ gp(x, nu=200)", None, "nu must be a number from"),
        ("y ~ gp(x, nu=0)", None, "nu must be a number from"),
        ("y ~ gp(x, k=10.0)", None, "k must be a whole number"),
        ("y ~ gp(x, k=x)", None, "k must be a whole number"),
        ("y ~ gp()", None, "one or two columns"),
        ("y ~ offset(x, x)", None, "one column of numbers"),
        ("y ~ x x", None, "cannot be read[^\x1b]*$"),
        ("y ~ C(g, levels=['a', 'b'])", None, "has unknown levels"),
        ("y ~ z", pd.date_range("2024", periods=24), "holds dates"),
        ("y ~ z", [f"{day}/3/2024" for day in range(1, 25)], r"holds dates.*C\(z\)"),
        ("y ~ z", ["25%", "50%"] * 12, r"percentage.*C\(z\)"),
        ("y ~ z", ["1,200", "0", "950"] * 8, "'1,200' is text.*--thousands"),
        ("y ~ np.log(z)", ["1.200", "950"] * 12, "'1.200' is text.*--thousands"),
        ("y ~ z", ["0,5"] * 20 + ["n.d."] + ["1,5"] * 3, "row 20: 'n.d.' is text"),
    ],
)
def test_refusals_say_how_to_write_it(formula, column, message):
    with pytest.raises(ValueError, match=message):
        encoded(formula, DATA.assign(z=column))


def test_text_that_may_be_amounts_is_a_factor_with_a_warning():
    with pytest.warns(DataWarning, match="gets a level"):
        encoded("y ~ z", DATA.assign(z=[f"{i // 2 + (i > 20)} mg" for i in range(1, 25)]))


@pytest.mark.parametrize("term", ["C(id)", "C(a):C(b)"])
def test_too_many_levels_are_refused_before_the_matrix(term):
    ids = np.arange(30_000)
    data = pd.DataFrame({"y": 0.5, "id": ids, "a": ids % 900, "b": ids // 40})
    tracemalloc.start()
    with pytest.raises(ValueError, match="over 1000 terms"):
        encoded(f"y ~ {term}", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


@pytest.mark.parametrize(
    ("response", "terms"),
    [("I(y / 100)", ["x", "n"]), ("I(X / n)", ["y"]), ("sqrt(y)", ["x", "n"])],
)
def test_a_dot_leaves_out_the_columns_of_the_response(response, terms):
    data = DATA.drop(columns="g").assign(n=200 + X**2)
    assert encoded(f"{response} ~ .", data)[0] == ["Intercept", *terms]


def test_columns_that_are_named_by_numbers_are_no_intercept():
    data = pd.DataFrame({"y": DATA.y, 0: X, 1: X**2})
    terms, x, _ = encoded("y ~ .", data)
    assert terms == ["Intercept", "0", "1"]
    np.testing.assert_array_equal(x[:, 1:], np.c_[X, X**2])


def test_each_column_of_the_matrix_knows_its_sources():
    built = Specification("y ~ I(X - z.mean()) + g:z").build(DATA.assign(z=X**2))
    encoding = built.model.terms[0].encoding
    assert encoding.sources == [set(), {"X"}, *[{"g", "z"}] * 3]
    assert encoding.columns == ["X", "g", "z"]


def test_an_encoding_can_be_pickled():
    _, x, matrix = encoded("y ~ 0 + cr(x, df=3) + C(g, Sum):exp10(x / x.max())")
    np.testing.assert_allclose(pickle.loads(pickle.dumps(matrix))(DATA[3:6]), x[3:6])


def test_lookalike_levels_warn_only_at_the_fit():
    data = DATA.assign(g=["a", "A", "b"] * 8)
    with pytest.warns(DataWarning, match="differ only in case"):
        built = Specification("y ~ g + (1 | g:g)").build(data)
    with warnings.catch_warnings(action="error"):
        built.model.designs(data)
