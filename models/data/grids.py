"""The cells of a text file or a workbook below its header, before any is interpreted."""

import csv
import io
from collections.abc import Collection, Container, Hashable, Iterator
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

_LINES_AT_ONCE = 4096
"""More would take fewer calls, but unpack more of a file before its size is refused."""


def of_text(
    path: Path,
    sep: str | None,
    header: layout.HeaderOption,
    skipped: Collection[int],
    encoding: str | None,
    only_text: Container[str] | None,
) -> Grid:
    """Read a text file's cells as text.

    With `only_text`, the first column and those of these names are kept as text, and pandas may
    read the others as numbers, which is faster.
    """
    content = b"".join(_text(path, encoding))
    head = list(islice(io.BytesIO(content), layout.rows_to_inspect(header, skipped)))
    if sep in (r"\t", "tab"):
        sep = "\t"
    sep, rows = layout.split([line.decode() for line in head], sep, skipped)
    # Elsewhere, a header that is one cell short has as likely lost its last name.
    may_be_from_r = sep in "\t " or head[-1].startswith(b'"')
    found = layout.find_header(rows, header, may_be_from_r)
    below_titles = rows[max(found.start - 1, 0) :]
    width = max(map(len, below_titles))

    dtype: type | dict[Hashable, type] = object
    # A comma inside a cell may be a decimal mark, which only `cells.Notation` can decide.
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
        skip_blank_lines=False,  # so that each row keeps its number
        skipinitialspace=True,
        keep_default_na=False,
        na_values=[""] if dtype is object else list(cells.MISSING),
        low_memory=False,
    )
    every_place = np.arange(len(table) + len(left_out))
    places = np.setdiff1d(every_place, left_out)[: len(table)]
    table = _numbered(table, places)
    if content.count(b"\n") > len(every_place):  # some cell spans lines
        _refuse_stray_quotes(table, sep, layout.filled(found.names) or width)
    return table, found


def _refuse_stray_quotes(table: pd.DataFrame, sep: str, width: int) -> None:
    """Refuse quotes, such as ditto marks, that have made one cell of the rows between them."""
    text = table.select_dtypes(exclude="number")
    for row, found in zip(text.index, text.to_numpy(object), strict=True):
        spanning = (cell for cell in found if isinstance(cell, str) and "\n" in cell)
        if any(layout.holds_rows(cell, sep, width) for cell in spanning):
            raise ValueError(
                f'row {row} has a " that opens a cell, and the next rows lie inside it. If it is a '
                "ditto mark, write the value in its place. Otherwise remove it."
            )


def _numbered(table: pd.DataFrame, places: np.ndarray) -> pd.DataFrame:
    """Index the rows by their places in the file, counted from 1 as a spreadsheet does."""
    return table.set_axis(pd.Index(places + 1, name=cells.ROW))


def _text(path: Path, encoding: str | None) -> Iterator[bytes]:
    """Yield the file's lines in UTF-8, a chunk at a time.

    They are read as one column of a table, so that pandas unpacks and decodes the file.
    """
    size = 0
    with (
        formats.unzipped(path) as source,
        pd.read_csv(
            source,
            encoding=encoding,
            chunksize=_LINES_AT_ONCE,
            sep="\x1f",  # a control character that text seldom holds, so lines stay whole
            quoting=csv.QUOTE_NONE,
            na_filter=False,
            names=["line"],
            dtype=object,
            skip_blank_lines=False,
        ) as chunks,
    ):
        for chunk in chunks:
            content = cells.mark_quoted("\n".join(chunk.line) + "\n").encode()
            size += len(content)
            formats.check_bytes(path, size)
            yield content


def of_workbook(
    path: Path, sheet: str | None, header: layout.HeaderOption, skipped: Collection[int]
) -> Grid:
    """Read a sheet's cells. It may have titles as text may, but it stores its numbers."""
    table = _sheet(path, sheet)
    head = table.head(layout.rows_to_inspect(header, skipped)).to_numpy(na_value="")
    found = layout.find_header(layout.as_rows(head, skipped), header)
    places = np.setdiff1d(np.arange(found.start, len(table)), list(skipped))
    table = _numbered(table.iloc[places], places)
    # An empty cell is "", and only a formula that has an error or no value is NaN.
    errors = np.argwhere(table.isna())
    if len(errors):
        row, column = errors[0]
        name = layout.cell_at(found.names, column) or f"column {column + 1}"
        warn_of_data(
            f"In {path}, formulas with an error such as #DIV/0!, or with no stored value, are read "
            f"as missing ({len(errors)} in all). The first is in column {name!r}, row "
            f"{table.index[row]}. Mend or empty them, or let a spreadsheet compute and save them."
        )
    return table, found


def _sheet(path: Path, sheet: str | None) -> pd.DataFrame:
    if path.suffix.lower() == ".ods" and find_spec("odf") is None:
        raise ValueError("it is an OpenDocument file. Save it as .xlsx, or `pip install odfpy`.")
    with pd.ExcelFile(path) as book:
        names = book.sheet_names
        if sheet is None and len(names) > 1:
            warn_of_data(f"{path} has the sheets {listing(names)}. The first is read; see --sheet.")
        table = pd.read_excel(book, sheet or 0, header=None, dtype=object, na_filter=False)
        if not hasattr(book.book, "worksheets"):  # only openpyxl's books tell of formulas
            return table
        name = sheet if isinstance(sheet, str) else names[sheet or 0]
        places = _uncomputed(path, book.book[name])
    if not places:
        return table
    rows, columns = np.transpose(places)
    # pandas has cut off the last rows and columns if they have no value.
    grid = np.full(np.maximum(table.shape, (rows.max() + 1, columns.max() + 1)), "", object)
    grid[: len(table), : table.shape[1]] = table
    grid[rows, columns] = np.nan
    return pd.DataFrame(grid, dtype=object)


def _uncomputed(path: Path, values: Any) -> list[tuple[int, int]]:
    """Find the formulas that a program wrote with no value. `values` is openpyxl's sheet."""
    with pd.ExcelFile(path, engine="openpyxl", engine_kwargs={"data_only": False}) as book:
        written = book.book[values.title]
        written.reset_dimensions()  # the stored ones may be wrong
        formulas = {(x.row, x.column) for row in written.rows for x in row if x.data_type == "f"}
    if not formulas:
        return []
    # A formula whose value is the empty text has another type.
    return [
        (row, column)
        for row, found in enumerate(values.rows)
        for column, cell in enumerate(found)
        if cell.value is None and cell.data_type == "n" and (row + 1, column + 1) in formulas
    ]
