"""The files of `cb-ppl vae sample`: the one that is named, and the others of its stem."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..support.files import check_writable, digest, write_figure, write_with
from ..support.messages import warn_of_data

if TYPE_CHECKING:
    import numpy as np

SUFFIXES = ".png", ".npy", ".csv"
_MARKS = {".npy": "cb-ppl samples", ".csv": "cb-ppl table"}
"""The keys under which our picture holds the hashes of the files that were written with it."""


def files(named: Path, seed: int, is_table: bool) -> dict[str, Path]:
    """Give the paths to write, by suffix. A file that was not named is replaced only if ours."""
    suffixes = SUFFIXES if is_table else (".png", ".npy")
    paths = {suffix: named.with_suffix(suffix) for suffix in suffixes}
    ours = _written_together(named)
    if named.stem == f"samples_seed{seed}":
        ours |= {".png", ".npy"}  # the default names are ours, marked or not
    for suffix, path in list(paths.items()):
        if suffix != named.suffix.lower() and suffix not in ours and path.exists():
            warn_of_data(f"{path} exists and was not named, so it is left as it is.")
            del paths[suffix]
    paths[named.suffix.lower()] = named
    for path in paths.values():
        check_writable(path)
    return paths


def _written_together(named: Path) -> set[str]:
    """Give the suffixes of our picture of this stem, and of the files whose hashes it holds."""
    picture = named.with_suffix(".png")
    content = picture.read_bytes() if picture.is_file() else b""
    marked = set()
    for suffix, key in _MARKS.items():
        path = named.with_suffix(suffix)
        # A PNG stores a text as its key, a zero byte and its value.
        if path.is_file() and f"{key}\0{digest(path)}".encode() in content:
            marked |= {".png", suffix}
    return marked


def write(paths: dict[str, Path], samples: "np.ndarray", columns: list[str] | None) -> None:
    """Write the files, and the picture last, since it holds the hashes of the others."""
    import numpy as np
    import pandas as pd

    from ..data.tables import write_table
    from ..vae.results.pictures import samples_figure

    for path in paths.values():
        path.parent.mkdir(parents=True, exist_ok=True)
    if ".npy" in paths:
        write_with(paths[".npy"], lambda buffer: np.save(buffer, samples))
    if ".csv" in paths:
        table = pd.DataFrame(samples.reshape(len(samples), -1), columns=columns)
        write_table(paths[".csv"], table, index=False)
    if ".png" in paths:
        marks = {key: digest(paths[suffix]) for suffix, key in _MARKS.items() if suffix in paths}
        write_figure(paths[".png"], samples_figure(samples, columns), metadata=marks)
