"""A TIFF gives its picture, or is refused by name."""

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from cb_models import DataWarning
from cb_models.data import load_data
from cb_models.data.items import has_missing

from .test_sources import COLOUR, GREY, only

DEEP = COLOUR.astype(np.uint16) * 257
INK = np.dstack([65535 - DEEP, np.full_like(GREY, 13107, np.uint16)])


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
def test_each_kind_gives_its_picture(tmp_path, samples, tags, picture, levels):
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
def test_other_kinds_are_named(tmp_path, samples, tags, message):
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
