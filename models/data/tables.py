"""The one reader of CSV and TSV files, and the one writer."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from ..files import write_atomically
from ..messages import listing

MAX_BYTES = 4 * 2**30
_MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A"]
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(,\d{3})*"


def read_table(path: str | Path) -> pd.DataFrame:
    """Read a UTF-8 table as people save it. The index is each row's number in the file.

    The separator is a tab, a semicolon, a bar, a comma or, between numbers, spaces. Titles above
    the header and empty rows are passed over, and decimal commas are understood.

    >>> _ = Path("shares.csv").write_text("A title\\n\\nshare;site\\n0,25;north\\n0,5;south\\n")
    >>> read_table("shares.csv")
         share   site
    row
    4     0.25  north
    5     0.50  south
    """
    path = Path(path)
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is over the limit of 4 GiB for a table. Use a .npy file.")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            head = list(islice(file, 100))
        separator, rows = _split(head)
        names, start = _header(rows)
        table = pd.read_csv(
            path,
            encoding="utf-8-sig",
            sep=separator,
            header=None,
            names=range(max(map(len, rows[max(start - 1, 0) :]))),
            index_col=False,
            skiprows=start,
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=_MISSING,
            low_memory=False,
        )
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except (ValueError, csv.Error) as error:
        raise ValueError(f"{path} cannot be read as a table: {str(error).strip()}") from error
    table.index = pd.RangeIndex(start + 1, start + 1 + len(table), name="row")
    return _tidy(table, names, path)


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def _filled(row: list[str]) -> int:
    return max((place for place, cell in enumerate(row, 1) if cell), default=0)


def _split(lines: list[str]) -> tuple[str, list[list[str]]]:
    """The separator that gives most lines one width, and the lines split by it."""
    splits = {}
    for separator in "\t;|, ":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        splits[separator] = [[cell.strip() for cell in row] for row in reader]
    if not any(map(any, splits["\t"])):
        raise ValueError("it is empty.")
    return max(splits.items(), key=lambda split: _agreement(*split))


def _agreement(separator: str, rows: list[list[str]]) -> int:
    written = [row for row in rows if any(row)]
    wide = [row for row in written if len(row) > 1]
    if 2 * len(wide) <= len(written):
        return 0
    if separator == " " and not all(_is_number(cell) for cell in wide[-1] if cell):
        return 0
    # One column with decimal commas splits into whole numbers, and has no wide header.
    if separator == "," and all(len(row) == 2 and "".join(row).isdigit() for row in wide):
        return 0
    return max(Counter(map(len, wide)).values())


def _header(rows: list[list[str]]) -> tuple[list[str], int]:
    """The column names (none for a bare matrix), and the number of rows above the data."""
    width = Counter(_filled(row) for row in rows if any(row)).most_common(1)[0][0]
    if max(map(_filled, rows)) == 1:
        values = [i for i, row in enumerate(rows) if row and (_is_number(row[0]))]
        above = [i for i, row in enumerate(rows[: min(values, default=1)]) if any(row)]
        named = [i for i in above if rows[i][0] not in _MISSING]
        return (rows[named[-1]], named[-1] + 1) if named else ([], 0)
    first = next(i for i, row in enumerate(rows) if _filled(row) >= max(width, 2))
    cells = [cell for cell in rows[first] if cell]
    fractions = any(_is_number(cell) and not cell.isdigit() for cell in cells)
    counts_up = cells == [str(place) for place in range(len(cells))]  # as pandas names columns
    if counts_up or not (fractions or all(map(_is_number, cells))):
        return rows[first], first + 1
    # That row holds data. The one above may be a header with no cell for the rows' names.
    above_row = rows[first - 1] if first else []
    if _filled(above_row) == width - 1 and not _is_number(cells[0]):
        return ["", *above_row], first
    if any(_filled(row) > 1 for row in rows[:first]):
        return max(rows[:first], key=_filled), first
    return [], first


def _tidy(table: pd.DataFrame, names: list[str], path: Path) -> pd.DataFrame:
    for column in table.select_dtypes(exclude=["number", "bool"]):
        table[column] = _numbers_or_text(table[column])
    table = table.dropna(how="all")
    if table.empty:
        raise ValueError(f"{path} has a header but no rows of data.")
    names = names + [""] * (table.shape[1] - len(names))
    if any(names) and (extra := table.iloc[:, _filled(names) :].dropna(how="all")).size:
        raise ValueError(f"{path}, row {extra.index[0]}: it has more cells than the header.")
    kept = [i for i, name in enumerate(names) if name or table[i].notna().any()]
    table = table[kept].set_axis([names[i] or f"column {i + 1}" for i in kept], axis=1)
    if table.columns.has_duplicates:
        twice = table.columns[table.columns.duplicated()]
        raise ValueError(f"{path} has more than one column named {listing(twice)}.")
    # Empty rows made floats of whole numbers, which may be the levels of a factor.
    whole = table.select_dtypes("float").apply(lambda x: (x % 1 == 0) & (x.abs() < 2**53)).all()
    return table.astype(dict.fromkeys(whole.index[whole], np.int64))


def _numbers_or_text(column: pd.Series) -> pd.Series:
    text = column.astype("str").str.strip()
    text = text.mask(text.isin(_MISSING))
    cells = text.dropna().str.replace("−", "-")
    if not cells.str.fullmatch(_NUMBER.pattern).all():
        return text
    if cells.str.contains(",").any() and (
        cells.str.fullmatch(_THOUSANDS).all() or cells.str.contains(".", regex=False).any()
    ):
        return text  # 1,234 may be either of two numbers; a check on use will name the cell
    return pd.to_numeric(cells.str.replace(",", ".")).reindex(column.index)


def find_column(table: pd.DataFrame, name: str) -> pd.Series:
    """The column of this name or, failing that, the only one that differs in letter case."""
    if name in table.columns:
        return table[name]
    matches = [column for column in table.columns if str(column).casefold() == name.casefold()]
    if len(matches) != 1:
        raise ValueError(f"There is no column {name!r}. The columns are {listing(table.columns)}.")
    return table[matches[0]].rename(name)


def write_table(path: Path, table: pd.DataFrame) -> None:
    """Write a CSV file in which no user's text can act as a spreadsheet formula."""

    def as_text(cell: object) -> object:
        risky = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
        return f"'{cell}" if risky else cell

    table = table.reset_index()
    for column in table.select_dtypes(exclude="number"):
        table[column] = table[column].map(as_text)
    write_atomically(path, table.rename(columns=as_text).to_csv(index=False).encode())
