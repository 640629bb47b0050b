"""Folders of images, which are decoded batch by batch.

Pillow reads PNG and JPEG. It would cut 16-bit colour to 8 bits, so imagecodecs reads 16-bit PNG and
tifffile reads TIFF. tifffile returns raw samples, which are interpreted here.
"""

import os
from collections.abc import Iterator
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
_OTHER_IMAGES = {".bmp", ".gif", ".webp", ".heic", ".avif"}
_OUR_RESULTS = ("weights.safetensors", "mixture.json")
"""A subfolder with one of these files holds our own plots, and is skipped."""
_MAX_PIXELS = 2**26
"""The most pixels in a file: 8192 × 8192, or 768 MiB as float32 colours."""
_TOO_LARGE = f"is over the limit of {_MAX_PIXELS:,} pixels"
_PNG_BIT_DEPTH = 24
"""Its offset in the file: after the signature (8), IHDR's length and name (8), and the size (8)."""

# The values of TIFF's and Exif's orientation tag that need each step, in this order. 1 is upright.
_SWAPS_AXES = 5, 6, 7, 8
_FLIPS_ROWS = 3, 4, 7, 8
_FLIPS_COLUMNS = 2, 3, 6, 7

_TIFF_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.SEPARATED: 4,  # CMYK
}
"""The samples in a pixel, without alpha, for each supported colour space."""
_PAGES_TO_INSPECT = 3
"""Enough for an image, a thumbnail and a second image, without parsing a long stack's tags."""


class _Unsupported(ValueError):
    """The file is valid, but cannot be used. The message follows its name."""


class _Decoded(NamedTuple):
    pixels: np.ndarray
    """Values in [0, 1], of shape (height, width, 1 or 3)."""
    levels: int
    """The number of levels that they lie on, or 0 for floats."""
    was_transparent: bool


def from_images(folder: Path, size: tuple[int, int] | None, colour: bool = False) -> Items:
    """Open the images below a folder, or one image. The first subfolder of each is its label.

    Each is decoded once now, so that a corrupt file is named before any training. With `colour`,
    the items have three channels even if every image is grey.
    """
    root, paths = (folder, _image_files(folder)) if folder.is_dir() else (folder.parent, [folder])
    if not paths:
        raise ValueError(f"{folder} holds no PNG, JPEG or TIFF image, and no train*.npz file.")
    if size is not None:
        check_size(size, "The size asked for")

    levels = np.empty(len(paths), int)
    transparent = 0
    with_missing = []
    for row, path in enumerate(progress_bar(paths, "checking images")):
        pixels, levels[row], was_transparent = _decode(path, size)
        check_size(pixels.shape, str(path))
        if row == 0:
            height, width = pixels.shape[:2]
        elif pixels.shape[:2] != (height, width):
            raise ValueError(
                f"The images differ in size: {paths[0]} is {height}x{width} and {path} is "
                f"{pixels.shape[0]}x{pixels.shape[1]}. Use --resize HEIGHTxWIDTH."
            )
        transparent += was_transparent
        colour |= pixels.shape[2] == 3
        if np.isnan(pixels).any():
            with_missing.append(path)
    if with_missing:
        warn_of_data(
            f"Pixels with the file's no-data value, or NaN, are read as missing in "
            f"{listing(with_missing, 3)}. If they are data, save the images without that value."
        )
    if transparent:
        warn_of_data(f"{transparent} images have transparent parts, which are laid over white.")

    names = np.array([path.relative_to(root).as_posix() for path in paths])
    is_labelled = all("/" in name for name in names)
    labels = np.array([name.partition("/")[0] for name in names]) if is_labelled else None

    def fetch(rows: np.ndarray) -> np.ndarray:
        images = (_decode(root / names[row], size).pixels for row in rows)
        # A grey image among colour ones is repeated over their channels.
        return np.stack([np.broadcast_to(x, (height, width, 3 if colour else 1)) for x in images])

    shape = (height, width, 3) if colour else (height, width)
    rows = np.arange(len(paths))
    return Items(fetch, shape, rows, levels, names, labels, _complete=not with_missing)


def _image_files(folder: Path) -> list[Path]:
    files = sorted(file for file in _walk(folder) if not file.name.startswith("."))
    if others := [file for file in files if file.suffix.lower() in _OTHER_IMAGES]:
        warn_of_data(f"Only PNG, JPEG and TIFF are read. Skipped: {listing(others, 3)}.")
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _walk(folder: Path) -> Iterator[Path]:
    """Yield the files below a folder. Visit each subfolder once, whatever links lead to it."""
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
        visible = (name for name in sorted(folders) if not name.startswith((".", "__MACOSX")))
        folders[:] = [name for name in visible if is_new(Path(parent, name))]
        yield from (Path(parent, name) for name in names)


def _decode(path: Path, size: tuple[int, int] | None) -> _Decoded:
    """Return the image upright, opaque and of the given size."""
    try:
        is_tiff = _first_bytes(path).startswith((b"II", b"MM"))  # TIFF's two byte orders
        pixels, levels, orientation = _read_tiff(path) if is_tiff else _read_png_or_jpeg(path)
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} {_TOO_LARGE}.") from error
    except (_Unsupported, NotImplementedError) as error:
        raise ValueError(f"{path} {error}.") from error
    except (OSError, SyntaxError, RuntimeError, ValueError, IndexError) as error:
        raise ValueError(f"{path} is corrupt, or is not an image: {error}") from error

    pixels = _upright(pixels, orientation)
    if not levels and ((pixels < 0) | (pixels > 1)).any():
        low, high = np.nanmin(pixels), np.nanmax(pixels)
        raise ValueError(f"{path} must lie in [0, 1], but runs from {low:g} to {high:g}.")
    was_transparent = False
    if pixels.shape[-1] in (2, 4):  # grey or RGB, and alpha
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        was_transparent = bool((alpha < 1).any())
        pixels = pixels * alpha + (1 - alpha)
    if size is not None and size != pixels.shape[:2]:
        pixels = _resized(pixels, *size)
        if levels == 2:  # black and white blend to greys
            levels = 256
    if levels:  # blending moves values off their levels, which dequantising relies on
        pixels = np.rint(pixels * (levels - 1)) / (levels - 1)
    return _Decoded(pixels, levels, was_transparent)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PNG_BIT_DEPTH + 1)


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation in _SWAPS_AXES:
        pixels = pixels.swapaxes(0, 1)
    if orientation in _FLIPS_ROWS:
        pixels = pixels[::-1]
    if orientation in _FLIPS_COLUMNS:
        pixels = pixels[:, ::-1]
    return pixels


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    """Resize each channel by itself, since Pillow's float images have only one."""
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
    resized = [plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
    return np.dstack([np.asarray(plane) for plane in resized]).clip(0, 1)  # only rounding


def _read_png_or_jpeg(path: Path) -> tuple[np.ndarray, int, int]:
    """Return the pixels with any alpha, the number of levels and the orientation tag."""
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        if image.height * image.width > _MAX_PIXELS:
            raise _Unsupported(_TOO_LARGE)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and _first_bytes(path)[_PNG_BIT_DEPTH] == 16:
            values = imagecodecs.png_decode(path.read_bytes())
        elif image.mode == "1":
            values = np.asarray(image)
        else:
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            has_grey_palette = image.mode == "P" and not np.ptp(values[..., :3], axis=-1).any()
            if has_grey_palette or image.mode in ("L", "LA"):
                values = np.delete(values, [1, 2], axis=-1)  # green and blue repeat red
    levels = LEVELS[values.dtype.name]
    return np.divide(np.atleast_3d(values), levels - 1, dtype=np.float32), levels, orientation


def _read_tiff(path: Path) -> tuple[np.ndarray, int, int]:
    """Return the same. A pixel with GeoTIFF's no-data value in every channel is NaN."""
    with tifffile.TiffFile(path) as file:
        page = _only_page(file)
        space = page.photometric
        if space == PHOTOMETRIC.YCBCR and page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            space = PHOTOMETRIC.RGB  # the JPEG decoder converts it
        _check_supported(page, space)
        samples = page.asarray()
        channels_first = page.axes[0] == "S"
        samples = np.moveaxis(samples, 0, -1) if channels_first else np.atleast_3d(samples)
        orientation = int(page.tags.valueof("Orientation", 1))
        colormap = page.colormap
        no_data = _no_data_value(page.tags.valueof("GDAL_NODATA", "nan"), samples.dtype)

    levels = 0 if samples.dtype.kind == "f" else 2**page.bitspersample
    channels = _TIFF_CHANNELS[space]
    missing = (samples[..., :channels] == no_data).all(axis=-1)
    samples[missing, :channels] = 0  # a value such as −1e308 would overflow float32
    pixels = np.divide(samples, max(levels - 1, 1), dtype=np.float32)
    colour, alpha = np.split(pixels, [channels], axis=-1)

    extra = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA
    if extra == EXTRASAMPLE.UNSPECIFIED:  # the extra channel is not alpha
        alpha = alpha[..., :0]
    elif extra == EXTRASAMPLE.ASSOCALPHA:  # the colours are premultiplied
        colour = np.minimum(colour / np.where(alpha > 0, alpha, 1), 1)

    if space == PHOTOMETRIC.MINISWHITE:
        colour = 1 - colour
    elif space == PHOTOMETRIC.SEPARATED:
        colour = (1 - colour[..., :3]) * (1 - colour[..., 3:])
    elif space == PHOTOMETRIC.PALETTE:
        colour, levels = _from_palette(samples[..., 0], colormap), 256
    colour[missing] = np.nan
    return np.concatenate([colour, alpha], axis=-1), levels, orientation


def _only_page(file: tifffile.TiffFile) -> TiffPage:
    """Return the file's one image, ignoring thumbnails, and refuse a stack."""
    first_pages = file.pages[:_PAGES_TO_INSPECT]
    pages = [page.aspage() for page in first_pages if not getattr(page, "is_reduced", False)]
    if len(pages) != 1 or pages[0].imagedepth > 1:
        raise _Unsupported("has several pages. Save each as a file of its own")
    # ImageJ and MetaMorph may store a whole stack behind the tags of its first plane.
    if (file.is_imagej or file.is_stk or file.is_shaped) and file.series[0].size > pages[0].size:
        raise _Unsupported("is a stack of several planes. Save each as a file of its own")
    return pages[0]


def _check_supported(page: TiffPage, space: int) -> None:
    if page.imagelength * page.imagewidth > _MAX_PIXELS:
        raise _Unsupported(_TOO_LARGE)
    if space not in _TIFF_CHANNELS:
        name = getattr(space, "name", space)
        raise _Unsupported(f"is in {name} colours; grey, RGB, CMYK and palettes are read")
    extra = page.samplesperpixel - _TIFF_CHANNELS[space]
    is_unexplained = page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) and space != PHOTOMETRIC.RGB
    if extra not in (0, 1) or is_unexplained:
        raise _Unsupported(f"has {page.samplesperpixel} channels, and is not a colour image")
    kind, bits = getattr(page.dtype, "kind", None), page.bitspersample
    if not (kind == "f" or (kind in ("u", "b") and isinstance(bits, int) and bits <= 16)):
        raise _Unsupported(
            f"holds {page.dtype} values; unsigned ones of up to 16 bits, and floats, are read"
        )
    if page.compression not in tifffile.TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise _Unsupported(f"has {name} compression, which is not read")


def _from_palette(indices: np.ndarray, colormap: np.ndarray | None) -> np.ndarray:
    """Look up each pixel's colour. An image that uses only greys gets one channel."""
    if colormap is None:
        raise ValueError("its palette is missing.")
    # Palettes hold 8-bit colours in 16 bits, which some programs shift and others scale.
    if colormap.max() > 255:
        colormap = colormap >> 8
    colour = np.divide(colormap.T[indices.astype(int)], 255, dtype=np.float32)
    return colour if np.ptp(colour, axis=-1).any() else colour[..., :1]


def _no_data_value(tag: str, dtype: np.dtype) -> float | np.floating:
    """Parse the tag. For floats, round it as the samples were rounded, so that it equals them."""
    value = float(tag.replace(",", "."))
    with np.errstate(over="ignore"):
        return dtype.type(value) if dtype.kind == "f" else value
