"""An interaction with a combination of levels that no row has."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cb_models.regression import ProportionRegressor, load_regression, regress
from cb_models.regression.specification import Specification

from .support import laplace, maximum, respond, slow

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")

FORMULA = "y ~ soil * water"
CELLS = pd.MultiIndex.from_product([["clay", "loam", "sand"], ["dry", "wet"]])
CELLS = CELLS.set_names(["soil", "water"])


def without(cell):
    table = CELLS.repeat(20).to_frame(index=False)
    table["y"] = respond(np.repeat([-1, 0, 0.5, -0.5, 0.2, 1], 20))
    table["x"] = np.random.default_rng(1).normal(2000, 5, len(table))
    return table[CELLS.repeat(20) != cell]


@pytest.mark.parametrize("cell", [("clay", "dry"), ("loam", "dry"), ("sand", "wet")])
def test_only_the_empty_cell_and_its_averages_are_not_estimable(cell, tmp_path):
    table = without(cell)
    laplace(FORMULA, table).save(tmp_path)
    fit = load_regression(tmp_path)
    observed = table.groupby(["soil", "water"]).y.mean()
    means = fit.means(["soil", "water"])
    np.testing.assert_allclose(means["mean"], observed.reindex(CELLS), atol=1e-5)
    assert means.loc[cell].isna().all()
    assert fit.means("soil")["mean"].isna().to_dict() == {s: s == cell[0] for s, _ in CELLS}
    plain, together = (fit.contrasts("water", by="soil", simultaneous=x) for x in (False, True))
    assert plain["mean"].isna().sum() == 1
    assert (together.upper > plain.upper).sum() == 2
    assert fit.tests().df.to_dict() == {"soil": 2, "water": 1, "soil:water": 1}
    assert "Not estimable" in str(fit)
    fit.plot_effect("soil", by="water")

    seen = observed.index.to_frame(index=False)
    np.testing.assert_allclose(fit.predict(seen)["mean"], observed, atol=1e-5)
    with pytest.raises(ValueError, match=f"'{CELLS.get_loc(cell)}' are not estimable.*soil:water"):
        fit.predict(CELLS.to_frame(index=False))


@pytest.mark.parametrize(
    ("family", "method"),
    [
        ("beta", "laplace"),
        ("cb", "laplace"),
        ("cobin", "laplace"),
        ("micobin", "laplace"),
        slow("beta", "nuts"),
        slow("beta", "svi"),
    ],
)
def test_every_family_and_method_fits(family, method):
    table = without(("sand", "wet"))
    options = {"chains": 1, "warmup": 150, "draws": 200, "progress": False}
    means = regress(FORMULA, table, family, method=method, **options).means(["soil", "water"])
    observed = table.groupby(["soil", "water"]).y.mean().reindex(CELLS)
    assert (abs(means["mean"] - observed) < means.sd).tolist() == [True] * 5 + [False]
    assert means["mean"].isna().sum() == 1


def test_the_likelihood_is_that_of_a_level_for_each_cell():
    table = without(("clay", "dry")).assign(cell=lambda rows: rows.soil + rows.water)
    fit, by_cell = (maximum(f"{formula} + x", table) for formula in (FORMULA, "y ~ cell"))
    assert fit.aic == pytest.approx(by_cell.aic, abs=1e-4)
    assert fit.effects()["mean"]["x"] == pytest.approx(by_cell.effects()["mean"]["x"], rel=1e-3)
    additive = maximum("y ~ soil + water + x", table)
    ratio = 2 * (by_cell.log_likelihood - additive.log_likelihood)
    expected = [ratio, 1, stats.chi2.sf(ratio, 1)]
    np.testing.assert_allclose(fit.test_against(additive), expected, rtol=1e-3)


def test_an_interaction_with_no_column_left_has_no_test():
    tests = laplace(FORMULA, without(("loam", "wet")).query("soil != 'sand'")).tests()
    np.testing.assert_array_equal(tests.loc["soil:water"], [np.nan, 0, np.nan])


def test_factors_that_are_one_are_still_refused():
    table = without(("sand", "wet")).assign(water=lambda rows: rows.soil.str.upper())
    with pytest.raises(ValueError, match="collinear"):
        laplace(FORMULA, table)


def test_the_estimator_refuses_the_empty_cell_but_its_earlier_fits_keep_their_columns():
    table = without(("sand", "wet"))
    model = ProportionRegressor(formula="soil * water").fit(table[["soil", "water"]], table.y)
    with pytest.raises(ValueError, match="not estimable"):
        model.predict(CELLS.to_frame(index=False))
    earlier = Specification(FORMULA, allow_collinear=True, keep_aliases=True).build(table)
    assert len(earlier.model.fixed_terms[""].encoding.names) == 6
