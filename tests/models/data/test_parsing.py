"""Separators, headers and numbers, as people write them."""

import numpy as np
import pandas as pd
import pytest

from cb_models import DataWarning
from cb_models.data import read_table
from cb_models.data.checks import unit_values
from cb_models.data.tables import find_column

CLEAN = "cover,site,n\n0.25,north,1\n0.5,south west,2\n1,north,3\n"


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
        {"cover": [0.25, 0.5, 1], "site": ["north", "south west", "north"], "n": [1, 2, 3]}
    )
    pd.testing.assert_frame_equal(read_table(saved(text)).reset_index(drop=True), expected)


@pytest.mark.parametrize(
    "text", ["cover\n0.25\n0.5\n", "cover\n0,25\n0,5\n", "A title\n\ncover\n0.25\n\n0.5"]
)
def test_one_column(saved, text):
    assert list(find_column(read_table(saved(text)), "Cover")) == [0.25, 0.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("cover,n\n", "no rows"),
        ("cover,cover\n0.1,0.2\n", "more than one column named 'cover'"),
        ("cover,n\n0.1,1\n0.2,2\n0,3,3\n", "row 4: it has more cells"),
        pytest.param("cover,n\n" + "0.1,1\n" * 150 + "0,3,3\n", "line 152", id="late wide row"),
        ("cover\n0.1\n".encode("utf-16"), "not UTF-8"),
        ("Title\n\ncover,n\n0.1,1\n\n,2\n0.3,3\n", "'cover', row 6: the value is missing"),
        ("cover,n\n0.1,1\nlow,2\n", "'cover', row 3: 'low' is text"),
        ("id,cover\n1,0.1,5\n2,0.2,6\n", "row 2: it has more cells"),
        ('cover,note\n0.1,dry\n0.2,"\n0.3,wet\n0.4,"\n', "row 3 has a .*ditto"),
        ('cover,note\n0.1,dry\n0.2,"\n0.3,"\n0.4,wet\n', "row 3 has a .*ditto"),
        ('n;note;cover\n1;dry;0.1\n2;";0.2\n3;";0.3\n4;wet;0.4\n', "row 3 has a .*ditto"),
        ('cover,note\n0.1,"dry\n0.2,wet\n0.3,cut at 5"\n', "row 2 has a .*remove it"),
        ("cover,n\n10%,1\n", "looks like a percentage"),
        ("cover,n\n0.5,1\n45,2\n", "row 3.*percentages"),
        ("cover;n\n1,234;1\n", "'1,234' is text"),
    ],
)
def test_faults_name_their_cause_and_place(saved, content, message):
    with pytest.raises(ValueError, match=message):
        unit_values(find_column(read_table(saved(content)), "cover"))


def test_a_separator_within_text_is_not_the_tables(saved):
    table = read_table(saved("genes,cover\nA;B,0.1\nC;D,0.2\nE;F,0.3\n"))
    assert list(table.genes) == ["A;B", "C;D", "E;F"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('n,y\n"1,200",0.5\n0,0.5\n950,0.5\n', {}, ["1,200", "0", "950"]),
        ('n,y\n"1,200",0.5\n0,0.5\n', {"thousands": ","}, [1200, 0]),
        ("n;y\n1.200;0,5\n950;0,5\n", {}, ["1.200", "950"]),
        ("n;y\n1.200;0,5\n1.950,5;0,5\n", {"thousands": "."}, [1200, 1950.5]),
        ("n;y\n1,200;0,5\n0;0,5\n", {}, [1.2, 0]),
        ("n;y\n1,200;1\n", {"decimal": ","}, [1.2]),
        ("n,y\n1.200,1\n950,1\n", {}, [1.2, 950]),
        ("n,y\n007,1\n12,1\n", {}, ["007", "12"]),
        ("n,y\n07,1\n12,1\n", {}, [7, 12]),
        ("n,y\n07,1\n12,1\n", {"labels": ["N"]}, ["07", "12"]),
        ("n,y\n7,1\n\n12,1\n", {"labels": ["n"]}, [7, 12]),
        ("n,y\n1.1,1\n1.10,1\n", {"labels": ["n"]}, ["1.1", "1.10"]),
        ('"n","y"\n"NA",1\n"EU",1\n', {}, ["NA", "EU"]),
        ('"n","y"\n"NA","1"\n"2.5","1"\n', {}, [np.nan, 2.5]),
        ("n,y\nTRUE,1\nFALSE,1\n", {}, [True, False]),
        ("n y\na 1\n", {"sep": " "}, ["a"]),
        ("from,here\nn,y\n3,1\n", {"header": 1}, [3]),
        ("n,y\né,1\n".encode("cp1252"), {"encoding": "cp1252"}, ["é"]),
        ("n\ty\né\t1\n".encode("utf-16"), {"encoding": "utf-16"}, ["é"]),
    ],
)
def test_numbers_need_one_reading_and_labels_stay_as_typed(saved, text, options, expected):
    column = read_table(saved(text), **options).n
    pd.testing.assert_series_equal(column, pd.Series(expected, column.index, name="n"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("g,y\n1.1,0.5\n1.10,0.5\n", "'1.1', '1.10' are read as one number"),
        ("sample,0.1,0.5,1.0\na,0.2,0.3,0.4\n", "taken as data.*--header 0"),
        ("0,1\n0.5,0.5\n", "taken as the header.*--header none"),
    ],
)
def test_an_ambiguous_reading_warns(saved, text, message):
    with pytest.warns(DataWarning, match=message):
        read_table(saved(text))


@pytest.mark.parametrize(
    "note",
    [
        "1 Main St,\nTown,\nLand",
        "dry,\nthen wet",
        "\nlate, again",
        "A\n12, High St\nLeeds",
        "\nwet, windy\n",
    ],
)
def test_a_note_may_span_lines(saved, note):
    table = read_table(saved(f'cover,note\n0.1,"{note}"\n0.2,none\n0.3,none\n'))
    assert list(table.note) == [note.strip(), "none", "none"]


@pytest.mark.parametrize("header", ["infer", 0])
@pytest.mark.parametrize("names", [("1", "2"), ("p", "q")])
def test_rs_header_has_no_cell_for_the_rows_names(saved, names, header):
    text = '"soil"\t"y"\n"{}"\t"clay"\t0\n"{}"\t"sand"\t0.5\n'.format(*names)
    table = read_table(saved(text), header=header)
    assert tuple(table.pop("column 1").astype(str)) == names
    assert table.to_dict("list") == {"soil": ["clay", "sand"], "y": [0, 0.5]}
