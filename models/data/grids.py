"""The cells of a text file or a workbook below its header, before any is interpreted."""

import csv
import io
from collections.abc import Collection, Container, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..support.messages import listing, warn_of_data
from . import cells, formats, layout

Grid = tuple[pd.DataFrame, layout.Header]
"""The cells, indexed by their rows' numbers, and their header."""


def of_text(
    path: Path,
    sep: str | None,
    header: Any,
    skipped: Collection[int],
    encoding: str | None,
    only_text: Container[str] | None,
) -> Grid:
    """Cells as text; or with `only_text`, those columns and the first, and numbers elsewhere."""
    content = b"".join(_text(path, encoding))
    head = islice(io.BytesIO(content), layout.rows_to_inspect(header, skipped))
    sep = {r"\t": "\t", "tab": "\t"}.get(sep or "", sep)
    sep, rows = layout.split([line.decode() for line in head], sep, skipped)
    found = layout.find_header(rows, header)
    width = max(map(len, rows[max(found.start - 1, 0) :]))
    dtype: Any = object
    if only_text is not None and b"," not in content.replace(sep.encode(), b""):
        named = (i for i, name in enumerate(found.names) if name.casefold() in only_text)
        dtype = dict.fromkeys([0, *named], object)
    left_out = sorted({*range(found.start), *skipped})
    table = pd.read_csv(
        io.BytesIO(content),
        sep=sep,
        header=None,
        names=range(width),
        index_col=False,
        dtype=dtype,
        skiprows=left_out,
        skip_blank_lines=False,
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""] if dtype is object else list(cells.MISSING),
        low_memory=False,
    )
    places = np.setdiff1d(np.arange(len(table) + len(left_out)), left_out)[: len(table)]
    return table.set_axis(pd.Index(places + 1, name=cells.ROW)), found


def _text(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Whole lines as one column, so that pandas unpacks and decodes the file."""
    whole_lines: dict[str, Any] = {"sep": "\x1f", "quoting": csv.QUOTE_NONE, "na_filter": False}
    whole_lines |= {"names": ["line"], "dtype": object, "skip_blank_lines": False}
    size = 0
    with (
        formats.unzipped(path) as source,
        pd.read_csv(source, encoding=encoding, chunksize=4096, **whole_lines) as chunks,
    ):
        for chunk in chunks:
            content = cells.mark_quoted("\n".join(chunk.line) + "\n").encode()
            formats.check_bytes(path, size := size + len(content))
            yield content


def of_workbook(path: Path, sheet: str | None, header: Any, skipped: Collection[int]) -> Grid:
    """A sheet has titles and empty rows as a text file has, but its numbers are stored as such."""
    table = _sheet(path, sheet)
    head = table.head(layout.rows_to_inspect(header, skipped)).to_numpy(na_value="")
    found = layout.find_header(layout.as_rows(head, skipped), header)
    places = np.setdiff1d(np.arange(found.start, len(table)), list(skipped))
    table = table.iloc[places].set_axis(pd.Index(places + 1, name=cells.ROW))
    # pandas gives an empty cell as "", and only a formula's error as NaN.
    if len(errors := np.argwhere(table.isna())):
        row, column = errors[0]
        name = "".join(found.names[column : column + 1]) or f"column {column + 1}"
        warn_of_data(
            f"In {path}, cells with an error such as #DIV/0! are read as missing ({len(errors)} "
            f"in all). The first is in column {name!r}, row {table.index[row]}. Mend or empty them."
        )
    return table, found


def _sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".ods" and find_spec("odf") is None:
        raise ValueError("it is an OpenDocument file. Save it as .xlsx, or `pip install odfpy`.")
    with pd.ExcelFile(path) as book:
        if sheet is None and len(names := book.sheet_names) > 1:
            warn_of_data(f"{path} has the sheets {listing(names)}. The first is read; see --sheet.")
        return pd.read_excel(book, sheet or 0, header=None, dtype=object, na_filter=False)
