"""The mean, and new values, are right whatever the data's spread."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.calibration import means as calibration
from benchmarks.calibration.data import NOISES
from cb_models.bayes import exact, fit_lambda, grid, groups, plot_lambda
from cb_models.cli import main
from cb_models.inference import arviz
from cb_ppl import core
from cb_ppl.core import cbeta

from ...support import FIXTURES, shared

quiet = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def table(name):
    return pd.read_csv(shared(f"data/proportions/{name}.csv"))


def noisy(name, count, seed=0):
    noise = NOISES[name]
    return noise.draw(np.full(count, noise.typical_mean), np.random.default_rng(seed))


def means_of(idata):
    draws = idata.posterior["mean"].values
    return draws.reshape(-1, *draws.shape[2:])


@pytest.mark.parametrize("dispersion", [None, 1])
@pytest.mark.parametrize("scale", [1e-9, 1e-5])
def test_the_default_prior_is_negligible_near_either_end(scale, dispersion):
    x = np.random.default_rng(0).exponential(scale, 200)
    found = means_of(fit_lambda(np.c_[x, 1 - x], dispersion=dispersion, chains=1))
    np.testing.assert_allclose([found[:, 0].mean(), 1 - found[:, 1].mean()], x.mean(), rtol=0.01)


def test_the_mean_has_the_spread_of_a_t_interval():
    x = np.column_stack([noisy(name, 200) for name in NOISES])
    idata = fit_lambda(x, chains=2)
    assert (np.abs(means_of(idata).mean(axis=0) - x.mean(axis=0)) < 0.1 * stats.sem(x)).all()
    np.testing.assert_allclose(means_of(idata).std(axis=0), stats.sem(x), rtol=0.07)
    truth = x.var(axis=0, ddof=1) / core.variance(core.inverse_mean(x.mean(axis=0)))
    np.testing.assert_allclose(idata.posterior["dispersion"].mean(("chain", "draw")), truth, 0.03)


def test_few_values_get_the_tails_of_a_t_distribution():
    x = noisy("narrow", 5)
    found = np.quantile(means_of(fit_lambda(x, draws=5000)), [0.025, 0.975])
    # The prior draws so small a dispersion a little towards a CB's, which widens the interval.
    assert 1 < np.ptp(found) / (2 * stats.t.ppf(0.975, 4) * stats.sem(x)) < 1.3


def test_on_cb_data_the_sd_is_that_of_the_plain_posterior():
    x = core.icdf(np.array([-500.0, -5, 0, 50]), np.random.default_rng(0).random((400, 4)))
    estimated, plain = (fit_lambda(x, dispersion=given, chains=1) for given in (None, 1))
    assert "dispersion" not in plain.posterior
    np.testing.assert_allclose(means_of(estimated).std(0), means_of(plain).std(0), rtol=0.15)


def test_a_given_dispersion_scales_the_variances():
    idata = fit_lambda(np.full(100, 0.5), dispersion=0.04, chains=1)
    assert means_of(idata).std() == pytest.approx((0.04 / 12 / 100) ** 0.5, rel=0.06)
    assert idata.posterior_predictive["x"].var() == pytest.approx(0.04 / 12, rel=0.05)


@quiet
@pytest.mark.slow
@pytest.mark.parametrize("method", ["svi", "nuts"])
@pytest.mark.parametrize("grouped", [False, True])
def test_each_method_agrees_with_the_grid(sampler, method, grouped):
    x = np.column_stack([noisy(name, 60) for name in ("narrow", "tiny", "with ones")])
    options = {}
    if grouped:
        rng = np.random.default_rng(0)
        x = NOISES["narrow"].draw(rng.normal(0.6, 0.005, 8).repeat(6), rng)
        options = {"groups": np.arange(8).repeat(6)}
    wanted = fit_lambda(np.float32(x), **options).posterior
    effort = {"chains": 1, "warmup": 80, "draws": 500, "steps": 150}
    found = fit_lambda(np.float32(x), method=method, backend=sampler, **options, **effort).posterior
    over = "chain", "draw"
    for name in ("logits", "population_logits" if grouped else "dispersion"):
        sd = wanted[name].std(over)
        assert (abs(found[name].mean(over) - wanted[name].mean(over)) < 0.25 * sd).all()
        np.testing.assert_allclose(found[name].std(over), sd, rtol=0.25)


@pytest.mark.parametrize("name", NOISES)
def test_new_values_have_the_spread_of_the_data(name):
    x = noisy(name, 1000)
    predicted = fit_lambda(x, chains=1, draws=100).posterior_predictive["x"].values
    assert predicted.std() == pytest.approx(x.std(), rel=0.05)
    for end in (0, 1):
        assert np.mean(predicted == end) == pytest.approx(np.mean(x == end), abs=0.005)
    cover = calibration.covers_new(predicted, noisy(name, 20_000, 1), np.random.default_rng(0))
    assert 0.85 < cover < 0.95


def test_the_pointwise_likelihood_is_that_of_the_datas_distribution():
    rng = np.random.default_rng(0)
    x = np.where(rng.random(500) < 0.3, 0, rng.beta(60, 40, 500))
    truth = np.where(x == 0, np.log(0.3), np.log(0.7) + stats.beta.logpdf(x.clip(0.1), 60, 40))
    idata = fit_lambda(x, chains=1)
    assert arviz.loo(idata)[0].sum() == pytest.approx(truth.sum(), abs=8)


def test_binary_data_is_predicted_as_binary():
    x = np.arange(100) < 30
    idata = fit_lambda(x * 1.0, chains=1)
    assert means_of(idata).std() == pytest.approx(stats.sem(x), rel=0.08)
    at_ends = np.isin(idata.posterior_predictive["x"], [0, 1]).mean()
    assert at_ends == pytest.approx(100 / 101, abs=0.002)  # one imagined value lies inside


def test_the_picture_shows_the_narrow_fit():
    panel = plot_lambda(fit_lambda(noisy("narrow", 400), chains=1, draws=50)).axes[1]
    (fit,) = (patch for patch in panel.patches if patch.get_label().startswith("fit"))
    assert fit.get_data().values.max() == pytest.approx(stats.beta.pdf(0.6, 3000, 2000), rel=0.15)


def test_a_released_posterior_opens_plots_and_can_be_had_again():
    stored = arviz.read(FIXTURES / "lambda_v1/posterior.nc")
    assert [panel.get_title() for panel in plot_lambda(stored).axes][1:] == ["Fit"]
    x = stored.observed_data["x"].values
    again = fit_lambda(x, (0.01, 0.01, 0), dispersion=1, chains=2, draws=50)
    np.testing.assert_allclose(again.posterior["logits"], stored.posterior["logits"])


def test_a_grid_finds_a_narrow_funnel():
    def log_density(log_scale, x):
        return stats.norm.logpdf(log_scale, -9, 1) + stats.norm.logpdf(x, 2, np.exp(log_scale))

    log_scale, x = grid.draw_pairs(log_density, (-20, 5), (-9, 9), np.random.default_rng(0), 5000)
    assert stats.kstest(log_scale, "norm", (-9, 1)).statistic < 0.03
    assert stats.kstest((x - 2) / np.exp(log_scale), "norm").statistic < 0.03


def test_the_groups_normaliser_and_sampler_agree_with_quadrature():
    mean, count = np.meshgrid([1e-9, 0.003, 0.3, 0.5, 0.97], [1e-7, 0.02, 0.7, 9, 1e7])
    truth = exact.tabulate(count * mean, count * (1 - mean), count)
    mode = core.inverse_mean(mean)
    found = groups.log_height(mean, mode, count)
    np.testing.assert_allclose(found, cbeta.log_prob(truth, mode), 0, 1e-3)
    many = (np.tile(part, (4000, 1, 1)) for part in (mean, count))
    uniform = cbeta.cdf(truth, groups.draw_logits(*many, np.random.default_rng(0)))
    assert stats.kstest(uniform, "uniform").statistic.max() < 0.03


@pytest.mark.parametrize(("centre", "sd"), [(1e-9, 3e-10), (1 - 1e-9, 3e-10), (0.6, 1e-6)])
def test_equal_groups_are_pooled_at_any_scale(centre, sd):
    x = centre + sd * np.random.default_rng(0).uniform(-1.7, 1.7, 240)
    idata = fit_lambda(x, groups=np.arange(12).repeat(20), chains=1)
    population = idata.posterior["population_mean"].values
    assert population.mean() == pytest.approx(x.mean(), abs=0.2 * stats.sem(x))
    assert 0.9 < population.std() / stats.sem(x) < 1.5
    assert (means_of(idata).std(axis=0) < 0.8 * sd / 20**0.5).all()


def test_states_keep_their_own_means():
    votes = table("votes")
    found = fit_lambda(votes.y, groups=votes.state, chains=1).posterior["mean"]
    assert found.sel(group="DC").mean() == pytest.approx(0.88, abs=0.015)
    assert found.sel(group="Utah").mean() == pytest.approx(0.28, abs=0.01)
    low, high = found.quantile([0.025, 0.975], ("chain", "draw")).values
    assert votes.groupby("state").y.mean().between(low, high).all()


@pytest.mark.parametrize(("precision", "sd", "most"), [(100, 0.054, 1.0), (1.5, 0, 0.4)])
@pytest.mark.slow
def test_pooled_means_are_no_worse_than_raw_ones(precision, sd, most):
    rng = np.random.default_rng(0)
    errors = []
    for truth in rng.normal(0.4, sd, (6, 40)):  # pooling gains only 3% at best in the first case
        x = rng.beta(precision * truth, precision * (1 - truth), (12, 40))
        idata = fit_lambda(x.ravel(), groups=np.tile(np.arange(40), 12), chains=1, draws=400)
        errors.append([means_of(idata).mean(axis=0) - truth, x.mean(axis=0) - truth])
    pooled, raw = np.sqrt(np.mean(np.square(errors), axis=(0, 2)))
    assert pooled < most * raw


def test_groups_may_differ_in_spread_or_have_none():
    rng = np.random.default_rng(0)
    parts = [rng.normal(mean, sd, 40) for mean, sd in [(0.3, 0.002), (0.5, 0.1), (0.7, 0.02)]]
    parts += [np.zeros(40), np.array([0.6])]
    labels = np.arange(5).repeat([len(part) for part in parts])
    idata = fit_lambda(np.concatenate(parts), groups=labels, chains=1)
    found = means_of(idata)
    np.testing.assert_allclose(found.std(axis=0)[:3], stats.sem(parts[:3], axis=1), rtol=0.25)
    assert 0.001 < np.median(found[:, 3]) < 0.05
    assert found[:, 4].std() > found[:, 1].std()
    assert np.isfinite(idata.log_likelihood["x"]).all()


@pytest.mark.slow
def test_intervals_cover_on_every_noise_and_table():
    found = [calibration.of_noise(name, 100, repeats=15) for name in NOISES]
    folder = shared("data/proportions")
    for name in ("lodging", "leafspot", "germination", "fusarium", "mmi_lakecat"):
        found.append(calibration.of_table(name, 100, 15, folder))
    results = pd.DataFrame(found)
    assert results["width"].between(0.9, 1.1).all()
    assert results[["mean", "new value"]].mean().between(0.85, 0.95).all()


@pytest.mark.slow
def test_intervals_cover_with_twelve_groups():
    found = [calibration.of_groups(name, 0.5, repeats=6) for name in NOISES]
    assert (pd.DataFrame(found).mean()[["groups", "population"]] > 0.83).all()


def test_the_command_prints_the_mean_first_and_in_full(tmp_path, capsys):
    (tmp_path / "in.csv").write_text("y\n0.9999999\n0.9999998\n0.9999997\n")
    assert main(["estimate", str(tmp_path / "in.csv"), "--column=y", "--dispersion=0.01"]) == 0
    _, heading, first, *_ = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading == ["mean", "sd", "5%", "95%"]
    assert first[0] == "mean"
    assert float(first[1]) == pytest.approx(0.9999998, abs=2e-9)


@pytest.mark.parametrize("off_zero", [0, 3])
def test_a_group_of_zeros_stands_out_from_many_that_agree(off_zero):
    codes = np.repeat(range(30), 30)
    x = np.where(codes == 0, 0, np.random.default_rng(0).beta(15, 15, 900))
    x[:off_zero] = 0.01
    means = fit_lambda(x, groups=codes).posterior["mean"].mean(("chain", "draw"))
    assert means[0] < 0.02
    np.testing.assert_allclose(means[1:], 0.5, atol=0.05)


def test_groups_of_nothing_but_zeros_are_refused():
    with pytest.raises(ValueError, match="Every value is 0"):
        fit_lambda(np.zeros(6), groups=[0, 1] * 3, prior=(0.01, 0.01, 0), dispersion=1)


def test_one_low_group_does_not_raise_the_populations_mean():
    means = np.array([0.0005, *np.linspace(0.005, 0.008, 8)])
    x = means.repeat(20) * np.random.default_rng(0).gamma(50, 1 / 50, 180)
    found = fit_lambda(x, groups=np.arange(180) // 20).posterior["population_mean"]
    assert found.median().item() == pytest.approx(means.mean(), rel=0.03)
    assert found.std().item() == pytest.approx(means.std(ddof=1) / 3, rel=0.3)
