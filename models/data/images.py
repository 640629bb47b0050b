"""Items from a folder of images, which are decoded batch by batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from ..support.messages import listing, progress_bar, warn_of_data
from . import tiff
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
    except (tiff.Unsupported, NotImplementedError) as error:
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
            height, width = tiff.size(path)
        else:
            with Image.open(path, formats=["PNG", "JPEG"]) as image:
                width, height = image.size
    if height * width > MAX_PIXELS:
        raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.")
    if not resized:
        check_size((height, width), str(path))


def _decode_png_or_jpeg(path: Path) -> tuple[np.ndarray, int, int]:
    """Give the pixels, the number of levels and the orientation, as `tiff.decode` does."""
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
        decode = tiff.decode if _is_tiff(path) else _decode_png_or_jpeg
        pixels, levels, orientation = decode(path)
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
