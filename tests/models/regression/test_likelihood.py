"""Laplace's method and maximum likelihood, against R's fits and against SciPy's densities."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cb_models import DataWarning, FitWarning
from cb_models.regression import regress

from ...support import python, shared
from .support import GASOLINE, censored, laplace
from .test_fit import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
maximum = partial(laplace, family="beta", priors="flat")
COVARIATES = "agkffact bfi cbnf conif crophay fert manure pestic1997 urbmdhi"
LAKES = "MMI_BENT ~ " + " + ".join(f"np.log2(1 + {name})" for name in COVARIATES.split())
LOSS = "invest ~ C(grade, contr.treatment('6-8')) * (arrangement + age) + male"
CLASSES = np.array([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1])


@pytest.mark.parametrize(
    ("name", "file", "formula", "options"),
    [
        ("gasoline_beta_precision", "GasolineYield", GASOLINE, {"dispersion": "~ temp"}),
        ("loss_ordbeta", "LossAversion", LOSS, {"ends": "ordered"}),
        ("lakes_beta_intercept", "mmi_lakecat", f"{LAKES} + (1 | state)", {}),
        ("lakes_beta_slope_manure", "mmi_lakecat", f"{LAKES} + (np.log2(1 + manure) | state)", {}),
    ],
)
def test_maximum_likelihood_gives_the_fits_of_r(name, file, formula, options):
    reference = json.loads(shared("reference/regression_fits.json").read_text())[name]
    data = pd.read_csv(shared(f"data/proportions/{file}.csv"))
    fit = maximum(formula, data[data.get("MMI_BENT", data.index * 0 + 1) > 0], **options)
    assert fit.log_likelihood == pytest.approx(reference["loglik"], abs=0.01)
    assert fit.aic == pytest.approx(
        2 * (len(reference["estimate"]) - reference["loglik"]), abs=0.02
    )
    count = fit.idata.posterior.sizes["term"]
    summary = fit.summary()[:count]
    estimates, errors = (
        np.array([*reference[part].values()][:count]) for part in ("estimate", "se")
    )
    assert (np.abs(summary["mean"] - estimates) < 0.05 * errors).all()
    if file != "GasolineYield":  # betareg's come from the expected information
        np.testing.assert_allclose(summary.sd, errors, rtol=0.1)


def in_classes(rng, rows=300):
    x = rng.normal(size=rows)
    y = rng.beta(6 * expit(0.8 * x - 0.5), 6 * expit(0.5 - 0.8 * x))
    place = np.searchsorted(CLASSES, y).clip(1)
    return pd.DataFrame({"x": x, "y": y, "low": CLASSES[place - 1], "high": CLASSES[place]})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make", "options"),
    [(censored, {"ends": "ordered"}), (in_classes, {"interval": ("low", "high")})],
)
def test_the_slopes_interval_covers(make, options):
    rng = np.random.default_rng(0)
    fits = (laplace("y ~ x", make(rng), "beta", draws=200, **options) for _ in range(400))
    slopes = np.array([fit.summary().loc["x"].iloc[:4] for fit in fits])
    assert slopes[:, 0].mean() == pytest.approx(0.8, abs=0.02)
    assert 0.85 <= np.mean((slopes[:, 2] < 0.8) & (slopes[:, 3] > 0.8)) <= 0.95


def test_the_likelihood_of_a_bin_is_its_probability():
    data = in_classes(np.random.default_rng(0))
    fit = maximum("y ~ x", data, interval=("low", "high"))
    intercept, slope, precision = fit.summary()["mean"]
    mean = expit(intercept + slope * data.x)
    distribution = stats.beta(precision * mean, precision * (1 - mean))
    assert fit.log_likelihood == pytest.approx(
        np.log(distribution.cdf(data.high) - distribution.cdf(data.low)).sum()
    )


def test_constant_masses_are_the_observed_proportions():
    data = censored(np.random.default_rng(0))
    fit, inside = maximum("y ~ x", data, ends="inflated"), data[~data.y.isin([0, 1])]
    proportions = fit.summary()["mean"].filter(like="end_probabilities")
    np.testing.assert_allclose(proportions, [(data.y == 0).mean(), (data.y == 1).mean()], rtol=1e-4)
    np.testing.assert_allclose(
        fit.summary()["mean"][:2], maximum("y ~ x", inside).summary()["mean"][:2], rtol=1e-4
    )
    ends = fit.check_ends()
    assert ends.observed.between(ends.lower, ends.upper).all()


def test_check_ends_separates_0s_from_1s():
    data = censored(np.random.default_rng(0)).query("y < 1")
    ends = maximum("y ~ x", data, ends="inflated").check_ends()
    np.testing.assert_allclose(ends.predicted, [(data.y == 0).mean(), 0], atol=0.02)


def test_weights_offsets_percentages_and_dropped_rows():
    data = simulate("beta", rows=60).assign(w=[1, 2, 0] * 20)
    repeated = maximum("y ~ x", data.loc[data.index.repeat(data.w)]).summary()[["mean", "sd"]]
    np.testing.assert_allclose(
        maximum("y ~ x", data, weights="w").summary().iloc[:, :2], repeated, 1e-4
    )
    plain = maximum("y ~ x", data).summary()["mean"]
    shifted = maximum("y ~ x + offset(x / 100)", data).summary()["mean"]
    np.testing.assert_allclose(plain - shifted, [0, 0.01, 0], atol=1e-4)
    untidy = pd.concat([data.assign(y=100 * data.y), data[:2].assign(x=np.nan)])
    with pytest.warns(DataWarning, match="2 of 62 rows"):
        fit = maximum("y ~ x", untidy, percent=True, missing="drop")
    np.testing.assert_allclose(fit.summary()["mean"], plain, rtol=1e-6)
    assert fit.dropped == 2


def test_nested_groups_are_crossed_groups_of_their_pairs():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.integers(12, size=600), "b": rng.integers(4, size=600)})
    data["pair"] = 4 * data.a + data.b
    mean = expit(rng.normal(0, 0.7, 12)[data.a] + rng.normal(0, 0.4, 48)[data.pair])
    data["y"] = rng.beta(30 * mean, 30 * (1 - mean))
    nested, crossed = (maximum(f, data) for f in ("y ~ (1 | a/b)", "y ~ (1 | a) + (1 | pair)"))
    assert nested.log_likelihood == pytest.approx(crossed.log_likelihood, abs=1e-4)
    sds = nested.summary().filter(like="group_sd", axis=0)
    assert (np.abs(sds["mean"] - [0.7, 0.4]) < 3 * sds.sd).all()


def test_a_smooth_term_finds_a_wave_and_a_formula_the_dispersion():
    rng = np.random.default_rng(0)
    x, z = rng.uniform(0, 10, (2, 500))
    mean, precision = expit(np.sin(x)), np.exp(2 + 0.2 * z)
    data = {"x": x, "z": z, "y": rng.beta(precision * mean, precision * (1 - mean))}
    fit = laplace("y ~ gp(x)", data, "beta", dispersion="~ z")
    assert np.abs(fit.predict(data)["mean"] - mean).mean() < 0.02
    found = fit.summary().filter(like="dispersion", axis=0)
    assert (np.abs(found["mean"] - [2, 0.2]) < 3 * found.sd).all()


def test_a_poor_approximation_gives_a_warning():
    data = {"y": [0.01, 0.4, 0.5, 0.7], "rare": [1, 0, 0, 0]}  # one row decides a coefficient
    with pytest.warns(FitWarning, match="normal approximation is poor"):
        maximum("y ~ rare", data, family="cb", link="cobit")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["micobin", "cobin"])
def test_laplace_agrees_with_nuts(sampler, family):
    data = simulate(family, rows=300).assign(g=np.arange(300) % 15)
    data["y"] = expit(np.log(data.y / (1 - data.y)) + np.linspace(-0.8, 0.8, 15)[data.g])
    formula, effort = "y ~ x + site + (1 | g)", {"chains": 1, "warmup": 150, "draws": 400}
    exact = regress(formula, data, family, backend=sampler, **effort).summary()
    approximate = laplace(formula, data, family).summary()
    assert (np.abs(approximate["mean"] - exact["mean"]) < 0.5 * exact.sd).all()
    np.testing.assert_allclose(approximate.sd, exact.sd, rtol=0.3)


@pytest.mark.slow
def test_laplace_loads_no_framework():
    python(
        "-c",
        "import sys; from cb_models.regression import regress;"
        "regress('y ~ 1', {'y': [.1, .4, .3]}, method='laplace').summary();"
        "assert not {'torch', 'jax'} & set(sys.modules)",
    )
