import numpy as np
import pandas as pd
import pytest

from cb_models.data import load_data, read_table
from cb_models.data.checks import unit_values
from cb_models.data.tables import find_column, write_table

CLEAN = "share,site,n\n0.25,north,1\n0.5,south west,2\n1,north,3\n"


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("0.25", '"0,25"').replace("0.5", '"0,5"'),
        "\ufeff" + CLEAN,
        "Survey, 2024\n\n" + CLEAN,
        "Survey,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_forms_of_one_table(saved, text):
    expected = pd.DataFrame(
        {"share": [0.25, 0.5, 1], "site": ["north", "south west", "north"], "n": [1, 2, 3]}
    )
    pd.testing.assert_frame_equal(read_table(saved(text)).reset_index(drop=True), expected)


@pytest.mark.parametrize(
    "text", ["share\n0.25\n0.5\n", "share\n0,25\n0,5\n", "A title\n\nshare\n0.25\n\n0.5"]
)
def test_one_column(saved, text):
    assert list(find_column(read_table(saved(text)), "Share")) == [0.25, 0.5]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0.1,0.2\n0.3,0.4\n", [1, 2]),
        ("1.0e-01 2.0e-01\n3.0e-01 4.0e-01\n", [1, 2]),
        ("0,1\n0.1,0.2\n0.3,0.4\n", [2, 3]),
        (",a,b\n0,0.1,0.2\n1,0.3,0.4\n", [0, 1]),
        ("id,a,b\nfirst,0.1,0.2\nsecond,0.3,0.4\n", ["first", "second"]),
        ("a\tb\nfirst\t0.1\t0.2\nsecond\t0.3\t0.4\n", ["first", "second"]),
    ],
)
def test_matrices_lose_no_row_and_keep_names(saved, text, names):
    items = load_data(saved(text)).train
    np.testing.assert_array_equal(items.read(), [[0.1, 0.2], [0.3, 0.4]])
    assert list(items.names) == names


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("share,n\n", "no rows"),
        ("share,share\n0.1,0.2\n", "more than one column named 'share'"),
        ("share,n\n0.1,1\n0.2,2\n0,3,3\n", "row 4: it has more cells"),
        pytest.param("share,n\n" + "0.1,1\n" * 150 + "0,3,3\n", "line 152", id="late wide row"),
        ("share\n0.1\n".encode("utf-16"), "not UTF-8"),
        ("Title\n\nshare,n\n0.1,1\n\n,2\n0.3,3\n", "'share', row 6: the value is missing"),
        ("share,n\n0.1,1\nlow,2\n", "'share', row 3: 'low' is text"),
        ("share,n\n10%,1\n", "looks like a percentage"),
        ("share,n\n0.5,1\n45,2\n", "row 3.*percentages"),
        ("share;n\n1,234;1\n", "'1,234' is text"),
    ],
)
def test_faults_name_their_cause_and_place(saved, content, message):
    with pytest.raises(ValueError, match=message):
        unit_values(find_column(read_table(saved(content)), "share"))


def test_a_separator_within_text_is_not_the_tables(saved):
    table = read_table(saved("genes,share\nA;B,0.1\nC;D,0.2\nE;F,0.3\n"))
    assert list(table.genes) == ["A;B", "C;D", "E;F"]


def test_written_text_stays_text(tmp_path):
    write_table(tmp_path / "out.csv", pd.DataFrame({"@x": [-1.5]}, pd.Index(["=1+1"], name="name")))
    assert (tmp_path / "out.csv").read_text().splitlines() == ["name,'@x", "'=1+1,-1.5"]
