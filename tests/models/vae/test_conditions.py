"""Which conditions are labels and which are amounts, and how each is coded."""

import datetime
import json

import numpy as np
import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.vae import train
from cb_models.vae.conditions import apply_coding, fit_coding

from .tiny import TINY, X

pytestmark = [
    pytest.mark.usefixtures("no_pictures"),
    pytest.mark.filterwarnings("error::cb_models.DataWarning"),
]


def codings(run):
    return json.loads((run.path / "settings.json").read_text())["conditions"]["codings"]


def written(path, **columns):
    pd.DataFrame(X, columns=list("abc")).assign(**columns).to_csv(path, index=False)
    return path


@pytest.mark.parametrize("values", [np.arange(40), np.arange(40.0), [1.1, 1.2] * 20])
def test_an_amount_that_looks_like_labels_is_told(values):
    column = pd.Series(values, name="donor")
    with pytest.warns(DataWarning, match="taken as numeric.*--factors donor.*--amounts donor"):
        assert fit_coding(column, None) == fit_coding(column, False)
    assert fit_coding(column, True)["levels"] == sorted(set(values))


def test_the_user_says_which_of_an_arrays_or_a_frames_columns_are_labels(tmp_path):
    values = np.c_[np.arange(40), np.arange(40) % 2]
    run = train(X, tmp_path / "array", condition=values, factors=["0"], amounts=[1], **TINY)
    donor, dose = codings(run)
    assert (donor["levels"], dose["mean"], dose["sd"]) == (list(range(40)), 0.5, 0.5)
    frame = pd.DataFrame(values, columns=["donor", "dose"])
    twin = train(X, tmp_path / "frame", condition=frame, factors="donor", amounts="dose", **TINY)
    np.testing.assert_array_equal(twin.encode(X, condition=frame), run.encode(X, condition=values))
    with pytest.raises(ValueError, match="conditions are 'donor', 'dose', but 1 came"):
        twin.encode(X, condition=7)
    assert (
        train(X, twin.path, condition=frame, factors=["donor"], resume=True).metrics["items"] == 4
    )
    with pytest.raises(ValueError, match="takes the condition 'donor' as labels"):
        train(X, twin.path, condition=frame, amounts=["donor"], resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"factors": ["site"]}, "'site' is none.*without --condition"),
        ({"condition": np.arange(40), "amounts": ["site"]}, "'site' is none.*are: '0'"),
        ({"factors": ["site"], "amounts": ["site"]}, "'site' cannot be in both"),
        ({"condition": pd.date_range("2020", periods=40), "amounts": ["0"]}, "count days"),
    ],
)
def test_a_kind_that_cannot_be_is_refused(tmp_path, options, message):
    with pytest.raises(ValueError, match=message):
        train(X, tmp_path, **options)


def test_a_files_labels_stay_as_typed_and_each_choice_is_told(tmp_path, capsys):
    others = {"site": ["01", "1"] * 20, "age": [f"{20 + i / 4:.2f}" for i in range(40)]}
    path = written(tmp_path / "all.csv", plot=["1.1", "1.10"] * 20, **others)
    options = TINY | {"condition": ["plot", "site", "age"], "progress": True}
    run = train(path, tmp_path / "run", factors=["plot"], **options)
    plot, site, age = codings(run)
    assert (plot["levels"], site["levels"], age["mean"]) == (["1.1", "1.10"], ["01", "1"], 24.875)
    told = capsys.readouterr().err
    assert "'site' is taken as the labels '01', '1'" in told
    assert "'age' is taken as numeric" in told

    one_plot = written(tmp_path / "one.csv", plot="1.10", **others)
    np.testing.assert_array_equal(run.encode(one_plot)[1::2], run.encode(path)[1::2])
    assert train(None, run.path, resume=True, progress=False).metrics == run.metrics
    with pytest.warns(DataWarning, match="'plot' is .*--factors plot"):
        train(path, tmp_path / "unstated", **options)


@pytest.mark.parametrize(
    ("known", "label"),
    [([0, 1], "01"), (["00", "01"], 1), (["01", "1"], "1"), ([0, 1], 1.0), ([False, True], "True")],
)
def test_a_label_is_found_as_a_number_or_as_text(known, label):
    assert apply_coding({"levels": known}, pd.Series([label])).tolist() == [[False, True]]


def test_two_texts_differ_by_their_zeros():
    with pytest.raises(ValueError, match="not seen: '002'"):
        apply_coding({"levels": ["01", "02"]}, pd.Series(["002"]))


@pytest.mark.parametrize("zone", [None, "UTC"])
def test_dates_are_labels(zone):
    days = pd.Series(pd.date_range("2020-01-01", periods=3, tz=zone), name="day")
    np.testing.assert_array_equal(apply_coding(fit_coding(days, None), days), np.eye(3))


def test_a_date_may_be_given_in_any_form(tmp_path):
    table = pd.DataFrame(X).assign(day=pd.to_datetime(["2020-01-01", "2020-01-02"] * 20))
    run = train(table, tmp_path, condition="day", **TINY)
    expected = run.sample(2, condition=table.day[1])
    for day in ("2020-01-02", datetime.date(2020, 1, 2), np.datetime64("2020-01-02")):
        np.testing.assert_array_equal(run.sample(2, condition=day), expected)
    assert not np.array_equal(run.sample(2, condition="2020-01-01"), expected)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_constant_amount_is_told_and_not_blown_up(dtype):
    with pytest.warns(DataWarning, match=r"'dose' is 0\.1 for every item"):
        coding = fit_coding(pd.Series(np.full(30, 0.1, dtype), name="dose"), None)
    np.testing.assert_allclose(apply_coding(coding, pd.Series([0.1, 0.2])), [[0], [0.1]], atol=1e-6)


def test_a_stored_coding_is_kept_and_a_value_far_outside_it_is_told():
    with pytest.warns(DataWarning, match=r"results at 0\.2 mean little"):
        coded = apply_coding({"name": "dose", "mean": 0.1, "sd": 1e-17}, pd.Series([0.2]))
    assert coded.item() == pytest.approx(1e16)
