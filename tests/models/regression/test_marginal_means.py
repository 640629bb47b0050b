"""Marginal means and contrasts, against sums written out, and against Tukey's intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cb_models.regression import load_regression
from cb_models.regression.posterior import Estimated, summarise

from .support import coefficients, fitted, generate, maximum

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
DATA = generate().assign(wet=lambda table: 1 * (table.z > 0))


@pytest.fixture(scope="module")
def fit():
    options = {"zeros": "~ wet + z", "dispersion": "~ soil", "weights": "w"}
    return fitted("ends ~ x + soil * wet + (1 | site)", DATA, **options)


def test_a_mean_is_the_weighted_average_of_predictions(fit, tmp_path):
    means = fit.means(["soil", "wet"])
    assert list(means) == list(fit.effects())
    assert means.index.names == ["soil", "wet"] and len(means) == 6
    for (soil, wet), mean in fit.means(["soil", "wet"], over="observed")["mean"].items():
        predicted = fit.predict(DATA.assign(soil=soil, wet=wet))["mean"]
        assert mean == pytest.approx(np.average(predicted, weights=DATA.w))
    pd.testing.assert_frame_equal(fit.means("WET", by="soil"), means)
    fit.save(tmp_path, pointwise=False)
    pd.testing.assert_frame_equal(load_regression(tmp_path).means(["soil", "wet"]), means)


def test_contrasts_are_each_level_less_each_earlier_one():
    fit = fitted("y ~ soil * wet", DATA)
    a, loam, sand, wet, wet_loam, wet_sand = (x[:, 0] for x in coefficients(fit).values())
    found = fit.contrasts("soil", 0.8, by="wet")
    labels = ["loam − clay", "sand − clay", "sand − loam"]
    assert list(found.index) == [(level, label) for level in (0, 1) for label in labels]
    draws = expit(a + wet + sand + wet_sand) - expit(a + wet + loam + wet_loam)
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.1, 0.9])]
    np.testing.assert_allclose(found.loc[1, "sand − loam"], expected)
    assert found.loc[(0, "sand − clay"), "mean"] == pytest.approx(
        (expit(a + sand) - expit(a)).mean()
    )


def test_maximum_likelihood_gives_them_at_the_estimates():
    fit = maximum("y ~ soil", DATA)
    a, loam, sand, _ = fit.summary()["mean"]
    np.testing.assert_allclose(fit.means("soil")["mean"], expit([a, a + loam, a + sand]))
    assert fit.contrasts("soil")["mean"].iloc[2] == pytest.approx(expit(a + sand) - expit(a + loam))


def test_a_number_takes_its_quartiles_or_the_given_values(fit):
    copies = DATA.x.repeat(DATA.w)
    quartiles = np.quantile(copies, [0.25, 0.5, 0.75], method="inverted_cdf")
    np.testing.assert_array_equal(fit.means("x").index, quartiles)
    found = fit.contrasts("x", at={"x": [-1, 2]}).loc["2 − -1"]
    np.testing.assert_allclose(found, fit.contrast("x", -1, 2))


def test_simultaneous_intervals_of_normal_pairs_are_tukeys():
    levels = np.random.default_rng(0).normal(size=(5, 100_000))
    earlier, later = np.triu_indices(5, 1)
    pairs = Estimated(np.zeros(10), levels[later] - levels[earlier])
    table = summarise(pairs, pd.RangeIndex(10), 0.9, True)
    tukey = stats.studentized_range.ppf(0.9, 5, np.inf)
    np.testing.assert_allclose([-table.lower, table.upper], tukey, rtol=0.015)


def test_simultaneous_intervals_hold_together():
    fit = fitted("y ~ 0 + C(site)", DATA)
    draws = expit(np.hstack(list(coefficients(fit).values())))
    for simultaneous, (least, most) in {True: (0.89, 0.91), False: (0.1, 0.5)}.items():
        table = fit.means("site", simultaneous=simultaneous)
        inside = (draws >= table.lower.to_numpy()) & (draws <= table.upper.to_numpy())
        assert least <= inside.all(axis=1).mean() <= most


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fit: fit.means("site"), "not among the covariates"),
        (lambda fit: fit.means([]), "at least one"),
        (lambda fit: fit.contrasts("soil", by="soil"), "only once"),
        (lambda fit: fit.means("soil", at={"x": [1]}), "Name that in `by`"),
        (lambda fit: fit.means("soil", at={"soil": ["peat"]}), "'peat'"),
        (lambda fit: fit.contrasts("x", at={"x": 1}), "only one value"),
        (lambda fit: fit.contrasts("x", at={"x": range(201)}), "20,100 contrasts"),
        (lambda fit: fit.means("soil", 90), "between 0 and 1"),
    ],
)
def test_bad_requests(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)


def test_many_small_groups_leave_the_mean_within_its_interval():
    rng, group = np.random.default_rng(0), np.arange(2000) // 2
    mean = expit(rng.normal(-2.5, 0.8, 1000))[group]
    data = {"g": group, "t": ["a", "b"] * 1000, "y": rng.beta(10 * mean, 10 * (1 - mean))}
    fit = maximum("y ~ t + (1 | g)", data)
    means = fit.means("t")
    assert means["mean"].between(means.lower, means.upper).all()
    assert fit.predict()["mean"].mean() == pytest.approx(data["y"].mean(), rel=0.02)


def test_rows_of_no_weight_bring_no_value():
    data = DATA.assign(k=np.where(DATA.w == 0, -999, DATA.site % 2))
    assert list(maximum("y ~ k", data, weights="w").means("k").index) == [0, 1]
