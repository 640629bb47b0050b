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
"""The most pixels in a file that is to be resized: 8192 × 8192."""
_OTHER_IMAGES = {".bmp", ".gif", ".webp", ".heic", ".avif"}
_OUR_RESULTS = ("weights.safetensors", "mixture.json")
"""A subfolder with one of these holds our own pictures, which are no data."""


class _Decoded(NamedTuple):
    pixels: np.ndarray  # height × width × 1 or 3 channels, in [0, 1]
    levels: int
    transparent: bool


def image_files(folder: Path) -> list[Path]:
    """The images below a folder, without hidden files and what archivers leave."""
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
    """Each folder once, however links lead to it."""
    root, visited = folder.resolve(), set()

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
        return file.read(26)


def _is_tiff(path: Path) -> bool:
    return _signature(path).startswith((b"II", b"MM"))


def _check_header(path: Path, resized: bool) -> None:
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
    with Image.open(path, formats=["PNG", "JPEG"]) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        if image.format == "PNG" and _signature(path)[24] == 16:  # the header's bit depth
            values = imagecodecs.png_decode(path.read_bytes())  # Pillow keeps 8 bits of colour
        elif image.mode == "1":
            values = np.asarray(image)
        else:
            values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
            grey_palette = image.mode == "P" and not np.ptp(values[..., :3], axis=-1).any()
            if grey_palette or image.mode in ("L", "LA"):
                values = np.delete(values, [1, 2], axis=-1)
    levels = LEVELS[values.dtype.name]
    return np.divide(np.atleast_3d(values), levels - 1, dtype=np.float32), levels, orientation


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo the turn or the mirroring that TIFF's and Exif's tag describes."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    rows, columns = (-1 if orientation in turned else 1 for turned in ((3, 4, 7, 8), (2, 3, 6, 7)))
    return pixels[::rows, ::columns]


def _decode(path: Path, size: tuple[int, int] | None) -> _Decoded:
    with _explained(path):
        pixels, levels, orientation = (tiff.decode if _is_tiff(path) else _decode_png_or_jpeg)(path)
    pixels = _upright(pixels, orientation)
    if not levels and ((pixels < 0) | (pixels > 1)).any():
        low, high = np.nanmin(pixels), np.nanmax(pixels)
        raise ValueError(f"{path} must lie in [0, 1], but runs from {low:g} to {high:g}.")
    transparent = False
    if pixels.shape[-1] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        transparent = bool((alpha < 1).any())
        pixels = pixels * alpha + (1 - alpha)
    if size is not None and size != pixels.shape[:2]:
        planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0)]
        resized = [plane.resize(size[::-1], Image.Resampling.BILINEAR) for plane in planes]
        # Only rounding can leave [0, 1].
        pixels = np.dstack([np.asarray(plane) for plane in resized]).clip(0, 1)
        levels = 256 if levels == 2 else levels
    if levels:  # blending leaves the levels, on which dequantising depends
        pixels = np.rint(pixels * (levels - 1)) / (levels - 1)
    return _Decoded(pixels, levels, transparent)


def from_folder(folder: Path, size: tuple[int, int] | None, colour: bool = False) -> Items:
    """The images below a folder, or one image. The first subfolder of each is its label.

    Each is decoded once now, so that a corrupt one is named before any training.
    """
    paths = image_files(folder) if folder.is_dir() else [folder]
    root = folder if folder.is_dir() else folder.parent
    if not paths:
        raise ValueError(f"{folder} holds no PNG, JPEG or TIFF image, and no train*.npz file.")
    if size is not None:
        check_size(size, "The size asked for")
    levels, transparent, first = np.empty(len(paths), int), 0, None
    with_gaps = []
    for row, path in enumerate(progress_bar(paths, "checking images")):
        _check_header(path, resized=size is not None)
        image = _decode(path, size)
        first = first or image.pixels.shape[:2]
        if image.pixels.shape[:2] != first:
            raise ValueError(
                f"The images differ in size: {paths[0]} is {first[0]}x{first[1]} and {path} is "
                f"{len(image.pixels)}x{image.pixels.shape[1]}. Use --resize HEIGHTxWIDTH."
            )
        check_size(image.pixels.shape, str(path))
        levels[row] = image.levels
        transparent += image.transparent
        colour |= image.pixels.shape[-1] == 3
        if np.isnan(image.pixels).any():
            with_gaps.append(path)
    if with_gaps:
        warn_of_data(
            f"Pixels with the file's no-data value, or NaN, are read as missing in "
            f"{listing(with_gaps, 3)}. If they are data, save the images without that value."
        )
    if transparent:
        warn_of_data(f"{transparent} images have transparent parts, which are laid over white.")

    assert first is not None
    full = (*first, 3 if colour else 1)
    names = np.array([path.relative_to(root).as_posix() for path in paths])
    labelled = all("/" in name for name in names)

    def fetch(rows: np.ndarray) -> np.ndarray:
        return np.stack(
            [np.broadcast_to(_decode(root / names[i], size).pixels, full) for i in rows]
        )

    labels = np.array([name.partition("/")[0] for name in names]) if labelled else None
    shape, rows = full if colour else first, np.arange(len(paths))
    return Items(fetch, shape, rows, levels, names, labels, _complete=not with_gaps)
