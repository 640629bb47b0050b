"""Changes to a table that must not change the fit."""

import numpy as np
import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.regression import regress

from .support import draws_of, errors_of, estimates_of, fitted_at_estimates, generate, maximum, slow

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")


MODELS = [
    ("y ~ x + soil", {"dispersion": "~ z"}),
    slow("ends ~ x + (1 + x | site)", {"ends": "ordered"}),
    slow("ends ~ x + (1 + x || site)", {"ends": "inflated"}),
    slow("y ~ x + soil + (1 | site) + (1 | block)", {"family": "cobin"}),
    slow("y ~ x + (1 + x | site)", {"family": "micobin", "link": "cobit", "max_order": 80}),
    slow("ends ~ x", {"family": "cb", "resolution": 0.01}),
]


def assert_same_fit(one, other):
    """The draws' summary holds the estimates under flat priors, and the posterior otherwise."""
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)
    ours, theirs = (fit.summary().iloc[:, :4] for fit in (one, other))
    pd.testing.assert_frame_equal(ours, theirs, rtol=2e-3, atol=2e-4)


@pytest.mark.parametrize("priors", ["flat", None])
@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_a_weight_of_k_is_k_copies(formula, options, priors):
    data = generate()
    assert set(data.w) == {0, 1, 2, 3}
    weighted = maximum(formula, data, weights="w", priors=priors, **options)
    copied = maximum(formula, data.loc[data.index.repeat(data.w)], priors=priors, **options)
    assert_same_fit(weighted, copied)


def test_a_row_of_weight_0_hides_no_separation():
    data = generate().assign(w=1)
    data.loc[data.soil == "sand", "y"] = 0
    data.loc[(data.soil == "sand").idxmax(), ["y", "w"]] = 0.5, 0
    with pytest.raises(ValueError, match=r"'soil\[T.sand\]' single out"):
        maximum("y ~ soil", data, family="cb", weights="w")


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_the_order_of_the_rows_changes_nothing(formula, options):
    data = generate(1)
    shuffled = data.sample(frac=1, random_state=0)
    one, other = (maximum(formula, table, **options) for table in (data, shuffled))
    assert_same_fit(one, other)
    theirs = draws_of(other)
    for name, draws in draws_of(one).items():  # a seed gives the same draws despite rounding
        np.testing.assert_allclose(draws, theirs[name], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("shift", "scale"), [(0.02, 1e-5), slow(-3e6, -1e4)])
@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_a_covariates_origin_and_unit_change_no_prediction(formula, options, shift, scale):
    data = generate(2)
    if "||" in formula:  # effects that are independent at one origin are not so at another
        shift = 0
    moved = data.assign(x=shift + scale * data.x, z=shift + scale * data.z)
    one, other = (maximum(formula, table, **options) for table in (data, moved))
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)
    np.testing.assert_allclose(fitted_at_estimates(one), fitted_at_estimates(other), rtol=1e-3)
    slope, scaled = (fit.summary().loc["x", ["mean", "sd"]] for fit in (one, other))
    np.testing.assert_allclose(slope, scaled * [scale, abs(scale)], rtol=2e-3)


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_the_levels_names_change_no_prediction(formula, options):
    data = generate(3)
    soils = data.soil.map({"clay": "z", "loam": "a", "sand": "m"})
    renamed = data.assign(soil=soils, site=[f"s{5 * k % 12}" for k in data.site], block=-data.block)
    one, other = (maximum(formula, table, **options) for table in (data, renamed))
    assert one.log_likelihood == pytest.approx(other.log_likelihood, abs=1e-3)
    np.testing.assert_allclose(fitted_at_estimates(one), fitted_at_estimates(other), rtol=1e-3)
    ours, theirs = (fit.summary().loc["x", ["mean", "sd"]] for fit in (one, other))
    np.testing.assert_allclose(ours, theirs, rtol=2e-3)
    for name in (name for name in estimates_of(one) if name.startswith("group_sd")):
        assert estimates_of(one)[name] == pytest.approx(estimates_of(other)[name], rel=2e-3)
        assert errors_of(one)[name] == pytest.approx(errors_of(other)[name], rel=2e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "laplace"},
        slow({"method": "nuts", "backend": "numpyro", "warmup": 150}),
        slow({"method": "svi", "backend": "pyro", "steps": 40}),
    ],
)
def test_with_priors_the_effects_are_the_same_at_any_origin(options):
    pytest.importorskip(options.get("backend", "numpy"))
    data, formula = generate(), "y ~ x + (1 + x | site)"
    tables = data, data.assign(x=data.x + 2000)
    near, far = (
        draws_of(regress(formula, table, "beta", chains=1, draws=400, **options))
        for table in tables
    )
    assert far["group_sd_x"].mean() == pytest.approx(near["group_sd_x"].mean(), rel=0.1)
    assert far["group_sd"].mean() == pytest.approx(2000 * far["group_sd_x"].mean(), rel=0.01)
    at_centre = far["group_effects"] + 2000 * far["group_effects_x"]
    np.testing.assert_allclose(at_centre.mean(0), near["group_effects"].mean(0), atol=0.1)


def test_a_new_groups_interval_is_the_same_far_from_the_origin():
    near = generate()
    far = near.assign(x=1.7e9 + 1000 * near.x)  # seconds since 1970
    fits = (maximum("y ~ x + (1 + x | site)", table, draws=2000) for table in (near, far))
    one, other = (fit.predict(new_groups=True)[["mean_lower", "mean_upper"]] for fit in fits)
    np.testing.assert_allclose(one, other, atol=0.05)


@pytest.mark.parametrize(
    ("kept", "options"),
    [
        ("ends < 1", {"ends": "inflated"}),
        ("0 < ends < 1", {}),
        slow("ends > 0", {"ends": "ordered", "family": "cobin"}),
        slow("ends < 1", {"ends": "ordered", "resolution": 0.01}),
    ],
)
def test_a_boundary_whose_rows_have_no_weight_is_ignored(kept, options):
    data = generate().query("ends == 1 or ends < 0.99")
    weighted = maximum("ends ~ x", data, weights=1.0 * data.eval(kept), **options)
    without = maximum("ends ~ x", data.query(kept), **options)
    assert_same_fit(weighted, without)
    assert weighted.aic == pytest.approx(without.aic)
    assert np.isfinite(weighted.residuals()).all()
    assert np.isfinite(weighted.idata.log_likelihood["y"]).all()


def test_a_cubic_spline_with_a_constant_gets_advice():
    with pytest.raises(ValueError, match="constraints='center'"):
        maximum("y ~ cr(x, df=4)", generate())
    assert len(maximum("y ~ cr(x, df=4, constraints='center')", generate()).effects()) == 1


def test_a_prior_for_the_intercepts_sd_is_about_the_origin():
    data = generate().eval("x = x + 10")
    fit = maximum("y ~ x + (1 + x | site)", data, priors={"group_sd": 0.01})
    assert fit.summary().loc["group_sd", "mean"] < 0.03


class TestWeightsAsASeries:
    data = generate().query("z > -1")

    def log_likelihood(self, weights, data=data):
        return maximum("y ~ x", data, weights=weights, draws=4).log_likelihood

    @pytest.mark.filterwarnings("error::cb_models.DataWarning")
    def test_the_same_index_and_an_array_are_taken(self):
        by_name = self.log_likelihood("w")
        assert self.log_likelihood(self.data.w) == by_name
        assert self.log_likelihood(self.data.w.to_numpy()) == by_name

    def test_a_default_index_beside_other_labels_means_positions(self):
        with pytest.warns(DataWarning, match="to_numpy"):
            found = self.log_likelihood(self.data.w.reset_index(drop=True))
        assert found == self.log_likelihood("w")

    def test_other_labels_are_refused(self):
        numbered = self.data.reset_index(drop=True)
        for weights, data in [
            (self.data.w[::-1], self.data),
            (numbered.w, numbered.sort_values("x")),
            (self.data.w.set_axis(self.data.index + 1), self.data),
        ]:
            with pytest.raises(ValueError, match=r"weights.loc\[data.index\].*to_numpy"):
                self.log_likelihood(weights, data)
