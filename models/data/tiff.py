"""A TIFF file's picture, from its samples and the tags that say what they mean."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

_CHANNELS = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,
}


class Unsupported(ValueError):
    """A valid file of a kind that is not read."""


def only_page(file: tifffile.TiffFile) -> Any:
    pages: list[Any] = [page for page in file.pages[:3] if not getattr(page, "is_reduced", False)]
    if len(pages) != 1 or pages[0].imagedepth > 1:
        raise Unsupported("has several pages. Save each as a file of its own")
    # ImageJ and MetaMorph may store a whole stack behind the tags of its first plane.
    if (file.is_imagej or file.is_stk or file.is_shaped) and file.series[0].size > pages[0].size:
        raise Unsupported("is a stack of several planes. Save each as a file of its own")
    return pages[0]


def size(path: Path) -> tuple[int, int]:
    with tifffile.TiffFile(path) as file:
        page = only_page(file)
        return page.imagelength, page.imagewidth


def decode(path: Path) -> tuple[np.ndarray, int, int]:
    """Height × width × (grey or RGB, and any alpha) in [0, 1]; the levels; the orientation.

    A pixel in which every channel has GeoTIFF's no-data value is NaN.
    """
    with tifffile.TiffFile(path) as file:
        page = only_page(file)
        kind = page.photometric
        if kind == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            kind = PHOTOMETRIC.RGB  # the JPEG decoder converts it
        _check_kind(page, kind)
        samples = page.asarray()
        samples = np.moveaxis(samples, 0, -1) if page.axes[0] == "S" else np.atleast_3d(samples)
        orientation, colormap = int(page.tags.valueof("Orientation", 1)), page.colormap
        no_data = page.tags.valueof("GDAL_NODATA", "nan").replace(",", ".")

    levels = 0 if samples.dtype.kind == "f" else 2**page.bitspersample
    gaps = (samples[..., : _CHANNELS[kind]] == float(no_data)).all(axis=-1)
    samples[gaps, : _CHANNELS[kind]] = 0  # a mark such as −1e308 would overflow float32
    pixels = np.divide(samples, max(levels - 1, 1), dtype=np.float32)
    colour, alpha = np.split(pixels, [_CHANNELS[kind]], axis=-1)
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if meaning == EXTRASAMPLE.UNSPECIFIED:
        alpha = alpha[..., :0]
    elif meaning == EXTRASAMPLE.ASSOCALPHA:
        colour = np.minimum(colour / np.where(alpha > 0, alpha, 1), 1)
    if kind == PHOTOMETRIC.MINISWHITE:
        colour = 1 - colour
    elif kind == PHOTOMETRIC.SEPARATED:
        colour = (1 - colour[..., :3]) * (1 - colour[..., 3:])
    elif kind == PHOTOMETRIC.PALETTE:
        # Palettes hold 8-bit colours in 16 bits, which some programs shift and others scale.
        palette = (colormap >> 8 if colormap.max() > 255 else colormap).T
        colour, levels = np.divide(palette[samples[..., 0].astype(int)], 255, dtype="f4"), 256
        colour = colour if np.ptp(colour, axis=-1).any() else colour[..., :1]
    colour[gaps] = np.nan
    return np.concatenate([colour, alpha], axis=-1), levels, orientation


def _check_kind(page: Any, kind: Any) -> None:
    if kind not in _CHANNELS:
        name = getattr(kind, "name", kind)
        raise Unsupported(f"is in {name} colours; grey, RGB, CMYK and palettes are read")
    extra = page.samplesperpixel - _CHANNELS[kind]
    unexplained = page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) and kind != PHOTOMETRIC.RGB
    if extra not in (0, 1) or unexplained:
        raise Unsupported(f"has {page.samplesperpixel} channels that are no colour picture")
    bits = page.bitspersample
    whole = page.dtype is not None and page.dtype.kind in "ub" and isinstance(bits, int)
    if not (whole and bits <= 16) and getattr(page.dtype, "kind", "") != "f":
        raise Unsupported(
            f"holds {page.dtype} values; unsigned ones of up to 16 bits, and floats, are read"
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise Unsupported(f"has {name} compression, which is not read")
