import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from cb_models import DataWarning
from cb_models.data import load_data, warp
from cb_models.data.checks import unit_values

GREY = np.arange(30, dtype=np.uint8).reshape(5, 6) * 8
COLOUR = np.stack([GREY, GREY // 2, 255 - GREY], axis=-1)


def only(folder, **options):
    items = load_data(folder, **options).train
    return items.read().reshape(items.shape), items.levels.item()


@pytest.mark.parametrize("suffix", [".png", ".TIF"])
@pytest.mark.parametrize(
    ("image", "expected", "levels"),
    [
        (Image.fromarray(GREY), GREY / 255, 256),
        (Image.fromarray(GREY).convert("LA"), GREY / 255, 256),
        (Image.fromarray(GREY).convert("P"), GREY / 255, 256),
        (Image.fromarray(GREY > 100), GREY > 100, 2),
        (Image.fromarray(GREY.astype(np.uint16) + 3), (GREY + 3) / 65535, 65536),
        (Image.fromarray(COLOUR), COLOUR / 255, 256),
        (Image.fromarray(COLOUR).convert("RGBA"), COLOUR / 255, 256),
        (Image.fromarray(COLOUR).quantize(), COLOUR / 255, 256),
    ],
)
def test_each_mode_is_scaled_by_its_own_depth(tmp_path, suffix, image, expected, levels):
    image.save(tmp_path / f"one{suffix}")
    pixels, found = only(tmp_path)
    np.testing.assert_allclose(pixels, expected, rtol=1e-6)
    assert found == levels


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_sixteen_bit_colour_keeps_every_bit(tmp_path, kind):
    deep = COLOUR.astype(np.uint16) * 200 + 7
    write = tifffile.imwrite if kind == "tiff" else imagecodecs.imwrite
    write(tmp_path / f"deep.{kind}", deep)
    pixels, levels = only(tmp_path)
    np.testing.assert_array_equal(np.rint(pixels * 65535), deep)
    assert levels == 65536


def test_transparency_is_laid_over_white_and_said(tmp_path):
    Image.new("LA", (2, 2), (0, 51)).save(tmp_path / "faint.png")
    with pytest.warns(DataWarning, match="over white"):
        np.testing.assert_allclose(only(tmp_path)[0], 0.8)


def test_a_folder_as_people_have_it(tmp_path):
    for name in ("cat/a.PNG", "cat/b.JpEg", "dog/deep/c.tiff"):
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        Image.fromarray(COLOUR if "dog" in name else GREY).save(tmp_path / name)
    for stray in (".DS_Store", "cat/._a.PNG", "Thumbs.db", "notes.txt"):
        (tmp_path / stray).write_text("stray")
    items = load_data(tmp_path).train
    assert list(items.names) == ["cat/a.PNG", "cat/b.JpEg", "dog/deep/c.tiff"]
    assert (list(items.labels), items.shape) == (["cat", "cat", "dog"], (5, 6, 3))

    Image.new("L", (9, 9), 51).save(tmp_path / "dog/e.png")
    with pytest.raises(ValueError, match=r"e\.png is 9x9.*--resize"):
        load_data(tmp_path)
    np.testing.assert_allclose(
        load_data(tmp_path, resize=(4, 7)).train.read()[-1], np.full(84, 0.2)
    )
    (tmp_path / "cat/a.PNG").write_bytes((tmp_path / "cat/a.PNG").read_bytes()[:50])
    with pytest.raises(ValueError, match=r"a\.PNG is corrupt"):
        load_data(tmp_path)


def test_limits_of_size(tmp_path):
    Image.new("1", (1025, 1024)).save(tmp_path / "wide.png")
    with pytest.raises(ValueError, match="over the limit of 1,048,576"):
        load_data(tmp_path)
    Image.new("1", (8193, 8192)).save(tmp_path / "wide.png")
    with pytest.raises(ValueError, match="over the limit of 67,108,864 pixels"):
        load_data(tmp_path, resize=(8, 8))


def test_numpy_files(tmp_path):
    for name, count in (("train_1", 2), ("Train_2", 3), ("test", 1)):
        np.savez(
            tmp_path / name, images=[COLOUR] * count, labels=range(count), indices=range(count)
        )
    data = load_data(tmp_path)
    assert (len(data.train), len(data.test), data.train.shape) == (5, 1, (5, 6, 3))
    np.save(tmp_path / "planes.npy", np.moveaxis(COLOUR, -1, 0)[None])
    np.testing.assert_allclose(only(tmp_path / "planes.npy")[0], COLOUR / 255)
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
    ("array", "options", "message"),
    [
        (np.array([[0.5, np.nan], [-1, 255]]), {}, "run from -1 to 255; item 1"),
        (np.array([[0, 200]]), {}, "--levels"),
        (np.array([[0, 200]]), {"levels": 17}, r"\[0, 16\]"),
        (np.array([[0.25]]), {"levels": 3}, "3 even levels"),
        (np.zeros((0, 3)), {}, "no items"),
        (np.zeros((1, 5, 5, 7)), {}, "Reshape"),
    ],
)
def test_bad_arrays(array, options, message):
    with pytest.raises(ValueError, match=message):
        load_data(array, **options)


def test_the_warp():
    x = np.array([0, 0.25, 0.5, 1, np.nan])
    np.testing.assert_array_equal(warp(x, -0.5), [0, 0, 1, 1, np.nan])
    np.testing.assert_array_equal(warp(x, 0), x)
    np.testing.assert_array_equal(warp(x, 0.25), [0.25, 0.375, 0.5, 0.75, np.nan])


def test_links_do_not_count_an_image_twice(tmp_path):
    (tmp_path / "set/cat").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    for name in ("set/cat/a.png", "elsewhere/b.png"):
        Image.fromarray(GREY).save(tmp_path / name)
    links = {"cat/up": "set", "alias": "set/cat", "out": ".", "dog": "elsewhere", "x": "elsewhere"}
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(tmp_path / target)
    assert list(load_data(tmp_path / "set").train.names) == ["cat/a.png", "dog/b.png"]


@pytest.mark.parametrize("values", [np.uint8([[51, 7]]), np.array([[0.2, -999]])])
def test_masked_cells_are_missing(values):
    masked = np.ma.masked_array(values, [[False, True]])
    np.testing.assert_allclose(load_data(masked).train.read(), [[0.2, np.nan]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_rounding_may_pass_an_end(dtype):
    eps = np.finfo(dtype).eps
    x = np.array([[-eps, 1 + 2 * eps]], dtype)
    for found in (load_data(x).train.read(), unit_values(x), unit_values(pd.DataFrame(x))):
        np.testing.assert_array_equal(found, [[0, 1]])
    for read in (load_data, unit_values):
        with pytest.raises(ValueError, match=r"\[0, 1\]"):
            read(x + 20 * eps)
