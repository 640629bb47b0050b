"""`cb-ppl predict` gives back the rows that it was given."""

from decimal import Decimal
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from cb_models.regression import regress

from .test_cli import run

LONG = 9007199254740993  # the first integer that a float cannot hold


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    data = {"y": [0.1, 0.3, 0.2, 0.6, 0.7, 0.9], "x": [1, 2, 3, 4, 5, 6]}
    folder = tmp_path_factory.mktemp("fit")
    regress("y ~ x", data, "cb", method="laplace", draws=20).save(folder)
    return folder


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def predicted(fit, file, *options):
    assert run("predict", fit, file, "--out=p.csv", *options) == 0
    return pd.read_csv("p.csv", dtype=str, na_filter=False)


def test_text_comes_out_as_typed(fit):
    typed = {
        "row": ["A", "B"],
        "x": ["1.50", "-2"],
        "version": ["1.10", "1E5"],
        "id": [str(LONG), ""],
        "change": ["-0.50", "NA"],
        "flag": ["TRUE", "FALSE"],
    }
    pd.DataFrame(typed).assign(note=["=1+1", "-1+2"]).to_csv("new.csv", index=False)
    found = predicted(fit, "new.csv").iloc[:, :-5].to_dict("list")
    assert found == typed | {"note": ["'=1+1", "'-1+2"]}


def test_a_covariate_with_marks_comes_out_as_it_was_read(fit):
    Path("new.csv").write_text("x;other\n1.200;1.200\n2,5;2,50\n")
    found = predicted(fit, "new.csv", "--thousands=.").iloc[:, :3].to_dict("list")
    assert found == {"row": ["2", "3"], "x": ["1200.0", "2.5"], "other": ["1.200", "2,50"]}


def test_stored_values_come_out_as_stored(fit):
    columns = {"x": [1, 2], "id": [LONG, None], "price": [Decimal("-1.10"), None]}
    pa.parquet.write_table(pa.table(columns), "new.parquet")
    found = predicted(fit, "new.parquet")
    assert (list(found.id), list(found.price)) == ([str(LONG), ""], ["-1.10", ""])
    pd.DataFrame({"x": [1, 2], "id": ["1.10", 7]}).to_excel("new.xlsx", index=False)
    assert list(predicted(fit, "new.xlsx").id) == ["1.10", "7"]


def test_predictions_of_predictions_keep_every_column_once(fit):
    Path("new.csv").write_text("x\n1\n2\n")
    for _ in range(3):
        found = predicted(fit, "new.csv")
        Path("p.csv").replace("new.csv")
    header = Path("new.csv").read_text().splitlines()[0].split(",")
    assert len(set(header)) == len(header) == 2 + 3 * 5
    assert list(found.predicted_mean) == list(found.predicted_mean_before)


def test_the_file_is_what_its_suffix_says(fit, capsys):
    Path("new.csv").write_text("x\n1\n2\n")
    assert run("predict", fit, "new.csv", "--out=p.tsv") == 0
    assert Path("p.tsv").read_text().startswith("row\tx\tpredicted_mean\t")
    for name in ("p.xlsx", "p.parquet", "p.csv.gz"):
        assert run("predict", fit, "new.csv", "--out", name) == 1
        assert "name a .csv or .tsv file" in capsys.readouterr().err
        assert not Path(name).exists()
