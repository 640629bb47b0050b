"""Effects, checks, comparison, storage, the commands and the scikit-learn estimator."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from cb_models.cli import main
from cb_models.regression import ProportionRegressor, compare, load_regression

from ...support import FIXTURES
from .support import censored, laplace
from .test_fit import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


@pytest.fixture(scope="module")
def fit():
    return laplace("y ~ x + site", simulate("beta"), "beta")


def test_effects_are_the_averages_of_the_closed_form(fit):
    data, (a, b, c) = simulate("beta"), fit.idata.posterior["coefficients"][0].values.T[..., None]
    x, is_b = data.x.to_numpy(), (data.site == "b").to_numpy()
    mean = expit(a + b * x + c * is_b)
    expected = [np.mean(b * mean * (1 - mean)), np.mean(expit(a + b * x + c) - expit(a + b * x))]
    np.testing.assert_allclose(fit.effects()["mean"][["x", "site[T.b]"]], expected, rtol=1e-4)
    assert fit.contrast("site", "b", "a")["mean"] == pytest.approx(-expected[1])


@pytest.mark.slow
def test_residuals_are_normal_only_under_the_right_model():
    data = censored(np.random.default_rng(0), 600)
    right, wrong = laplace("y ~ x", data, "beta", ends="ordered"), laplace("y ~ x", data, "cb")
    assert stats.kstest(right.residuals(), "norm").pvalue > 0.01
    assert stats.kstest(wrong.residuals(), "norm").pvalue < 1e-6
    with pytest.raises(ValueError, match="cannot be ranked together"):
        compare([right, wrong])
    table = compare({"wrong": wrong, "right": right}, resolution=0.01)
    assert list(table.index) == ["right", "wrong"]
    assert (table.elpd < 0).all()


def test_the_prior_check_follows_the_priors(fit):
    pinned = laplace("y ~ 1", simulate(), "beta", priors={"Intercept": (2, 1e-3)})
    assert pinned.prior_predictive(500).mean() == pytest.approx(expit(2), abs=0.02)
    plots = fit.plot_prior_check(), fit.plot_residuals(), fit.plot_effect("x", by="site")
    assert [len(plot.axes) for plot in plots] == [1, 2, 1]


def test_a_saved_fit_predicts_as_it_did(tmp_path):
    data = censored(np.random.default_rng(0)).assign(g=["007", "7", "b"] * 100, z=np.arange(300))
    formula = "y ~ bs(x, df=4) + gp(z, k=8) + (1 + x | g)"
    fit = laplace(formula, data, "beta", ends="ordered", dispersion="~ scale(x)", draws=50)
    fit.save(tmp_path)
    loaded = load_regression(tmp_path)
    pd.testing.assert_frame_equal(loaded.predict(data[:9]), fit.predict(data[:9]))
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


def test_format_1_opens():
    folder = FIXTURES / "regression_v1"
    expected = pd.read_csv(folder / "expected.csv")
    predicted = load_regression(folder).predict(expected)
    np.testing.assert_allclose(predicted["mean"], expected["mean"], rtol=1e-9)


@pytest.mark.parametrize(
    "code",
    [
        "open('{}', 'w')",
        "x.to_csv('{}')",
        "I(np.save('{}', x))",
        "I(x.__class__)",
        "I((lambda: x)())",
    ],
)
@pytest.mark.parametrize("part", ["y ~ {}", "y ~ offset({})", "y ~ ({} | site)", "y ~ gp({})"])
def test_loading_does_not_run_a_formula(fit, tmp_path, code, part):
    fit.save(tmp_path)
    path = tmp_path / "regression.json"
    content = json.loads(path.read_text())
    content["specification"]["formula"] = part.format(code.format(tmp_path / "ran"))
    path.write_text(json.dumps(content))
    with pytest.raises(ValueError, match=r"trust=True|lambda is not supported"):
        load_regression(tmp_path)
    assert not list(tmp_path.glob("ran*"))


def test_a_trusted_formula_loads_and_a_damaged_file_does_not(tmp_path):
    fit = laplace("y ~ I(x.pow(2))", simulate(), "cb", draws=20)
    fit.save(tmp_path)
    pd.testing.assert_frame_equal(load_regression(tmp_path, trust=True).summary(), fit.summary())
    (tmp_path / "posterior.nc").write_bytes(b"x")
    with pytest.raises(ValueError, match=r"posterior\.nc is damaged"):
        load_regression(tmp_path, trust=True)


def test_the_commands_fit_and_predict(tmp_path):
    data = censored(np.random.default_rng(0), 80).assign(g=["1.1", "1.10"] * 40)
    data.assign(y=100 * data.y).to_csv(file := tmp_path / "data.csv", index=False)
    flags = [
        "--family",
        "beta",
        "--ends",
        "ordered",
        "--percent",
        "--method",
        "laplace",
        "--draws",
        "50",
        "--out",
    ]
    assert main(["regress", str(file), "y ~ x + (1 | g)", *flags, str(tmp_path / "fit")]) == 0
    assert main(["predict", str(tmp_path / "fit"), str(file)]) == 0
    expected = laplace("y ~ x + (1 | g)", data, "beta", ends="ordered", draws=50, chains=4)
    predicted = pd.read_csv(tmp_path / "fit" / "predictions.csv").predicted_mean
    np.testing.assert_allclose(predicted, expected.predict(data)["mean"], atol=1e-4)


def test_the_estimator_works_in_a_pipeline():
    data = simulate("beta")
    x = np.c_[data.x, data.site == "b"]
    pipeline = make_pipeline(StandardScaler(), ProportionRegressor("beta"))
    assert cross_val_score(pipeline, x, data.y, cv=3).min() > 0.5
    np.testing.assert_allclose(ProportionRegressor("beta").fit(x, data.y).coef_, [0.01, 0.8], 0.2)
