"""A saved fit comes back as it was, and a save that fails loses nothing."""

import datetime
import enum
import errno
import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.regression import compare, load_regression, regression
from cb_models.regression.specification import Specification
from cb_models.regression.storage import FILES, as_it_was_read

from ...support import FIXTURES
from ..cli.test_cli import run
from .support import fitted, respond

pytestmark = pytest.mark.filterwarnings("ignore::cb_models.FitWarning")

Size = enum.Enum("Size", "SMALL LARGE HUGE")
CODES = np.tile([0, 1, 2], 12)
LEVELS = {
    "numbers in an order": pd.Categorical.from_codes(CODES, [20, 5, 10, 40], ordered=True),
    "intervals": pd.cut(CODES, [-np.inf, 0.5, 1.5, np.inf]),
    "mixed": np.array([10, "10", 2.5], object)[CODES],
    "text in an order": pd.Categorical.from_codes(CODES, ["low", "mid", "high"]),
    "moments": pd.Categorical.from_codes(CODES, pd.date_range("2020", periods=3, tz="CET")[::-1]),
    "periods": pd.period_range("2020-01", periods=3, freq="M")[CODES],
    "dates": np.array([datetime.date(2020, 1, day) for day in (3, 1, 2)])[CODES],
    "durations": pd.Categorical.from_codes(CODES, pd.to_timedelta([3, 1, 2], "h")),
    "decimals": np.array([Decimal("1.1"), Decimal("1.25"), Decimal(10)])[CODES],
    "objects": pd.Categorical.from_codes(CODES, list(Size)),
}
QUICK = "numbers in an order", "intervals", "mixed"


def data_with(levels):
    return pd.DataFrame({"g": levels, "y": respond(CODES - 1.0)})


def assert_same(loaded, fit, data):
    pd.testing.assert_frame_equal(loaded.predict(data), fit.predict(data))
    pd.testing.assert_frame_equal(loaded.effects(), fit.effects())
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())


@pytest.mark.parametrize(
    "kind", [pytest.param(x, marks=[pytest.mark.slow] * (x not in QUICK)) for x in LEVELS]
)
def test_levels_keep_their_types_and_order(kind, tmp_path):
    data = data_with(LEVELS[kind])
    is_categorical = isinstance(data.g.dtype, pd.CategoricalDtype)
    fit = fitted("y ~ g + (1 | g)" if is_categorical else "y ~ (1 | g)", data)
    fit.save(tmp_path, pointwise=False)
    loaded = load_regression(tmp_path)
    assert_same(loaded, fit, data)
    if is_categorical:
        assert loaded._built.table.g.cat.ordered == data.g.cat.ordered
    if kind != "objects":
        assert list(map(repr, loaded._built.table.g)) == list(map(repr, data.g))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([*range(34), "total", np.nan], name="g"),
        pytest.param(
            pd.MultiIndex.from_arrays([LEVELS["mixed"], range(36)]), marks=pytest.mark.slow
        ),
        pytest.param(
            pd.MultiIndex.from_arrays([CODES, CODES], names=[0, "b"]), marks=pytest.mark.slow
        ),
    ],
)
def test_rows_keep_their_labels(index, tmp_path):
    fit = fitted("y ~ g", data_with(CODES).set_axis(index))
    fit.save(tmp_path, pointwise=False)
    pd.testing.assert_frame_equal(load_regression(tmp_path).predict(), fit.predict())


@pytest.mark.parametrize("name", ["regression_v1_levels", "regression_v2", "regression_v3"])
def test_a_stored_folder_predicts_as_its_fit_did(name, tmp_path, recwarn):
    expected = pd.read_csv(FIXTURES / name / "expected.csv")
    fit = load_regression(FIXTURES / name)
    np.testing.assert_allclose(fit.predict()[expected.columns], expected, rtol=1e-9)
    assert list(fit.summary().index[1:3]) == ["dose[T.5]", "dose[T.10]"]
    assert not [w for w in recwarn if issubclass(w.category, DataWarning)]
    fit.save(tmp_path)
    pd.testing.assert_frame_equal(load_regression(tmp_path).predict(), fit.predict())


def test_a_misread_formula_opens_as_the_model_that_was_fitted(tmp_path):
    """Its factors' orders show only in its log likelihood and its random slopes' names."""
    folder = FIXTURES / "regression_v1_misread"
    with pytest.warns(DataWarning, match=r"misread .* fitted .*I\(z - 5 \^ 2\)"):
        fit = load_regression(folder)
    fit.save(tmp_path, pointwise=False)
    expected = pd.read_csv(folder / "expected.csv")
    for one in (fit, load_regression(tmp_path)):
        np.testing.assert_allclose(one.predict()[expected.columns], expected, rtol=1e-9)
    estimates = pd.read_csv(folder / "summary.csv", index_col=0)["mean"]
    np.testing.assert_allclose(fit.summary()["mean"][estimates.index], estimates, rtol=1e-9)


@pytest.mark.parametrize(
    ("written", "fitted_then"),
    [
        ("y ~ {(x-5)^2}", "y ~ {x - 5 ^ 2}"),
        ("y ~ I((`a (b)`-5)^2)", "y ~ I(`a (b)` - 5 ^ 2)"),
        ("y ~ gp(x,z):log(k)", "y ~ gp(x,(z) * log(k))"),
        ("y ~ gp(x+1):z:np.log(k*k) + z", "y ~ gp((x+1) * z * np.log(k*k)) + z"),
    ],
)
def test_each_misreading_is_repeated(written, fitted_then):
    """Folders that 9fa3a61 wrote for formulas like these predict as those on the right do."""
    with pytest.warns(DataWarning, match="misread"):
        assert as_it_was_read(Specification(written), None, None, False).formula == fitted_then


def test_a_fit_that_could_not_be_opened_is_not_saved(tmp_path):
    fit = load_regression(shutil.copytree(FIXTURES / "regression_v2", tmp_path / "fit"))
    fit._draws.posterior["term"] = fit._draws.posterior["term"].values[::-1]
    with pytest.raises(ValueError, match="Nothing was saved"):
        fit.save(tmp_path / "fit", pointwise=False)
    assert len(load_regression(tmp_path / "fit").predict())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"link": "logit"', '"link": "cobit"', "does not predict as it did"),
        ('"20": 20,\n          "5": 5', '"5": 5, "20": 20', "does not predict as it did"),
        ('"zeros": null', '"zeros": "~ dose"', "never exactly 0"),
        ('"table"', '"chair"', "is damaged"),
        ('"version": 2', '"version": 4', "newer version"),
    ],
)
def test_an_edited_folder_is_refused(old, new, message, tmp_path):
    path = shutil.copytree(FIXTURES / "regression_v2", tmp_path / "fit") / "regression.json"
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        load_regression(path.parent)


@pytest.fixture(scope="module")
def two_fits():
    data = data_with(CODES)
    return fitted("y ~ 1", data[:30]), fitted("y ~ g", data)


def which(folder):
    return len(load_regression(folder).predict()) == 36


def test_a_kill_at_any_moment_leaves_one_whole_fit(two_fits, tmp_path, monkeypatch):
    """A copy of the folder, just before each rename, is what a kill would leave."""
    (old, new), folder, moments = two_fits, tmp_path / "fit", []
    old.save(folder, pointwise=False)
    (folder / "notes.txt").write_text("mine")
    replace = Path.replace

    def watched(source, target):
        moments.append(shutil.copytree(folder, tmp_path / str(len(moments))))
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        new.save(folder, pointwise=False)
    assert [which(one) for one in (*moments, folder)] == [False] * 3 + [True] * 3
    for moment in moments:
        old.save(moment, pointwise=False)
        assert {path.name for path in moment.iterdir()} == {*FILES, "notes.txt"}


@pytest.mark.parametrize("failing", range(3))
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_folder_as_it_was(two_fits, tmp_path, monkeypatch, failing, error):
    old, new = two_fits
    old.save(tmp_path, pointwise=False)
    before, writes = {path: path.read_bytes() for path in tmp_path.iterdir()}, iter(range(3))

    def fsync(_):
        if next(writes) == failing:
            raise error

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(type(error)):
        new.save(tmp_path, pointwise=False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_pointwise_arrays_are_made_on_first_use(two_fits, tmp_path, monkeypatch):
    fit = two_fits[1]
    monkeypatch.setattr(regression, "_LARGE_BYTES", 10_000)
    with pytest.warns(DataWarning, match="pointwise=False"):
        fit.save(tmp_path / "whole")
    load_regression(tmp_path / "whole").save(tmp_path / "lean", pointwise=False)
    whole, lean = ((tmp_path / x / "posterior.nc").stat().st_size for x in ("whole", "lean"))
    assert whole - lean >= 2 * 100 * 36 * 8
    loaded = load_regression(tmp_path / "lean")
    for group in ("log_likelihood", "posterior_predictive"):
        np.testing.assert_array_equal(loaded.idata[group]["y"], fit.idata[group]["y"])
    assert compare({"a": loaded, "b": fit}).difference.eq(0).all()


@pytest.mark.slow
def test_the_command_can_leave_them_out(tmp_path):
    data_with(CODES).to_csv(file := tmp_path / "data.csv", index=False)
    flags = "--family=beta", "--method=laplace", "--no-pointwise", "--out", tmp_path / "fit"
    assert run("regress", file, "y ~ g + (1 | g)", *flags) == 0
    assert (tmp_path / "fit" / "posterior.nc").stat().st_size < 4000 * 36 * 8
    assert json.loads((tmp_path / "fit" / "regression.json").read_text())["version"] == 3
