"""Items from a folder of images, which are decoded batch by batch."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from cb_ppl._extras import require

from ..messages import listing, progress_bar, warn_of_data
from .items import Items, check_size

SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff"}
MAX_PIXELS = 2**26
"""The most pixels in a file that is to be resized: 8192 × 8192."""
_OTHER_IMAGES = {".bmp", ".gif", ".webp", ".heic", ".avif"}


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
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        yield parent, names


@contextmanager
def _opened(path: Path) -> Iterator[ImageFile]:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "TIFF"]) as image:
            yield image
    except Image.DecompressionBombError as error:
        raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.") from error
    except (OSError, SyntaxError, RuntimeError) as error:
        raise ValueError(f"{path} is corrupt, or is not an image: {error}") from error


def _check_header(path: Path, resized: bool) -> None:
    with _opened(path) as image:
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"{path} is over the limit of {MAX_PIXELS:,} pixels.")
        if not resized:
            check_size((image.height, image.width), str(path))
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise ValueError(f"{path} has several pages. Save each as a file of its own.")


def _stored_values(file: ImageFile, path: Path) -> np.ndarray:
    if len(file.getbands()) > 1 and any(";16" in str(tile.args) for tile in file.tile):
        require("pyro", "imagecodecs")
        import imagecodecs  # Pillow would keep only the upper 8 bits of 16-bit colour

        decode = imagecodecs.png_decode if file.format == "PNG" else imagecodecs.tiff_decode
        return np.asarray(decode(path.read_bytes()))
    image = ImageOps.exif_transpose(file)
    if image.mode in ("1", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    grey = image.mode in ("L", "LA")
    if image.mode == "P":
        grey = not np.ptp(np.asarray(image.convert("RGBA"))[..., :3], axis=-1).any()
    values = np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return np.delete(values, [1, 2], axis=-1) if grey else values


def _decode(path: Path, size: tuple[int, int] | None) -> _Decoded:
    with _opened(path) as image:
        stored = np.atleast_3d(_stored_values(image, path))
    levels = {"bool": 2, "uint8": 256, "uint16": 65536, "float32": 0}.get(stored.dtype.name)
    if levels is None:
        raise ValueError(f"{path} holds {stored.dtype} values; 8 or 16 bits, or floats, are read.")
    pixels = np.divide(stored, max(levels - 1, 1), dtype=np.float32)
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
        pixels = np.dstack([np.asarray(plane) for plane in resized]).clip(
            0, 1
        )  # only rounding can leave [0, 1]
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
    return Items(fetch, full if colour else first, np.arange(len(paths)), levels, names, labels)
