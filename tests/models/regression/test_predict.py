"""Predictions for known, unseen and no groups, their intervals, and residuals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cb_models.regression.predict import SharedNoise

from ..cli.test_cli import run
from .support import coefficients, fitted, laplace, respond

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


@pytest.fixture(scope="module")
def plots():
    rng = np.random.default_rng(0)
    site, plot, x = np.repeat(np.arange(8), 20), np.tile(np.arange(4), 40), rng.normal(size=160)
    predictor = x / 2 + np.linspace(-2, 2, 8)[site] + rng.normal(0, 0.3, (8, 4))[site, plot]
    return pd.DataFrame({"site": site, "plot": plot, "x": x, "y": respond(predictor)})


@pytest.fixture(scope="module")
def fit(plots):
    return fitted("y ~ x + (1 | site/plot)", plots)


def test_with_no_data_the_rows_are_the_fits_own(fit, plots):
    for options in [{}, {"groups": False}, {"new_groups": True}, {"unseen": "draw"}]:
        pd.testing.assert_frame_equal(fit.predict(**options), fit.predict(plots, **options))
    ranked = fitted("y ~ x.rank()", plots)
    a, b = coefficients(ranked).values()
    expected = expit(a + b * plots.x.rank().to_numpy()).mean(axis=0)
    np.testing.assert_allclose(ranked.predict()["mean"], expected)


def test_without_groups_their_effects_are_zero(fit):
    a, b = coefficients(fit).values()
    means = expit(a + b * np.array([-1, 2]))
    found = fit.predict({"x": [-1, 2]}, 0.8, groups=False)
    np.testing.assert_allclose(found["mean"], means.mean(axis=0))
    ends = np.quantile(means, [0.1, 0.9], axis=0).T
    np.testing.assert_allclose(found[["mean_lower", "mean_upper"]], ends)
    with pytest.raises(ValueError, match="Choose one"):
        fit.predict(groups=False, new_groups=True)


def test_the_interval_of_a_new_value_holds_what_it_promises(plots):
    fit = laplace("y ~ x", plots, "beta", draws=4000)
    a, b = coefficients(fit).values()
    mean, precision = expit(a + b * 0.5), fit.idata.posterior["precision"].values.T
    ends = fit.predict({"x": [0.5]}, 0.9)[["lower", "upper"]]
    below = stats.beta.cdf(ends, precision * mean, precision * (1 - mean)).mean(axis=0)
    np.testing.assert_allclose(below, [0.05, 0.95], atol=0.012)  # 3.5 standard errors


def test_a_new_plot_keeps_the_effect_of_its_site(fit):
    new = pd.DataFrame({"x": 0.0, "site": [7, 7, 99], "plot": [0, 99, 0]})
    with pytest.raises(ValueError, match='unseen="draw"'):
        fit.predict(new)
    found = fit.predict(new, unseen="draw")
    pd.testing.assert_frame_equal(found[:1], fit.predict(new[:1]))
    pd.testing.assert_frame_equal(found[2:], fit.predict(new[2:], new_groups=True))
    site = fit.idata.posterior["group_effects"].sel(group=7)[0].values
    in_the_site = expit(coefficients(fit)["Intercept"][:, 0] + site).mean()
    assert found["mean"][1] == pytest.approx(in_the_site, abs=0.015)
    assert found["mean"][1] > found["mean"][2] + 0.25
    assert np.all(np.diff(found.mean_upper - found.mean_lower) > 0)


def test_a_new_group_has_the_fitted_covariance():
    rng = np.random.default_rng(1)
    g, x = np.repeat(np.arange(60), 8), rng.uniform(-1, 1, 480)
    effects = rng.multivariate_normal([0, 0], [[0.25, 0.22], [0.22, 0.25]], 60)[g]
    data = {"g": g, "x": x, "y": respond(effects[:, 0] + effects[:, 1] * x)}
    fit = laplace("y ~ x + (1 + x | g)", data, "beta", draws=2000)
    sd, slope_sd, correlation = fit.summary()["mean"][
        ["group_sd", "group_sd_x", "group_correlation"]
    ]
    assert correlation > 0.7
    at = np.array([-1.0, 1.0])
    found = fit.predict({"x": at}, 0.6827, new_groups=True)
    widths = np.diff(stats.logistic.ppf(found[["mean_lower", "mean_upper"]]))[:, 0]
    expected = np.sqrt(sd**2 + 2 * correlation * sd * slope_sd * at + slope_sd**2)
    np.testing.assert_allclose(widths / 2, expected, rtol=0.12)


@pytest.mark.parametrize(
    ("a", "b"), [(0.05, 0.3), (0.9, 4.0), (1.0, 1.0), (1.2, 0.5), (30.0, 2.0), (4e7, 6e7)]
)
def test_shared_beta_draws_have_the_beta_distribution(a, b):
    shapes = (np.tile([x, 0.2, 9.0], (40_000, 1)) for x in (a, b))
    drawn = SharedNoise(0).beta(*shapes)[:, 0]
    assert stats.kstest(drawn, stats.beta(a, b).cdf).pvalue > 0.01
    alone = SharedNoise(0).beta(np.full((40_000, 1), a), np.full((40_000, 1), b))
    np.testing.assert_array_equal(drawn, alone[:, 0])


def test_shared_beta_draws_of_tiny_shapes_are_0_or_1():
    drawn = SharedNoise(0).beta(np.full((4000, 1), 1e-9), np.full((4000, 1), 3e-9))
    assert set(drawn.ravel()) == {0, 1}
    assert drawn.mean() == pytest.approx(0.25, abs=0.02)


def test_residuals_are_the_normal_quantiles_of_the_cdf(plots):
    fit = fitted("y ~ x", plots)
    a, b = coefficients(fit).values()
    mean, precision = expit(a + b * plots.x.to_numpy()), fit.idata.posterior["precision"].values.T
    cdf = stats.beta.cdf(plots.y, precision * mean, precision * (1 - mean))
    np.testing.assert_allclose(fit.residuals(), stats.norm.ppf(cdf.mean(axis=0)))


@pytest.mark.parametrize("family", ["beta", pytest.param("micobin", marks=pytest.mark.slow)])
@pytest.mark.parametrize("observed", [{"resolution": 0.25}, {"interval": ("low", "high")}])
def test_residuals_of_bins_with_masses_are_normal(family, observed):
    rng = np.random.default_rng(1)
    y = np.select([(u := rng.random(500)) < 0.25, u > 0.85], [0, 1], rng.beta(2, 2, 500))
    data = {"y": (4 * y).round() / 4, "low": np.floor(4 * y) / 4, "high": np.ceil(4 * y) / 4}
    fit = laplace("y ~ 1", data, family, ends="inflated", draws=50, max_order=8, **observed)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.01


def test_the_command_has_the_same_choices(fit, tmp_path):
    fit.save(tmp_path, pointwise=False)
    new = pd.DataFrame({"x": [0.5, 1.0], "site": [7, 99], "plot": [99, 0]})
    new.to_csv(file := tmp_path / "new.csv", index=False)
    for arguments, expected in [
        (["--unseen", "draw", file], fit.predict(new, unseen="draw")),
        ([file, "--no-groups"], fit.predict(new, groups=False)),
        (["--prob", "0.5"], fit.predict(prob=0.5)),
    ]:
        assert run("predict", tmp_path, *arguments) == 0
        found = pd.read_csv(tmp_path / "predictions.csv").filter(like="predicted_")
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("seed", [None, np.random.default_rng(0)])
def test_a_seed_is_whatever_numpy_takes(fit, seed):
    first, second = (fit.predict(seed=seed) for _ in range(2))
    np.testing.assert_array_equal(first["mean"], second["mean"])
    assert (first.lower != second.lower).all()
