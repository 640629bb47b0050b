"""Effects, contrasts and their plots, against sums written out from the draws."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from cb_models import FitWarning

from ...support import shared
from .support import coefficients, fitted, respond

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


def slope(predictor):
    return expit(predictor) * expit(-predictor)


def test_a_logarithm_over_seven_decades_has_its_slope():
    dose = np.tile(10.0 ** np.arange(-4, 4), 10)
    fit = fitted("y ~ np.log(dose)", {"dose": dose, "y": respond(0.2 * np.log(dose))})
    a, b = coefficients(fit).values()
    expected = (b / dose * slope(a + b * np.log(dose))).mean(axis=1)
    found = fit.effects().loc["dose"]
    assert found["mean"] == pytest.approx(expected.mean(), rel=1e-3)
    assert found["sd"] == pytest.approx(expected.std(ddof=1), rel=1e-3)
    ends = np.quantile(expected, [0.05, 0.95])
    np.testing.assert_allclose(found[["lower", "upper"]], ends, rtol=1e-3)


@pytest.mark.parametrize("dtype", [int, float])
def test_zeros_and_ones_give_the_change_under_their_own_name(dtype):
    treated = np.tile([0, 1], 30).astype(dtype)
    fit = fitted("y ~ treated", {"treated": treated, "y": respond(4 * treated - 3)})
    a, b = coefficients(fit).values()
    assert fit.effects()["mean"].to_dict() == {
        "treated": pytest.approx(np.mean(expit(a + b) - expit(a)))
    }


@pytest.mark.parametrize("age", [np.arange(30, 90), np.linspace(30.3, 90, 60)])
def test_a_jump_gives_a_warning(age):
    data = {"age": age, "y": respond((age >= 65) + 0.02 * (age - 60))}
    step = fitted("y ~ I(age >= 65)", data)
    with pytest.warns(FitWarning, match="only in jumps, at '65'"):
        found = step.effects()["mean"].iloc[0]
    a, b = coefficients(step).values()
    assert found == pytest.approx(np.mean(expit(a + b) - expit(a)))

    both = fitted("y ~ age + I(age >= 65)", data)
    with pytest.warns(FitWarning, match="jumps where 'age' passes '65'"):
        found = both.effects()["mean"].iloc[0]
    a, b, c = coefficients(both).values()
    assert found == pytest.approx(np.mean(b * slope(a + b * age + c * (age >= 65))), rel=1e-4)


@pytest.mark.parametrize(
    "term",
    [
        "I((x - 5) * (x > 5))",
        "cc(x, df=4, constraints='center')",
        "I(x**2)",
        "np.log(x + 1e-6)",
        "gp(x, k=9)",
    ],
)
def test_a_term_with_no_jump_gives_no_warning(term, recwarn):
    x = np.linspace(0, 10, 41)
    fit = fitted(f"y ~ x + {term}", {"x": x, "y": respond(np.sin(x / 3))})
    recwarn.clear()
    assert np.isfinite(fit.effects().to_numpy()).all()
    assert not recwarn.list


def test_an_infinite_slope_is_no_number():
    x = np.tile(np.arange(10.0), 4)
    fit = fitted("y ~ sqrt(x)", {"x": x, "y": respond(np.sqrt(x) - 2)})
    with pytest.warns(FitWarning, match="no finite slope where 'x' is 0"):
        assert fit.effects().loc["x"].isna().all()


def test_each_row_keeps_its_groups_when_their_column_changes():
    year = np.repeat(np.arange(8), 6)
    fit = fitted("y ~ year + (1 | year)", {"year": year, "y": respond(np.sin(year) + year / 5)})
    (a, b), effects = coefficients(fit).values(), fit.idata.posterior["group_effects"][0].values
    expected = np.mean(b * slope(a + b * year + effects[:, year]))
    assert fit.effects(over="observed")["mean"]["year"] == pytest.approx(expected, rel=1e-4)

    data = pd.DataFrame({"farm": np.repeat(list("abcd"), 8), "use": ["hay", "oats"] * 16})
    data = data.assign(y=respond(1.0 * (data.use == "hay"))).query("farm != 'a' or use != 'hay'")
    fit = fitted("y ~ use + (1 | farm/use)", data)
    (a, b), posterior = coefficients(fit).values(), fit.idata.posterior
    own = posterior["group_effects"][0].to_pandas()[data.farm].to_numpy()
    cells = posterior["group_effects_farm_use"][0].to_pandas()
    own = own + cells[data.farm + ":" + data.use].to_numpy()
    expected = np.mean(expit(a + b + own) - expit(a + own))
    assert fit.effects(over="observed")["mean"]["use[T.oats]"] == pytest.approx(expected)


def test_a_contrast_is_the_difference_of_two_predictions():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.uniform(1, 5, 150), "g": rng.choice(list("abc"), 150)})
    data["site"], data["w"] = rng.integers(8, size=150), rng.integers(0, 4, 150)
    data["y"] = respond(data.x / 2 - 2 * (data.g == "b") + np.sin(data.site), 8).round(1)
    formula = "y ~ x * g + gp(x, k=6) + offset(np.log(x)) + (1 + x | site)"
    fit = fitted(formula, data, ends="ordered", weights="w", dispersion="~ x")
    for name, first, second in [("x", 2, 4.5), ("g", "c", "b")]:
        before, after = (fit.predict(data.assign(**{name: x}))["mean"] for x in (first, second))
        expected = np.average(after - before, weights=data.w)
        found = fit.contrast(name, first, second, over="observed")
        assert found["mean"] == pytest.approx(expected, rel=1e-9)


def test_a_subset_of_many_rows_has_the_level_of_all():
    """A few rows hold most of the slope, so a subset alone is far off."""
    rng = np.random.default_rng(0)
    dose, z = np.exp(rng.normal(0, 3, 9000)), rng.normal(0, 1.5, 9000)
    data = {"dose": dose, "z": z, "y": respond(0.1 * np.log(dose) + z / 2)}
    fit = fitted("y ~ np.log(dose) + z", data)
    a, b, c = coefficients(fit).values()
    expected = (b / dose * slope(a + b * np.log(dose) + c * z)).mean(axis=1)
    found = fit.effects().loc["dose"]
    assert found["mean"] == pytest.approx(expected.mean(), rel=1e-3)
    assert found["sd"] == pytest.approx(expected.std(ddof=1), rel=0.05)


def test_the_plot_has_the_interval_and_each_rows_residual():
    data = pd.DataFrame({"g": ["a", "b"] * 10, "y": respond([0, 1] * 10)})
    fit = fitted("y ~ g", data)
    panel = fit.plot_effect("g", 0.8).axes[0]
    bars = np.array(panel.collections[0].get_segments())[..., 1]
    expected = fit.predict({"g": ["a", "b"]}, 0.8)[["mean_lower", "mean_upper"]]
    np.testing.assert_allclose(bars, expected)
    # With no other covariate, a partial residual is the response itself.
    np.testing.assert_allclose(np.sort(panel.lines[1].get_ydata()), np.sort(data.y))


def test_a_curves_band_is_the_interval_of_the_mean():
    x = np.linspace(-1, 1, 20)
    fit = fitted("y ~ x", pd.DataFrame({"x": x, "y": respond(x)}))
    outline = fit.plot_effect("x", 0.8).axes[0].collections[0].get_paths()[0].vertices
    band = pd.DataFrame(outline, columns=["x", "y"]).groupby("x").y.agg(["min", "max"])
    expected = fit.predict({"x": band.index}, 0.8)[["mean_lower", "mean_upper"]]
    np.testing.assert_allclose(band, expected)


def test_the_plot_has_the_level_of_the_predictions():
    data = pd.read_csv(shared("data/proportions/leafspot.csv")).query("y > 0")
    fit = fitted("y ~ rep + env + (1 | gen)", data)
    means = fit.plot_effect("rep", over="observed").axes[0].lines[0].get_ydata()
    expected = [fit.predict(data.assign(rep=rep))["mean"].mean() for rep in ("R1", "R2")]
    np.testing.assert_allclose(means, expected, rtol=1e-9)
    assert means[0] == pytest.approx(0.07536, rel=0.05)  # glmmTMB's, at the estimates


@pytest.mark.parametrize("term", ["C(k - 2000)", "I(k.astype(str))"])
def test_a_number_that_stands_for_levels_has_their_effects(term):
    k = np.tile([2001, 2002, 2005], 10)
    data = {"k": k, "y": respond(k - 2003)}
    fit = fitted(f"y ~ {term}", data)
    pd.testing.assert_frame_equal(fit.effects(), fitted("y ~ C(k)", data).effects())
    assert len(fit.plot_effect("k").axes[0].get_xticks()) == 3


def test_a_jump_at_the_least_value_leaves_a_slope():
    u = np.tile([0, 0, 1, 2, 3.5], 8)
    fit = fitted("y ~ u + I(u > 0)", {"u": u, "y": respond(0.3 * u - (u > 0))})
    a, b, c = coefficients(fit).values()
    with pytest.warns(FitWarning, match="between the jumps"):
        found = fit.effects().loc["u", "mean"]
    assert found == pytest.approx((b * slope(a + b * u + c)).mean(), rel=1e-3)


def test_a_term_across_rows_leaves_the_other_contrasts():
    x, g = np.arange(20.0), np.arange(20) % 2
    fit = fitted("y ~ x.rank() + g", {"x": x, "g": g, "y": respond(g - x / 20)})
    a, b, c = coefficients(fit).values()
    expected = expit(a + b * (x + 1) + c) - expit(a + b * (x + 1))
    assert fit.contrast("g", 0, 1)["mean"] == pytest.approx(expected.mean())


def test_the_plot_keeps_light_rows_rare_values_and_time_zones():
    days = pd.date_range("2020-01-01", periods=40, tz="Europe/Oslo")
    data = pd.DataFrame({"t": days, "rare": 1 * (np.arange(40) % 10 == 0), "w": [0.4, 1.6] * 20})
    data["y"] = respond(data.rare + np.linspace(-1, 1, 40))
    fit = fitted("y ~ I(t.dt.day_of_year) + rare", data, weights="w")
    assert len(fit.plot_effect("t").axes[0].lines[1].get_xdata()) == 40
    labels = fit.plot_effect("t", by="rare").axes[0].get_legend_handles_labels()[1]
    assert labels == ["rare = 0", "rare = 1", "partial residuals"]
