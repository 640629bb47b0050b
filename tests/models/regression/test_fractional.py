"""The default family against statsmodels, known truths and the data's own means."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logit

from benchmarks.calibration import regression as calibration
from benchmarks.calibration.data import NOISES, beta
from cb_models import FitWarning
from cb_models.regression import ProportionRegressor, compare, regress

from ...support import shared
from .support import generate, slow

DATA = generate()


def default(formula, data, **options):
    return regress(formula, data, progress=False, **{"chains": 1, **options})


def glm(formula, data, **options):
    model = sm.GLM.from_formula(formula, data, family=sm.families.Binomial(), **options)
    return model.fit(tol=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_estimates_and_errors_are_those_of_a_binomial_glm_with_hc3(weighted):
    data = DATA.assign(w=DATA.w + 0.5 if weighted else 1.0)
    theirs = glm("ends ~ x + soil", data, var_weights=data.w, offset=data.z / 4)
    x, bread = theirs.model.exog, theirs.normalized_cov_params.to_numpy()
    leverage = theirs.get_influence(observed=False).hat_matrix_diag
    scores = x * np.array(data.w * theirs.resid_response / (1 - leverage))[:, None]
    errors = pd.Series(np.diag(bread @ scores.T @ scores @ bread) ** 0.5, theirs.params.index)
    ours = default("ends ~ x + soil + offset(z / 4)", data, weights="w").summary()
    np.testing.assert_allclose(ours["mean"], theirs.params[ours.index], atol=1e-5)
    np.testing.assert_allclose(ours["sd"], errors[ours.index], rtol=1e-4)


def test_only_the_ratios_of_weights_count():
    one, other = (
        default("ends ~ x + (1 | site)", DATA, weights=scale * DATA.w) for scale in (1, 1000)
    )
    pd.testing.assert_frame_equal(one.summary(), other.summary(), rtol=1e-3)
    pd.testing.assert_frame_equal(one.predict(), other.predict(), rtol=1e-2)
    pd.testing.assert_frame_equal(compare([one]), compare([other]), rtol=1e-2)


@pytest.mark.parametrize("scale", [1e-4, 1e-9])
def test_tiny_proportions_have_no_scale_of_their_own(scale):
    small, tiny = (default("y ~ x + (1 | site)", DATA.assign(y=s * DATA.y)) for s in (1e-6, scale))
    np.testing.assert_allclose(tiny.predict() / scale, small.predict() / 1e-6, rtol=0.02)
    mirrored = default("y ~ x + (1 | site)", DATA.assign(y=1 - scale * DATA.y))
    np.testing.assert_allclose(1 - mirrored.predict()["mean"], tiny.predict()["mean"], rtol=1e-3)


def test_real_levels_get_their_own_means_and_errors():
    olive = pd.read_csv(shared("data/proportions/olive.csv"))
    found = default("arachidic ~ region", olive).means("region")
    own = olive.groupby("region").arachidic
    np.testing.assert_allclose(found["mean"], own.mean(), rtol=1e-5)
    np.testing.assert_allclose(found["sd"], own.sem(), rtol=0.06)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_a_heavy_tail_widens_the_error():
    fit = default("amerindan ~ inmetro", pd.read_csv(shared("data/proportions/midwest.csv")))
    assert fit.summary().sd["inmetro"] == pytest.approx(0.32, abs=0.01)
    np.testing.assert_allclose(fit.means("inmetro")["mean"], [0.0106, 0.0029], atol=5e-5)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize("options", [{}, slow({"method": "laplace", "priors": "flat"})], ids=str)
def test_zeros_in_one_of_two_equal_groups_make_no_difference(options):
    found = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        with_zeros = beta(20)(np.full(500, 0.2 / 0.88), rng) * (rng.random(500) > 0.12)
        data = {"y": [*beta(20)(np.full(500, 0.2), rng), *with_zeros], "g": np.repeat([0, 1], 500)}
        effect = default("y ~ g", data, draws=200, **options).effects().loc["g"]
        found += effect.lower * effect.upper > 0
    assert found <= 3


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["narrow", "skewed", "tiny", "with zeros"])
def test_intervals_cover_as_the_sandwich_does(noise):
    found = calibration.repeat(lambda *seeded: calibration.with_noise(NOISES[noise], *seeded), 25)
    for name in ("mean", "effect"):
        assert found[name] >= found[f"{name}, peer"] - 0.041  # one run of 25
        assert 0.95 < found[f"{name}, width"] < 1.3
    assert 0.85 < found["new value"] < 0.95


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"family": "beta", "method": "laplace"}], ids=str)
def test_twelve_groups_stand_for_their_population(options):
    noise = NOISES["narrow"]
    found = calibration.repeat(lambda *x: calibration.with_groups(noise, *x, **options), 20)
    assert (found >= 0.8).all()  # for the observed groups alone it is below 0.2


@pytest.mark.parametrize("noise", ["tiny", "CB", "with zeros"])
def test_groups_far_apart_keep_their_spread(noise):
    """Noise in proportion to the mean must not shrink the small groups away."""
    site = np.repeat(np.arange(20), 15)
    effects = 2.5 * stats.zscore(stats.norm.ppf((np.arange(20) + 0.5) / 20))
    means = expit(logit(NOISES[noise].typical_mean) + effects[site])
    y = NOISES[noise].draw(means, np.random.default_rng(0))
    found = default("y ~ (1 | site)", {"y": y, "site": site}).summary()["mean"]["group_sd"]
    assert found == pytest.approx(2.5, rel=0.1)


def test_the_population_is_the_integral_over_the_groups():
    fit = default("y ~ x + (1 + x | site)", DATA)
    intercept, slope, correlation, sd, slope_sd = fit.summary()["mean"]
    variance = sd**2 + 4 * correlation * sd * slope_sd + 4 * slope_sd**2
    expected = stats.norm(intercept + 2 * slope, variance**0.5).expect(expit)
    assert fit.means("x", at={"x": [2]})["mean"].item() == pytest.approx(expected, rel=1e-3)
    new_site = fit.predict({"x": [2]}, new_groups=True)
    assert new_site["mean"].item() == pytest.approx(expected, rel=1e-3)
    with pytest.raises(ValueError, match="one of population, observed"):
        fit.effects(over="everyone")


@pytest.mark.parametrize("options", [{}, {"method": "laplace", "priors": "flat"}], ids=str)
def test_point_values_agree_at_the_estimates(options):
    fit = default("y ~ soil", DATA, **options)
    intercept, _, sand = fit.summary()["mean"][:3]
    expected = expit([intercept, intercept + sand])
    np.testing.assert_allclose(fit.predict({"soil": ["clay", "sand"]})["mean"], expected)
    differences = (
        fit.effects()["mean"]["soil[T.sand]"],
        fit.contrast("soil", "clay", "sand")["mean"],
        fit.contrasts("soil")["mean"]["sand − clay"],
    )
    np.testing.assert_allclose(differences, expected[1] - expected[0])


def test_new_values_have_the_fitted_mean_and_the_datas_0s_and_1s():
    fit = default("ends ~ x", DATA, draws=4000)
    drawn = fit.idata.posterior_predictive["y"].mean(("chain", "draw"))
    assert np.abs(drawn - fit.predict()["mean"]).mean() < 0.01
    ends = fit.check_ends()
    np.testing.assert_allclose(ends.predicted, ends.observed, atol=0.015)
    assert stats.kstest(fit.residuals(), "norm").pvalue > 0.05


def test_a_level_of_zeros_gets_a_small_finite_mean():
    data = DATA.assign(y=DATA.y * (DATA.soil != "loam"))
    with pytest.warns(FitWarning, match="Firth"):
        means = default("y ~ soil", data).means("soil")
    np.testing.assert_allclose(means["mean"], data.groupby("soil").y.mean(), atol=0.005)
    assert 0 < means.upper["loam"] < 0.03


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_one_value_among_zeros_shows_no_slope():
    """The row's covariate is then the only evidence, and it is one standard normal number."""
    x, y = np.random.default_rng(0).normal(size=100), 0.2 * (np.arange(100) == 7)
    slope = default("y ~ x", {"x": x, "y": y}).summary().loc["x"]
    assert slope["mean"] / slope.sd == pytest.approx(stats.zscore(x)[7], rel=0.3)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
@pytest.mark.parametrize("formula", ["y ~ t", "y ~ t + (1 | site)"])
def test_data_without_noise_is_fitted_exactly(formula):
    data = DATA.assign(t=1 * (DATA.x > 0), y=np.where(DATA.x > 0, 0.75, 0.25))
    effect = default(formula, data).effects().loc["t"]
    np.testing.assert_allclose(effect[["mean", "lower", "upper"]], 0.5, atol=1e-4)


def test_a_test_of_two_levels_is_close_to_welchs():
    rng = np.random.default_rng(0)
    one, other = rng.normal(0.5, 0.01, 20), rng.normal(0.53, 0.03, 6)
    data = {"y": [*one, *other], "g": ["a"] * 20 + ["b"] * 6}
    larger, smaller = default("y ~ g", data), default("y ~ 1", data)
    p = larger.tests().p.item()
    assert 0.5 < p / stats.ttest_ind(one, other, equal_var=False).pvalue < 2
    assert larger.test_against(smaller).p == pytest.approx(p)
    with pytest.raises(ValueError, match="no test of a random term"):
        default("y ~ x + (1 | site)", DATA).test_against(default("y ~ x", DATA))


@pytest.mark.slow
def test_levels_of_three_rows_keep_a_tests_size():
    noises = (np.random.default_rng(seed).beta(4, 6, 30) for seed in range(40))
    fits = (default("y ~ C(g)", {"y": y, "g": np.arange(30) % 10}, draws=10) for y in noises)
    assert sum(fit.tests().p.item() < 0.05 for fit in fits) <= 7  # 3 are expected; by χ², 16


@pytest.mark.slow
def test_compare_is_close_to_refitting_without_each_row():
    data = DATA[:30]
    fit, refitted = default("y ~ x", data), 0
    for row in range(len(data)):
        without = default("y ~ x", data.drop(row))._posterior
        scores = without.log_likelihood(fit._built.designs, fit._built.response, np.array([row]))
        refitted += np.log(np.exp(scores).mean())
    assert compare([fit]).elpd.item() == pytest.approx(refitted, abs=1)


@pytest.mark.slow
def test_compare_finds_the_terms_that_matter():
    fits = {f: default(f, DATA) for f in ("ends ~ 1", "ends ~ x", "ends ~ x + (1 | site)")}
    for resolution in (None, 0.01):
        assert list(compare(fits, resolution=resolution).index) == list(fits)[::-1]


@pytest.mark.parametrize(
    ("options", "family"),
    [
        ({}, "fractional, with the logit link\n"),
        ({"dispersion": "~ x"}, "beta, with the logit link; mass at 0 and 1"),
        ({"priors": "flat"}, "Coefficients of the values inside (0, 1)"),
        ({"ends": "ordered"}, "beta, with the logit link; ordered mass at 0 and 1"),
        ({"link": "cobit"}, "micobin, with the cobit link"),
    ],
)
def test_the_report_names_the_family_that_the_options_need(options, family):
    assert family in str(default("ends ~ x", DATA, method="laplace", draws=50, **options))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The diagnostics are poor")
def test_a_sampler_gets_the_beta_with_a_formula_for_each_boundary(sampler):
    fit = default("ends ~ x", DATA, backend=sampler, method="svi", steps=50, draws=20)
    assert {"zeros_coefficients[x]", "ones_coefficients[x]"} < set(fit.summary().index)


def test_the_estimator_takes_one_hot_columns():
    x = pd.get_dummies(DATA.soil, dtype=float)
    predicted = ProportionRegressor().fit(x, DATA.ends).predict(x)
    np.testing.assert_allclose(predicted, DATA.groupby("soil").ends.transform("mean"), atol=2e-3)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_more_terms_than_rows_fall_to_a_family_with_priors():
    x = np.random.default_rng(0).normal(size=(6, 9))
    assert "micobin" in repr(ProportionRegressor().fit(x, DATA.y[:6]).fit_)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_a_quiet_level_among_zeros_keeps_its_own_error():
    lodging = pd.read_csv(shared("data/proportions/lodging.csv"))
    found = default("y ~ env", lodging).means("env").sd["E7"]
    assert found == pytest.approx(lodging.groupby("env").y.sem()["E7"], rel=0.3)


@pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
def test_compare_takes_levels_of_ones_and_of_repeated_values():
    """Refitting gives 98 and 144. The ties make a narrow beta, so seeds give 122 to 138."""
    seeds = pd.read_csv(shared("data/proportions/germination.csv"))
    found = compare([default(formula, seeds) for formula in ("y ~ nacl", "y ~ C(nacl)")])
    factor, line = found.elpd["fractional, y ~ C(nacl)"], found.elpd["fractional, y ~ nacl"]
    assert line == pytest.approx(98, abs=2)
    assert 115 < factor < 150
