"""Which format a table's file has, by its name, and how to get at its content."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from ..support.messages import listing

TEXT = (".csv", ".tsv", ".tab", ".txt")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
STORED = (".parquet", ".pq", ".feather", ".dta")
MAX_BYTES = 4 * 2**30
"""The limit for a table, which is held in memory. Text also counts as it is unpacked."""


def suffix_of(path: Path) -> str:
    """Give the format's suffix: .csv for survey.dta.csv, and .dta for survey.dta.gz."""
    if path.suffix.lower() in WORKBOOKS:
        return path.suffix.lower()
    known = [suffix for suffix in map(str.lower, path.suffixes) if suffix in TEXT + STORED]
    return known[-1] if known else ".csv"


def check_bytes(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 4 GiB for a table. Use a .npy file.")


@contextmanager
def unzipped(path: Path) -> Iterator[Path | IO[bytes]]:
    """Open the one table in a zip file. Any other path is left for pandas to open."""
    if path.suffix.lower() != ".zip":
        yield path
        return
    with zipfile.ZipFile(path) as archive:
        files = [member for member in archive.infolist() if _is_content(member)]
        if len(files) != 1:
            found = listing(member.filename for member in files) or "no file"
            raise ValueError(f"it holds {found}. Unpack it, and name one table.")
        check_bytes(path, files[0].file_size)
        with archive.open(files[0]) as file:
            yield file


def _is_content(member: zipfile.ZipInfo) -> bool:
    """Tell whether a member is a file of the user's, and not one that an archiver left."""
    hidden = Path(member.filename).name.startswith(".")
    return not (member.is_dir() or hidden or member.filename.startswith("__MACOSX/"))
