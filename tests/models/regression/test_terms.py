"""Groups of several columns, the reach of a gp, and weights in a model's set-up."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

from cb_models.regression.groups import UNSEEN, Grouping
from cb_models.regression.specification import Specification

from .formula import formulas

TABLE = formulas.table()


@pytest.mark.parametrize("fitted", [int, float])
@pytest.mark.parametrize("given", [int, float, str, "category"])
def test_a_plot_is_known_whatever_the_type_of_its_number(fitted, given):
    plots = pd.DataFrame({"site": [1, 1, 2, 2], "plot": [1, 2, 1, 3]})
    grouping = Grouping.fit(["site", "plot"], plots.astype(fitted))
    assert list(grouping.codes(plots[::-1].astype(given))) == [3, 2, 1, 0]


def test_a_new_pair_of_known_values_is_unseen():
    grouping = Grouping.fit(["a", "b"], pd.DataFrame({"a": ["u", "v"], "b": [1, 2]}))
    new = pd.DataFrame({"a": ["u", "v", "w", "w"], "b": [2, 2, 2, 9]})
    assert list(grouping.codes(new, allow_unseen=True)) == [UNSEEN, 1, UNSEEN, UNSEEN]
    with pytest.raises(ValueError, match=r"'a:b' has.*'u:2', 'w:2', 'w:9'\. It knows 'u:1', 'v:2'"):
        grouping.codes(new)


def test_pairs_with_one_label_stay_apart():
    pairs = pd.DataFrame({"y": 0.5, "a": ["1:2", "1", "0"], "b": ["3", "2:3", "0"]})
    model = Specification("y ~ (1 | a:b)").build(pairs).model
    grouping = model.terms[1].grouping
    assert list(grouping.levels) == [("0", "0"), ("1", "2:3"), ("1:2", "3")]
    assert list(grouping.codes(pairs)) == [2, 1, 0]
    assert list(grouping.labels) == ["0:0", "1:2:3", "1:2:3"]
    assert list(model.axes()["group_effects"]["group"]) == ["0:0", "('1', '2:3')", "('1:2', '3')"]


def test_pairs_are_in_the_order_of_their_labels():
    grouping = Grouping.fit(["a", "b"], pd.DataFrame({"a": [1, 10, 1], "b": [2, 1, 10]}))
    assert list(grouping.coordinates) == ["10:1", "1:10", "1:2"]


def smooth(term):
    return Specification(f"y ~ {term}").build(TABLE).model.terms[1]


@pytest.mark.parametrize("nu", [1.5, 2.5, 170])
def test_a_gp_has_materns_covariance(nu):
    gp, length, distance = smooth(f"gp(x, k=500, nu={nu})"), 0.1, 0.07
    roots = gp.factor({"gp_sd": np.array(1 / gp.unit), "gp_range": np.array(length)}).ravel()
    here, there = gp.sines(np.array([[5], [5 + distance * gp.extent]])) * roots

    def mixed(s):  # Matérn's kernel is a gamma mixture of Gaussian ones.
        density = special.xlogy(nu - 1, s) - s - special.gammaln(nu)
        return np.exp(density - nu * (distance / length) ** 2 / (2 * s))

    assert here @ there == pytest.approx(integrate.quad(mixed, 0, 400, points=[nu])[0], rel=1e-4)


@pytest.mark.parametrize("ends", ["ordered", "inflated"])
def test_a_weight_sets_a_model_up_as_copies_do(ends):
    data = TABLE.assign(y=np.r_[0, 0, 1, TABLE.y[3:]], n=np.r_[9, 1, 4, TABLE.n[3:]])
    options = {"formula": "y ~ x", "link": "cobit", "ends": ends}
    weighted = Specification(**options, weights="n").build(data)
    copied = Specification(**options).build(data.loc[data.index.repeat(data.n)])
    assert weighted.unit == pytest.approx(copied.unit, rel=1e-12)
    for one, other in zip(weighted.model.sites, copied.model.sites, strict=True):
        np.testing.assert_allclose([one.start, *one.prior], [other.start, *other.prior], 1e-10)


def test_a_boundary_with_no_weight_gets_no_mass():
    data = TABLE.assign(y=np.r_[0, 1, TABLE.y[2:]], n=np.r_[0, np.full(59, 1e-3)])
    model = Specification("y ~ x", ends="ordered", weights="n").build(data).model
    assert model.distribution.boundaries.labels == ["one"]
    assert all(np.isfinite(site.start).all() for site in model.sites)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("factor", ["1e200", "1e-320"])
def test_a_covariate_whose_scale_overflows_is_refused(factor):
    with pytest.raises(ValueError, match="too large or too small"):
        Specification(f"y ~ 0 + I(x * {factor})", allow_collinear=True).build(formulas.table())
