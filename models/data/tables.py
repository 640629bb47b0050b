"""The one reader of tables, and the one writer."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from ..support.files import user_path, write_atomically
from ..support.messages import listing, warn_of_data
from . import cells, formats, grids, layout, stored

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"
"""The first characters with which a spreadsheet may take a cell for a formula."""
_SIGNED_NUMBER = re.compile(r"[-+](?:[\d.,]*\d[.,]?(?:[eE][-+]?\d+)?%?|[Ii]nf)?")
"""Text that starts so but is harmless: -1.200,5, +3e-2, -5%, -Inf or a lone sign."""
_SUMMARY = r"(grand |overall )?(totals?|sum|mean|average|overall|all)( ?\(.*\))?:?"
"""The names, in lower case, of a row that sums up the others."""
_SUMMARY_ROWS = 3
"""How many last rows may be summaries. Such a name further up is taken for an ordinary label."""
_ROWS_TO_SEARCH = 200
"""How far down a missing column's name is looked for. More would slow only that error."""


def read_table(
    path: str | Path,
    *,
    labels: Collection[str] = (),
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | str | None = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
    skiprows: int | Sequence[int] | None = None,
    skipfooter: int | None = None,
) -> pd.DataFrame:
    """Read a table as people save it: text (perhaps compressed), Excel, Parquet or Stata.

    Titles above the header and empty rows are passed over, and decimal commas are understood.

    Args:
        path: the file. Its suffix gives the format.
        labels: columns that hold labels, which stay as typed: 1.1 and 1.10 are then two groups.
        sep: the one character between cells. By default a tab, a semicolon, a bar, a comma or,
            between numbers, spaces.
        decimal, thousands: the marks in numbers. Without them a column of numbers such as
            1,200, which has two readings, stays text. A workbook's numeric cells have no marks.
        header: as in pandas, the header's row counted from 0, or None if there is none.
        encoding: a text file's encoding; UTF-8 by default.
        sheet: the name of a workbook's sheet; the first by default.
        skiprows: as in pandas, how many rows to leave out at the top, or a list of the rows to
            leave out, counted from 0. `header` counts the rows that remain.
        skipfooter: how many rows to leave out at the bottom. Empty ones do not count. Unless
            it is 0, a last row with a name such as Total is refused.

    Returns:
        A data frame, indexed by each row's number in the file.

    Raises:
        ValueError: if the file is no table, with the row at fault where there is one.

    >>> _ = Path("shares.csv").write_text("A title\\n\\nshare;site\\n0,25;north\\n0,5;south\\n")
    >>> read_table("shares.csv")
         share   site
    row
    4     0.25  north
    5     0.50  south
    """
    table, _ = read(
        path,
        labels,
        matrix=False,
        sep=sep,
        decimal=decimal,
        thousands=thousands,
        header=header,
        encoding=encoding,
        sheet=sheet,
        skiprows=skiprows,
        skipfooter=skipfooter,
    )
    return table


def read_with_originals(
    path: str | Path, labels: Collection[str], **options: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Give what `read_table` gives, and the same cells as they stand in the file."""
    table, originals = read(path, labels, matrix=False, **options)
    if originals is None:
        return table, stored.read_exactly(user_path(path))
    unmark = np.frompyfunc(lambda x: cells.unmarked(x) if isinstance(x, str) else x, 1, 1)
    return table, pd.DataFrame(unmark(originals.to_numpy()), table.index, table.columns, object)


def read(
    path: str | Path,
    labels: Collection[str],
    *,
    matrix: bool,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    header: int | str | None = "infer",
    encoding: str | None = None,
    sheet: str | None = None,
    skiprows: int | Sequence[int] | None = None,
    skipfooter: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Give `read_table`'s values, and for text or a workbook the cells that they came from.

    A `matrix` holds numbers beside its labels. pandas reads those faster, and no cells are kept.
    """
    path = user_path(path)
    formats.check_bytes(path, path.stat().st_size)
    if isinstance(labels, str):
        labels = [labels]
    labels = {name.casefold() for name in labels}
    suffix = formats.suffix_of(path)
    skipped = _skipped_rows(skiprows)
    if skipfooter is not None and (not isinstance(skipfooter, int | np.integer) or skipfooter < 0):
        raise ValueError(f"skipfooter must be a count of rows, not {skipfooter!r}.")
    with _explained(path):
        if suffix in formats.STORED:
            if skipped or skipfooter:
                warn_of_data(
                    f"{path} stores its header, so skiprows and skipfooter are not applied."
                )
            return stored.read(path, labels), None
        if suffix in formats.WORKBOOKS:
            grid, found = grids.of_workbook(path, sheet, header, skipped)
        else:
            only_text = labels if matrix and not thousands else None
            grid, found = grids.of_text(path, sep, header, skipped, encoding, only_text)
    if found.doubt:
        warn_of_data(f"In {path}, {found.doubt}")

    table = _tidied(grid).dropna(how="all")
    if skipfooter:
        table = table.iloc[:-skipfooter]
    names = _names(table, found.names, path)
    table = table[list(names)].rename(columns=names)
    table = _interpreted(table, labels, matrix, decimal, thousands)
    if skipfooter != 0:
        _refuse_summary(table, path, skipfooter or 0)
    originals = None if matrix else grid.loc[table.index, list(names)]
    return table, originals


def _skipped_rows(skiprows: int | Sequence[int] | None) -> Collection[int]:
    """Give the places of the rows to leave out, counted from 0."""
    given = np.asarray(0 if skiprows is None else skiprows)
    if given.size and (given.dtype.kind not in "iu" or given.ndim > 1 or given.min() < 0):
        raise ValueError(f"skiprows must be a count, or a list of rows from 0, not {skiprows!r}.")
    return set(given.tolist()) if given.ndim else range(given.item())


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """Turn a reader's error into a `ValueError` that names the file."""
    try:
        yield
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not UTF-8 text, or not in the encoding given. Name its encoding, as in "
            "--encoding cp1252 or utf-16, or save it as 'CSV UTF-8'."
        ) from error
    except (PermissionError, IsADirectoryError, MemoryError, Warning):
        raise
    except Exception as error:  # each format's library has errors of its own
        message = f"{path} cannot be read as a table: {str(error).strip()}"
        if formats.suffix_of(path) in formats.TEXT:
            message += " (The options sep, header, skiprows and encoding say how text is written.)"
        raise ValueError(message) from error


def _with_columns(table: pd.DataFrame, columns: pd.DataFrame) -> pd.DataFrame:
    """Put these columns in the place of the table's own, in one step however wide it is."""
    return pd.concat([table.drop(columns=columns.columns), columns], axis=1)[table.columns]


def _tidied(grid: pd.DataFrame) -> pd.DataFrame:
    text = grid.select_dtypes(exclude="number")
    tidy = np.frompyfunc(cells.tidied, 1, 1)(text.to_numpy(object))
    return _with_columns(grid, pd.DataFrame(tidy, text.index, text.columns, object))


def _names(table: pd.DataFrame, header: list[str], path: Path) -> dict[int, str]:
    """Name each column that has a name or a value. The keys are their places."""
    if table.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    header = header + [""] * (table.shape[1] - len(header))
    if any(header):
        extra = table.iloc[:, layout.filled(header) :].dropna(how="all")
        if extra.size:
            raise ValueError(
                f"{path}, row {extra.index[0]}: it has more cells than the header. If the "
                "separator or the header was mistaken, give --sep, --header or --skiprows."
            )
    kept = [i for i, name in enumerate(header) if name or table[i].notna().any()]
    names = pd.Index([header[i] or f"column {i + 1}" for i in kept])
    if names.has_duplicates:
        raise ValueError(
            f"{path} has more than one column named {listing(names[names.duplicated()].unique())}. "
            "Rename them or, if the header was mistaken, give --header or --skiprows."
        )
    return dict(zip(kept, names, strict=True))


def _interpreted(
    table: pd.DataFrame,
    labels: Collection[str],
    matrix: bool,
    decimal: str | None,
    thousands: str | None,
) -> pd.DataFrame:
    """Turn each column of text into numbers or truth values, where it is that."""
    text = table.select_dtypes(exclude="number")
    columns = dict(zip(text.columns, map(cells.Column.of, text.to_numpy().T), strict=True))
    notation = cells.Notation.of(columns.values(), decimal, thousands)
    values = {}
    for name, column in columns.items():
        values[name] = cells.values(column, notation, name.casefold() in labels)
        if not matrix and values[name].dtype.kind in "if":
            _warn_of_merged_labels(name, column, values[name])
    return _with_columns(table, pd.DataFrame(values, table.index))


def _warn_of_merged_labels(name: str, column: cells.Column, numbers: np.ndarray) -> None:
    """Tell of cells such as 1.1 and 1.10, unless the column lies in [0, 1] as data does."""
    are_shares = not ((numbers < 0) | (numbers > 1)).any()
    if are_shares:
        return
    if two := cells.merged_spellings(column, numbers):
        warn_of_data(
            f"In column {name!r}, {listing(two)} are read as one number. If they are labels, "
            f"pass labels=[{name!r}] to read_table."
        )


def _refuse_summary(table: pd.DataFrame, path: Path, skipped: int) -> None:
    """Refuse a last row with a name such as Total. So many rows below it were `skipped`."""
    for _, text in table.select_dtypes(exclude=["number", "bool"]).items():
        named = text.astype(str).str.lower().str.fullmatch(_SUMMARY)
        if named.iloc[-1] and not named.iloc[:-_SUMMARY_ROWS].any():
            count = skipped + len(named) - int(named.argmax())
            raise ValueError(
                f"In {path}, the last row ({table.index[-1]}) is named {text.iloc[-1]!r}. If it "
                f"sums up the others, give --skipfooter {count} (skipfooter={count}). If it is "
                "data, give --skipfooter 0."
            )


def column_name(table: pd.DataFrame, name: str) -> Any:
    """Find the name as given or, failing that, the only one that differs in case; or None."""
    if name in table.columns:
        return name
    matches = [column for column in table.columns if str(column).casefold() == name.casefold()]
    return matches[0] if len(matches) == 1 else None


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """Give the column that `column_name` finds, under the name that was asked for."""
    found = column_name(table, name)
    if found is None:
        raise ValueError(
            f"There is no column {name!r}. The columns are {listing(table.columns)}."
            + _advice_on_header(table, name)
        )
    if table[found].ndim > 1:
        raise ValueError(f"There is more than one column named {name!r}.")
    return table[found].rename(name)


def _advice_on_header(table: pd.DataFrame, name: str) -> str:
    """Advise on a table from a file, whose true header may be another row than the one taken."""
    if table.index.name != cells.ROW or table.empty or table.index.dtype.kind != "i":
        return ""
    for row, found in table.head(_ROWS_TO_SEARCH).select_dtypes(exclude="number").iterrows():
        if name.casefold() in (str(cell).casefold() for cell in found):
            return (
                f" Row {row} has that name. If that row is the header, give "
                f"--skiprows {cast(int, row) - 1} --header 0."
            )
    if table.index[0] > 2 or "column 2" in table:  # there were titles, or there was no header
        return " If the header was mistaken, give --header or --skiprows."
    return ""


def write_table(path: Path, table: pd.DataFrame, index: bool = True) -> None:
    """Write a CSV file, or a .tsv file, in which no user's text can act as a formula."""
    table = table.reset_index(drop=not index, allow_duplicates=True)
    for place, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            # The array holds objects, since pandas would make floats of integers beside a gap.
            column = table.iloc[:, place].to_numpy(object)
            safe = np.frompyfunc(_defused, 1, 1)(column)
            table.isetitem(place, pd.Series(safe, dtype=object).array)
    sep = "\t" if path.suffix.lower() in (".tsv", ".tab") else ","
    text = table.rename(columns=_defused).to_csv(index=False, sep=sep)
    write_atomically(path, text.encode())


def _defused(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run."""
    if not isinstance(cell, str) or _SIGNED_NUMBER.fullmatch(cell):
        return cell
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
