"""Each format's own types are used, and options settle what a file leaves open."""

import re
import zipfile
from decimal import Decimal
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cb_models import DataWarning
from cb_models.data import load_data, read_table
from cb_models.data.tables import find_column, write_table

pytestmark = pytest.mark.filterwarnings("error::cb_models.DataWarning")

GEO = (
    '!Series_title\t"Methylation"\n\n!Sample_title\t"liver"\t"lung"\n'
    + '!Sample_note\t"a"\t"b"\n' * 110
    + '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\n"cg1"\t0.1\t0.2\n"cg2"\t0.3\t0.4\n'
)
SURVEY = 'id,a,b\nWho,"How much,\nin all?",And b?\n{id},{a},{b}\nx,0.1,0.2\ny,0.3,0.4\n'


def test_marks_apply_only_to_a_workbooks_text(tmp_path):
    table = pd.DataFrame({"stored": [6.733, 1.2], "mixed": [6.733, "1.200,5"]})
    table.to_excel(path := tmp_path / "t.xlsx", index=False)
    found = read_table(path, decimal=",", thousands=".").to_dict("list")
    assert found == {"stored": [6.733, 1.2], "mixed": [6.733, 1200.5]}
    table.assign(mixed=[1.125, "0,25"]).to_excel(path, index=False)
    assert read_table(path).to_dict("list") == {"stored": [6.733, 1.2], "mixed": [1.125, 0.25]}


def test_a_formulas_error_warns(tmp_path):
    table = pd.DataFrame({"a": [1, None, 3], "b": [0.5, 0.5, "#DIV/0!"]})
    table.to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.warns(DataWarning, match=r"#DIV/0!.*\(1 in all\).*column 'b', row 4"):
        np.testing.assert_array_equal(read_table(path).b, [0.5, 0.5, np.nan])


def test_a_formula_with_no_stored_value_warns(tmp_path):
    table = pd.DataFrame({"a": [1, None, "=A2"], "b": [0.5, 0.5, "=B2"], "c": [None, "=1/2", None]})
    table.to_excel(path := tmp_path / "t.xlsx", index=False)
    with pytest.warns(DataWarning, match=r"no stored value.*\(3 in all\).*column 'c', row 3"):
        assert list(read_table(path).b) == [0.5, 0.5]


def test_a_formula_whose_value_is_stored_is_read(tmp_path):
    table = pd.DataFrame({"a": [1, 2], "b": ["=1/2", '=""']})
    table.to_excel(bare := tmp_path / "bare.xlsx", index=False)
    with zipfile.ZipFile(bare) as source, zipfile.ZipFile(tmp_path / "t.xlsx", "w") as saved:
        for name in source.namelist():  # as a spreadsheet saves them
            xml = re.sub(rb"(?<=1/2</f>)<v ?(/>|></v>)", b"<v>0.5</v>", source.read(name))
            saved.writestr(name, xml.replace(b'<c r="B3"', b'<c r="B3" t="str"'))
    np.testing.assert_array_equal(read_table(tmp_path / "t.xlsx").b, [0.5, np.nan])


def test_decimals_are_numbers_unless_they_are_labels(tmp_path):
    ids = [Decimal(10**20), Decimal(10**20 + 1)]
    pd.DataFrame({"x": [Decimal("1.10"), None], "id": ids}).to_parquet(tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", labels=["ID"])
    np.testing.assert_array_equal(table.x, [1.1, np.nan])
    assert list(table.id) == ids


def test_statas_labels_and_empty_text(tmp_path):
    table = pd.DataFrame({"age": [30, 41, 99], "sex": [1, 2, 1], "town": ["a", "", "b"]})
    labels = {"age": {99: "refused"}, "sex": {1: "f", 2: "m"}}
    table.to_stata(path := tmp_path / "t.dta", write_index=False, value_labels=labels)
    with pytest.warns(DataWarning, match="'age' has labels for only some.*99 = refused"):
        found = read_table(path)
    assert (list(found.age), list(found.sex)) == ([30, 41, 99], ["f", "m", "f"])
    assert list(found.town.isna()) == [False, True, False]
    assert list(read_table(path, labels=["age"]).age) == ["30", "41", "refused"]


@pytest.mark.parametrize(
    ("name", "writer"),
    [
        ("survey.dta.csv", "to_csv"),
        ("survey.parquet.csv.gz", "to_csv"),
        ("survey.xls.gz", "to_csv"),
        ("survey.csv.dta.gz", "to_stata"),
        ("survey.dta.zip", "to_stata"),
        ("survey.parquet.gzip", "to_parquet"),
    ],
)
def test_the_last_known_suffix_gives_the_format(tmp_path, name, writer):
    getattr(pd.DataFrame({"a": [0.25, 0.5]}), writer)(tmp_path / name)
    assert list(read_table(tmp_path / name).a) == [0.25, 0.5]


def test_a_zip_file_may_hold_what_archivers_leave(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "t.zip", "w") as archive:
        for name in ("data/", "data/.DS_Store", "__MACOSX/data/._t.csv"):
            archive.writestr(name, "")
        archive.writestr("data/t.csv", "a\n0.5\né\n".encode("cp1252"))
    assert list(read_table(path, encoding="cp1252").a) == ["0.5", "é"]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "a\n1\n")
    with pytest.raises(ValueError, match=r"holds 'data/t\.csv', 'other\.csv'\. Unpack"):
        read_table(path)


def test_an_opendocument_file_is_read_or_its_reader_is_named(tmp_path):
    path = tmp_path / "t.ods"
    if find_spec("odf"):
        pd.DataFrame({"a": [6.733, "1,5"]}).to_excel(path, index=False)
        assert list(read_table(path, thousands=".").a) == [6.733, 1.5]
    else:
        path.touch()
        with pytest.raises(ValueError, match=r"Save it as \.xlsx, or `pip install odfpy`"):
            read_table(path)


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        (GEO, {"header": 113}, [116, 117]),
        (GEO, {"skiprows": 114}, [116, 117]),
        (GEO + "!series_matrix_table_end\n", {"skiprows": [117], "header": 113}, [116, 117]),
        (GEO + "!series_matrix_table_end\n\n", {"skiprows": 114, "skipfooter": 1}, [116, 117]),
        (SURVEY, {"skiprows": [1, 2]}, [4, 5]),
    ],
    ids=["header", "count", "last row", "footer", "survey"],
)
def test_notes_are_named_and_can_be_left_out(tmp_path, text, options, rows):
    (path := tmp_path / "t.txt").write_text(text)
    with pytest.raises(ValueError, match=r"is text.*--header.*--skiprows"):
        load_data(path)
    np.testing.assert_array_equal(load_data(path, **options).train.read(), [[0.1, 0.2], [0.3, 0.4]])
    assert list(read_table(path, **options).index) == rows


def test_a_workbooks_notes_can_be_left_out(tmp_path):
    table = pd.DataFrame({"a": ["How much?", 0.1, 0.3], "b": ["And b?", 0.2, 0.4]})
    table.to_excel(tmp_path / "t.xlsx", index=False)
    assert read_table(tmp_path / "t.xlsx", skiprows=[1]).a.to_dict() == {3: 0.1, 4: 0.3}


def test_a_missing_column_names_the_row_that_may_be_the_header(tmp_path):
    (path := tmp_path / "t.txt").write_text(GEO)
    with pytest.raises(ValueError, match=r"Row 115 has that name.*--skiprows 114 --header 0"):
        find_column(read_table(path), "gsm1")
    assert list(find_column(read_table(path, skiprows=114, header=0), "gsm1")) == [0.1, 0.3]
    with pytest.raises(ValueError, match="If the header was mistaken"):
        find_column(read_table(path), "other")


@pytest.mark.parametrize("skiprows", [-1, 1.5, "2", [1, -2]])
def test_bad_skiprows(tmp_path, skiprows):
    (tmp_path / "t.csv").write_text(SURVEY)
    with pytest.raises(ValueError, match="skiprows must be"):
        read_table(tmp_path / "t.csv", skiprows=skiprows)


def test_written_text_stays_text(tmp_path):
    write_table(tmp_path / "out.csv", pd.DataFrame({"@x": [-1.5]}, pd.Index(["=1+1"], name="name")))
    assert (tmp_path / "out.csv").read_text().splitlines() == ["name,'@x", "'=1+1,-1.5"]


def test_a_total_is_refused_unless_it_is_skipped_or_kept(saved):
    path = saved("id,a\nx,0.1\ny,0.2\nMean,0.15\nTotal (n=2),0.3\n")
    for skipped, row in [(None, 5), (1, 4)]:
        with pytest.raises(
            ValueError, match=rf"last row \({row}\).*--skipfooter 2.*--skipfooter 0"
        ):
            read_table(path, skipfooter=skipped)
    assert list(read_table(path, skipfooter=2).id) == ["x", "y"]
    assert len(load_data(path, skipfooter=0).train) == 4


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
def test_every_format_returns_the_table(tmp_path_factory, suffix, rows):
    table = pd.DataFrame([("007", 1, 0.5), *rows], columns=["g", "n", "cover"])
    WRITERS[suffix](table, path := tmp_path_factory.mktemp("formats") / f"table{suffix}")
    found = read_table(path, labels=["g"]).reset_index(drop=True)
    pd.testing.assert_frame_equal(found, table, check_dtype=False, rtol=1e-15)


@pytest.mark.parametrize("suffix", list(WRITERS)[1:])
def test_a_damaged_file_is_named(tmp_path, suffix):
    (tmp_path / f"table{suffix}").write_bytes(b"PK\x03\x04 no table")
    with pytest.raises(ValueError, match=f"table{suffix} "):
        read_table(tmp_path / f"table{suffix}")
