"""`zeros=` and `ones=`."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

from cb_models import FitWarning
from cb_models.regression import ProportionRegressor, compare, load_regression, regress

from .support import estimates_of, generate, maximum, slow

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
DATA = generate(rows=300)
OPTIONS = {"zeros": "~ x", "ones": "~ z"}


def multinomial_regression():
    """With exact values the likelihood of 0s and 1s is separate from that of (0, 1)."""
    way = np.select([DATA.ends == 0, DATA.ends == 1], [1, 2], 0)

    def loss(b):
        odds = np.c_[0 * DATA.x, b[0] + b[1] * DATA.x, b[2] + b[3] * DATA.z]
        return -special.log_softmax(odds, axis=1)[np.arange(len(way)), way].sum()

    return optimize.minimize(loss, np.zeros(4), tol=1e-9)


NAMES = [
    "zeros_coefficients[Intercept]",
    "zeros_coefficients[x]",
    "ones_coefficients[Intercept]",
    "ones_coefficients[z]",
]


def test_the_fit_is_a_multinomial_regression_beside_that_of_the_inside():
    formula, exact = "ends ~ x + (1 | site)", multinomial_regression()
    fit, inside = maximum(formula, DATA, **OPTIONS), maximum(formula, DATA.query("0 < ends < 1"))
    np.testing.assert_allclose(fit.summary()["mean"][NAMES], exact.x, atol=1e-3)
    assert fit.log_likelihood == pytest.approx(inside.log_likelihood - exact.fun, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "backend", "family"),
    [
        slow("nuts", "numpyro", "beta"),
        slow("svi", "numpyro", "cobin"),
        slow("nuts", "pyro", "cb"),
        slow("svi", "pyro", "beta"),
        ("laplace", None, "micobin"),
    ],
)
def test_every_method(method, backend, family):
    pytest.importorskip(backend or "numpy")
    effort = {"chains": 1, "warmup": 60, "draws": 150, "steps": 200}
    fit = regress("ends ~ x", DATA, family, method=method, backend=backend, **effort, **OPTIONS)
    found = fit.summary().loc[NAMES]
    assert (abs(found["mean"] - multinomial_regression().x) < 0.7 * found["sd"]).all()
    assert ("r_hat" in str(fit)) == ("Divergences" in str(fit)) == (method == "nuts")
    assert fit.prior_predictive(5).shape == (5, 300)


def test_a_constant_formula_is_an_inflated_model_also_for_rounded_data():
    one = maximum("ends ~ x", DATA, zeros="~ 1", resolution=0.01)
    other = maximum("ends ~ x", DATA, ends="inflated", resolution=0.01)
    assert one.aic == pytest.approx(other.aic, abs=1e-3)
    assert abs(compare([one, other]).difference).max() < 0.5


def test_a_covariate_of_the_zeros_alone_moves_the_mean(tmp_path):
    maximum("ends ~ 1", DATA.query("ends < 1"), zeros="~ x", draws=2000).save(tmp_path)
    fit = load_regression(tmp_path)
    found = estimates_of(fit)
    (a,), (b, c) = found["coefficients"], found["zeros_coefficients"]
    x = np.array([-1.0, 1.0])
    expected = special.expit(a) * special.expit(-b - c * x)
    np.testing.assert_allclose(fit.means("x", at={"x": x})["mean"], expected)
    np.testing.assert_allclose(fit.predict({"x": x})["mean"], expected, rtol=0.01)
    assert fit.effects().loc["x", "lower"] > 0


def test_the_estimator_takes_them():
    model = ProportionRegressor("beta", formula="x", priors="flat", **OPTIONS)
    model.fit(DATA[["x", "z"]], DATA.ends)
    np.testing.assert_allclose(
        model.fit_.summary()["mean"][NAMES], multinomial_regression().x, atol=1e-3
    )


def test_a_prior_goes_by_the_summarys_name():
    fit = maximum("ends ~ x", DATA, priors={"zeros_coefficients[x]": (3, 1e-3)}, **OPTIONS)
    assert fit.summary().loc["zeros_coefficients[x]", "mean"] == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("copies", [1, 10])
def test_a_level_with_no_zeros_is_named(copies):
    data = pd.concat([DATA.query("ends > 0 or soil != 'sand'")] * copies, ignore_index=True)
    with pytest.raises(ValueError, match=r"zeros, the terms 'soil\[T.sand\]' perfectly predict"):
        maximum("ends ~ x", data, zeros="~ soil")
    with pytest.warns(FitWarning, match="priors alone"):
        maximum("ends ~ x", data, zeros="~ soil", priors=None)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("ends ~ x", {"zeros": "~ x", "ends": "ordered"}, "masses follow the formula of the mean"),
        ("ends ~ x", {"ones": "~ (1 | site)"}, "only to the formula of the mean"),
        ("ends ~ x", {"ones": "ends ~ x"}, "ones must look like"),
        ("y ~ x", {"zeros": "~ x"}, "never exactly 0"),
    ],
)
def test_bad_options(formula, options, message):
    with pytest.raises(ValueError, match=message):
        maximum(formula, DATA, **options)


def test_a_level_with_no_row_inside_is_found():
    y = np.where(DATA.soil == "sand", DATA.index % 2, DATA.ends)
    with pytest.raises(ValueError, match=r"zeros and ones, .*sand.* are 0 or 1"):
        maximum("y ~ x", DATA.assign(y=y), zeros="~ soil", ones="~ soil")


def test_a_comparison_names_each_boundary():
    fits = [maximum("ends ~ x", DATA, **{end: "~ z"}) for end in ("zeros", "ones")]
    assert sorted(compare(fits).index) == ["beta, ones ~ z", "beta, zeros ~ z"]
