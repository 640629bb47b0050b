"""An image is read at its own depth, or is refused by name."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cb_models import DataWarning
from cb_models.data import load_data
from cb_models.data.items import has_missing

GREY = np.arange(30, dtype=np.uint8).reshape(5, 6) * 8
COLOUR = np.stack([GREY, GREY // 2, 255 - GREY], axis=-1)
DEEP = COLOUR.astype(np.uint16) * 257
INK = np.dstack([65535 - DEEP, np.full_like(GREY, 13107, np.uint16)])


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


def test_transparency_is_laid_over_white_with_a_warning(tmp_path):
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


def test_links_do_not_count_an_image_twice(tmp_path):
    (tmp_path / "set/cat").mkdir(parents=True)
    (tmp_path / "elsewhere").mkdir()
    for name in ("set/cat/a.png", "elsewhere/b.png"):
        Image.fromarray(GREY).save(tmp_path / name)
    links = {"cat/up": "set", "alias": "set/cat", "out": ".", "dog": "elsewhere", "x": "elsewhere"}
    for name, target in links.items():
        (tmp_path / "set" / name).symlink_to(tmp_path / target)
    assert list(load_data(tmp_path / "set").train.names) == ["cat/a.png", "dog/b.png"]


@pytest.mark.parametrize(
    ("samples", "tags", "picture", "levels"),
    [
        (np.moveaxis(DEEP, -1, 0), {"photometric": "rgb", "planarconfig": 2}, COLOUR / 255, 65536),
        (GREY.astype(np.uint16) * 16, {"bitspersample": 12}, GREY * 16.0 / 4095, 4096),
        (65535 - DEEP[..., 0], {"photometric": "miniswhite"}, GREY / 255, 65536),
        (GREY / 255, {}, GREY / 255, 0),
        (COLOUR, {"imagej": True}, COLOUR / 255, 256),
        (GREY, {"extratags": [(42113, "s", 0, "-9999")]}, GREY / 255, 256),
        (np.float32(COLOUR / 255), {"photometric": "rgb"}, COLOUR / 255, 0),
        (INK, {"photometric": "separated"}, 0.8 * COLOUR / 255, 65536),
        (DEEP, {"photometric": "rgb", "compression": "lzw", "byteorder": ">"}, COLOUR / 255, 65536),
    ],
    ids=[
        "planar",
        "12 bits",
        "white is zero",
        "float64",
        "ImageJ",
        "unused no-data",
        "float RGB",
        "CMYK",
        "LZW",
    ],
)
def test_each_kind_of_tiff_is_read(tmp_path, samples, tags, picture, levels):
    try:
        tifffile.imwrite(tmp_path / "one.tif", samples, **tags)
    except NotImplementedError as error:
        pytest.skip(f"this release of imagecodecs cannot write the file: {error}")
    pixels, found = only(tmp_path)
    np.testing.assert_allclose(pixels, picture, atol=1e-5)
    assert found == levels


@pytest.mark.parametrize(
    ("mode", "compression"), [("1", "group4"), ("RGB", "jpeg"), ("CMYK", None), ("L", "packbits")]
)
def test_what_pillow_writes_reads_as_pillow_reads_it(tmp_path, mode, compression):
    if compression == "group4" and 4 not in tifffile.TIFF.DECOMPRESSORS:
        pytest.skip("this release of imagecodecs has no fax decoder")
    Image.fromarray(COLOUR).convert(mode).save(tmp_path / "one.tif", compression=compression)
    with Image.open(tmp_path / "one.tif") as image:
        expected = np.asarray(image.convert("RGB" if len(mode) > 1 else "L")) / 255
    np.testing.assert_allclose(only(tmp_path)[0], expected, atol=1.5 / 255)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("samples", [GREY, DEEP[..., 0]], ids=["8 bits", "16 bits"])
def test_an_orientation_is_undone(tmp_path, samples, orientation):
    tifffile.imwrite(tmp_path / "one.tif", samples, extratags=[(274, "H", 1, orientation)])
    image = Image.fromarray(GREY)
    image.getexif()[274] = orientation
    upright = np.asarray(ImageOps.exif_transpose(image)) / 255
    np.testing.assert_allclose(only(tmp_path)[0], upright, atol=1e-6)


@pytest.mark.parametrize(
    ("samples", "tags", "message"),
    [
        (GREY.astype(np.int16), {}, "holds int16"),
        (COLOUR, {"photometric": "cielab"}, "CIELAB"),
        (np.stack([GREY] * 2), {"photometric": "minisblack"}, "several pages"),
        (np.stack([GREY] * 2), {"imagej": True, "truncate": True}, "a stack"),
        (np.stack([GREY] * 2), {"photometric": "minisblack", "truncate": True}, "a stack"),
        (np.dstack([GREY] * 5), {"photometric": "minisblack", "planarconfig": 1}, "5 channels"),
    ],
)
def test_other_kinds_of_tiff_are_refused(tmp_path, samples, tags, message):
    tifffile.imwrite(tmp_path / "one.tif", samples, **tags)
    with pytest.raises(ValueError, match=f"one.tif [^:]*{message}"):
        only(tmp_path)


@pytest.mark.parametrize(
    ("samples", "mark", "picture"),
    [
        (np.uint8([[51, 255]]), "255", [0.2, np.nan]),
        (np.float32([[0.2, np.finfo("f4").min]]), "-3.4028235e+38", [0.2, np.nan]),
        (np.uint8([[[0, 51, 0], [0, 0, 0]]]), "0", [0, 0.2, 0, np.nan, np.nan, np.nan]),
    ],
)
def test_a_no_data_value_is_missing(tmp_path, samples, mark, picture):
    tifffile.imwrite(tmp_path / "one.tif", samples, extratags=[(42113, "s", 0, mark)])
    with pytest.warns(DataWarning, match=r"no-data value.*one\.tif"):
        items = load_data(tmp_path).train
    np.testing.assert_allclose(items.read()[0], picture)
    assert has_missing(items)


def test_a_picture_that_lacks_its_palette_is_named_as_corrupt(tmp_path):
    tifffile.imwrite(tmp_path / "one.tif", GREY)
    with tifffile.TiffFile(tmp_path / "one.tif", mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(tifffile.PHOTOMETRIC.PALETTE)
    with pytest.raises(ValueError, match=r"one\.tif is corrupt.*palette is missing"):
        load_data(tmp_path)
