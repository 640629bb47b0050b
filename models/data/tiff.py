"""A TIFF file's picture, from its samples and the tags that say what they mean."""

from pathlib import Path

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,  # CMYK
}
"""The samples in a pixel, without alpha, for each kind of picture that is read."""
_PAGES_TO_INSPECT = 3
"""Enough for a picture, a thumbnail and a second picture, without parsing a long stack's tags."""


class Unsupported(ValueError):
    """The file is valid, but of a kind that is not read. The message follows its name."""


def _only_page(file: tifffile.TiffFile) -> TiffPage:
    """Give the file's one picture, beside any thumbnails, and refuse a stack."""
    first_pages = file.pages[:_PAGES_TO_INSPECT]
    pages = [page for page in first_pages if not getattr(page, "is_reduced", False)]
    if len(pages) != 1 or pages[0].aspage().imagedepth > 1:
        raise Unsupported("has several pages. Save each as a file of its own")
    page = pages[0].aspage()
    # ImageJ and MetaMorph may store a whole stack behind the tags of its first plane.
    if (file.is_imagej or file.is_stk or file.is_shaped) and file.series[0].size > page.size:
        raise Unsupported("is a stack of several planes. Save each as a file of its own")
    return page


def size(path: Path) -> tuple[int, int]:
    """Give the height and the width, from the tags alone."""
    with tifffile.TiffFile(path) as file:
        page = _only_page(file)
        return page.imagelength, page.imagewidth


def decode(path: Path) -> tuple[np.ndarray, int, int]:
    """Give the pixels, the number of their levels (0 for floats), and the orientation tag.

    The pixels are height × width × (grey or RGB, and any alpha), scaled so that white is 1. One in
    which every channel has GeoTIFF's no-data value is NaN.
    """
    with tifffile.TiffFile(path) as file:
        page = _only_page(file)
        kind = page.photometric
        if kind == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            kind = PHOTOMETRIC.RGB  # the JPEG decoder converts it
        _check_kind(page, kind)
        samples = page.asarray()
        channels_first = page.axes[0] == "S"
        samples = np.moveaxis(samples, 0, -1) if channels_first else np.atleast_3d(samples)
        orientation = int(page.tags.valueof("Orientation", 1))
        colormap = page.colormap
        no_data = page.tags.valueof("GDAL_NODATA", "nan")

    levels = 0 if samples.dtype.kind == "f" else 2**page.bitspersample
    channels = _CHANNELS[kind]
    gaps = (samples[..., :channels] == _no_data_value(no_data, samples.dtype)).all(axis=-1)
    samples[gaps, :channels] = 0  # a mark such as −1e308 would overflow float32
    pixels = np.divide(samples, max(levels - 1, 1), dtype=np.float32)
    colour, alpha = np.split(pixels, [channels], axis=-1)

    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if meaning == EXTRASAMPLE.UNSPECIFIED:  # the extra channel is no alpha
        alpha = alpha[..., :0]
    elif meaning == EXTRASAMPLE.ASSOCALPHA:  # the colours are stored times alpha
        colour = np.minimum(colour / np.where(alpha > 0, alpha, 1), 1)

    if kind == PHOTOMETRIC.MINISWHITE:
        colour = 1 - colour
    elif kind == PHOTOMETRIC.SEPARATED:
        inks, black = colour[..., :3], colour[..., 3:]
        colour = (1 - inks) * (1 - black)
    elif kind == PHOTOMETRIC.PALETTE:
        colour = _from_palette(samples[..., 0], colormap)
        levels = 256
    colour[gaps] = np.nan
    return np.concatenate([colour, alpha], axis=-1), levels, orientation


def _from_palette(places: np.ndarray, colormap: np.ndarray | None) -> np.ndarray:
    """Look up each pixel's colour. A picture that uses only greys gets one channel."""
    if colormap is None:
        raise ValueError("its palette is missing.")
    # Palettes hold 8-bit colours in 16 bits, which some programs shift and others scale.
    if colormap.max() > 255:
        colormap = colormap >> 8
    colour = np.divide(colormap.T[places.astype(int)], 255, dtype=np.float32)
    is_grey = not np.ptp(colour, axis=-1).any()
    return colour[..., :1] if is_grey else colour


def _no_data_value(tag: str, dtype: np.dtype) -> float | np.floating:
    """Read the tag's text. For floats it is rounded as the samples were, so as to equal them."""
    value = float(tag.replace(",", "."))
    with np.errstate(over="ignore"):
        return dtype.type(value) if dtype.kind == "f" else value


def _check_kind(page: TiffPage, kind: int) -> None:
    """Refuse colours, channels, types of sample and compressions that are not read."""
    if kind not in _CHANNELS:
        name = getattr(kind, "name", kind)
        raise Unsupported(f"is in {name} colours; grey, RGB, CMYK and palettes are read")
    extra = page.samplesperpixel - _CHANNELS[kind]
    unexplained = page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) and kind != PHOTOMETRIC.RGB
    if extra not in (0, 1) or unexplained:
        raise Unsupported(f"has {page.samplesperpixel} channels that are no colour picture")
    bits = page.bitspersample
    whole = page.dtype is not None and page.dtype.kind in "ub" and isinstance(bits, int)
    floating = page.dtype is not None and page.dtype.kind == "f"
    if not (whole and bits <= 16) and not floating:
        raise Unsupported(
            f"holds {page.dtype} values; unsigned ones of up to 16 bits, and floats, are read"
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise Unsupported(f"has {name} compression, which is not read")
