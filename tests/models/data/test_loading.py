import numpy as np
import pytest

from cb_models import DataWarning
from cb_models.data import load_data

GREY = np.arange(30, dtype=np.uint8).reshape(5, 6) * 8
COLOUR = np.stack([GREY, GREY // 2, 255 - GREY], axis=-1)


def test_numpy_files(tmp_path):
    for name, count in (("train_1", 2), ("Train_2", 3), ("test", 1)):
        np.savez(
            tmp_path / name, images=[COLOUR] * count, labels=range(count), indices=range(count)
        )
    data = load_data(tmp_path)
    assert (len(data.train), len(data.test), data.train.shape) == (5, 1, (5, 6, 3))
    np.save(tmp_path / "planes.npy", np.moveaxis(COLOUR, -1, 0)[None])
    np.testing.assert_allclose(
        load_data(tmp_path / "planes.npy").train.read()[0], COLOUR.ravel() / 255
    )
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="plain numbers"):
        load_data(tmp_path / "objects.npy")


def test_a_torch_dataset():
    torch = pytest.importorskip("torch")
    images = torch.tensor(np.stack([COLOUR, COLOUR // 2])).permute(0, 3, 1, 2) / 255
    items = load_data(
        torch.utils.data.TensorDataset(images, torch.tensor([4, 2])), levels=256
    ).train
    assert (items.shape, list(items.labels), list(items.levels)) == ((5, 6, 3), [4, 2], [256, 256])
    np.testing.assert_allclose(items[:1].read()[0], COLOUR.ravel() / 255)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0.1,0.2\n0.3,0.4\n", [1, 2]),
        ("1.0e-01 2.0e-01\n3.0e-01 4.0e-01\n", [1, 2]),
        ("a;b\n0,1;0,2\n0,3;0,4\n", [2, 3]),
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


def test_row_numbers_are_not_data_beside_a_named_column(saved):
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


def test_a_second_column_of_text_is_told_its_option(saved):
    with pytest.raises(ValueError, match=r"Column 'area', row 2.*--label-column"):
        load_data(saved("name,area,a\nx,north,0.5\ny,south,0.2\n"))


def test_a_note_below_the_table_warns(saved):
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


def test_a_value_just_inside_stays_inside(saved):
    assert 0 < 1 - load_data(saved("a,b\n0.5,0.999999999\n")).train.read()[0, 1] < 2e-9
