import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cb_models import DataWarning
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
        ('"a"\t"b"\n"7"\t0.1\t0.2\n"9"\t0.3\t0.4\n', [7, 9]),
        ("a\tb\n7\t0.1\t0.2\n9\t0.3\t0.4\n", [7, 9]),
        ('"a","b"\n"7",0.1,0.2\n"9",0.3,0.4\n', [7, 9]),
        ('"","a","b"\n"7",0.1,0.2\n"9",0.3,0.4\n', [7, 9]),
        ('"","id","a","b"\n"1","x",0.1,0.2\n"2","y",0.3,0.4\n', ["x", "y"]),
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
        ("id,share\n1,0.1,5\n2,0.2,6\n", "row 2: it has more cells"),
        ('share,note\n0.1,dry\n0.2,"\n0.3,wet\n0.4,"\n', "row 3 has a .*ditto"),
        ('share,note\n0.1,dry\n0.2,"\n0.3,"\n0.4,wet\n', "row 3 has a .*ditto"),
        ('n;note;share\n1;dry;0.1\n2;";0.2\n3;";0.3\n4;wet;0.4\n', "row 3 has a .*ditto"),
        ('share,note\n0.1,"dry\n0.2,wet\n0.3,cut at 5"\n', "row 2 has a .*remove it"),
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
def test_a_doubtful_reading_is_told(saved, text, message):
    with pytest.warns(DataWarning, match=message):
        read_table(saved(text))


def test_a_total_is_refused_unless_it_is_skipped_or_kept(saved):
    path = saved("id,a\nx,0.1\ny,0.2\nMean,0.15\nTotal (n=2),0.3\n")
    for skipped, row in [(None, 5), (1, 4)]:
        with pytest.raises(
            ValueError, match=rf"last row \({row}\).*--skipfooter 2.*--skipfooter 0"
        ):
            read_table(path, skipfooter=skipped)
    assert list(read_table(path, skipfooter=2).id) == ["x", "y"]
    assert len(load_data(path, skipfooter=0).train) == 4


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
    table = read_table(saved(f'share,note\n0.1,"{note}"\n0.2,none\n0.3,none\n'))
    assert list(table.note) == [note.strip(), "none", "none"]


@pytest.mark.parametrize("header", ["infer", 0])
@pytest.mark.parametrize("names", [("1", "2"), ("p", "q")])
def test_rs_header_has_no_cell_for_the_rows_names(saved, names, header):
    text = '"soil"\t"y"\n"{}"\t"clay"\t0\n"{}"\t"sand"\t0.5\n'.format(*names)
    table = read_table(saved(text), header=header)
    assert tuple(table.pop("column 1").astype(str)) == names
    assert table.to_dict("list") == {"soil": ["clay", "sand"], "y": [0, 0.5]}


def test_row_numbers_are_no_data_beside_a_named_column(saved):
    items = load_data(saved('"","a","id"\n"1",0.1,"x"\n"2",0.3,"y"\n'), name_column="id").train
    assert (items.columns, list(items.names)) == (("a",), ["x", "y"])


def test_the_header_option_settles_the_first_row(saved):
    named = load_data(saved("sample,0.1,0.5\n007,0.2,0.3\n"), header=0, name_column="sample").train
    assert (named.columns, list(named.names)) == (("0.1", "0.5"), ["007"])
    assert len(load_data(saved("0,1\n0.5,0.5\n"), header=None).train) == 2


def test_a_covariate_that_is_a_factor_stays_as_typed(saved):
    path = saved("a,plot,dose\n0.1,1.1,1.1\n0.2,1.10,1.10\n0.3,01,01\n")
    covariates = load_data(path, covariates=["plot", "dose"], factors=["Plot"]).train.covariates
    assert covariates.to_dict("list") == {"plot": ["1.1", "1.10", "01"], "dose": [1.1, 1.1, 1]}


@pytest.mark.parametrize("cells", [["25%", "50%"], ['"0,5"', '"0,25"', "n.d."]])
def test_a_first_column_of_amounts_does_not_name_the_rows(saved, cells):
    with pytest.raises(ValueError, match="--name-column"):
        load_data(saved("a,b\n" + "".join(f"{cell},0.5\n" for cell in cells)))


def test_a_note_below_the_table_is_told(saved):
    with pytest.warns(DataWarning, match="'Source: a survey' have no values"):
        load_data(saved("id,a\nx,0.5\ny,0.5\nSource: a survey\n"))


def test_dates_name_the_rows_with_a_warning(saved):
    with pytest.warns(DataWarning, match="dates of column 'a'"):
        load_data(saved("a,b\n2024-01-01,0.5\n2024-01-02,0.5\n"))


def test_a_table_of_levels_reads_as_the_array_does(saved):
    items = load_data(saved("a,b\n0,255\n51,\n"), levels=256).train
    np.testing.assert_allclose(items.read(), [[0, 1], [0.2, np.nan]])
    with pytest.raises(ValueError, match=r"\[0, 16\]"):
        load_data(saved("a,b\n0,255\n"), levels=17)


WRITERS = {
    ".csv": lambda table, path: table.to_csv(path, index=False),
    ".tsv.gz": lambda table, path: table.to_csv(path, index=False, sep="\t"),
    ".csv.zip": lambda table, path: table.to_csv(path, index=False, sep=";", decimal=","),
    ".xlsx": lambda table, path: table.to_excel(path, index=False, startrow=2),
    ".dta": lambda table, path: table.to_stata(path, write_index=False),
    ".parquet": lambda table, path: table.set_index("g").to_parquet(path),
}
ROWS = st.tuples(
    st.sampled_from(["007", "1.1", "1.10", "a b", "x;y"]), st.integers(-5000, 5000), st.floats(0, 1)
)


@settings(max_examples=40)
@given(st.sampled_from(list(WRITERS)), st.lists(ROWS, min_size=1, max_size=5))
def test_every_format_gives_back_the_table(tmp_path_factory, suffix, rows):
    table = pd.DataFrame([("007", 1, 0.5), *rows], columns=["g", "n", "share"])
    WRITERS[suffix](table, path := tmp_path_factory.mktemp("formats") / f"table{suffix}")
    found = read_table(path, labels=["g"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(found, table, check_dtype=False, rtol=1e-15)


@pytest.mark.parametrize("suffix", list(WRITERS)[1:])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"table{suffix}").write_bytes(b"PK\x03\x04 no table")
    with pytest.raises(ValueError, match=f"table{suffix} "):
        read_table(tmp_path / f"table{suffix}")


def test_a_value_just_inside_stays_inside(saved):
    assert 0 < 1 - load_data(saved("a,b\n0.5,0.999999999\n")).train.read()[0, 1] < 2e-9
