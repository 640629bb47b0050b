import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from cb_models import FitWarning
from cb_models.regression import compare, regress
from cb_ppl import core

from ... import oracle
from ...support import shared
from .support import GASOLINE

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")
QUICK = {"chains": 2, "warmup": 150, "draws": 200, "steps": 600}


def simulate(family="cobin", link="logit", rows=150, seed=0):
    """The predictor is −3 + 0.01·x + 0.8·[site is b]."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(200, 50, rows), "site": rng.choice(["a", "b"], rows)})
    predictor = (-3 + 0.01 * data.x + 0.8 * (data.site == "b")).to_numpy()
    mean = expit(predictor) if link == "logit" else core.mean(predictor)
    if family == "beta":
        return data.assign(y=rng.beta(30 * mean, 30 * (1 - mean)))
    orders = {"cb": 1, "cobin": 12, "micobin": 1 + rng.negative_binomial(2, 0.2, rows)}[family]
    pairs = zip(core.inverse_mean(mean), np.broadcast_to(orders, rows), strict=True)
    return data.assign(y=[core.icdf(eta, rng.random(order)).mean() for eta, order in pairs])


@pytest.mark.parametrize(
    ("family", "link", "method", "dispersion"),
    [
        ("micobin", "cobit", "nuts", {"dispersion": 0.2}),
        ("cobin", "logit", "laplace", {"order": 12}),
        ("beta", "logit", "laplace", {"precision": 30}),
        pytest.param("cb", "cobit", "svi", {}, marks=pytest.mark.slow),
    ],
)
def test_the_truth_is_recovered_in_the_users_units(sampler, family, link, method, dispersion):
    data = simulate(family, link)
    fit = regress("y ~ x + site", data, family, link, method=method, backend=sampler, **QUICK)
    truth = pd.Series({"Intercept": -3, "x": 0.01, "site[T.b]": 0.8, **dispersion})
    summary = fit.summary()
    assert list(summary.index) == list(truth.index)
    assert ((summary["mean"] - truth).abs() < 3 * summary.sd).all()
    assert list(fit.idata.posterior["term"].values) == list(truth.index[:3])
    fresh = simulate(family, link, rows=1000, seed=1)
    predicted = fit.predict(fresh)
    assert 0.84 < fresh.y.between(predicted.lower, predicted.upper).mean() < 0.96


@pytest.fixture(scope="module")
def grouped():
    data = simulate(rows=240).assign(plot=np.tile([f"p{i}" for i in range(8)], 30))
    shift = np.tile(np.linspace(-1, 1, 8), 30)
    data["y"] = expit(np.log(data.y / (1 - data.y)) + shift)
    return data, regress("y ~ x + site", data, "cobin", group="plot", **QUICK)


@pytest.mark.slow
def test_random_intercepts_and_pointwise_likelihood(grouped):
    data, fit = grouped
    posterior = fit.idata.posterior
    effects = posterior["group_effects"].mean(("chain", "draw"))
    np.testing.assert_allclose(effects - effects.mean(), np.linspace(-1, 1, 8), atol=0.25)
    draw, row = posterior.isel(chain=0, draw=5), data.iloc[9]
    predictor = draw["coefficients"].values @ [1, row.x, row.site == "b"]
    eta = float(core.inverse_mean(expit(predictor + draw["group_effects"].sel(group="p1").item())))
    exact = float(oracle.cobin(int(draw["order"]), eta, row.y))
    assert fit.idata.log_likelihood["y"][0, 5, 9].item() == pytest.approx(exact)


@pytest.mark.slow
def test_prediction_checks_new_data(grouped):
    _, fit = grouped
    new = pd.DataFrame({"x": [200], "site": "a", "plot": "p0"})
    known, unknown = fit.predict(new), fit.predict(new.drop(columns="plot"), new_groups=True)
    assert (unknown.mean_upper - unknown.mean_lower).item() > 2 * (
        known.mean_upper - known.mean_lower
    ).item()
    for change, message in [
        ({"site": "c"}, "not seen: 'c'"),
        ({"plot": "q"}, 'unseen="draw"'),
        ({"x": np.nan}, "missing"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit.predict(new.assign(**change))
    assert [
        len(plot.axes) for plot in (fit.plot_effect("x"), fit.plot_effect("site"), fit.plot_check())
    ] == [1, 1, 2]


@pytest.mark.slow
def test_loo_prefers_the_family_with_a_dispersion(grouped):
    data, fit = grouped
    plain = regress("y ~ x + site", data, "cb", method="svi", **QUICK)
    table = compare([plain, fit])
    assert list(table.index) == ["cobin", "cb"]
    assert table.difference["cb"] < -5 * table.difference_se["cb"]
    with pytest.raises(ValueError, match="same response"):
        compare([fit, regress("y ~ x", data[1:], "cb", method="svi", **QUICK)])


@pytest.mark.slow
def test_priors_are_in_the_users_units():
    priors = {"x": (-0.002, 1e-6), "Intercept": (0.5, 1e-4)}
    summary = regress("y ~ x", simulate(), "cb", priors=priors, **QUICK).summary()
    np.testing.assert_allclose(summary[["mean", "sd"]], [[0.5, 1e-4], [-0.002, 1e-6]], rtol=0.2)


@pytest.mark.parametrize("family", ["cobin", "micobin"])
@pytest.mark.slow
def test_a_fit_at_the_largest_order_says_so(family):
    with pytest.warns(FitWarning, match="largest order, 4"):
        regress("y ~ x + site", simulate(), family, method="svi", max_order=4, **QUICK)


DATA = pd.DataFrame({"y": [0, 0.2, 0.5, 1, 1], "x": [1, 2, 3, 4, 6], "g": list("aabbc")})


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (
            "y ~ x",
            {},
            {"family": "beta"},
            r"3 values at the boundaries \(1 of exactly 0, 2 of exactly 1",
        ),
        ("y ~ x", {}, {"family": "cobin"}, "Leave the family out"),
        ("y ~ x", {"y": DATA.y * 100}, {}, "'y', row 1.*percentages"),
        ("y ~ x", {"x": [1, np.nan, 3, 4, 5]}, {}, "'x', row 1: the value is missing"),
        ("y ~ x", {"x": [1, 2, "?", 4, 5]}, {}, r"'x', row 2: '\?' is text"),
        ("y ~ x + g", {"g": ["a", None, "b", "b", "a"]}, {}, "'g', row 1: the value is missing"),
        ("y ~ x + z", {"z": 2 * DATA.x}, {}, "terms 'x', 'z' are collinear"),
        ("y ~ w", {}, {}, "no column 'w'. The columns are 'y', 'x', 'g'"),
        ("y ~ x", {}, {"group": "h"}, "no column 'h'"),
        ("y ~ np.log(x - 1)", {}, {}, "not finite in row 0"),
        ("x + y", {}, {}, "must look like"),
        ("y ~ x +", {}, {}, "cannot be read"),
        ("y ~ x", {}, {"priors": {"z": (0, 1)}}, "no prior for 'z'"),
        ("y ~ x", {}, {"priors": "flat"}, 'needs method="laplace"'),
        ("y ~ x", {}, {"weights": [1, 1, -1, 1, 1]}, "row 2: weights must be at least 0"),
        ("y ~ x", {}, {"family": "cb", "dispersion": "~ x"}, "no dispersion"),
        ("y ~ x", {}, {"resolution": 5}, "resolution must lie"),
        ("y ~ x", {"top": DATA.y / 2}, {"interval": ("y", "top")}, "Row 1: 'y' must be below"),
        ("y ~ x", {"y": DATA.y * 150}, {"percent": True}, "row 3: 150.0 is no percentage"),
        ("y ~ x", {}, {"family": "fractional", "ends": "ordered"}, "no likelihood.*'ends'"),
        ("y ~ x", {}, {"family": "fractional", "method": "nuts"}, "no likelihood.*'method'"),
        ("y ~ x", {"y": 0.3}, {}, "'y' is 0.3 in every row"),
        ("y ~ g", {"y": [0, 0, 1, 1, 0]}, {}, "whether 'y' is 0 or 1"),
        ("y ~ C(x)", {}, {"family": "fractional"}, "give 'y' exactly"),
        ("y ~ gp(g)", {}, {}, "numbers"),
    ],
)
def test_bad_input(formula, change, options, message):
    with pytest.raises(ValueError, match=message):
        regress(formula, DATA.assign(**change), **options)


@pytest.mark.slow
def test_gasoline_against_the_published_fit():
    data = pd.read_csv(shared("data/proportions/GasolineYield.csv"))
    # Ferrari and Cribari-Neto (2004), by maximum likelihood.
    estimates = [
        -6.15957,
        1.72773,
        1.3226,
        1.57231,
        1.05971,
        1.13375,
        1.04016,
        0.54369,
        0.4959,
        0.38579,
        0.0109669,
    ]
    errors = [0.182, 0.101, 0.118, 0.116, 0.102, 0.104, 0.106, 0.109, 0.109, 0.119, 0.000413]
    means = regress(GASOLINE, data, "beta").summary()["mean"][:-1]
    assert (np.abs(means - estimates) < 0.5 * np.array(errors)).all()
    assert compare([regress(GASOLINE, data, "cobin")]).elpd.item() >= 64


@pytest.mark.slow
def test_loss_aversion_with_its_zeros_and_ones():
    data = pd.read_csv(shared("data/proportions/LossAversion.csv"))
    fit = regress(
        "invest ~ grade * (arrangement + age) + male", data, link="cobit", chains=2, draws=500
    )
    assert np.isin(fit.idata.observed_data["y"], [0, 1]).sum() == 38
    assert compare([fit]).elpd.item() >= 45


@pytest.mark.slow
def test_the_samplers_defaults_recover_the_truth():
    summary = regress("y ~ x + site", simulate("micobin", rows=100), "micobin").summary()
    assert ((summary["mean"] - [-3, 0.01, 0.8, 0.2]).abs() < 3 * summary.sd).all()
    assert summary.r_hat.max() < 1.01


@pytest.mark.parametrize("family", ["micobin", "beta"])
def test_the_pointwise_likelihood_is_exact(family):
    data = simulate(rows=12)
    idata = regress("y ~ x", data, family, method="laplace", max_order=8, draws=5).idata
    draw, (x, y) = idata.posterior.isel(chain=1, draw=3), data.loc[7, ["x", "y"]]
    mean = expit(draw["coefficients"].values @ [1, x])
    if family == "beta":
        exact = stats.beta(*draw["precision"].item() * np.array([mean, 1 - mean])).logpdf(y)
    else:
        weights = np.arange(1, 9) * (1 - draw["dispersion"].item()) ** np.arange(8)
        each = [float(oracle.cobin(k, float(core.inverse_mean(mean)), y)) for k in range(1, 9)]
        exact = np.log(np.average(np.exp(each), weights=weights))
    assert idata.log_likelihood["y"][1, 3, 7].item() == pytest.approx(exact, rel=1e-10)


@pytest.mark.parametrize("new_groups", [False, True])
def test_a_rows_prediction_does_not_depend_on_the_others(grouped, new_groups):
    data, fit = grouped
    rows = [5, *range(40), *[5] * 50]
    many, one = (fit.predict(data.iloc[r], new_groups=new_groups) for r in (rows, [5]))
    np.testing.assert_allclose(many.loc[5], np.tile(one, (52, 1)), rtol=1e-12)


@pytest.mark.slow
def test_a_term_named_precision_has_a_prior_of_its_own():
    data = simulate("beta").rename(columns={"x": "precision"})
    priors = {"precision": (0.01, 1e-5), "(precision)": (np.log(5), 1e-3)}
    summary = regress("y ~ precision", data, "beta", priors=priors, **QUICK).summary()
    np.testing.assert_allclose(summary["mean"][["precision", "(precision)"]], [0.01, 5], rtol=0.01)


def test_an_arm_of_zeros_is_found_before_the_fit():
    data = simulate().assign(y=lambda data: data.y.mask(data.site == "b", 0))
    with pytest.raises(ValueError, match=r"'site\[T.b\]' single out \d+ rows.*exactly 0 or 1"):
        regress("y ~ x + site", data, "micobin")


@pytest.mark.slow
def test_a_pile_at_one_gives_a_warning():
    data = simulate(rows=300).assign(y=lambda data: data.y.mask(data.index % 9 < 4, 1))
    with pytest.warns(FitWarning, match="does not fit.*The default family"):
        regress("y ~ x", data, "cb", method="svi", **QUICK)


def test_priors_in_a_list_are_refused_and_not_ignored():
    with pytest.raises(ValueError, match="priors must be a mapping"):
        regress("y ~ x", DATA, method="laplace", priors=[("x", (0, 0.001))])
