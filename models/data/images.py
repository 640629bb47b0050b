"""Items from a folder of images, which are decoded batch by batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffPage

from ..support.messages import listing, progress_bar, warn_of_data
from .items import LEVELS, Items, check_size

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
MAX_PIXELS = 2**26
"""The most pixels in a file that is to be resized: 8192 × 8192, or 768 MiB as float32 colours."""
_OTHER_IMAGES = {".bmp", ".gif", ".webp", ".heic", ".avif"}
_OUR_RESULTS = ("weights.safetensors", "mixture.json")
"""A subfolder with one of these holds our own pictures, which are no data."""

_PNG_BIT_DEPTH = 24
"""Its byte in the file: after the signature (8), IHDR's length and name (8), and the size (8)."""
# What each value of TIFF's and Exif's orientation tag asks for, in this order. 1 is upright.
_SWAPS_AXES = 5, 6, 7, 8
_FLIPS_ROWS = 3, 4, 7, 8
_FLIPS_COLUMNS = 2, 3, 6, 7


class _Decoded(NamedTuple):
    """An image as it is served: upright, opaque and of the size that was asked for."""

    pixels: np.ndarray
    """The values in [0, 1], as height × width × 1 or 3 channels."""
    levels: int
    """The number of levels that they lie on, or 0 for floats."""
    transparent: bool
    """Whether any of it was laid over white."""


def image_files(folder: Path) -> list[Path]:
    """List the images below a folder, without hidden files and what archivers leave."""
    files = sorted(
        Path(parent) / name
        for parent, names in _walk(folder)
        for name in names
        if not name.startswith(".")
    )
    if others := [file for file in files if file.suffix.lower() in _OTHER_IMAGES]:
        warn_of_data(f"Only PNG, JPEG and TIFF are read. Passed over: {listing(others, 3)}.")
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _walk(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each folder with its files' names, and only once, however links lead to it."""
    root = folder.resolve()
    visited = set()

    def is_new(path: Path) -> bool:
        real = path.resolve()
        leads_back = path.is_symlink() and (real.is_relative_to(root) or root.is_relative_to(real))
        if leads_back or real in visited or any((path / name).exists() for name in _OUR_RESULTS):
            return False
        visited.add(real)
        return True

    for parent, folders, names in os.walk(folder, followlinks=True):
        shown = (name for name in sorted(folders) if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in shown if is_new(Path(parent, name))]
        yield parent, names


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn the decoders' errors into a `ValueError` that names the file."""
    try:
        yield
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.") from error
    except (Unsupported, NotImplementedError) as error:
        raise ValueError(f"{path} {error}.") from error
    except (OSError, SyntaxError, RuntimeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} is corrupt, or is not an image: {error}") from error


def _signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PNG_BIT_DEPTH + 2)


def _is_tiff(path: Path) -> bool:
    return _signature(path).startswith((b"II", b"MM"))  # TIFF's two byte orders


def _check_header(path: Path, resized: bool) -> None:
    """Refuse an image that is too large, before it is decoded."""
    with _explained(path):
        if _is_tiff(path):
            height, width = size(path)
        else:
            with Image.open(path, formats=["PNG", "JPEG"]) as image:
                width, height = image.size
    if height * width > MAX_PIXELS:
        raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.")
    if not resized:
        check_size((height, width), str(path))


def _decode_png_or_jpeg(path: Path) -> tuple[np.ndarray, int, int]:
    """Give the pixels, the number of levels and the orientation, as `decode` does."""
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and _signature(path)[_PNG_BIT_DEPTH] == 16:
            values = imagecodecs.png_decode(path.read_bytes())  # Pillow keeps 8 bits of colour
        elif image.mode == "1":
            values = np.asarray(image)
        else:
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            grey_palette = image.mode == "P" and not np.ptp(values[..., :3], axis=-1).any()
            if grey_palette or image.mode in ("L", "LA"):
                values = np.delete(values, [1, 2], axis=-1)  # green and blue repeat red
    levels = LEVELS[values.dtype.name]
    pixels = np.divide(np.atleast_3d(values), levels - 1, dtype=np.float32)
    return pixels, levels, orientation


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo the turn or the mirroring that TIFF's and Exif's tag describes."""
    if orientation in _SWAPS_AXES:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _FLIPS_ROWS:
        pixels = pixels[::-1]
    if orientation in _FLIPS_COLUMNS:
        pixels = pixels[:, ::-1]
    return pixels


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize each channel by itself, since Pillow's images of floats have only one."""
    height, width = size
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
    resized = [plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
    # Only rounding can leave [0, 1].
    return np.dstack([np.asarray(plane) for plane in resized]).clip(0, 1)


def _decode(path: Path, size: tuple[int, int] | None) -> _Decoded:
    with _explained(path):
        decoder = decode if _is_tiff(path) else _decode_png_or_jpeg
        pixels, levels, orientation = decoder(path)
    pixels = _upright(pixels, orientation)
    if not levels and ((pixels < 0) | (pixels > 1)).any():
        low, high = np.nanmin(pixels), np.nanmax(pixels)
        raise ValueError(f"{path} must lie in [0, 1], but runs from {low:g} to {high:g}.")
    transparent = False
    if pixels.shape[-1] in (2, 4):  # grey or RGB, and alpha
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        transparent = bool((alpha < 1).any())
        pixels = pixels * alpha + (1 - alpha)
    if size is not None and size != pixels.shape[:2]:
        pixels = _resized(pixels, size)
        if levels == 2:  # black and white blend to greys
            levels = 256
    if levels:  # blending leaves the levels, on which dequantising depends
        pixels = np.rint(pixels * (levels - 1)) / (levels - 1)
    return _Decoded(pixels, levels, transparent)


def from_folder(folder: Path, size: tuple[int, int] | None, colour: bool = False) -> Items:
    """Open the images below a folder, or one image. The first subfolder of each is its label.

    Each is decoded once now, so that a corrupt one is named before any training. With `colour`,
    the items have three channels even if every image is grey.
    """
    paths = image_files(folder) if folder.is_dir() else [folder]
    root = folder if folder.is_dir() else folder.parent
    if not paths:
        raise ValueError(f"{folder} holds no PNG, JPEG or TIFF image, and no train*.npz file.")
    if size is not None:
        check_size(size, "The size asked for")

    levels = np.empty(len(paths), int)
    first_size = None
    transparent = 0
    with_gaps = []
    for row, path in enumerate(progress_bar(paths, "checking images")):
        _check_header(path, resized=size is not None)
        image = _decode(path, size)
        height, width, channels = image.pixels.shape
        first_size = first_size or (height, width)
        if (height, width) != first_size:
            raise ValueError(
                f"The images differ in size: {paths[0]} is {first_size[0]}x{first_size[1]} and "
                f"{path} is {height}x{width}. Use --resize HEIGHTxWIDTH."
            )
        check_size(image.pixels.shape, str(path))
        levels[row] = image.levels
        transparent += image.transparent
        colour |= channels == 3
        if np.isnan(image.pixels).any():
            with_gaps.append(path)
    if with_gaps:
        warn_of_data(
            f"Pixels with the file's no-data value, or NaN, are read as missing in "
            f"{listing(with_gaps, 3)}. If they are data, save the images without that value."
        )
    if transparent:
        warn_of_data(f"{transparent} images have transparent parts, which are laid over white.")

    assert first_size is not None
    full = (*first_size, 3 if colour else 1)
    names = np.array([path.relative_to(root).as_posix() for path in paths])
    labelled = all("/" in name for name in names)

    def fetch(rows: np.ndarray) -> np.ndarray:
        images = (_decode(root / names[row], size) for row in rows)
        # A grey image among colour ones is repeated over their channels.
        return np.stack([np.broadcast_to(image.pixels, full) for image in images])

    labels = np.array([name.partition("/")[0] for name in names]) if labelled else None
    shape = full if colour else first_size
    rows = np.arange(len(paths))
    return Items(fetch, shape, rows, levels, names, labels, _complete=not with_gaps)


# MERGED: A TIFF file's picture, from its samples and the tags that say what they mean.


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
