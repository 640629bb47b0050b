"""Values lie in [0, 1] up to rounding, and percentages are divided by 100 exactly once."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from cb_models import DataWarning
from cb_models.cli import main
from cb_models.data import load_data
from cb_models.data.checks import unit_values
from cb_models.mixture import CBMixture
from cb_models.regression.specification import Specification

pytestmark = pytest.mark.filterwarnings("error::cb_models.DataWarning")


def response(formula, interval=None, **columns):
    specification = Specification(formula, percent=True, interval=interval)
    return list(specification.build(columns).response.y)


def test_a_table_of_percentages(tmp_path):
    (path := tmp_path / "t.csv").write_text("id;a;b;age\nx;12,5 %;100;70\ny;0,5%;;80\n")
    items = load_data(path, percent=True, covariates=["age"]).train
    np.testing.assert_array_equal(items.read(), [[0.125, 1], [0.005, np.nan]])
    assert (list(items.names), list(items.covariates.age)) == (["x", "y"], [70, 80])


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, np.float64])
def test_an_array_of_percentages(tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.array([[0, 30, 100]], dtype))
    items = load_data(tmp_path / "x.npy", percent=True).train
    assert (items.read().tolist(), list(items.levels)) == ([[0, 0.3, 1]], [0])
    assert list(load_data(tmp_path / "x.npy", percent=True, levels=11).train.levels) == [11]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pd.DataFrame({"a": [50, 120]}), "Column 'a', row 1: 120.0 is no percentage"),
        (np.uint8([[50], [120]]), r"\[0, 100\], but run from 50 to 120; item 1"),
        ("digits", "for tables and arrays"),
    ],
)
def test_what_is_not_a_percentage_is_refused(data, message):
    with pytest.raises(ValueError, match=message):
        load_data(data, percent=True)


@pytest.mark.parametrize(
    "read",
    [
        lambda: load_data(np.array([[0.25, 1]]), percent=True),
        lambda: load_data(pd.DataFrame({"a": [0.25, "30%"]}), percent=True),
        lambda: response("y ~ 1", y=[0.25, 0.5]),
        lambda: response("I(y / 100) ~ 1", y=[25, 50]),
    ],
)
def test_proportions_that_are_divided_again_warn(read):
    with pytest.warns(DataWarning, match="exceeds 1.*leave out percent=True"):
        read()


def test_small_percentages_that_show_their_scale_do_not_warn():
    assert response("Y ~ 1", y=["0.5%", "0,25%"]) == [0.005, 0.0025]
    assert response("~ 1", interval=("a", "b"), a=[0, 1], b=[1, 5]) == pytest.approx([0.005, 0.03])


def test_the_commands_take_percentages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("a,b\nnotes,notes\n10%,40\n30%,80\n")
    flags = ["--percent", "--skiprows=1,"]
    assert main(["estimate", "t.csv", "--column=A", "--draws=10", "--out=e", *flags]) == 0
    with xr.open_dataset("e/posterior.nc", group="observed_data") as observed:
        assert list(observed["x"]) == [0.1, 0.3]
    assert main(["mixture", "t.csv", "--components=1", "--out=m", *flags]) == 0
    np.testing.assert_allclose(CBMixture.load("m/mixture.json").means_, [[0.2, 0.6]], atol=0.01)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_rounding_may_pass_a_boundary(dtype):
    eps = np.finfo(dtype).eps
    x = np.array([[-eps, 1 + 2 * eps]], dtype)
    for found in (load_data(x).train.read(), unit_values(x), unit_values(pd.DataFrame(x))):
        np.testing.assert_array_equal(found, [[0, 1]])
    for read in (load_data, unit_values):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            read(x + 20 * eps)
